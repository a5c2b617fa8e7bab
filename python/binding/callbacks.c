/* The way from engine threads into Python, and the codecs that take it.
 *
 * A finalizing interpreter ends any other thread that asks for the GIL, in the middle of its task.
 * So an atexit hook shuts this gate and gives the threads inside a moment to leave. */
#include "binding.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum { EXIT_WAIT_MILLISECONDS = 2000 };

static atomic_bool shut;
static atomic_int inside, callers;
static _Thread_local int inside_here; /* This thread's part of `inside`. */
static _Thread_local bool is_exiting_thread;
static unsigned forks;

static void after_fork(void)
{
    inside = inside_here;
    forks++;
}

bool rf_py_callbacks_init(void)
{
    return pthread_atfork(NULL, NULL, after_fork) == 0 || PyErr_NoMemory();
}

unsigned rf_py_forks(void)
{
    return forks;
}

bool rf_py_enter(PyGILState_STATE *gil)
{
    inside++; /* Before the test, so that whoever shuts the gate sees this thread or stops it. */
    if (shut && !(is_exiting_thread && Py_IsInitialized())) {
        inside--;
        return false;
    }
    inside_here++;
    *gil = PyGILState_Ensure();
    return true;
}

void rf_py_leave(PyGILState_STATE gil)
{
    PyGILState_Release(gil);
    inside_here--;
    inside--;
}

bool rf_py_is_in_callback(void)
{
    return inside_here > 0;
}

void rf_py_count_callers(int change)
{
    callers += change;
}

void rf_py_release_caller(void *object)
{
    PyGILState_STATE gil;
    if (rf_py_enter(&gil)) {
        Py_DECREF((PyObject *)object);
        rf_py_leave(gil);
    }
    callers--;
}

bool rf_py_threads_may_call(void)
{
    return callers > 0 && !shut;
}

bool rf_py_threads_are_stuck(void)
{
    return shut && inside > inside_here;
}

static void wait_for_leavers(void)
{
    const struct timespec millisecond = {.tv_nsec = 1000000};
    for (int waited = 0; rf_py_threads_are_stuck() && waited < EXIT_WAIT_MILLISECONDS; waited++)
        nanosleep(&millisecond, NULL);
}

void rf_py_stop_callbacks(void)
{
    is_exiting_thread = true;
    shut = true;
    RF_PY_BLOCKING(wait_for_leavers());
}

/* ---- Codecs. Their context is the tuple (decompress, compress). ---- */

static bool call_codec(PyObject *functions, Py_ssize_t which, const void *in, size_t in_size,
                       void *out, size_t *out_size)
{
    static atomic_flag counted = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&counted))
        rf_py_count_callers(1);
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return false;
    char none = 0; /* A memoryview needs an address. */
    PyObject *result = PyObject_CallFunction(
        PyTuple_GetItem(functions, which), "NN",
        PyMemoryView_FromMemory(in ? (char *)in : &none, (Py_ssize_t)in_size, PyBUF_READ),
        PyMemoryView_FromMemory(out ? out : &none, (Py_ssize_t)*out_size, PyBUF_WRITE));
    const size_t size = result ? PyLong_AsSize_t(result) : SIZE_MAX;
    Py_XDECREF(result);
    if (PyErr_Occurred()) {
        rf_error unused; /* The engine words the failure; this keeps a Ctrl-C. */
        rf_py_catch(&unused);
    }
    rf_py_leave(gil);
    if (size > *out_size)
        return false;
    *out_size = size;
    return true;
}

static bool decompress(void *context, const void *in, size_t in_size, void *out, size_t *out_size)
{
    return call_codec(context, 0, in, in_size, out, out_size);
}

static bool compress(void *context, const void *in, size_t in_size, void *out, size_t *out_size)
{
    return call_codec(context, 1, in, in_size, out, out_size);
}

PyObject *rf_py_register_codec(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    PyObject *decompressor, *compressor;
    if (!PyArg_ParseTuple(args, "sOO", &name, &decompressor, &compressor))
        return NULL;
    PyObject *functions = PyTuple_Pack(2, decompressor, compressor); /* Kept for good. */
    if (!functions)
        return NULL;
    rf_error error;
    const rf_status status = rf_codec_register(
        name, decompress, compressor == Py_None ? NULL : compress, functions, &error);
    if (status != RF_OK)
        Py_DECREF(functions);
    return rf_py_none_or_raise(status, &error);
}
