/* rowfeed._engine: rowfeed.h for Python, on the stable ABI. _engine.pyi describes it from outside.
 *
 * Engine threads call back into Python for object stores and codecs, so a thread that holds the GIL
 * must never wait for them: every call that can block, closes included, runs in RF_PY_BLOCKING. */
#ifndef RF_PY_BINDING_H
#define RF_PY_BINDING_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <string.h>

#include "rowfeed.h"

#define RF_PY_BLOCKING(statement)                                                                  \
    do {                                                                                           \
        PyThreadState *const saved_thread = PyEval_SaveThread();                                   \
        statement;                                                                                 \
        PyEval_RestoreThread(saved_thread);                                                        \
    } while (0)

/* For destructors, which may run while an exception is on its way, or as the interpreter exits. */
#define RF_PY_CLOSE(statement)                                                                     \
    do {                                                                                           \
        rf_py_exception pending;                                                                   \
        PyErr_Fetch(&pending.type, &pending.value, &pending.traceback);                            \
        if (!rf_py_threads_are_stuck())                                                            \
            RF_PY_BLOCKING(statement);                                                             \
        PyErr_Restore(pending.type, pending.value, pending.traceback);                             \
    } while (0)

/* A method table's entry. The detour by void (*)(void) is C's way to change a function's type. */
#define RF_PY_METHOD(name, function, flags)                                                        \
    {name, (PyCFunction)(void (*)(void))(function), flags, NULL}
#define RF_PY_KEYWORDS (METH_VARARGS | METH_KEYWORDS)
/* For types whose objects only the binding makes. */
#define RF_PY_SEALED (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION)
/* For types that a Python class completes. */
#define RF_PY_BASE (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC)

/* ---- module.c ---- */

typedef enum rf_py_class {
    RF_PY_ARRAY,
    RF_PY_ARRAY_READER,
    RF_PY_BATCH,
    RF_PY_BUILDER,
    RF_PY_MEMORY,
    RF_PY_FILES,
    RF_PY_DATASET,
    RF_PY_LOADER,
    RF_PY_ITERATOR,
    RF_PY_ITERATION,
    RF_PY_WRITER,
    RF_PY_FUNCTION,
    RF_PY_CLASS_COUNT
} rf_py_class;

extern PyTypeObject *rf_py_types[RF_PY_CLASS_COUNT];
extern PyType_Spec rf_py_array_spec, rf_py_array_reader_spec, rf_py_batch_spec, rf_py_builder_spec,
    rf_py_memory_spec, rf_py_files_spec, rf_py_dataset_spec, rf_py_loader_spec, rf_py_iterator_spec,
    rf_py_iteration_spec, rf_py_writer_spec;
extern PyType_Spec rf_py_function_spec;
extern PyObject *rf_py_needs_rows;

/* A zeroed object, and the last step of its destructor. */
void *rf_py_new(rf_py_class which);
void rf_py_free(void *object);
void rf_py_free_collected(void *object); /* For RF_PY_BASE. */
PyObject *rf_py_import(const char *module, const char *name);

/* ---- errors.c ---- */

/* Each sets an rf.Error and returns NULL. The format is PyUnicode_FromFormat's. */
PyObject *rf_py_raise(const rf_error *error);
PyObject *rf_py_fail(rf_status status, const char *format, ...);
PyObject *rf_py_none_or_raise(rf_status status, const rf_error *error);
/* Clears the current exception, and returns it with its traceback. */
PyObject *rf_py_take_exception(void);
/* Moves the current exception into `error`. Ctrl-C comes back from this thread's rf_py_raise. */
rf_status rf_py_catch(rf_error *error);

typedef struct rf_py_exception {
    PyObject *type, *value, *traceback;
} rf_py_exception;

/* A long call, which polls for signals and reports to `progress` (NULL or None: to nobody). */
typedef struct rf_py_work {
    rf_work work;
    PyObject *progress;
    rf_py_exception raised;
    rf_error error;
} rf_py_work;

