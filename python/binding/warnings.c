/* The engine's warnings wait here until a call into the binding can raise them, since a filter may
 * turn one into an exception and an engine thread has no caller to give that to. */
#include "binding.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

typedef struct warning {
    struct warning *earlier;
    char message[];
} warning;

/* Stacks: what arose on this Python thread, and on the engine's own threads. */
static _Thread_local warning *own;
static warning *_Atomic from_engine;

static void hold(void *Py_UNUSED(context), const char *message)
{
    const size_t size = strlen(message) + 1;
    warning *fresh = malloc(sizeof *fresh + size);
    if (!fresh)
        return;
    memcpy(fresh->message, message, size);
    if (PyGILState_GetThisThreadState()) {
        fresh->earlier = own;
        own = fresh;
        return;
    }
    fresh->earlier = from_engine;
    while (!atomic_compare_exchange_weak(&from_engine, &fresh->earlier, fresh)) {
    }
}

/* The parent raises them. */
static void forget_after_fork(void)
{
    from_engine = NULL;
}

bool rf_py_warnings_init(void)
{
    rf_set_warning_handler(hold, NULL);
    return pthread_atfork(NULL, NULL, forget_after_fork) == 0 || PyErr_NoMemory();
}

/* Frees the stack, and raises its warnings, oldest first, until one becomes an exception. */
static bool raise_all(warning *latest, bool going)
{
    warning *oldest = NULL;
    for (warning *earlier; latest; oldest = latest, latest = earlier) {
        earlier = latest->earlier;
        latest->earlier = oldest;
    }
    for (warning *later; oldest; oldest = later) {
        later = oldest->earlier;
        if (going) {
            PyObject *warn = rf_py_import("rowfeed._errors", "warn");
            PyObject *text =
                warn ? PyUnicode_DecodeUTF8(oldest->message, (Py_ssize_t)strlen(oldest->message),
                                            "backslashreplace")
                     : NULL;
            PyObject *result = text ? PyObject_CallFunctionObjArgs(warn, text, NULL) : NULL;
            going = result != NULL;
            Py_XDECREF(result);
            Py_XDECREF(text);
            Py_XDECREF(warn);
        }
        free(oldest);
    }
    return going;
}

bool rf_py_raise_warnings(void)
{
    if (!own && !from_engine)
        return true;
    warning *mine = own, *others = atomic_exchange(&from_engine, NULL);
    own = NULL;
    return raise_all(others, raise_all(mine, true));
}
