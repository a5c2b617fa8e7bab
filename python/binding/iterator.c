/* Iterator: an rf_iterator.
 *
 * A batch that is ready is taken with the GIL held, since getting the GIL back from a busy thread
 * takes milliseconds. A wait is cut into slices, between which it looks for Ctrl-C and for a close
 * by another thread. The GIL guards every field. */
#include "binding.h"

#include <time.h>

static const double SLICE_SECONDS = 0.05;

typedef struct iterator {
    PyObject ob_base;
    rf_iterator *iterator;
    PyObject *builder;
    unsigned forks; /* rf_py_forks when it was opened. */
    bool busy;      /* A thread is using it, and will finish a close when it is done. */
    bool closed;
} iterator;

PyObject *rf_py_iterator_new(rf_loader *loader, PyObject *builder)
{
    iterator *self = rf_py_new(RF_PY_ITERATOR);
    if (!self)
        return NULL;
    self->builder = Py_NewRef(builder);
    self->forks = rf_py_forks();
    rf_iterator *opened;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_iterator_open(loader, &opened, &error));
    if (status != RF_OK) {
        Py_DECREF((PyObject *)self);
        return rf_py_raise(&error);
    }
    self->iterator = opened;
    return (PyObject *)self;
}

static void close_now(iterator *self)
{
    rf_iterator *closing = self->iterator;
    self->iterator = NULL;
    if (closing)
        RF_PY_CLOSE(rf_iterator_close(closing));
}

static void iterator_dealloc(iterator *self)
{
    close_now(self);
    Py_DECREF(self->builder);
    rf_py_free(self);
}

static PyObject *iterator_close(iterator *self, PyObject *Py_UNUSED(args))
{
    self->closed = true;
    if (!self->busy)
        close_now(self);
    return Py_NewRef(Py_None);
}

static bool check_open(const iterator *self)
{
    if (self->closed)
        return rf_py_fail(RF_CANCELLED, "The iteration has been closed.");
    if (self->forks != rf_py_forks())
        return rf_py_fail(RF_INVALID, "This iteration began before a fork, and its threads stayed "
                                      "in the parent. Iterate over the loader again.");
    return true;
}

static bool claim(iterator *self)
{
    if (!check_open(self))
        return false;
    if (self->busy)
        return rf_py_fail(RF_INVALID, "Another thread is using this iteration. Guard next() with a "
                                      "lock, or give each thread a loader of its own.");
    return self->busy = true;
}

