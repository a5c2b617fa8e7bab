/* How a column of RF_LAYOUT_DENSE becomes Python objects, decided once from its schema. */
#ifndef RF_PY_PLAN_H
#define RF_PY_PLAN_H

#include "binding.h"

typedef enum rf_py_form {
    RF_PY_NUMBERS,    /* An array over the column's own memory. */
    RF_PY_SHORT_TIME, /* 32-bit dates and times, which NumPy and torch want in 64 bits. */
    RF_PY_NULLS,
    RF_PY_STRINGS,
    RF_PY_BYTES,
    RF_PY_FIXED_BYTES,
    RF_PY_LIST,
    RF_PY_MATRIX,      /* A fixed list: one more dimension of the arrays below it. */
    RF_PY_EQUAL_LISTS, /* A fixed list that cannot be that, as it holds lists. */
    RF_PY_PADDED, /* A list that is as long in each row: a matrix whose size the batch gives. */
    RF_PY_STRUCT
} rf_py_form;

typedef struct rf_py_plan {
    rf_py_form form;
    PyObject *name, *dtype;
    Py_ssize_t size; /* Bytes a value, or the items of a fixed list. */
    int64_t child_count;
    struct rf_py_plan *children;
} rf_py_plan;

/* Fills a zeroed plan, which is to be cleared after a failure too. */
bool rf_py_plan_init(rf_py_plan *plan, PyObject *dataset_or_loader, bool for_torch);
bool rf_py_plan_table(rf_py_plan *plan, const struct ArrowSchema *dense,
                      const struct ArrowSchema *lossless);
void rf_py_plan_clear(rf_py_plan *plan);

#endif
