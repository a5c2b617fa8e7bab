/* Dataset's methods for splits, samples and the places of rows. */
#include "binding.h"

/* Takes `parts`. */
static PyObject *list_of(rf_dataset **parts, size_t count, PyObject *list)
{
    for (size_t i = 0; i < count; i++) {
        rf_py_dataset *part = list ? rf_py_new(RF_PY_DATASET) : NULL;
        if (part)
            part->dataset = parts[i];
        else
            RF_PY_CLOSE(rf_dataset_close(parts[i]));
        if (!part || PyList_Append(list, (PyObject *)part) < 0)
            Py_CLEAR(list);
        Py_XDECREF((PyObject *)part);
    }
    return list;
}

PyObject *rf_py_dataset_split(rf_py_dataset *self, PyObject *args)
{
    Py_buffer fractions;
    Py_ssize_t index;
    const char *by;
    unsigned long long seed;
    int threads;
    PyObject *progress, *result = NULL;
    if (!PyArg_ParseTuple(args, "y*nO&KiO", &fractions, &index, rf_py_optional_text, &by, &seed,
                          &threads, &progress))
        return NULL;
    const size_t count = (size_t)fractions.len / sizeof(double);
    rf_dataset **parts = (rf_dataset **)PyMem_Calloc(count + 1, sizeof(rf_dataset *));
    if (parts) {
        rf_py_work work;
        rf_py_work_begin(&work, threads, progress);
        rf_status status;
        RF_PY_BLOCKING(status = index < 0
                                    ? rf_dataset_split(self->dataset, fractions.buf, count, by,
                                                       seed, &work.work, parts, &work.error)
                                    : rf_dataset_split_part(self->dataset, fractions.buf, count,
                                                            (size_t)index, by, seed, &work.work,
                                                            parts, &work.error));
        result = rf_py_work_end(&work, status) ? PyList_New(0) : NULL;
        if (status == RF_OK)
            result = list_of(parts, index < 0 ? count : 1, result);
    }
    PyBuffer_Release(&fractions);
    PyMem_Free((void *)parts);
    return result || PyErr_Occurred() ? result : PyErr_NoMemory();
}

PyObject *rf_py_dataset_sample(rf_py_dataset *self, PyObject *args)
{
    double fraction;
    const char *by;
    unsigned long long seed;
    int threads;
    PyObject *progress;
    if (!PyArg_ParseTuple(args, "dO&KiO", &fraction, rf_py_optional_text, &by, &seed, &threads,
                          &progress))
        return NULL;
    rf_py_work work;
    rf_py_work_begin(&work, threads, progress);
    rf_dataset *sample = NULL;
    rf_status status;
    RF_PY_BLOCKING(status = rf_dataset_sample(self->dataset, fraction, by, seed, &work.work,
                                              &sample, &work.error));
    return rf_py_dataset_result(&work, status, sample);
}

PyObject *rf_py_dataset_locate(rf_py_dataset *self, PyObject *args)
{
    Py_buffer rows;
    if (!PyArg_ParseTuple(args, "y*", &rows))
        return NULL;
    const size_t count = (size_t)rows.len / sizeof(int64_t);
    PyObject *result = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * sizeof(rf_location)));
    if (result) {
        void *locations = PyBytes_AsString(result);
        rf_error error;
        rf_status status;
        RF_PY_BLOCKING(status =
                           rf_dataset_locate(self->dataset, rows.buf, count, locations, &error));
        if (status != RF_OK) {
            Py_CLEAR(result);
            rf_py_raise(&error);
        }
    }
    PyBuffer_Release(&rows);
    return result;
}
