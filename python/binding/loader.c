/* Loader: an rf_loader. */
#include "binding.h"

typedef rf_py_loader loader;

static int close_loader(void *closing)
{
    RF_PY_CLOSE(rf_loader_close(closing));
    return 0;
}

static void loader_dealloc(loader *self)
{
    /* The collector may have run inside a task for the next epoch, for which a close waits. */
    if (rf_py_is_in_callback())
        Py_AddPendingCall(close_loader, self->loader);
    else
        close_loader(self->loader);
    rf_py_free(self);
}

static PyObject *loader_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
    loader *self = rf_py_new(RF_PY_LOADER);
    if (self && !rf_py_loader_open(args, keywords, &self->loader))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* Each returns from its method, with the result of a call that reports to a local `error`. */
#define RETURN_NONE(call)                                                                          \
    do {                                                                                           \
        rf_error error;                                                                            \
        rf_status status;                                                                          \
        RF_PY_BLOCKING(status = (call));                                                           \
        return rf_py_none_or_raise(status, &error);                                                \
    } while (0)
/* This call writes a local `bytes`, which `take` converts. */
#define RETURN_BYTES(take, call)                                                                   \
    do {                                                                                           \
        rf_bytes bytes;                                                                            \
        rf_error error;                                                                            \
        rf_status status;                                                                          \
        RF_PY_BLOCKING(status = (call));                                                           \
        return status == RF_OK ? take(&bytes) : rf_py_raise(&error);                               \
    } while (0)

static PyObject *loader_describe(loader *self, PyObject *Py_UNUSED(args))
{
    rf_loader_info info;
    RF_PY_BLOCKING(rf_loader_describe(self->loader, &info));
#define COUNT(field) #field, (long long)info.field
#define SECONDS(field) #field, info.field
    return Py_BuildValue("{sL sL sL sL sL sL sL sL sL sL sL sL sL sL sL sd sd sd sd sd}",
                         COUNT(skipped_rows), COUNT(shards), COUNT(batch_size), COUNT(accumulation),
                         COUNT(end_epoch), COUNT(link), COUNT(epoch), COUNT(steps),
                         COUNT(steps_left), COUNT(rows), COUNT(repeats), COUNT(threads),
                         COUNT(rows_out), COUNT(batches_out), COUNT(bytes_read),
                         SECONDS(wait_seconds), SECONDS(read_seconds), SECONDS(decode_seconds),
                         SECONDS(shuffle_seconds), SECONDS(compute_seconds));
#undef COUNT
#undef SECONDS
}

static PyObject *loader_schema(loader *self, PyObject *Py_UNUSED(args))
{
    rf_error error;
    struct ArrowSchema schema;
    if (rf_loader_schema(self->loader, RF_LAYOUT_ARROW, &schema, &error) != RF_OK)
        return rf_py_raise(&error);
    return rf_py_schema_capsule(&schema);
}

static PyObject *loader_window(loader *self, PyObject *args)
{
    Py_ssize_t source;
    if (!PyArg_ParseTuple(args, "n", &source))
        return NULL;
    int64_t rows, spread;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_loader_window(self->loader, (size_t)source, &rows, &spread, &error));
    if (status != RF_OK)
        return rf_py_raise(&error);
    return Py_BuildValue("LL", (long long)rows, (long long)spread);
}

static PyObject *loader_prepare(loader *self, PyObject *progress)
{
    rf_py_work work;
    rf_status status;
    rf_py_work_begin(&work, 0, progress);
    RF_PY_BLOCKING(status = rf_loader_prepare(self->loader, &work.work, &work.error));
    return rf_py_work_end(&work, status) ? Py_NewRef(Py_None) : NULL;
}

static const rf_dataset *dataset_or_null(PyObject *object)
{
    return PyObject_TypeCheck(object, rf_py_types[RF_PY_DATASET])
               ? ((rf_py_dataset *)object)->dataset
               : NULL;
}

