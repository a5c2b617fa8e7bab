#ifndef RF_LOADER_ITERATOR_H
#define RF_LOADER_ITERATOR_H

#include "batcher/batch.h"

/* rf_iterator_fetch before the export. The caller frees `rows`, also after a failure. */
rf_status rf_iterator_fetch_rows(rf_iterator *iterator, double timeout, rf_cut_batch *rows,
                                 rf_batch *batch, rf_error *error);

/* Whether any batch that is still to come may have repeats. */
bool rf_iterator_may_repeat(const rf_iterator *iterator);

#endif
