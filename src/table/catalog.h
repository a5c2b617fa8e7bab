/* The columns of many files, matched by name: each one's type, and where each file keeps it.
 * A column that cannot be agreed on is RF_UNREADABLE, which harms only those who use it. */
#ifndef RF_TABLE_CATALOG_H
#define RF_TABLE_CATALOG_H

#include "io/storage.h"
#include "parquet/footer.h"
#include "table/partitions.h"

/* All zeros may be freed. */
typedef struct rf_catalog {
    const rf_type *schema; /* Stored columns as first met, then those of folders alone. */
    struct rf_catalog_file *files;
    rf_arena arena;
} rf_catalog;

/* Where one file has a column. With neither a field nor a folder, it is null there. */
typedef struct rf_whereabouts {
    int32_t field; /* Among the top-level columns of the file's schema, or -1. */
    const rf_partition *folder;
} rf_whereabouts;

/* Files with no rows have no say, unless none has any. The footers outlive the catalog. */
rf_status rf_catalog_build(rf_catalog *catalog, const rf_entry *entries, rf_footer *const *footers,
                           size_t file_count, bool missing_as_null, rf_error *error);
void rf_catalog_free(rf_catalog *catalog);

rf_whereabouts rf_catalog_find(const rf_catalog *catalog, size_t file, int32_t column);

/* The value of a folder that is not null, as rf_column_append_value takes it for `type`. */
rf_slice rf_partition_value(const rf_partition *folder, const rf_type *type);

#endif
