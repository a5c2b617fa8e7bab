/* The module object, its types, and the functions that belong to no handle. */
#include "binding.h"

PyTypeObject *rf_py_types[RF_PY_CLASS_COUNT];
PyObject *rf_py_needs_rows;

void *rf_py_new(rf_py_class which)
{
    return PyType_GenericAlloc(rf_py_types[which], 0);
}

void rf_py_free(void *object)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)object);
    PyObject_Free(object);
    Py_DECREF(type);
}

void rf_py_free_collected(void *object)
{
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)object);
    PyObject_GC_Del(object);
    Py_DECREF(type);
}

PyObject *rf_py_import(const char *module, const char *name)
{
    PyObject *imported = PyImport_ImportModule(module);
    PyObject *member = imported ? PyObject_GetAttrString(imported, name) : NULL;
    Py_XDECREF(imported);
    return member;
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(rf_version());
}

static PyObject *instruction_set(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(rf_instruction_set());
}

static PyObject *stopping(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    return PyBool_FromLong(rf_stopping() || rf_py_threads_are_stuck());
}

static PyObject *retry_after(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const double seconds = PyFloat_AsDouble(argument);
    if (PyErr_Occurred())
        return NULL;
    rf_retry_after(seconds);
    return Py_NewRef(Py_None);
}

static PyObject *stop_callbacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args))
{
    rf_py_stop_callbacks();
    return rf_py_raise_warnings() ? Py_NewRef(Py_None) : NULL;
}

static PyObject *codec_is_native(PyObject *Py_UNUSED(module), PyObject *argument)
{
    const char *name;
    return rf_py_text(argument, &name) ? PyBool_FromLong(rf_codec_is_native(name)) : NULL;
}

static PyObject *describe_image(PyObject *Py_UNUSED(module), PyObject *bytes)
{
    char *data;
    Py_ssize_t size;
    int32_t width, height;
    if (PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
        return NULL;
    const char *format = rf_image_describe(data, (size_t)size, &width, &height);
    return format ? Py_BuildValue("sii", format, width, height) : Py_NewRef(Py_None);
}

static PyObject *check_text(rf_status (*check)(const char *, rf_error *), PyObject *argument)
{
    const char *text;
    if (!rf_py_text(argument, &text))
        return NULL;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = check(text, &error));
    return rf_py_none_or_raise(status, &error);
}

static PyObject *check_expression(PyObject *Py_UNUSED(module), PyObject *text)
{
    return check_text(rf_expression_check, text);
}

static PyObject *check_preprocessor(PyObject *Py_UNUSED(module), PyObject *text)
{
    return check_text(rf_preprocessor_check, text);
}

static PyObject *vocabulary(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *json, *name;
    if (!PyArg_ParseTuple(args, "ss", &json, &name))
        return NULL;
    rf_bytes values;
    rf_error error;
    rf_status status;
    RF_PY_BLOCKING(status = rf_preprocessor_vocabulary(json, name, &values, &error));
    return status == RF_OK ? rf_py_take_text(&values) : rf_py_none_or_raise(status, &error);
}

static PyMethodDef functions[] = {
    RF_PY_METHOD("version", version, METH_NOARGS),
    RF_PY_METHOD("instruction_set", instruction_set, METH_NOARGS),
    RF_PY_METHOD("stopping", stopping, METH_NOARGS),
    RF_PY_METHOD("retry_after", retry_after, METH_O),
    RF_PY_METHOD("codec_is_native", codec_is_native, METH_O),
    RF_PY_METHOD("describe_image", describe_image, METH_O),
    RF_PY_METHOD("register_codec", rf_py_register_codec, METH_VARARGS),
    RF_PY_METHOD("stop_callbacks", stop_callbacks, METH_NOARGS),
    RF_PY_METHOD("check_expression", check_expression, METH_O),
    RF_PY_METHOD("check_preprocessor", check_preprocessor, METH_O),
    RF_PY_METHOD("vocabulary", vocabulary, METH_VARARGS),
    RF_PY_METHOD("check_mix", rf_py_check_mix, METH_O),
    RF_PY_METHOD("convert_tfrecords", rf_py_convert_tfrecords, RF_PY_KEYWORDS),
    RF_PY_METHOD("array_from_capsules", rf_py_array_from_capsules, METH_VARARGS),
    RF_PY_METHOD("dataset_from_arrow", rf_py_dataset_from_arrow, METH_O),
    RF_PY_METHOD("dataset_from_outline", rf_py_dataset_from_outline, METH_VARARGS),
    {0},
};

static bool add_members(PyObject *module)
{
    PyType_Spec *const specs[RF_PY_CLASS_COUNT] = {
        [RF_PY_ARRAY] = &rf_py_array_spec,         [RF_PY_ARRAY_READER] = &rf_py_array_reader_spec,
        [RF_PY_BUILDER] = &rf_py_builder_spec,     [RF_PY_MEMORY] = &rf_py_memory_spec,
        [RF_PY_FILES] = &rf_py_files_spec,         [RF_PY_DATASET] = &rf_py_dataset_spec,
        [RF_PY_LOADER] = &rf_py_loader_spec,       [RF_PY_ITERATOR] = &rf_py_iterator_spec,
        [RF_PY_WRITER] = &rf_py_writer_spec,       [RF_PY_BATCH] = &rf_py_batch_spec,
        [RF_PY_ITERATION] = &rf_py_iteration_spec, [RF_PY_FUNCTION] = &rf_py_function_spec,
    };
    for (int i = 0; i < RF_PY_CLASS_COUNT; i++) {
        rf_py_types[i] = (PyTypeObject *)PyType_FromSpec(specs[i]);
        if (!rf_py_types[i] || PyModule_AddType(module, rf_py_types[i]) < 0)
            return false;
    }
    rf_py_needs_rows = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    return PyModule_AddObjectRef(module, "NEEDS_ROWS", rf_py_needs_rows) == 0;
}

PyMODINIT_FUNC PyInit__engine(void);

PyMODINIT_FUNC PyInit__engine(void)
{
    static PyModuleDef definition = {
        .m_base = PyModuleDef_HEAD_INIT,
        .m_name = "rowfeed._engine",
        .m_doc = "rowfeed's C engine.",
        .m_size = -1,
        .m_methods = functions,
    };
    PyObject *module = PyModule_Create(&definition);
    if (module && !(add_members(module) && rf_py_numpy_init() && rf_py_callbacks_init() &&
                    rf_py_warnings_init()))
        Py_CLEAR(module);
    return module;
}
