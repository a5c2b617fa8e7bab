/* Which files make a table, whatever their format: from paths or from a manifest. */
#ifndef RF_TABLE_FILE_LIST_H
#define RF_TABLE_FILE_LIST_H

#include "expr/program.h"
#include "table/table_file.h"

/* The files that `options` name. `known`, if not NULL, is what an earlier call found, and stands in
 * for looking. */
rf_status rf_file_list_open(rf_storage *storage, const rf_dataset_options *options,
                            const rf_listing *known, rf_file_list *list, rf_error *error);
void rf_file_list_free(rf_file_list *list);

/* Finds the sizes and versions of those of `files` that lack them. */
rf_status rf_file_list_examine(rf_file_list *list, rf_storage *storage, rf_table_file *const *files,
                               size_t count, const rf_work *work, rf_error *error);

/* The innermost partition of that key, or NULL. */
const rf_partition *rf_file_partition(const rf_table_file *file, const char *key);

/* The narrowest kind for all values of a key. Integers that two spellings would share are text. */
rf_status rf_key_kind(const rf_file_list *list, const char *key, rf_kind *kind, rf_error *error);

/* rule_out.c: sets each file's `ruled_out`. Columns that `types` has, if it is not NULL, are of
 * that type. `*assumed` gets the columns that decided, or NULL. */
rf_status rf_rule_out(rf_file_list *list, const rf_scope *scope, const char *where,
                      const rf_type *types, const rf_type **assumed, rf_error *error);

/* markers.c: warns if plain files lie in the folder of a Delta Lake, Iceberg or Hudi table. */
rf_status rf_warn_of_table(const rf_file_list *list, rf_storage *storage, rf_error *error);

#endif
