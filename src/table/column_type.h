/* One column's type, from what the user, a table's log, the files and their folders say. */
#ifndef RF_TABLE_COLUMN_TYPE_H
#define RF_TABLE_COLUMN_TYPE_H

#include "table/placement.h"

/* Fills `field`, whose type is the user's or NULL, and settles the column's placements.
 * Disagreement is no failure: it makes the type RF_UNREADABLE. */
rf_status rf_agree_on_type(rf_catalog *catalog, const rf_catalog_request *request, int32_t column,
                           rf_field *field, rf_error *error);

#endif