static PyObject *loader_measure(loader *self, PyObject *args)
{
    Py_ssize_t source;
    PyObject *values, *progress;
    int part, parts, threads;
    if (!PyArg_ParseTuple(args, "nOiiiO", &source, &values, &part, &parts, &threads, &progress))
        return NULL;
    const rf_dataset *dataset = dataset_or_null(values);
    rf_py_work work;
    rf_bytes sizes = {0};
    rf_status status;
    rf_py_work_begin(&work, threads, progress);
    RF_PY_BLOCKING(status = rf_loader_measure(self->loader, (size_t)source, dataset, part, parts,
                                              &work.work, &sizes, &work.error));
    return rf_py_work_end_bytes(&work, status, &sizes) ? rf_py_take_bytes(&sizes) : NULL;
}

static PyObject *adopt_sizes(loader *self, PyObject *args, PyObject *keep)
{
    Py_ssize_t source;
    PyObject *parts;
    if (!PyArg_ParseTuple(args, "nO", &source, &parts))
        return NULL;
    size_t count;
    rf_bytes *sizes = rf_py_items(keep, parts, sizeof *sizes, &parts, &count);
    for (size_t i = 0; sizes && i < count; i++)
        if (!rf_py_bytes(keep, PyTuple_GetItem(parts, (Py_ssize_t)i), &sizes[i]))
            return NULL;
    if (!sizes)
        return NULL;
    RETURN_NONE(rf_loader_adopt_sizes(self->loader, (size_t)source, sizes, count, &error));
}

static PyObject *load(loader *self, PyObject *args, PyObject *keep)
{
    const char *json;
    PyObject *datasets;
    if (!PyArg_ParseTuple(args, "O&O", rf_py_text, &json, &datasets))
        return NULL;
    size_t count;
    const rf_dataset **earlier =
        (const rf_dataset **)rf_py_items(keep, datasets, sizeof(rf_dataset *), &datasets, &count);
    if (!earlier)
        return NULL;
    for (size_t i = 0; i < count; i++)
        earlier[i] = dataset_or_null(PyTuple_GetItem(datasets, (Py_ssize_t)i));
    RETURN_NONE(rf_loader_load_over(self->loader, json, count > 0 ? earlier : NULL, &error));
}

static PyObject *keeping(PyObject *(*method)(loader *, PyObject *, PyObject *), loader *self,
                         PyObject *args)
{
    PyObject *keep = PyList_New(0), *result = keep ? method(self, args, keep) : NULL;
    Py_XDECREF(keep);
    if (result && !rf_py_raise_warnings())
        Py_CLEAR(result);
    return result;
}

static PyObject *loader_adopt_sizes(loader *self, PyObject *args)
{
    return keeping(adopt_sizes, self, args);
}

static PyObject *loader_load(loader *self, PyObject *args)
{
    return keeping(load, self, args);
}

static PyObject *loader_earlier_versions(loader *self, PyObject *argument)
{
    const char *json;
    if (!rf_py_text(argument, &json))
        return NULL;
    RETURN_BYTES(rf_py_take_text, rf_loader_earlier_versions(self->loader, json, &bytes, &error));
}

static PyObject *loader_set_epoch(loader *self, PyObject *args)
{
    long long epoch;
    if (!PyArg_ParseTuple(args, "L", &epoch))
        return NULL;
    RETURN_NONE(rf_loader_set_epoch(self->loader, epoch, &error));
}

static PyObject *loader_skip(loader *self, PyObject *args)
{
    long long count;
    if (!PyArg_ParseTuple(args, "L", &count))
        return NULL;
    RETURN_NONE(rf_loader_skip(self->loader, count, &error));
}

static PyObject *loader_set_weights(loader *self, PyObject *args)
{
    const char *weights;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &weights, &size))
        return NULL;
    RETURN_NONE(rf_loader_set_weights(self->loader, (const double *)weights,
                                      (size_t)size / sizeof(double), &error));
}

static PyObject *loader_save(loader *self, PyObject *args)
{
    int at_mark;
    if (!PyArg_ParseTuple(args, "p", &at_mark))
        return NULL;
    RETURN_BYTES(rf_py_take_text, rf_loader_save(self->loader, at_mark, &bytes, &error));
}

static PyObject *loader_moves(loader *self, PyObject *Py_UNUSED(args))
{
    rf_bytes state;
    int64_t epoch;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_loader_moves(self->loader, &state, &epoch, &error));
    return status == RF_OK ? Py_BuildValue("NL", rf_py_take_text(&state), (long long)epoch)
                           : rf_py_raise(&error);
}

