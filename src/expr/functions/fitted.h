/* A fitted form is a function whose last arguments a preprocessor writes into the text:
 * standardize(age) becomes standardize(age, center=41.5, scale=12.25). */
#ifndef RF_EXPR_FITTED_H
#define RF_EXPR_FITTED_H

#include "expr/function.h"

/* The variants of the fitted functions, and of impute's strategies. */
typedef enum rf_form {
    RF_STANDARDIZE,
    RF_MIN_MAX,
    RF_MAX_ABS,
    RF_ROBUST,
    RF_IMPUTE_MEAN,
    RF_IMPUTE_MEDIAN,
    RF_IMPUTE_MOST_FREQUENT,
    RF_ENCODE,
    RF_ONE_HOT,
    RF_QUANTILE_BINS
} rf_form;

enum {
    RF_MAX_VOCABULARY = 1 << 22,
    RF_MAX_VOCABULARY_BYTES = 1 << 28,
    RF_MAX_CANDIDATES = 1 << 27, /* Distinct values, of which min_count or max_size picks some. */
    RF_MAX_VOCABULARY_NAME = 100,
    RF_MAX_ONE_HOT = 1 << 16,
    RF_MAX_QUANTILE_BINS = 1 << 12,
    RF_MAX_FITTED_COLUMNS = 1 << 16, /* Of a matrix... */
    RF_MAX_RANKED_COLUMNS = 1 << 10  /* ...whose columns each need a sketch or value counts. */
};

/* A fitted form that lacks its last arguments. */
typedef struct rf_fit_request {
    rf_form form;
    const char *function;
    int64_t bins;
    int64_t min_count, max_size;                 /* 0 unless given. */
    char vocabulary[RF_MAX_VOCABULARY_NAME + 1]; /* Empty unless it has a name. */
    int32_t matrix_columns;     /* If not 0, x is a matrix whose columns are fitted one by one. */
    bool has_center, has_scale; /* The user gave them. */
    const char *source;
    int32_t subject_start, subject_end; /* The text of x. */
    int32_t insert_at;                  /* The end of the last argument. */
} rf_fit_request;

/* Collects requests while expressions are bound for fitting. */
typedef struct rf_fit_requests {
    rf_fit_request *items;
    size_t count, capacity;
} rf_fit_requests;

/* Whether the expression `source` has a one_hot whose width is not yet known. Its
 * lengths can then be checked only in a later round. `requests` may be NULL. */
bool rf_awaits_width(const rf_fit_requests *requests, const char *source);

#endif
