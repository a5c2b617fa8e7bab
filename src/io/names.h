/* What a file's name says of whether it is data, for files that a folder holds. */
#ifndef RF_IO_NAMES_H
#define RF_IO_NAMES_H

#include "io/listing.h"

typedef enum rf_name_verdict {
    RF_NOT_DATA,
    RF_DATA,       /* If it then cannot be read, that is an error. */
    RF_MAYBE_DATA, /* Its first bytes decide. */
    RF_SET_ASIDE   /* Not data, but if it begins like data, the user should hear of it. */
} rf_name_verdict;

rf_name_verdict rf_judge_name(const rf_file_kind *kind, const char *name);

/* Whether the name is that of a CSV or JSON Lines file, compressed or not. */
bool rf_is_text_table(const char *name);
/* If it is, adds a line that converts the file to the message. `path` may be NULL. */
void rf_suggest_conversion(const char *path, rf_error *error);

/* What our writer leaves in a folder: the first when it is done, and the others until then. */
#define RF_SUCCESS_NAME "_SUCCESS"
#define RF_MARKER_STEM "_rowfeed-"
bool rf_is_unfinished_part(const char *name);

/* Spark's _SUCCESS and _temporary, Hadoop's .crc files, and our own unfinished outputs. */
static inline bool rf_is_hidden(const char *name)
{
    return *name == '_' || *name == '.';
}

#endif