static PyObject *loader_follow(loader *self, PyObject *argument)
{
    const char *json;
    if (!rf_py_text(argument, &json))
        return NULL;
    RETURN_NONE(rf_loader_follow(self->loader, json, &error));
}

static PyObject *loader_split(loader *self, PyObject *args)
{
    long long part, parts;
    if (!PyArg_ParseTuple(args, "LL", &part, &parts))
        return NULL;
    RETURN_NONE(rf_loader_split(self->loader, part, parts, &error));
}

static PyObject *loader_rows_at(loader *self, PyObject *args)
{
    long long n;
    if (!PyArg_ParseTuple(args, "L", &n))
        return NULL;
    RETURN_BYTES(rf_py_take_bytes, rf_loader_rows_at(self->loader, n, &bytes, &error));
}

static PyObject *loader_fill(loader *self, PyObject *Py_UNUSED(args))
{
    RETURN_BYTES(rf_py_take_text, rf_loader_fill(self->loader, &bytes, &error));
}

static PyObject *loader_advice(loader *self, PyObject *Py_UNUSED(args))
{
    RETURN_BYTES(rf_py_take_text, rf_loader_advice(self->loader, &bytes, &error));
}

static PyObject *loader_decoded_rows(loader *self, PyObject *Py_UNUSED(args))
{
    int64_t count;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_loader_decoded_rows(self->loader, &count, &error));
    return status == RF_OK ? PyLong_FromLongLong(count) : rf_py_raise(&error);
}

static PyObject *loader_stream(loader *self, PyObject *Py_UNUSED(args))
{
    struct ArrowArrayStream stream;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_loader_stream(self->loader, &stream, &error));
    return status == RF_OK ? rf_py_stream_capsule(&stream) : rf_py_raise(&error);
}

static PyObject *loader_iterate(loader *self, PyObject *args)
{
    PyObject *builder;
    if (!PyArg_ParseTuple(args, "O!", rf_py_types[RF_PY_BUILDER], &builder))
        return NULL;
    return rf_py_iterator_new(self->loader, builder);
}

static PyMethodDef methods[] = {
    RF_PY_METHOD("describe", loader_describe, METH_NOARGS),
    RF_PY_METHOD("schema", loader_schema, METH_NOARGS),
    RF_PY_METHOD("window", loader_window, METH_VARARGS),
    RF_PY_METHOD("set_epoch", loader_set_epoch, METH_VARARGS),
    RF_PY_METHOD("save", loader_save, METH_VARARGS),
    RF_PY_METHOD("load", loader_load, METH_VARARGS),
    RF_PY_METHOD("earlier_versions", loader_earlier_versions, METH_O),
    RF_PY_METHOD("moves", loader_moves, METH_NOARGS),
    RF_PY_METHOD("prepare", loader_prepare, METH_O),
    RF_PY_METHOD("measure", loader_measure, METH_VARARGS),
    RF_PY_METHOD("adopt_sizes", loader_adopt_sizes, METH_VARARGS),
    RF_PY_METHOD("skip", loader_skip, METH_VARARGS),
    RF_PY_METHOD("set_weights", loader_set_weights, METH_VARARGS),
    RF_PY_METHOD("fill", loader_fill, METH_NOARGS),
    RF_PY_METHOD("advice", loader_advice, METH_NOARGS),
    RF_PY_METHOD("follow", loader_follow, METH_O),
    RF_PY_METHOD("split", loader_split, METH_VARARGS),
    RF_PY_METHOD("rows_at", loader_rows_at, METH_VARARGS),
    RF_PY_METHOD("decoded_rows", loader_decoded_rows, METH_NOARGS),
    RF_PY_METHOD("stream", loader_stream, METH_NOARGS),
    RF_PY_METHOD("iterate", loader_iterate, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, loader_new}, {Py_tp_dealloc, loader_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec rf_py_loader_spec = {"rowfeed._engine.Loader", sizeof(loader), 0, Py_TPFLAGS_DEFAULT,
                                 slots};
