/* Failures in both directions: an rf_error as an exception, and an exception through the engine. */
#include "binding.h"

/* Ctrl-C or SystemExit, raised inside a callback that ran on this thread. */
static _Thread_local rf_py_exception interruption;

static void hold(rf_py_exception *exception)
{
    PyErr_Fetch(&exception->type, &exception->value, &exception->traceback);
}

static bool raise_held(rf_py_exception *exception)
{
    if (!exception->type)
        return false;
    PyErr_Restore(exception->type, exception->value, exception->traceback);
    *exception = (rf_py_exception){0};
    return true;
}

/* Takes `message`. */
static PyObject *raise_message(rf_status status, PyObject *message, int number)
{
    PyObject *make = message ? rf_py_import("rowfeed._errors", "from_status") : NULL;
    PyObject *exception =
        make ? PyObject_CallFunction(make, "iOi", (int)status, message, number) : NULL;
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_XDECREF(make);
    Py_XDECREF(message);
    return NULL;
}

PyObject *rf_py_raise(const rf_error *error)
{
    if (raise_held(&interruption))
        return NULL;
    /* Paths are bytes, and a message must print whatever they hold. */
    const Py_ssize_t size = (Py_ssize_t)strlen(error->message);
    return raise_message(error->status,
                         PyUnicode_DecodeUTF8(error->message, size, "backslashreplace"),
                         error->system_error);
}

PyObject *rf_py_fail(rf_status status, const char *format, ...)
{
    PyErr_Clear();
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    return raise_message(status, message, 0);
}

PyObject *rf_py_none_or_raise(rf_status status, const rf_error *error)
{
    return status == RF_OK ? Py_NewRef(Py_None) : rf_py_raise(error);
}

PyObject *rf_py_take_exception(void)
{
    rf_py_exception caught;
    hold(&caught);
    PyErr_NormalizeException(&caught.type, &caught.value, &caught.traceback);
    if (caught.traceback)
        PyException_SetTraceback(caught.value, caught.traceback);
    Py_XDECREF(caught.type);
    Py_XDECREF(caught.traceback);
    return caught.value;
}

static rf_status describe(rf_error *error, rf_status status, const char *message, int number)
{
    error->system_error = number;
    PyOS_snprintf(error->message, sizeof error->message, "%s", message);
    return error->status = status;
}

rf_status rf_py_catch(rf_error *error)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception)) {
        if (!interruption.type)
            hold(&interruption);
        PyErr_Clear();
        return describe(error, RF_CANCELLED, "The work was interrupted.", 0);
    }
    PyObject *caught = rf_py_take_exception();
    PyObject *explain = rf_py_import("rowfeed._errors", "to_status");
    PyObject *result = explain ? PyObject_CallFunctionObjArgs(explain, caught, NULL) : NULL;
    int status, number;
    const char *message;
    Py_ssize_t size;
    if (result && PyArg_ParseTuple(result, "iy#i", &status, &message, &size, &number))
        describe(error, (rf_status)status, message, number);
    else
        describe(error, RF_IO, "A Python callback failed, and could not say why.", 0);
    PyErr_Clear();
    Py_XDECREF(result);
    Py_XDECREF(explain);
    Py_XDECREF(caught);
    return error->status;
}

static bool report_progress(void *context, const char *stage, int64_t done, int64_t total)
{
    rf_py_work *work = context;
    PyGILState_STATE gil;
    if (work->raised.type || !rf_py_enter(&gil))
        return false;
    if (PyErr_CheckSignals() == 0 && rf_py_raise_warnings() && work->progress) {
        PyObject *result =
            PyObject_CallFunction(work->progress, "sLL", stage, (long long)done, (long long)total);
        Py_XDECREF(result);
    }
    hold(&work->raised);
    rf_py_leave(gil);
    return !work->raised.type;
}

void rf_py_work_begin(rf_py_work *work, int threads, PyObject *progress)
{
    work->work = (rf_work){.threads = threads, .progress = report_progress, .context = work};
    work->progress = progress == Py_None ? NULL : progress;
    work->raised = (rf_py_exception){0};
}

bool rf_py_work_end(rf_py_work *work, rf_status status)
{
    if (raise_held(&work->raised) || raise_held(&interruption) || !rf_py_raise_warnings())
        return false;
    if (status != RF_OK)
        rf_py_raise(&work->error);
    return status == RF_OK;
}

bool rf_py_work_end_bytes(rf_py_work *work, rf_status status, rf_bytes *bytes)
{
    const bool done = rf_py_work_end(work, status);
    if (!done && status == RF_OK)
        rf_bytes_free(bytes);
    return done;
}
