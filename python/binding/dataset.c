/* Dataset: an rf_dataset. */
#include "binding.h"

static void close_dataset(rf_dataset *dataset)
{
    RF_PY_CLOSE(rf_dataset_close(dataset));
}

static void dataset_dealloc(rf_py_dataset *self)
{
    close_dataset(self->dataset);
    rf_py_free(self);
}

PyObject *rf_py_dataset_result(rf_py_work *work, rf_status status, rf_dataset *dataset)
{
    rf_py_dataset *self = rf_py_work_end(work, status) ? rf_py_new(RF_PY_DATASET) : NULL;
    if (self)
        self->dataset = dataset;
    else if (status == RF_OK)
        close_dataset(dataset);
    return (PyObject *)self;
}

PyObject *rf_py_dataset_from_arrow(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct ArrowArrayStream stream;
    if (!rf_py_take_stream(capsule, &stream))
        return NULL;
    rf_py_work work = {0};
    rf_dataset *dataset = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_from_arrow(&stream, &dataset, &work.error));
    return rf_py_dataset_result(&work, status, dataset);
}

PyObject *rf_py_dataset_from_outline(PyObject *Py_UNUSED(module), PyObject *args)
{
    char *data;
    Py_ssize_t size;
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "y#O", &data, &size, &capsule))
        return NULL;
    const struct ArrowSchema *schema = rf_py_schema_in(capsule);
    if (!schema)
        return NULL;
    const rf_bytes outline = {data, (size_t)size};
    rf_py_work work = {0};
    rf_dataset *dataset = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_from_outline(&outline, schema, &dataset, &work.error));
    return rf_py_dataset_result(&work, status, dataset);
}

/* ---- What it is ---- */

static PyObject *dataset_rows(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(rf_dataset_rows(self->dataset));
}

static PyObject *dataset_bytes_read(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromLongLong(rf_dataset_bytes_read(self->dataset));
}

static PyObject *dataset_row_bytes(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    rf_error error;
    int64_t bytes = 0;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_row_bytes(self->dataset, &bytes, &error));
    return status == RF_OK ? PyLong_FromLongLong(bytes) : rf_py_raise(&error);
}

static PyObject *dataset_files(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    const size_t count = rf_dataset_file_count(self->dataset);
    PyObject *paths = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; paths && i < count; i++) {
        PyObject *path = PyUnicode_DecodeFSDefault(rf_dataset_file(self->dataset, i));
        if (!path || PyList_SetItem(paths, (Py_ssize_t)i, path) < 0)
            Py_CLEAR(paths);
    }
    return paths;
}

static PyObject *fields_of(const struct ArrowSchema *schema)
{
    PyObject *fields = PyList_New((Py_ssize_t)schema->n_children);
    for (Py_ssize_t i = 0; fields && i < schema->n_children; i++) {
        const struct ArrowSchema *child = schema->children[i];
        const char *name = child->name ? child->name : "";
        PyObject *field =
            Py_BuildValue("NsN", PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace"),
                          child->format, fields_of(child));
        if (!field || PyList_SetItem(fields, i, field) < 0)
            Py_CLEAR(fields);
    }
    return fields;
}

static PyObject *dataset_fields(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    rf_error error;
    struct ArrowSchema schema;
    if (rf_dataset_schema(self->dataset, RF_LAYOUT_ARROW, &schema, &error) != RF_OK)
        return rf_py_raise(&error);
    PyObject *fields = fields_of(&schema);
    schema.release(&schema);
    return fields;
}

static PyObject *dataset_schema(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    rf_error error;
    struct ArrowSchema schema;
    if (rf_dataset_schema(self->dataset, RF_LAYOUT_ARROW, &schema, &error) != RF_OK)
        return rf_py_raise(&error);
    return rf_py_schema_capsule(&schema);
}

static PyObject *bytes_from(rf_py_dataset *self,
                            rf_status (*make)(const rf_dataset *, rf_bytes *, rf_error *))
{
    rf_error error;
    rf_bytes bytes;
    rf_status status;
    RF_PY_BLOCKING(status = make(self->dataset, &bytes, &error));
    return status == RF_OK ? rf_py_take_bytes(&bytes) : rf_py_raise(&error);
}

static PyObject *dataset_snapshot(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    return bytes_from(self, rf_dataset_snapshot);
}

static PyObject *dataset_outline(rf_py_dataset *self, PyObject *Py_UNUSED(args))
{
    return bytes_from(self, rf_dataset_outline);
}

/* ---- New datasets ---- */

