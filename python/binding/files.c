/* Files: an rf_dataset_options, and the calls that take one. */
#include "binding.h"

typedef struct files {
    PyObject ob_base;
    rf_dataset_options options; /* Without the store and the work, which each call makes anew. */
    PyObject *keep;
    PyObject *store, *progress; /* Owned by `keep`. */
    int threads;
} files;

static void files_dealloc(files *self)
{
    Py_XDECREF(self->keep);
    rf_py_free(self);
}

static bool parse_surveys(files *self, PyObject *sequence)
{
    PyObject *tuple;
    size_t *count = &self->options.survey_count;
    rf_bytes *surveys = rf_py_items(self->keep, sequence, sizeof *surveys, &tuple, count);
    for (size_t i = 0; surveys && i < *count; i++)
        if (!rf_py_bytes(self->keep, PyTuple_GetItem(tuple, (Py_ssize_t)i), &surveys[i]))
            return false;
    self->options.surveys = surveys;
    return surveys;
}

static bool parse_query(PyObject *keep, PyObject *query, rf_dataset_options *options)
{
    return rf_py_query(keep, query, &options->query) &&
           rf_py_functions(keep, PyTuple_GetItem(query, 3), &options->functions,
                           &options->function_count);
}

static bool parse_options(files *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"paths",   "query",    "limit_files", "missing_as_null",
                            "store",   "retries",  "index",       "root",
                            "surveys", "snapshot", "threads",     "progress",
                            "only",    "manifest", "split",       "partition_root",
                            "schema",  "prune",    NULL};
    rf_dataset_options *options = &self->options;
    rf_dataset_defaults(options);
    PyObject *paths, *query = Py_None, *index = Py_None, *root = Py_None, *surveys = NULL,
                     *snapshot = Py_None, *only = Py_None, *manifest = Py_None, *split = Py_None,
                     *partition_root = Py_None, *schema = Py_None;
    self->store = self->progress = Py_None;
    int missing_as_null = 0, prune = 0;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|$OLpOiOOOOiOOOOOOp", names, &paths, &query,
                                     &options->limit_files, &missing_as_null, &self->store,
                                     &options->retries, &index, &root, &surveys, &snapshot,
                                     &self->threads, &self->progress, &only, &manifest, &split,
                                     &partition_root, &schema, &prune))
        return false;
    options->missing_as_null = missing_as_null;
    options->prune = prune;
    PyObject *keep = self->keep =
        Py_BuildValue("[OOOOO]", self->store, self->progress, manifest, split, schema);
    return keep && rf_py_optional_text(manifest, &options->manifest) &&
           rf_py_optional_text(split, &options->split) &&
           rf_py_path(keep, partition_root, &options->partition_root) &&
           (schema == Py_None || (options->schema = rf_py_schema_in(schema))) &&
           rf_py_paths(keep, paths, &options->paths, &options->path_count) &&
           (query == Py_None || parse_query(keep, query, options)) &&
           rf_py_path(keep, index, &options->index) && rf_py_path(keep, root, &options->root) &&
           (only == Py_None || rf_py_paths(keep, only, &options->only, &options->only_count)) &&
           (!surveys || parse_surveys(self, surveys)) &&
           (snapshot == Py_None || rf_py_bytes(keep, snapshot, &options->snapshot));
}

static PyObject *files_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords)
{
    files *self = rf_py_new(RF_PY_FILES);
    if (self && !parse_options(self, args, keywords))
        Py_CLEAR(self);
    return (PyObject *)self;
}

typedef struct files_call {
    rf_dataset_options options;
    rf_store store;
    rf_py_work work;
} files_call;

static void begin(const files *self, files_call *call)
{
    rf_py_work_begin(&call->work, self->threads, self->progress);
    call->options = self->options;
    call->options.work = call->work.work;
    call->options.store = rf_py_store(self->store, &call->store);
}

static PyObject *files_open(files *self, PyObject *Py_UNUSED(args))
{
    files_call call;
    begin(self, &call);
    rf_dataset *dataset = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_open(&call.options, &dataset, &call.work.error));
    return rf_py_dataset_result(&call.work, status, dataset);
}

static PyObject *json_from(files *self,
                           rf_status (*make)(const rf_dataset_options *, rf_bytes *, rf_error *))
{
    files_call call;
    begin(self, &call);
    rf_bytes json;
    rf_status status;
    RF_PY_BLOCKING(status = make(&call.options, &json, &call.work.error));
    return rf_py_work_end_bytes(&call.work, status, &json) ? rf_py_take_text(&json) : NULL;
}

static PyObject *files_list(files *self, PyObject *Py_UNUSED(args))
{
    return json_from(self, rf_dataset_list);
}

static PyObject *files_inspect(files *self, PyObject *Py_UNUSED(args))
{
    return json_from(self, rf_dataset_inspect);
}

static PyObject *files_survey(files *self, PyObject *args)
{
    int part, parts;
    if (!PyArg_ParseTuple(args, "ii", &part, &parts))
        return NULL;
    files_call call;
    begin(self, &call);
    rf_bytes survey;
    rf_status status;
    RF_PY_BLOCKING(status =
                       rf_dataset_survey(&call.options, part, parts, &survey, &call.work.error));
    return rf_py_work_end_bytes(&call.work, status, &survey) ? rf_py_take_bytes(&survey) : NULL;
}

static PyMethodDef methods[] = {
    RF_PY_METHOD("open", files_open, METH_NOARGS),
    RF_PY_METHOD("list", files_list, METH_NOARGS),
    RF_PY_METHOD("inspect", files_inspect, METH_NOARGS),
    RF_PY_METHOD("survey", files_survey, METH_VARARGS),
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, files_new}, {Py_tp_dealloc, files_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec rf_py_files_spec = {"rowfeed._engine.Files", sizeof(files), 0, Py_TPFLAGS_DEFAULT,
                                slots};
