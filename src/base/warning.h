/* For what a user should know, though the work goes on. */
#ifndef RF_BASE_WARNING_H
#define RF_BASE_WARNING_H

#include "base/error.h"

/* Gives a sentence with the cause and the remedy to the program's handler. Any thread may call it,
 * but not under rf_lock. The caller sees to it that one cause is warned of once. */
RF_PRINTF(1) void rf_warn(const char *format, ...);

#endif
