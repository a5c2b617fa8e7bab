/* Python values as the engine's arguments. A `keep` list owns all that they point to, so they stay
 * valid while the GIL is released, and one decref cleans up after success or failure. */
#include "binding.h"

/* Hands a new reference, or NULL, over to `keep`. */
static PyObject *kept(PyObject *keep, PyObject *object)
{
    const bool added = object && PyList_Append(keep, object) == 0;
    Py_XDECREF(object);
    return added ? object : NULL;
}

int rf_py_text(PyObject *object, void *text)
{
    Py_ssize_t size;
    const char *bytes = PyUnicode_AsUTF8AndSize(object, &size);
    if (!bytes || strlen(bytes) != (size_t)size) {
        rf_py_fail(RF_INVALID, "Expected valid Unicode text without NUL, but got %.200R.", object);
        return 0;
    }
    *(const char **)text = bytes;
    return 1;
}

int rf_py_optional_text(PyObject *object, void *text)
{
    *(const char **)text = NULL;
    return object == Py_None || rf_py_text(object, text);
}

bool rf_py_path(PyObject *keep, PyObject *object, const char **path)
{
    *path = NULL;
    if (object == Py_None)
        return true;
    PyObject *bytes;
    if (!PyUnicode_FSConverter(object, &bytes))
        return rf_py_fail(RF_INVALID, "%.200R cannot be a path.", object);
    if (kept(keep, bytes))
        *path = PyBytes_AsString(bytes);
    return *path;
}

void *rf_py_items(PyObject *keep, PyObject *sequence, size_t item_size, PyObject **tuple,
                  size_t *count)
{
    *tuple = kept(keep, PySequence_Tuple(sequence));
    if (!*tuple)
        return NULL;
    *count = (size_t)PyTuple_Size(*tuple);
    const size_t size = (*count + 1) * item_size; /* An empty bytearray would not be aligned. */
    PyObject *memory = kept(keep, PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size));
    return memory ? memset(PyByteArray_AsString(memory), 0, size) : NULL;
}

bool rf_py_paths(PyObject *keep, PyObject *sequence, const char *const **paths, size_t *count)
{
    PyObject *tuple;
    const char **items = rf_py_items(keep, sequence, sizeof *items, &tuple, count);
    for (size_t i = 0; items && i < *count; i++)
        if (!rf_py_path(keep, PyTuple_GetItem(tuple, (Py_ssize_t)i), &items[i]))
            return false;
    *paths = items;
    return items;
}

bool rf_py_bytes(PyObject *keep, PyObject *object, rf_bytes *bytes)
{
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &bytes->data, &size) < 0)
        return false;
    bytes->size = (size_t)size;
    return PyList_Append(keep, object) == 0;
}

static bool parse_columns(PyObject *keep, PyObject *sequence, rf_query *query)
{
    PyObject *tuple;
    rf_output *outputs = rf_py_items(keep, sequence, sizeof *outputs, &tuple, &query->column_count);
    for (size_t i = 0; outputs && i < query->column_count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "O&O&", rf_py_text,
                              &outputs[i].name, rf_py_optional_text, &outputs[i].expression))
            return false;
    query->columns = outputs;
    return outputs;
}

static bool parse_tables(PyObject *keep, PyObject *sequence, rf_query *query)
{
    PyObject *tuple;
    rf_table *tables = rf_py_items(keep, sequence, sizeof *tables, &tuple, &query->table_count);
    for (size_t i = 0; tables && i < query->table_count; i++) {
        rf_py_array *array;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, (Py_ssize_t)i), "O&O!", rf_py_text,
                              &tables[i].name, rf_py_types[RF_PY_ARRAY], &array))
            return false;
        tables[i].schema = &array->schema;
        tables[i].array = &array->array;
    }
    query->tables = tables;
    return tables;
}

bool rf_py_query(PyObject *keep, PyObject *tuple, rf_query *query)
{
    *query = (rf_query){0};
    PyObject *columns, *tables, *functions;
    return PyList_Append(keep, tuple) == 0 &&
           PyArg_ParseTuple(tuple, "OO&OO", &columns, rf_py_optional_text, &query->where, &tables,
                            &functions) &&
           (columns == Py_None || parse_columns(keep, columns, query)) &&
           parse_tables(keep, tables, query);
}

PyObject *rf_py_take_bytes(rf_bytes *bytes)
{
    PyObject *result = PyBytes_FromStringAndSize(bytes->data, (Py_ssize_t)bytes->size);
    rf_bytes_free(bytes);
    return result;
}

PyObject *rf_py_take_text(rf_bytes *bytes)
{
    PyObject *text = PyUnicode_DecodeUTF8(bytes->data, (Py_ssize_t)bytes->size, "surrogateescape");
    rf_bytes_free(bytes);
    return text;
}
