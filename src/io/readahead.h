/* Tells the kernel which bytes of local files are about to be read. Decoding makes small reads all
 * over a file, one at a time, and a disk or a network mount would serve those slowly. */
#ifndef RF_IO_READAHEAD_H
#define RF_IO_READAHEAD_H

#include "io/input_file.h"
#include "io/storage.h"

/* All zeros is empty. */
typedef struct rf_readahead {
    struct rf_advised *ranges;
    size_t count, capacity;
} rf_readahead;

/* Neither reports a failure, which only loses the head start. */
void rf_readahead_add(rf_readahead *readahead, const rf_entry *entry, rf_extent extent);
/* Starts reading the ranges into the page cache, merged and in order, and frees them. */
void rf_readahead_start(rf_readahead *readahead);

#endif
