/* Where the decoding of a page's values stands. Each family of encodings works on this. */
#ifndef RF_PARQUET_DECODER_H
#define RF_PARQUET_DECODER_H

#include "column/column.h"
#include "parquet/delta.h"
#include "parquet/hybrid.h"
#include "parquet/schema.h"

enum { RF_LENGTH_PREFIX = 4 };

/* Entries of a flat type are converted already. Strings stay as their page holds them. */
typedef struct rf_dictionary {
    uint32_t count;
    rf_buffer entries;
    struct rf_dictionary_parts *parts; /* Stands in for the entries while `count` is 0. */
    struct rf_long_page *long_page;    /* Likewise, for strings. Owned. */
    rf_buffer starts; /* Of strings: count + 1 uint32 positions, each of a length prefix. */
} rf_dictionary;

/* All zeros may be started or freed. */
typedef struct rf_values {
    const rf_leaf *leaf;
    rf_encoding encoding; /* Either dictionary encoding is RF_ENCODING_RLE_DICTIONARY. */
    const rf_dictionary *dictionary;
    const uint8_t *at, *end; /* Plain values, the bytes of strings, or the first split stream. */
    struct rf_long_page *long_page; /* If set, it has more plain values after `end`... */
    int64_t end_offset;             /* ...which lies here in it. */
    union {
        rf_hybrid runs; /* Indices or bools. */
        struct {
            rf_delta deltas; /* Integers, or the lengths of strings or suffixes. */
            rf_delta prefixes;
        };
        int64_t stream_size; /* Of each split stream. */
    };
    rf_buffer joined;  /* The latest strings made of prefixes and suffixes... */
    rf_slice previous; /* ...and the last of them. */
} rf_values;

#define rf_bad_values(error)                                                                       \
    rf_fail(error, RF_DAMAGED, "its values end early or do not follow their encoding.")

#define rf_bad_indices(error)                                                                      \
    rf_fail(error, RF_DAMAGED, "its dictionary indices end early or lie outside the dictionary.")

#endif