/* Parses (argument, *, threads, progress), begins `work`, and returns a new `keep` list. */
static PyObject *begin(PyObject *args, PyObject *keywords, PyObject **argument, rf_py_work *work)
{
    static char *names[] = {"", "threads", "progress", NULL};
    int threads = 0;
    PyObject *progress = NULL;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$iO", names, argument, &threads, &progress))
        return NULL;
    rf_py_work_begin(work, threads, progress);
    return PyList_New(0);
}

static PyObject *dataset_query(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    rf_py_work work;
    rf_query query;
    PyObject *argument, *result = NULL, *keep = begin(args, keywords, &argument, &work);
    if (keep && rf_py_query(keep, argument, &query)) {
        rf_dataset *dataset = NULL;
        rf_status status;
        RF_PY_BLOCKING(
            status = rf_dataset_query(self->dataset, &query, &work.work, &dataset, &work.error));
        result = rf_py_dataset_result(&work, status, dataset);
    }
    Py_XDECREF(keep);
    return result;
}

static PyObject *dataset_cache(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    rf_py_work work;
    const char *folder;
    PyObject *argument, *result = NULL, *keep = begin(args, keywords, &argument, &work);
    if (keep && rf_py_path(keep, argument, &folder)) {
        rf_dataset *dataset = NULL;
        rf_status status;
        RF_PY_BLOCKING(
            status = rf_dataset_cache(self->dataset, folder, &work.work, &dataset, &work.error));
        result = rf_py_dataset_result(&work, status, dataset);
    }
    Py_XDECREF(keep);
    return result;
}

static PyObject *dataset_join(rf_py_dataset *self, PyObject *args)
{
    rf_py_dataset *other;
    const char *on, *key, *into;
    PyObject *progress;
    if (!PyArg_ParseTuple(args, "O!O&O&O&O", rf_py_types[RF_PY_DATASET], &other, rf_py_text, &on,
                          rf_py_optional_text, &key, rf_py_optional_text, &into, &progress))
        return NULL;
    rf_py_work work;
    rf_py_work_begin(&work, 0, progress);
    rf_dataset *joined = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_join(self->dataset, other->dataset, on, key, into,
                                            &work.work, &joined, &work.error));
    return rf_py_dataset_result(&work, status, joined);
}

static PyObject *dataset_fit(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    rf_py_work work;
    rf_query query;
    PyObject *argument, *result = NULL, *keep = begin(args, keywords, &argument, &work);
    if (keep && rf_py_query(keep, argument, &query)) {
        rf_bytes json;
        rf_status status;
        RF_PY_BLOCKING(
            status = rf_preprocessor_fit(self->dataset, &query, &work.work, &json, &work.error));
        if (rf_py_work_end_bytes(&work, status, &json))
            result = rf_py_take_text(&json);
    }
    Py_XDECREF(keep);
    return result;
}

static PyObject *dataset_preprocess(rf_py_dataset *self, PyObject *argument)
{
    const char *json;
    if (!rf_py_text(argument, &json))
        return NULL;
    rf_py_work work = {0};
    rf_dataset *dataset = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_preprocessor_apply(json, self->dataset, &dataset, &work.error));
    return rf_py_dataset_result(&work, status, dataset);
}

/* ---- Rows ---- */

static PyObject *dataset_take(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"rows", "builder", "threads", "progress", NULL};
    Py_buffer rows;
    PyObject *builder, *progress = NULL;
    int threads = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "y*O!|$iO", names, &rows,
                                     rf_py_types[RF_PY_BUILDER], &builder, &threads, &progress))
        return NULL;
    rf_py_work work;
    rf_py_work_begin(&work, threads, progress);
    const size_t count = (size_t)rows.len / sizeof(int64_t);
    const rf_layout layout = rf_py_builder_layout(builder);
    rf_batch batch = {0};
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_take(self->dataset, rows.buf, count, layout, &work.work,
                                            &batch.array, &work.error));
    PyBuffer_Release(&rows);
    if (rf_py_work_end(&work, status))
        return rf_py_build(builder, &batch, false);
    if (status == RF_OK)
        batch.array.release(&batch.array);
    return NULL;
}

static PyObject *dataset_find(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"column", "values", "threads", "progress", NULL};
    const char *column;
    rf_py_array *values;
    PyObject *progress = NULL;
    int threads = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O&O!|$iO", names, rf_py_text, &column,
                                     rf_py_types[RF_PY_ARRAY], &values, &threads, &progress))
        return NULL;
    const Py_ssize_t size = (Py_ssize_t)values->array.length * (Py_ssize_t)sizeof(int64_t);
    PyObject *result = PyByteArray_FromStringAndSize(NULL, size);
    if (!result)
        return NULL;
    void *rows = PyByteArray_AsString(result);
    rf_py_work work;
    rf_py_work_begin(&work, threads, progress);
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_find(self->dataset, column, &values->schema, &values->array,
                                            &work.work, rows, &work.error));
    if (!rf_py_work_end(&work, status))
        Py_CLEAR(result);
    return result;
}

