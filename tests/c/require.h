/* An assertion for code that the tests and the fuzzers share. Any thread may fail it. */
#ifndef RF_TESTS_REQUIRE_H
#define RF_TESTS_REQUIRE_H

#include <stdio.h>
#include <stdlib.h>

#define require(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

/* For a call that reports to a variable named `error`. */
#define require_ok(call)                                                                           \
    ((call) == RF_OK                                                                               \
         ? (void)0                                                                                 \
         : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, error.message), abort()))

#endif
