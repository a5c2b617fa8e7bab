/* An rf_store that calls a Python object. _engine.pyi has its protocol. */
#include "binding.h"

static rf_status refuse(rf_error *error)
{
    *error = (rf_error){.status = RF_CANCELLED,
                        .message = "A store cannot be used while the interpreter exits."};
    return RF_CANCELLED;
}

/* Ends a callback whose Python call gave `result`. */
static rf_status leave(PyGILState_STATE gil, PyObject *result, rf_error *error)
{
    const rf_status status = PyErr_Occurred() ? rf_py_catch(error) : RF_OK;
    Py_XDECREF(result);
    rf_py_leave(gil);
    return status;
}

static PyObject *url_text(const char *url)
{
    return PyUnicode_DecodeFSDefault(url);
}

static rf_status report_object(PyObject *entry, rf_found_function found, void *sink,
                               rf_error *error)
{
    PyObject *url;
    long long size;
    const char *version;
    if (!PyArg_ParseTuple(entry, "O&Ls", PyUnicode_FSConverter, &url, &size, &version))
        return rf_py_catch(error);
    const rf_status status = found(sink, PyBytes_AsString(url), size, version, error);
    Py_DECREF(url);
    return status;
}

static rf_status report_objects(PyObject *store, const char *method, const char *url,
                                rf_found_function found, void *sink, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    PyObject *listing = PyObject_CallMethod(store, method, "N", url_text(url));
    PyObject *entries = listing ? PySequence_Tuple(listing) : NULL;
    rf_status status = entries ? RF_OK : rf_py_catch(error);
    for (Py_ssize_t i = 0; status == RF_OK && i < PyTuple_Size(entries); i++)
        status = report_object(PyTuple_GetItem(entries, i), found, sink, error);
    Py_XDECREF(entries);
    Py_XDECREF(listing);
    rf_py_leave(gil);
    return status;
}

static rf_status store_list(void *store, const char *url, rf_found_function found, void *sink,
                            rf_error *error)
{
    return report_objects(store, "list", url, found, sink, error);
}

static rf_status store_browse(void *store, const char *url, rf_found_function found, void *sink,
                              rf_error *error)
{
    return report_objects(store, "browse", url, found, sink, error);
}

static rf_status store_read(void *store, const char *url, const char *version, int64_t offset,
                            size_t size, void *out, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    PyObject *data = PyObject_CallMethod(store, "read", "NsLn", url_text(url), version,
                                         (long long)offset, (Py_ssize_t)size);
    Py_buffer view;
    if (data && PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) == 0) {
        if ((size_t)view.len != size)
            rf_py_fail(RF_TRANSIENT, "The store sent %zd bytes of %zu.", view.len, size);
        else if (size > 0)
            RF_PY_BLOCKING(memcpy(out, view.buf, size));
        PyBuffer_Release(&view);
    }
    return leave(gil, data, error);
}

static rf_status store_create(void *store, const char *url, void **upload, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    *upload = PyObject_CallMethod(store, "create", "N", url_text(url));
    return leave(gil, NULL, error);
}

static rf_status store_append(void *store, void *upload, const void *data, size_t size,
                              rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    const char *bytes = size > 0 ? data : "";
    return leave(gil, PyObject_CallMethod(store, "append", "Oy#", upload, bytes, (Py_ssize_t)size),
                 error);
}

static rf_status store_finish(void *store, void *upload, bool keep, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    return leave(gil, PyObject_CallMethod(store, "finish", "NO", upload, keep ? Py_True : Py_False),
                 error);
}

static rf_status store_remove(void *store, const char *url, rf_error *error)
{
    PyGILState_STATE gil;
    if (!rf_py_enter(&gil))
        return refuse(error);
    return leave(gil, PyObject_CallMethod(store, "remove", "N", url_text(url)), error);
}

const rf_store *rf_py_store(PyObject *object, rf_store *store)
{
    if (!object || object == Py_None)
        return NULL;
    rf_py_count_callers(1);
    *store = (rf_store){
        .context = Py_NewRef(object),
        .list = store_list,
        .browse = PyObject_HasAttrString(object, "browse") ? store_browse : NULL,
        .read = store_read,
        .create = store_create,
        .append = store_append,
        .finish = store_finish,
        .remove = store_remove,
        .release = rf_py_release_caller,
    };
    return store;
}