static PyObject *dataset_preview(rf_py_dataset *self, PyObject *args)
{
    long long count;
    if (!PyArg_ParseTuple(args, "L", &count))
        return NULL;
    rf_error error;
    rf_bytes json;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_preview(self->dataset, count, &json, &error));
    return status == RF_OK ? rf_py_take_text(&json) : rf_py_raise(&error);
}

static PyObject *dataset_stream(rf_py_dataset *self, PyObject *args)
{
    int threads = 0;
    if (!PyArg_ParseTuple(args, "|i", &threads))
        return NULL;
    rf_error error;
    struct ArrowArrayStream stream;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_stream(self->dataset, threads, &stream, &error));
    return status == RF_OK ? rf_py_stream_capsule(&stream) : rf_py_raise(&error);
}

static PyObject *dataset_stretch(rf_py_dataset *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"shuffle",    "seed",    "window_rows", "spread",     "weights_column",
                            "epoch",      "start",   "stop",        "first_rows", "batch_rows",
                            "byte_limit", "threads", "packed",      "draw_seed",  "shard",
                            "shards",     "aligned", NULL};
    rf_stretch stretch = {0};
    int shuffle, threads = 0, packed = 0, aligned = 0;
    long long byte_limit = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iKLLO&LLLLL|LipKiip", names, &shuffle,
                                     &stretch.seed, &stretch.window_rows, &stretch.spread,
                                     rf_py_optional_text, &stretch.weights_column, &stretch.epoch,
                                     &stretch.start, &stretch.stop, &stretch.first_rows,
                                     &stretch.batch_rows, &byte_limit, &threads, &packed,
                                     &stretch.draw_seed, &stretch.shard, &stretch.shards, &aligned))
        return NULL;
    stretch.shuffle = (rf_shuffle)shuffle;
    stretch.packed = packed;
    stretch.aligned = aligned;
    rf_error error;
    struct ArrowArrayStream stream;
    rf_status status;
    RF_PY_BLOCKING(
        status = rf_dataset_stretch(self->dataset, &stretch, byte_limit, threads, &stream, &error));
    return status == RF_OK ? rf_py_stream_capsule(&stream) : rf_py_raise(&error);
}

static PyMethodDef methods[] = {
    RF_PY_METHOD("rows", dataset_rows, METH_NOARGS),
    RF_PY_METHOD("row_bytes", dataset_row_bytes, METH_NOARGS),
    RF_PY_METHOD("bytes_read", dataset_bytes_read, METH_NOARGS),
    RF_PY_METHOD("files", dataset_files, METH_NOARGS),
    RF_PY_METHOD("fields", dataset_fields, METH_NOARGS),
    RF_PY_METHOD("schema", dataset_schema, METH_NOARGS),
    RF_PY_METHOD("snapshot", dataset_snapshot, METH_NOARGS),
    RF_PY_METHOD("outline", dataset_outline, METH_NOARGS),
    RF_PY_METHOD("query", dataset_query, RF_PY_KEYWORDS),
    RF_PY_METHOD("with_functions", rf_py_dataset_with_functions, METH_O),
    RF_PY_METHOD("partitions", rf_py_dataset_partitions, METH_O),
    RF_PY_METHOD("partition", rf_py_dataset_partition, METH_VARARGS),
    RF_PY_METHOD("cache", dataset_cache, RF_PY_KEYWORDS),
    RF_PY_METHOD("split", rf_py_dataset_split, METH_VARARGS),
    RF_PY_METHOD("sample", rf_py_dataset_sample, METH_VARARGS),
    RF_PY_METHOD("locate", rf_py_dataset_locate, METH_VARARGS),
    RF_PY_METHOD("write", rf_py_dataset_write, RF_PY_KEYWORDS),
    RF_PY_METHOD("join", dataset_join, METH_VARARGS),
    RF_PY_METHOD("fit", dataset_fit, RF_PY_KEYWORDS),
    RF_PY_METHOD("preprocess", dataset_preprocess, METH_O),
    RF_PY_METHOD("take", dataset_take, RF_PY_KEYWORDS),
    RF_PY_METHOD("find", dataset_find, RF_PY_KEYWORDS),
    RF_PY_METHOD("preview", dataset_preview, METH_VARARGS),
    RF_PY_METHOD("stream", dataset_stream, METH_VARARGS),
    RF_PY_METHOD("stretch", dataset_stretch, RF_PY_KEYWORDS),
    {0},
};

static PyType_Slot slots[] = {{Py_tp_dealloc, dataset_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec rf_py_dataset_spec = {"rowfeed._engine.Dataset", sizeof(rf_py_dataset), 0, RF_PY_SEALED,
                                  slots};
