/* A table's files, as they are known before any is read. */
#ifndef RF_TABLE_TABLE_FILE_H
#define RF_TABLE_TABLE_FILE_H

#include "io/listing.h"
#include "table/manifest.h"

typedef struct rf_table_file {
    rf_entry entry; /* A manifest's file has no version until rf_file_list_examine. */
    const rf_partition *partitions;
    int32_t partition_count;
    const rf_manifest_file *logged; /* Or NULL. */
    bool ruled_out;                 /* Its partitions or bounds show that `where` keeps no row. */
    struct rf_footer *footer;       /* For whoever reads the file to set and to close. */
    bool is_empty;                  /* Likewise. Such a file has no say in types. */
} rf_table_file;

/* All zeros is empty. */
typedef struct rf_file_list {
    rf_table_file *files; /* Sorted bytewise by location. */
    size_t count;
    const rf_manifest *manifest; /* Or NULL. */
    const char *root;            /* The location outside which nothing is reached, or NULL. */
    rf_arena arena;
} rf_file_list;

#endif
