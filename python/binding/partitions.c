/* Dataset's methods for partitions. */
#include "binding.h"

PyObject *rf_py_dataset_partitions(rf_py_dataset *self, PyObject *argument)
{
    const char *key;
    if (!rf_py_text(argument, &key))
        return NULL;
    rf_error error;
    rf_bytes json;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_partitions(self->dataset, key, &json, &error));
    return status == RF_OK ? rf_py_take_text(&json) : rf_py_raise(&error);
}

PyObject *rf_py_dataset_partition(rf_py_dataset *self, PyObject *args)
{
    const char *key;
    char *text;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O&z#", rf_py_text, &key, &text, &size))
        return NULL;
    const rf_bytes value = {text, (size_t)size};
    rf_py_work work = {0};
    rf_dataset *dataset = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_partition(self->dataset, key, text ? &value : NULL, &dataset,
                                                 &work.error));
    return rf_py_dataset_result(&work, status, dataset);
}
