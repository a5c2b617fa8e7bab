/* What a loader was opened with, checked and copied. It never changes.
 *
 * Every loader is a chain of links, and every link a mix of sources. A plain dataset is the case of
 * one link with one source. */
#ifndef RF_LOADER_CONFIG_H
#define RF_LOADER_CONFIG_H

#include "reader/input.h"
#include "sampler/split.h"

typedef struct rf_link_source {
    const char *name; /* "" outside a mix. */
    rf_dataset *dataset;
    int64_t place, weight; /* In its link. */
    rf_input_options options;
} rf_link_source;

typedef struct rf_link {
    const char *name; /* "" outside a chain. */
    rf_link_source *sources;
    size_t source_count;
    bool mixed, weighs_by_size;
    int64_t units; /* In a mix's epoch; 0 for the sources' sum. */
} rf_link;

typedef struct rf_config {
    rf_arena arena;
    rf_loader_options options; /* With its thread count, and without an array of weights. */
    rf_shape shape;
    int64_t shards; /* 0 for none. A state may override it. */
    bool chained;
    rf_link *links;
    size_t link_count;
    rf_link_source *sources; /* Of all links. */
    size_t source_count;
    const rf_type *type, *dense; /* Of the batches: as Arrow has them, and in the layout. */
    rf_program *batch_stage;     /* See rf_program_split. */
    /* What states compare, or 0. For a column of weights, the first is of its name. */
    uint64_t weights_hash, weight_values_hash, batching_hash;
    rf_skips skips;
} rf_config;

/* `config` starts as zeros, and must not move. After a failure it may still be freed. */
rf_status rf_config_init(rf_config *config, const rf_chain_link *links, size_t count,
                         const rf_loader_options *options, rf_error *error);
void rf_config_free(rf_config *config);

/* Names the source in an error that came of it. */
rf_status rf_blame_source(const rf_link *link, const rf_link_source *source, rf_error *error);

#endif
