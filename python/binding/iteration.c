/* IterationBase: the `next()` of rowfeed's Iteration.
 *
 * A signal's handler can raise wherever Python code runs. So the batch is first only looked at,
 * which may be repeated, and no Python code runs between counting it and returning it. */
#include "binding.h"

#include <structmember.h>

/* A consumer written in C, such as list(), shares the GIL only if Python code runs now and then. */
enum { DIRECT_RUN = 64 };

typedef struct iteration {
    PyObject ob_base;
    PyObject *direct; /* An Iterator whose batches are handed out as they are, else None or NULL. */
    PyObject *hand_out; /* A tuple of built-in functions that commit the batch and remove it. */
    long long handed_out;
    bool busy;
} iteration;

static int iteration_traverse(iteration *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE((PyObject *)self));
    Py_VISIT(self->direct);
    Py_VISIT(self->hand_out);
    return 0;
}

static int iteration_clear(iteration *self)
{
    Py_CLEAR(self->direct);
    Py_CLEAR(self->hand_out);
    return 0;
}

static void iteration_dealloc(iteration *self)
{
    PyObject_GC_UnTrack(self);
    iteration_clear(self);
    rf_py_free_collected(self);
}

/* A batch that is ready takes no Python code. The start, waits and the end are the subclass's. */
static PyObject *peek(iteration *self)
{
    if (self->handed_out % DIRECT_RUN != 0 && self->direct &&
        Py_IS_TYPE(self->direct, rf_py_types[RF_PY_ITERATOR])) {
        /* Building may run Python code, and so let another thread close the iteration. */
        PyObject *direct = Py_NewRef(self->direct);
        PyObject *batch = rf_py_iterator_ready(direct);
        Py_DECREF(direct);
        if (batch)
            return batch;
        if (PyErr_Occurred())
            return PyObject_CallMethod((PyObject *)self, "_fail", "N", rf_py_take_exception());
    }
    return PyObject_CallMethod((PyObject *)self, "_peek", NULL);
}

static bool hand_out(iteration *self)
{
    if (!self->hand_out || !PyTuple_Check(self->hand_out) || PyTuple_Size(self->hand_out) == 0)
        return rf_py_fail(RF_CANCELLED, "The iteration has been closed.");
    PyObject *steps = Py_NewRef(self->hand_out);
    bool done = true;
    for (Py_ssize_t i = 0, count = PyTuple_Size(steps); done && i < count; i++) {
        PyObject *result = PyObject_CallNoArgs(PyTuple_GetItem(steps, i));
        done = result != NULL;
        Py_XDECREF(result);
    }
    Py_DECREF(steps);
    self->handed_out += done;
    return done;
}

static PyObject *iteration_next(iteration *self)
{
    if (self->busy)
        return rf_py_fail(RF_INVALID, "Another thread is using this iteration. Guard next() with a "
                                      "lock, or give each thread a loader of its own.");
    self->busy = true;
    PyObject *batch = peek(self);
    /* A handler that is due now would otherwise run in the caller, before it stores the batch. */
    if (batch && (PyErr_CheckSignals() < 0 || !hand_out(self)))
        Py_CLEAR(batch);
    self->busy = false;
    return batch;
}

static PyMemberDef members[] = {
    {"_direct", T_OBJECT, offsetof(iteration, direct), 0, NULL},
    {"_hand_out", T_OBJECT, offsetof(iteration, hand_out), 0, NULL},
    {"_handed_out", T_LONGLONG, offsetof(iteration, handed_out), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, iteration_dealloc},
    {Py_tp_traverse, iteration_traverse},
    {Py_tp_clear, iteration_clear},
    {Py_tp_members, members},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, iteration_next},
    {0},
};

PyType_Spec rf_py_iteration_spec = {"rowfeed._engine.IterationBase", sizeof(iteration), 0,
                                    RF_PY_BASE, slots};
