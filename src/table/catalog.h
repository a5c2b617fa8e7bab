/* The columns of many files: each one's type, and where each file keeps it.
 * A column that cannot be agreed on is RF_UNREADABLE, which harms only those who use it. */
#ifndef RF_TABLE_CATALOG_H
#define RF_TABLE_CATALOG_H

#include "table/placement.h"

/* Files with no rows have no say, unless none has any. */
rf_status rf_catalog_build(rf_catalog *catalog, const rf_catalog_request *request, rf_error *error);
void rf_catalog_free(rf_catalog *catalog);

/* Adds a name with its ASCII letters in lower case; `held` is as for rf_map_add. */
rf_status rf_map_add_folded(rf_map *map, const char *name, int64_t value, int64_t *held,
                            rf_error *error);
int64_t rf_map_find_folded(const rf_map *map, const char *name);

#endif
