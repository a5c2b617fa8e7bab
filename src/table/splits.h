/* The splits of Hugging Face's layouts: train-00000-of-00004.parquet, train/, my_train.parquet. */
#ifndef RF_TABLE_SPLITS_H
#define RF_TABLE_SPLITS_H

#include "table/table_file.h"

typedef struct rf_split_name {
    char text[64]; /* "" for none. */
} rf_split_name;

/* From a file's name below the folder that was given. */
rf_split_name rf_split_in_name(const char *name);

/* Leaves the files of one split. If there are none, the message names those that there are. */
rf_status rf_keep_split(rf_file_list *list, const char *split, rf_error *error);

void rf_warn_of_splits(const rf_file_list *list);

#endif