static void unclaim(iterator *self)
{
    self->busy = false;
    if (self->closed)
        close_now(self);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* False, with an exception set, if the wait was cut short. Else `*status` is the engine's. */
static bool wait_for_batch(iterator *self, double timeout, rf_batch *batch, rf_status *status,
                           rf_error *error)
{
    if (!rf_py_threads_may_call()) {
        *status = rf_iterator_fetch(self->iterator, 0, batch, error);
        if (*status != RF_TIMEOUT)
            return true;
    }
    const double deadline = now() + timeout;
    for (double left = timeout;; left = deadline - now()) {
        const bool last = timeout >= 0 && left <= SLICE_SECONDS;
        const double slice = !last ? SLICE_SECONDS : left > 0 ? left : 0;
        RF_PY_BLOCKING(*status = rf_iterator_fetch(self->iterator, slice, batch, error));
        if (*status != RF_TIMEOUT || last)
            return true;
        if (PyErr_CheckSignals() < 0 || !rf_py_raise_warnings() || !check_open(self))
            return false;
    }
}

static PyObject *build(iterator *self, rf_batch *batch)
{
    PyObject *built = rf_py_build(self->builder, batch, true);
    if (!built)
        self->closed = true; /* Going on would skip these rows. */
    return built;
}

static PyObject *fetch(iterator *self, double timeout)
{
    rf_batch batch;
    rf_error error;
    rf_status status;
    if (!rf_py_raise_warnings() || !wait_for_batch(self, timeout, &batch, &status, &error))
        return NULL;
    switch (status) {
    case RF_OK:
        return build(self, &batch);
    case RF_END:
        return rf_py_raise_warnings() ? Py_NewRef(Py_None) : NULL;
    case RF_NEEDS_ROWS:
        return Py_NewRef(rf_py_needs_rows);
    default:
        return rf_py_raise(&error);
    }
}

static PyObject *iterator_fetch(iterator *self, PyObject *argument)
{
    const double timeout = PyFloat_AsDouble(argument);
    if (PyErr_Occurred() || !claim(self))
        return NULL;
    PyObject *result = fetch(self, timeout);
    unclaim(self);
    return result;
}

static PyObject *iterator_commit(iterator *self, PyObject *Py_UNUSED(args))
{
    rf_error error;
    if (!check_open(self))
        return NULL;
    return rf_py_none_or_raise(rf_iterator_commit(self->iterator, &error), &error);
}

/* Takes `batch`, which may be NULL. */
static PyObject *committed(iterator *self, PyObject *batch)
{
    PyObject *none = batch ? iterator_commit(self, NULL) : NULL;
    if (!none)
        Py_CLEAR(batch);
    Py_XDECREF(none);
    return batch;
}

static PyObject *iterator_next(iterator *self, PyObject *timeout)
{
    PyObject *batch = iterator_fetch(self, timeout);
    return batch == rf_py_needs_rows ? batch : committed(self, batch);
}

PyObject *rf_py_iterator_ready(PyObject *iterator_object)
{
    iterator *self = (iterator *)iterator_object;
    if (!rf_py_raise_warnings())
        return NULL;
    if (self->closed || self->busy || self->forks != rf_py_forks() || rf_py_threads_may_call())
        return NULL;
    rf_batch batch;
    rf_error error; /* The engine gives a failure, or the end, again when `next` asks. */
    if (rf_iterator_fetch(self->iterator, 0, &batch, &error) != RF_OK)
        return NULL;
    self->busy = true;
    PyObject *built = build(self, &batch);
    unclaim(self);
    return committed(self, built);
}

static PyObject *iterator_stretch(iterator *self, PyObject *args)
{
    Py_ssize_t source;
    if (!PyArg_ParseTuple(args, "n", &source) || !claim(self))
        return NULL;
    rf_stretch stretch;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_iterator_stretch(self->iterator, (size_t)source, &stretch, &error));
    PyObject *result;
#define COUNT(field) #field, (long long)stretch.field
    if (status == RF_OK)
        result = Py_BuildValue(
            "{sK sz sL sL sL sL sL sL sL sL sO}", "seed", (unsigned long long)stretch.seed,
            "weights_column", stretch.weights_column, COUNT(shuffle), COUNT(window_rows),
            COUNT(spread), COUNT(epoch), COUNT(start), COUNT(stop), COUNT(first_rows),
            COUNT(batch_rows), "packed", stretch.packed ? Py_True : Py_False);
    else
        result = status == RF_END ? Py_NewRef(Py_None) : rf_py_raise(&error);
#undef COUNT
    unclaim(self);
    return result;
}

static PyObject *iterator_starved(iterator *self, PyObject *Py_UNUSED(args))
{
    return check_open(self) ? PyLong_FromSize_t(rf_iterator_starved(self->iterator)) : NULL;
}

static PyObject *iterator_supply(iterator *self, PyObject *args)
{
    Py_ssize_t source;
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "nO", &source, &capsule))
        return NULL;
    struct ArrowArray *inside = rf_py_array_in(capsule);
    if (!inside || !claim(self))
        return NULL;
    struct ArrowArray array = *inside;
    inside->release = NULL;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_iterator_supply(self->iterator, (size_t)source, &array, &error));
    unclaim(self);
    return rf_py_none_or_raise(status, &error);
}

static PyMethodDef methods[] = {
    RF_PY_METHOD("next", iterator_next, METH_O),
    RF_PY_METHOD("fetch", iterator_fetch, METH_O),
    RF_PY_METHOD("commit", iterator_commit, METH_NOARGS),
    RF_PY_METHOD("close", iterator_close, METH_NOARGS),
    RF_PY_METHOD("stretch", iterator_stretch, METH_VARARGS),
    RF_PY_METHOD("starved", iterator_starved, METH_NOARGS),
    RF_PY_METHOD("supply", iterator_supply, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, iterator_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec rf_py_iterator_spec = {"rowfeed._engine.Iterator", sizeof(iterator), 0, RF_PY_SEALED,
                                   slots};
