/* Writer: an rf_writer. And writing datasets and TFRecords, which have the same options. */
#include "binding.h"

typedef struct writer {
    PyObject ob_base;
    rf_writer *writer;
    unsigned forks; /* rf_py_forks when it was opened. */
    bool busy;      /* A thread is using it. Guarded by the GIL. */
} writer;

static void close_now(writer *self)
{
    rf_writer *closing = self->writer;
    self->writer = NULL;
    /* A forked child would discard the part that its parent is writing. */
    if (closing && self->forks == rf_py_forks())
        RF_PY_CLOSE(rf_writer_close(closing));
}

static void writer_dealloc(writer *self)
{
    close_now(self);
    rf_py_free(self);
}

static PyObject *writer_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"folder", "rank",  "world_size", "compression",  "overwrite",
                            "run_id", "store", "resume",     "commit_every", NULL};
    rf_writer_options options;
    rf_writer_defaults(&options);
    PyObject *path, *store_object = NULL;
    rf_py_loader *resume = NULL;
    int overwrite = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O|$LLO&pO&OO!d", names, &path, &options.rank, &options.world_size,
            rf_py_text, &options.compression, &overwrite, rf_py_optional_text, &options.run_id,
            &store_object, rf_py_types[RF_PY_LOADER], &resume, &options.commit_every))
        return NULL;
    options.resume = resume ? resume->loader : NULL;
    const char *folder;
    PyObject *keep = PyList_New(0);
    writer *self = keep && rf_py_path(keep, path, &folder) ? rf_py_new(RF_PY_WRITER) : NULL;
    if (self) {
        rf_store store;
        options.overwrite = overwrite;
        options.store = rf_py_store(store_object, &store);
        self->forks = rf_py_forks();
        rf_writer *opened;
        rf_error error;
        rf_status status;
        RF_PY_BLOCKING(status = rf_writer_open(folder, &options, &opened, &error));
        if (status == RF_OK) {
            self->writer = opened;
            if (!rf_py_raise_warnings())
                Py_CLEAR(self);
        } else {
            Py_CLEAR(self);
            rf_py_raise(&error);
        }
    }
    Py_XDECREF(keep);
    return (PyObject *)self;
}

static bool check_idle(const writer *self)
{
    return !self->busy ||
           rf_py_fail(RF_INVALID, "Another thread is using this writer. Guard it with a lock.");
}

static bool claim(writer *self)
{
    if (!self->writer)
        return rf_py_fail(RF_INVALID, "The writer is closed.");
    if (self->forks != rf_py_forks())
        return rf_py_fail(RF_INVALID, "This writer was opened before a fork. Open one in each "
                                      "process, each with a rank of its own.");
    return check_idle(self) && (self->busy = true);
}

static PyObject *write_rows(writer *self, const rf_py_array *rows, const Py_buffer *valid)
{
    if (valid->buf && valid->len != rows->array.length)
        return rf_py_fail(RF_INVALID, "valid has %zd entries, but there are %lld rows.", valid->len,
                          (long long)rows->array.length);
    if (!claim(self))
        return NULL;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(
        status = rf_writer_write(self->writer, &rows->schema, &rows->array, valid->buf, &error));
    self->busy = false;
    return rf_py_none_or_raise(status, &error);
}

static PyObject *writer_write(writer *self, PyObject *args)
{
    rf_py_array *rows;
    Py_buffer valid = {0};
    if (!PyArg_ParseTuple(args, "O!|z*", rf_py_types[RF_PY_ARRAY], &rows, &valid))
        return NULL;
    PyObject *result = write_rows(self, rows, &valid);
    PyBuffer_Release(&valid);
    return result;
}

static PyObject *writer_finish(writer *self, PyObject *Py_UNUSED(args))
{
    if (!claim(self))
        return NULL;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_writer_finish(self->writer, &error));
    self->busy = false;
    return status != RF_OK || rf_py_raise_warnings() ? rf_py_none_or_raise(status, &error) : NULL;
}

static PyObject *writer_close(writer *self, PyObject *Py_UNUSED(args))
{
    if (!check_idle(self))
        return NULL;
    close_now(self);
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    RF_PY_METHOD("write", writer_write, METH_VARARGS),
    RF_PY_METHOD("finish", writer_finish, METH_NOARGS),
    RF_PY_METHOD("close", writer_close, METH_NOARGS),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, writer_new}, {Py_tp_dealloc, writer_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec rf_py_writer_spec = {"rowfeed._engine.Writer", sizeof(writer), 0, Py_TPFLAGS_DEFAULT,
                                 slots};

PyObject *rf_py_dataset_write(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"folder", "shuffle",    "seed",        "memory",    "scratch",
                            "rank",   "world_size", "compression", "overwrite", "run_id",
                            "store",  "threads",    "progress",    NULL};
    rf_write_options options;
    rf_write_defaults(&options);
    rf_writer_options *common = &options.writer;
    PyObject *output, *scratch = Py_None, *store_object = NULL, *progress = NULL;
    int shuffle = 0, overwrite = 0, threads = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$pKLOLLO&pO&OiO", names, &output, &shuffle,
                                     &options.seed, &options.memory, &scratch, &common->rank,
                                     &common->world_size, rf_py_text, &common->compression,
                                     &overwrite, rf_py_optional_text, &common->run_id,
                                     &store_object, &threads, &progress))
        return NULL;
    const char *folder;
    PyObject *result = NULL, *keep = PyList_New(0);
    if (keep && rf_py_path(keep, output, &folder) && rf_py_path(keep, scratch, &options.scratch)) {
        rf_store store;
        options.shuffle = shuffle;
        common->overwrite = overwrite;
        common->store = rf_py_store(store_object, &store);
        rf_py_work work;
        rf_py_work_begin(&work, threads, progress);
        rf_status status;
        RF_PY_BLOCKING(
            status = rf_dataset_write(self->dataset, folder, &options, &work.work, &work.error));
        if (rf_py_work_end(&work, status))
            result = Py_NewRef(Py_None);
    }
    Py_XDECREF(keep);
    return result;
}

PyObject *rf_py_convert_tfrecords(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords)
{
    static char *names[] = {"paths",  "folder", "rank",    "world_size", "compression", "overwrite",
                            "run_id", "store",  "threads", "progress",   NULL};
    rf_writer_options options;
    rf_writer_defaults(&options);
    PyObject *inputs, *output, *store_object = NULL, *progress = NULL;
    int overwrite = 0, threads = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|$LLO&pO&OiO", names, &inputs, &output,
                                     &options.rank, &options.world_size, rf_py_text,
                                     &options.compression, &overwrite, rf_py_optional_text,
                                     &options.run_id, &store_object, &threads, &progress))
        return NULL;
    const char *const *paths, *folder;
    size_t count;
    PyObject *result = NULL, *keep = PyList_New(0);
    if (keep && rf_py_paths(keep, inputs, &paths, &count) && rf_py_path(keep, output, &folder)) {
        rf_store store;
        options.overwrite = overwrite;
        options.store = rf_py_store(store_object, &store);
        rf_py_work work;
        rf_py_work_begin(&work, threads, progress);
        int64_t rows;
        rf_status status;
        RF_PY_BLOCKING(status = rf_convert_tfrecords(paths, count, folder, &options, &work.work,
                                                     &rows, &work.error));
        if (rf_py_work_end(&work, status))
            result = PyLong_FromLongLong(rows);
    }
    Py_XDECREF(keep);
    return result;
}
