/* Warnings of rows that a listing lacks, though the user may expect them. */
#ifndef RF_IO_OMISSIONS_H
#define RF_IO_OMISSIONS_H

#include "io/search.h"

/* Warns once of data that was skipped for its name, and once of unfinished output. `listing` has
 * what the searches found. */
rf_status rf_warn_of_omissions(rf_search *searches, size_t count, const rf_listing *listing,
                               rf_error *error);

#endif
