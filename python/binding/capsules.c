/* Arrow's C structs in PyCapsules. A consumer moves a struct out by clearing its `release`. */
#include "binding.h"

#include <stdlib.h>

static const char SCHEMA[] = "arrow_schema", ARRAY[] = "arrow_array",
                  STREAM[] = "arrow_array_stream";

static void destroy_schema(PyObject *capsule)
{
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, SCHEMA);
    if (schema->release)
        schema->release(schema);
    PyMem_Free(schema);
}

static void destroy_array(PyObject *capsule)
{
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, ARRAY);
    if (array->release)
        array->release(array);
    PyMem_Free(array);
}

static void destroy_stream(PyObject *capsule)
{
    struct ArrowArrayStream *stream = PyCapsule_GetPointer(capsule, STREAM);
    if (stream->release)
        RF_PY_CLOSE(stream->release(stream));
    PyMem_Free(stream);
}

static PyObject *capsule_of(const void *value, size_t size, const char *name,
                            PyCapsule_Destructor destroy)
{
    void *copy = PyMem_Malloc(size);
    if (!copy)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(memcpy(copy, value, size), name, destroy);
    if (!capsule)
        PyMem_Free(copy);
    return capsule;
}

PyObject *rf_py_schema_capsule(struct ArrowSchema *schema)
{
    PyObject *capsule = capsule_of(schema, sizeof *schema, SCHEMA, destroy_schema);
    if (!capsule)
        schema->release(schema);
    return capsule;
}

PyObject *rf_py_array_capsule(struct ArrowArray *array)
{
    PyObject *capsule = capsule_of(array, sizeof *array, ARRAY, destroy_array);
    if (!capsule)
        array->release(array);
    return capsule;
}

/* Another library may pull or release a stream with the GIL held, while the stream's threads need
 * it. The stable ABI cannot ask whether this thread has the GIL, but it can take it and let go. */
typedef struct gil_pause {
    PyGILState_STATE gil;
    PyThreadState *thread;
} gil_pause;

static gil_pause pause_gil(void)
{
    gil_pause pause = {0};
    if (rf_py_threads_may_call()) {
        pause.gil = PyGILState_Ensure();
        pause.thread = PyEval_SaveThread();
    }
    return pause;
}

static void resume_gil(gil_pause pause)
{
    if (pause.thread) {
        PyEval_RestoreThread(pause.thread);
        PyGILState_Release(pause.gil);
    }
}

static int guarded_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_schema(inner, out);
}

static int guarded_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct ArrowArrayStream *inner = stream->private_data;
    const gil_pause pause = pause_gil();
    const int code = inner->get_next(inner, out);
    resume_gil(pause);
    return code;
}

static const char *guarded_error(struct ArrowArrayStream *stream)
{
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_last_error(inner);
}

static int release_inner(void *stream)
{
    struct ArrowArrayStream *inner = stream;
    if (!rf_py_threads_are_stuck()) {
        const gil_pause pause = pause_gil();
        inner->release(inner);
        resume_gil(pause);
    }
    free(inner);
    return 0;
}

/* The collector may have run inside one of the stream's own tasks, for which a release waits. */
static void guarded_release(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
    if (rf_py_is_in_callback())
        Py_AddPendingCall(release_inner, stream->private_data);
    else
        release_inner(stream->private_data);
}

PyObject *rf_py_stream_capsule(struct ArrowArrayStream *stream)
{
    PyObject *capsule = capsule_of(stream, sizeof *stream, STREAM, destroy_stream);
    if (!capsule) {
        RF_PY_CLOSE(stream->release(stream));
        return NULL;
    }
    struct ArrowArrayStream *inner = malloc(sizeof *inner); /* Freed without the GIL. */
    if (!inner) {
        Py_DECREF(capsule);
        return PyErr_NoMemory();
    }
    *inner = *stream;
    struct ArrowArrayStream *guarded = PyCapsule_GetPointer(capsule, STREAM);
    *guarded = (struct ArrowArrayStream){guarded_schema, guarded_next, guarded_error,
                                         guarded_release, inner};
    return capsule;
}

static void *refuse(const char *name)
{
    return rf_py_fail(RF_INVALID, "Expected an \"%s\" capsule that has not been consumed.", name);
}

struct ArrowSchema *rf_py_schema_in(PyObject *capsule)
{
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, SCHEMA);
    return schema && schema->release ? schema : refuse(SCHEMA);
}

struct ArrowArray *rf_py_array_in(PyObject *capsule)
{
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, ARRAY);
    return array && array->release ? array : refuse(ARRAY);
}

bool rf_py_take_stream(PyObject *capsule, struct ArrowArrayStream *stream)
{
    struct ArrowArrayStream *inside = PyCapsule_GetPointer(capsule, STREAM);
    if (!inside || !inside->release)
        return refuse(STREAM);
    *stream = *inside;
    inside->release = NULL;
    return true;
}