void rf_py_work_begin(rf_py_work *work, int threads, PyObject *progress);
/* False, with an exception set, if the call failed or was interrupted. In the second case it may
 * have made its outputs all the same. */
bool rf_py_work_end(rf_py_work *work, rf_status status);
/* The same for a call that makes `bytes`, which it frees in that case. */
bool rf_py_work_end_bytes(rf_py_work *work, rf_status status, rf_bytes *bytes);

/* ---- warnings.c ---- */

bool rf_py_warnings_init(void);
/* Raises the warnings that the engine has given. False if a filter made one an exception.
 * rf_py_work_end, progress reports and an iterator's fetch do it. */
bool rf_py_raise_warnings(void);

/* ---- arguments.c: `keep` is a list that owns whatever the results point to ---- */

/* "O&" converters to a borrowed `const char *`; the second reads None as NULL. */
int rf_py_text(PyObject *object, void *text);
int rf_py_optional_text(PyObject *object, void *text);
bool rf_py_path(PyObject *keep, PyObject *object, const char **path); /* None is NULL. */
bool rf_py_paths(PyObject *keep, PyObject *sequence, const char *const **paths, size_t *count);
bool rf_py_bytes(PyObject *keep, PyObject *object, rf_bytes *bytes);
bool rf_py_query(PyObject *keep, PyObject *tuple, rf_query *query);
/* `sequence` as a borrowed tuple, and a zeroed C array with `item_size` bytes for each item. */
void *rf_py_items(PyObject *keep, PyObject *sequence, size_t item_size, PyObject **tuple,
                  size_t *count);
/* Each frees `bytes`. */
PyObject *rf_py_take_bytes(rf_bytes *bytes);
PyObject *rf_py_take_text(rf_bytes *bytes);

/* ---- capsules.c: Arrow's PyCapsule protocol ---- */

/* Each takes its struct, also on failure. */
PyObject *rf_py_schema_capsule(struct ArrowSchema *schema);
PyObject *rf_py_array_capsule(struct ArrowArray *array);
PyObject *rf_py_stream_capsule(struct ArrowArrayStream *stream);
/* The struct inside, unless it has been consumed. */
struct ArrowSchema *rf_py_schema_in(PyObject *capsule);
struct ArrowArray *rf_py_array_in(PyObject *capsule);
bool rf_py_take_stream(PyObject *capsule, struct ArrowArrayStream *stream);

/* ---- array.c ---- */

typedef struct rf_py_array {
    PyObject ob_base;
    struct ArrowSchema schema; /* These two own nothing... */
    struct ArrowArray array;
    PyObject *keep; /* ...and this owns all that they point to. */
} rf_py_array;

PyObject *rf_py_array_from_capsules(PyObject *module, PyObject *args);

/* ---- callbacks.c, store.c ---- */

bool rf_py_callbacks_init(void);
/* Takes the GIL on any thread; false once the interpreter is exiting. */
bool rf_py_enter(PyGILState_STATE *gil);
void rf_py_leave(PyGILState_STATE gil);
bool rf_py_is_in_callback(void); /* Between those two, on this thread. */
/* Counts the stores, codecs and functions through which engine threads may want the GIL. */
void rf_py_count_callers(int change);
void rf_py_release_caller(void *object); /* Uncounts it and drops a reference, on any thread. */
bool rf_py_threads_may_call(void);
/* Whether the exit left a thread inside Python. It will never return, so it cannot be joined. */
bool rf_py_threads_are_stuck(void);
/* How many forks lie between this process and the one that imported the module. */
unsigned rf_py_forks(void);
void rf_py_stop_callbacks(void);
PyObject *rf_py_register_codec(PyObject *module, PyObject *args);

