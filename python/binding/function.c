/* Function: an rf_udf that calls a Python object. */
#include "binding.h"

typedef struct function {
    PyObject ob_base;
    rf_udf *udf;
} function;

static void forget_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

/* The pair of capsules of a struct array. Its schema lasts only for the call. */
static PyObject *lend_arguments(const rf_udf_call *call)
{
    struct ArrowSchema schema = *call->schema;
    schema.release = forget_schema;
    struct ArrowArray array = *call->arguments;
    call->arguments->release = NULL;
    return Py_BuildValue("NN", rf_py_schema_capsule(&schema), rf_py_array_capsule(&array));
}

static rf_status run(PyObject *callable, rf_udf_call *call, bool dense, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil)) {
        PyOS_snprintf(error->message, sizeof error->message, "Python is exiting.");
        return RF_CANCELLED;
    }
    PyObject *arguments =
        dense ? rf_py_dense_columns(call->schema, call->lossless_schema, call->arguments)
              : lend_arguments(call);
    PyObject *result = arguments ? PyObject_CallFunctionObjArgs(callable, arguments, NULL) : NULL;
    const rf_py_array *array = (rf_py_array *)result;
    if (result && !PyObject_TypeCheck(result, rf_py_types[RF_PY_ARRAY]))
        PyErr_SetString(PyExc_TypeError, "A Function's callable must return an Array.");
    const rf_status status = !array || PyErr_Occurred()
                                 ? rf_py_catch(error)
                                 : rf_udf_return(call, &array->schema, &array->array, error);
    Py_XDECREF(result);
    Py_XDECREF(arguments);
    rf_py_leave(gil);
    return status;
}

static rf_status run_on_arrow(void *callable, rf_udf_call *call, rf_error *error)
{
    return run(callable, call, false, error);
}

static rf_status run_on_numpy(void *callable, rf_udf_call *call, rf_error *error)
{
    return run(callable, call, true, error);
}

static PyObject *function_new(PyTypeObject *Py_UNUSED(type), PyObject *args,
                              PyObject *Py_UNUSED(keywords))
{
    PyObject *callable, *capsule;
    int dense;
    rf_udf_options options = {.release = rf_py_release_caller};
    if (!PyArg_ParseTuple(args, "OOpO&", &callable, &capsule, &dense, rf_py_optional_text,
                          &options.key) ||
        !(options.returns = rf_py_schema_in(capsule)))
        return NULL;
    function *self = rf_py_new(RF_PY_FUNCTION);
    if (!self)
        return NULL;
    options.run = dense ? run_on_numpy : run_on_arrow;
    options.layout = dense ? RF_LAYOUT_DENSE : RF_LAYOUT_ARROW;
    options.context = Py_NewRef(callable);
    rf_py_count_callers(1);
    rf_error error;
    if (rf_udf_open(&options, &self->udf, &error) == RF_OK)
        return (PyObject *)self;
    Py_DECREF(self);
    return rf_py_raise(&error);
}

static void function_dealloc(function *self)
{
    rf_udf_close(self->udf);
    rf_py_free(self);
}

bool rf_py_functions(PyObject *keep, PyObject *sequence, const rf_named_udf **functions,
                     size_t *count)
{
    PyObject *tuple;
    rf_named_udf *items = rf_py_items(keep, sequence, sizeof *items, &tuple, count);
    for (size_t i = 0; items && i < *count; i++) {
        function *item;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "O&O!", rf_py_text,
                              &items[i].name, rf_py_types[RF_PY_FUNCTION], &item))
            return false;
        items[i].udf = item->udf;
    }
    *functions = items;
    return items;
}

PyObject *rf_py_dataset_with_functions(rf_py_dataset *self, PyObject *sequence)
{
    const rf_named_udf *functions;
    size_t count;
    PyObject *result = NULL, *keep = PyList_New(0);
    if (keep && rf_py_functions(keep, sequence, &functions, &count)) {
        rf_py_work work = {0};
        rf_dataset *dataset = NULL;
        const rf_status status =
            rf_dataset_with_functions(self->dataset, functions, count, &dataset, &work.error);
        result = rf_py_dataset_result(&work, status, dataset);
    }
    Py_XDECREF(keep);
    return result;
}

static PyType_Slot slots[] = {{Py_tp_new, function_new}, {Py_tp_dealloc, function_dealloc}, {0}};

PyType_Spec rf_py_function_spec = {"rowfeed._engine.Function", sizeof(function), 0,
                                   Py_TPFLAGS_DEFAULT, slots};
