/* Iterator: an rf_iterator whose next batch can be looked at until it is popped.
 *
 * A batch that is ready is taken with the GIL held, since getting the GIL back from a busy thread
 * takes milliseconds. A wait is cut into slices, between which it looks for Ctrl-C and for a close
 * by another thread. The GIL guards every field. */
#include "binding.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <structmember.h>
#include <time.h>

static const double SLICE_SECONDS = 0.05;

typedef struct iterator {
    PyObject ob_base;
    rf_iterator *iterator;
    PyObject *builder;
    rf_batch unbuilt; /* Fetched, if its array has a `release`, and not yet a Python object. */
    PyObject *next;   /* Built and not yet popped, or NULL. */
    long long fetched, committed;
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

static int close_later(void *closing)
{
    RF_PY_CLOSE(rf_iterator_close(closing));
    return 0;
}

static void close_now(iterator *self)
{
    rf_iterator *closing = self->iterator;
    self->iterator = NULL;
    if (self->unbuilt.array.release)
        self->unbuilt.array.release(&self->unbuilt.array);
    Py_CLEAR(self->next);
    /* The collector may have run inside one of the engine's own tasks, for which a close waits. */
    if (closing && rf_py_is_in_callback())
        Py_AddPendingCall(close_later, closing);
    else if (closing)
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
        return rf_py_fail(RF_INVALID, "Another thread is using this iteration.");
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

/* Python code builds some formats. It may be interrupted, so each try gets a share of the rows. */
typedef struct shared_array {
    atomic_int shares;
    struct ArrowArray array;
} shared_array;

static void release_share(struct ArrowArray *share)
{
    shared_array *shared = share->private_data;
    share->release = NULL;
    if (--shared->shares == 0) {
        shared->array.release(&shared->array);
        free(shared);
    }
}

static bool share_array(struct ArrowArray *array, struct ArrowArray *copy)
{
    if (array->release != release_share) {
        shared_array *shared = malloc(sizeof *shared);
        if (!shared)
            return PyErr_NoMemory();
        *shared = (shared_array){.shares = 1, .array = *array};
        array->private_data = shared;
        array->release = release_share;
    }
    ((shared_array *)array->private_data)->shares++;
    *copy = *array;
    return true;
}

static PyObject *build(iterator *self)
{
    rf_batch batch = self->unbuilt;
    struct ArrowArray *rows = &self->unbuilt.array;
    if (rf_py_builder_layout(self->builder) == RF_LAYOUT_DENSE)
        rows->release = NULL;
    else if (!share_array(rows, &batch.array))
        return NULL;
    self->next = rf_py_build(self->builder, &batch, true);
    if (self->next && rows->release)
        rows->release(rows);
    if (!self->next && !rows->release)
        self->closed = true; /* Going on would skip these rows. */
    return Py_XNewRef(self->next);
}

static PyObject *peek(iterator *self, double timeout)
{
    if (self->next)
        return Py_NewRef(self->next);
    if (self->unbuilt.array.release)
        return build(self);
    rf_batch batch;
    rf_error error;
    rf_status status;
    if (!rf_py_raise_warnings() || !wait_for_batch(self, timeout, &batch, &status, &error))
        return NULL;
    switch (status) {
    case RF_OK:
        self->unbuilt = batch;
        self->fetched++;
        return build(self);
    case RF_END:
        return rf_py_raise_warnings() ? Py_NewRef(Py_None) : NULL;
    case RF_NEEDS_ROWS:
        return Py_NewRef(rf_py_needs_rows);
    default:
        return status == RF_TIMEOUT || rf_py_raise_warnings() ? rf_py_raise(&error) : NULL;
    }
}

static PyObject *iterator_peek(iterator *self, PyObject *argument)
{
    const double timeout = argument == Py_None ? -1 : PyFloat_AsDouble(argument);
    if (PyErr_Occurred() || !claim(self))
        return NULL;
    PyObject *result = peek(self, timeout);
    unclaim(self);
    return result;
}

PyObject *rf_py_iterator_ready(PyObject *iterator_object)
{
    iterator *self = (iterator *)iterator_object;
    if (!rf_py_raise_warnings())
        return NULL;
    if (self->closed || self->busy || self->next || self->unbuilt.array.release ||
        self->forks != rf_py_forks() || rf_py_threads_may_call())
        return NULL;
    rf_batch batch;
    rf_error error; /* The engine gives a failure, or the end, again when `peek` asks. */
    if (rf_iterator_fetch(self->iterator, 0, &batch, &error) != RF_OK)
        return NULL;
    self->unbuilt = batch;
    self->fetched++;
    self->busy = true;
    PyObject *built = build(self);
    unclaim(self);
    return built;
}

static PyObject *iterator_pop(iterator *self, PyObject *Py_UNUSED(args))
{
    Py_CLEAR(self->next);
    return Py_NewRef(Py_None);
}

static PyObject *iterator_forget(iterator *self, PyObject *Py_UNUSED(args))
{
    if (!claim(self))
        return NULL;
    if (self->unbuilt.array.release)
        self->unbuilt.array.release(&self->unbuilt.array);
    Py_CLEAR(self->next);
    self->fetched = self->committed;
    unclaim(self);
    return Py_NewRef(Py_None);
}

static PyObject *iterator_commit(iterator *self, PyObject *Py_UNUSED(args))
{
    if (!check_open(self))
        return NULL;
    if (self->committed > self->fetched) /* The end, again. */
        return Py_NewRef(Py_None);
    rf_error error;
    const rf_status status = rf_iterator_commit(self->iterator, &error);
    self->committed += status == RF_OK;
    return rf_py_none_or_raise(status, &error);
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
            "{sL sK sL sL sO sK sz sL sL sL sL sL sL sL sL sO}", COUNT(table_version), "draw_seed",
            (unsigned long long)stretch.draw_seed, COUNT(shard), COUNT(shards), "aligned",
            stretch.aligned ? Py_True : Py_False, "seed", (unsigned long long)stretch.seed,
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
    RF_PY_METHOD("peek", iterator_peek, METH_O),
    RF_PY_METHOD("pop", iterator_pop, METH_NOARGS),
    RF_PY_METHOD("forget", iterator_forget, METH_NOARGS),
    RF_PY_METHOD("commit", iterator_commit, METH_NOARGS),
    RF_PY_METHOD("close", iterator_close, METH_NOARGS),
    RF_PY_METHOD("stretch", iterator_stretch, METH_VARARGS),
    RF_PY_METHOD("starved", iterator_starved, METH_NOARGS),
    RF_PY_METHOD("supply", iterator_supply, METH_VARARGS),
    {0},
};

static PyMemberDef members[] = {
    {"seed", T_ULONGLONG, offsetof(iterator, unbuilt.seed), READONLY, NULL},
    {"committed", T_LONGLONG, offsetof(iterator, committed), READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, iterator_dealloc}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}};

PyType_Spec rf_py_iterator_spec = {"rowfeed._engine.Iterator", sizeof(iterator), 0, RF_PY_SEALED,
                                   slots};
