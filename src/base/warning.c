#include "base/warning.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/threads.h"

/* Guarded by rf_lock. */
static rf_warning_function handler;
static void *handler_context;

void rf_set_warning_handler(rf_warning_function function, void *context)
{
    rf_lock();
    handler = function;
    handler_context = context;
    rf_unlock();
}

void rf_warn(const char *format, ...)
{
    char message[sizeof((rf_error *)NULL)->message];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    rf_lock();
    const rf_warning_function function = handler;
    void *context = handler_context;
    rf_unlock();
    if (function)
        function(context, message);
    else
        (void)fprintf(stderr, "rowfeed: %s\n", message);
}
