/* What a state holds, whatever its format. */
#ifndef RF_STATE_SAVED_H
#define RF_STATE_SAVED_H

#include <string.h>

#include "base/random.h"
#include "reader/input.h"
#include "sampler/position.h"

enum {
    RF_STATE_VERSION = 2,
    /* A larger mix's state has short hashes of its sources instead of their names and filters. */
    RF_MOST_NAMED_SOURCES = 16,
    RF_WEIGHT_UNIT = 1000000000
};

/* A dataset as it was, and the order over it. */
typedef struct rf_saved_data {
    int64_t rows;
    uint64_t rows_hash;         /* 0 if it is not known. */
    const char *table_version;  /* Or "". */
    rf_order_settings settings; /* Without a window if the order does not depend on one. */
    rf_earlier_blocks blocks;   /* If they were saved, their `ids` are set. */
} rf_saved_data;

typedef struct rf_saved_source {
    const char *name;  /* "" outside a mix; NULL if there is only the hash. */
    const char *where; /* Perhaps cut short; NULL with the name. */
    uint32_t name_hash;
    int64_t files;
    rf_saved_data data;
    bool has_earlier; /* Its epoch `earlier_epoch` began over other data, or in another order. */
    int64_t earlier_epoch;
    rf_saved_data earlier;
    /* Of version 1. */
    int64_t share; /* Of the weights that the mix was made with, in RF_WEIGHT_UNIT. */
    uint64_t files_hash, filter_hash;
} rf_saved_source;

typedef struct rf_state {
    int64_t version;
    rf_shuffle shuffle;
    uint64_t seed;
    uint64_t weights_hash; /* Of sample weights, or those that a mix was made with; else 0. */
    /* For a column, that is of its name, and this is of its values. 0 if only readers saw them. */
    uint64_t weight_values_hash;
    uint64_t batching_hash;
    int64_t shards;
    rf_sampling sampling; /* With rank 0. A mix's weights are all 0 if they were not saved. */
    rf_position position; /* If it `follows_end`, there is no sampling, and `link` is the last. */
    rf_saved_source *sources;
    const char *link; /* Of a chain; else NULL. */
    uint32_t *passed; /* Hashes of the names of the links before it. */
    size_t passed_count;
} rf_state;

static inline uint32_t rf_hash_name(const char *name)
{
    return (uint32_t)rf_hash_bytes(0, name, strlen(name));
}

#endif
