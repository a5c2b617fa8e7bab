/* What one fitted form learns from the values of its `x`, and writes as its last arguments. */
#ifndef RF_EXPR_ESTIMATOR_H
#define RF_EXPR_ESTIMATOR_H

#include "expr/functions/fitted.h"

typedef struct rf_estimator rf_estimator;

/* `leaf` holds the values inside x, and outlives the estimator. */
rf_status rf_estimator_open(const rf_fit_request *request, const rf_type *leaf,
                            rf_estimator **estimator, rf_error *error);
void rf_estimator_close(rf_estimator *estimator);

/* Adds the rows from `first` on. Any thread may call. */
rf_status rf_estimator_add(rf_estimator *estimator, int64_t first, const rf_column *column,
                           rf_error *error);

/* Once every row is in, adds text such as ", center=41.5, scale=12.25". */
rf_status rf_estimator_write(rf_estimator *estimator, rf_builder *out, rf_error *error);

#endif
