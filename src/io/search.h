/* Finds the files that one of a user's paths names. */
#ifndef RF_IO_SEARCH_H
#define RF_IO_SEARCH_H

#include "io/listing.h"
#include "io/tree.h"

typedef struct rf_found_file {
    rf_node node;
    const char *base; /* The folder that was given, as shown, with a final slash; or "". */
    const char *real; /* The location without links, where another match has the same inode. */
} rf_found_file;

/* Set `tree` and `kind`, and zero the rest. Matches add up from path to path. */
typedef struct rf_search {
    rf_tree tree;
    const rf_file_kind *kind;
    rf_found_file *matches;
    size_t match_count, match_capacity;
    /* What may be missing from the matches. */
    rf_node *set_aside;
    size_t set_aside_count, set_aside_capacity;
    const char *unfinished;  /* A mark that our writer left among them, or NULL. */
    const char *skipped_key; /* A folder such as _day=1 beside them, or NULL. */
    /* Of the path in hand. */
    const char *base;
    const char *passed_over; /* A file that was not taken for data, for the message. */
    const char *text_file;   /* One of those that is CSV or JSON Lines. */
    const char *hidden_key;  /* A folder such as _day=1 that was passed over. */
    bool enters_hidden_keys;
    struct rf_visit *visits;
    size_t visit_count, visit_capacity;
} rf_search;

/* Adds at least one match, or fails. */
rf_status rf_search_path(rf_search *search, const char *path, rf_error *error);
/* Reads the first bytes of a file. Its kind has magics. */
rf_status rf_begins_like_data(rf_search *search, const rf_node *node, bool *is_data,
                              rf_error *error);
void rf_search_free(rf_search *search);

#endif
