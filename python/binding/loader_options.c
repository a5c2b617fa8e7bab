/* The arguments of Loader(): its data, and its options. */
#include "binding.h"

static rf_mix_source *parse_sources(PyObject *keep, PyObject *sequence, size_t *count)
{
    PyObject *tuple;
    rf_mix_source *sources = rf_py_items(keep, sequence, sizeof *sources, &tuple, count);
    for (size_t i = 0; sources && i < *count; i++) {
        rf_py_dataset *dataset;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "O&O!d", rf_py_text,
                              &sources[i].name, rf_py_types[RF_PY_DATASET], &dataset,
                              &sources[i].weight))
            return NULL;
        sources[i].dataset = dataset->dataset;
    }
    return sources;
}

PyObject *rf_py_check_mix(PyObject *Py_UNUSED(module), PyObject *sequence)
{
    size_t count;
    rf_error error;
    PyObject *keep = PyList_New(0);
    const rf_mix_source *sources = keep ? parse_sources(keep, sequence, &count) : NULL;
    PyObject *result =
        sources ? rf_py_none_or_raise(rf_mix_check(sources, count, &error), &error) : NULL;
    Py_XDECREF(keep);
    return result;
}

/* Each is (name or None, a dataset or a mix's sources, rows, whether sizes are the weights). */
static rf_chain_link *parse_links(PyObject *keep, PyObject *sequence, size_t *count)
{
    PyObject *tuple, *data;
    rf_chain_link *links = rf_py_items(keep, sequence, sizeof *links, &tuple, count);
    for (size_t i = 0; links && i < *count; i++) {
        int by_size;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "O&OLp", rf_py_optional_text,
                              &links[i].name, &data, &links[i].rows, &by_size))
            return NULL;
        links[i].weighs_by_size = by_size;
        if (PyObject_TypeCheck(data, rf_py_types[RF_PY_DATASET]))
            links[i].dataset = ((rf_py_dataset *)data)->dataset;
        else if (!(links[i].sources = parse_sources(keep, data, &links[i].source_count)))
            return NULL;
    }
    return links;
}

/* (kind, columns, fills, length, too_long, expression, limit) */
static bool parse_batching(PyObject *keep, PyObject *tuple, rf_batching *batching)
{
    PyObject *names, *fills;
    int kind, too_long;
    if (!PyArg_ParseTuple(tuple, "iOO!LiO&d", &kind, &names, &PyBytes_Type, &fills,
                          &batching->length, &too_long, rf_py_optional_text, &batching->expression,
                          &batching->limit))
        return false;
    batching->kind = (rf_batching_kind)kind;
    batching->too_long = (rf_too_long)too_long;
    batching->fills = (const double *)PyBytes_AsString(fills);
    const char **columns =
        (const char **)rf_py_items(keep, names, sizeof *columns, &names, &batching->column_count);
    for (size_t i = 0; columns && i < batching->column_count; i++)
        if (!rf_py_text(PyTuple_GetItem(names, (Py_ssize_t)i), (void *)&columns[i]))
            return false;
    batching->columns = columns;
    return columns;
}

static bool open_loader(PyObject *keep, PyObject *data, const rf_loader_options *options,
                        rf_loader **loader)
{
    rf_chain_link alone = {0}, *links = &alone;
    size_t count = 1;
    if (PyObject_TypeCheck(data, rf_py_types[RF_PY_DATASET]))
        alone.dataset = ((rf_py_dataset *)data)->dataset;
    else if (!(links = parse_links(keep, data, &count)))
        return false;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_loader_open_chain(links, count, options, loader, &error));
    return status == RF_OK || rf_py_raise(&error);
}

bool rf_py_loader_open(PyObject *args, PyObject *keywords, rf_loader **loader)
{
    static char *names[] = {"data",
                            "batch_size",
                            "shuffle",
                            "seed",
                            "rank",
                            "world_size",
                            "remainder",
                            "min_batch_size",
                            "epochs",
                            "dense",
                            "window_bytes",
                            "window_rows",
                            "spread",
                            "weights_column",
                            "weights",
                            "threads",
                            "global_batch_size",
                            "shards",
                            "batching",
                            "on_change",
                            "on_error",
                            "max_skipped",
                            NULL};
    rf_loader_options options;
    rf_loader_defaults(&options);
    PyObject *data, *spec = Py_None;
    Py_buffer weights = {0};
    int shuffle = 0, remainder = 0, dense = 0, on_change = 0, on_error = 0;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O|$LiKLLiLLpLLLO&z*iLLOiiL", names, &data, &options.batch_size,
            &shuffle, &options.seed, &options.rank, &options.world_size, &remainder,
            &options.min_batch_size, &options.epochs, &dense, &options.window_bytes,
            &options.window_rows, &options.spread, rf_py_optional_text, &options.weights_column,
            &weights, &options.threads, &options.global_batch_size, &options.shards, &spec,
            &on_change, &on_error, &options.max_skipped))
        return false;
    rf_batching batching = {0};
    options.shuffle = (rf_shuffle)shuffle;
    options.remainder = (rf_remainder)remainder;
    options.layout = dense ? RF_LAYOUT_DENSE : RF_LAYOUT_ARROW;
    options.weights = weights.buf;
    options.weight_count = (size_t)weights.len / sizeof(double);
    options.batching = spec == Py_None ? NULL : &batching;
    options.on_change = (rf_on_change)on_change;
    options.on_error = (rf_on_error)on_error;
    options.deferred = true;
    PyObject *keep = PyList_New(0);
    const bool opened = keep && (spec == Py_None || parse_batching(keep, spec, &batching)) &&
                        open_loader(keep, data, &options, loader);
    Py_XDECREF(keep);
    PyBuffer_Release(&weights);
    return opened;
}