/* Fills `store`, which the engine must then be given, and returns it; NULL for NULL or None. */
const rf_store *rf_py_store(PyObject *object, rf_store *store);

/* ---- numpy.c ---- */

enum { RF_PY_MAX_DIMENSIONS = 32 };

bool rf_py_numpy_init(void);
PyObject *rf_py_dtype(const char *name);
/* An array over `data`, which `owner` keeps alive. */
PyObject *rf_py_ndarray_over(PyObject *dtype, int dimensions, const Py_ssize_t *shape,
                             const void *data, PyObject *owner);
/* An array to be filled through `*data`. One of objects starts as NULLs. */
PyObject *rf_py_ndarray_new(PyObject *dtype, int dimensions, const Py_ssize_t *shape, void **data);
/* An owner for arrays. It takes `array`, except on failure. */
PyObject *rf_py_memory_new(struct ArrowArray *array);
const struct ArrowArray *rf_py_memory_array(PyObject *owner);

/* ---- batch.c, builder.c ---- */

typedef struct rf_py_batch {
    PyObject ob_base;
    PyObject *columns, *num_rows, *seed, *valid;
    PyObject *extras; /* A dict of the members that only some batches have, or NULL. */
} rf_py_batch;

/* A rowfeed.Batch whose fields are all NULL. The first of these must have been called. */
bool rf_py_batch_init(void);
rf_py_batch *rf_py_batch_new(void);

/* A dict of NumPy columns, which take the children of `table`. */
PyObject *rf_py_dense_columns(const struct ArrowSchema *dense, const struct ArrowSchema *lossless,
                              struct ArrowArray *table);
rf_layout rf_py_builder_layout(PyObject *builder_object);
/* Takes `batch->array`. `seeded` is false for rows that no loader drew. */
PyObject *rf_py_build(PyObject *builder_object, rf_batch *batch, bool seeded);

/* ---- dataset.c, loader.c, loader_options.c, iterator.c, writer.c ---- */

typedef struct rf_py_dataset {
    PyObject ob_base;
    rf_dataset *dataset;
} rf_py_dataset;

typedef struct rf_py_loader {
    PyObject ob_base;
    rf_loader *loader;
} rf_py_loader;

bool rf_py_loader_open(PyObject *args, PyObject *keywords, rf_loader **loader);

/* Ends `work`, and takes `dataset`. */
PyObject *rf_py_dataset_result(rf_py_work *work, rf_status status, rf_dataset *dataset);
PyObject *rf_py_dataset_partitions(rf_py_dataset *self, PyObject *argument);
PyObject *rf_py_dataset_partition(rf_py_dataset *self, PyObject *args);
PyObject *rf_py_dataset_from_arrow(PyObject *module, PyObject *capsule);
PyObject *rf_py_dataset_from_outline(PyObject *module, PyObject *args);
PyObject *rf_py_dataset_split(rf_py_dataset *self, PyObject *args);
PyObject *rf_py_dataset_sample(rf_py_dataset *self, PyObject *args);
PyObject *rf_py_dataset_locate(rf_py_dataset *self, PyObject *args);
PyObject *rf_py_dataset_write(rf_py_dataset *self, PyObject *args, PyObject *keywords);
PyObject *rf_py_check_mix(PyObject *module, PyObject *sequence);
PyObject *rf_py_iterator_new(rf_loader *loader, PyObject *builder);
/* Peeks at the next batch if that takes no wait. Else NULL, perhaps with an exception set. */
PyObject *rf_py_iterator_ready(PyObject *iterator_object);
PyObject *rf_py_convert_tfrecords(PyObject *module, PyObject *args, PyObject *keywords);

/* ---- function.c ---- */

/* From a sequence of (name, Function). */
bool rf_py_functions(PyObject *keep, PyObject *sequence, const rf_named_udf **functions,
                     size_t *count);
PyObject *rf_py_dataset_with_functions(rf_py_dataset *self, PyObject *sequence);

#endif
