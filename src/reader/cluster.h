/* One cluster in memory, in one epoch: its rows, and the units that they make up. */
#ifndef RF_READER_CLUSTER_H
#define RF_READER_CLUSTER_H

#include "reader/delivery.h"

/* Consecutive rows: a pack's outputs, or else source columns. */
typedef struct rf_cluster_chunk {
    int64_t first; /* As the input numbers them. */
    rf_column table;
} rf_cluster_chunk;

/* Immutable once it is loaded, and counted. A row that is in no chunk is lost. */
typedef struct rf_cluster {
    _Atomic int references;
    int64_t number, epoch;
    rf_cluster_rows rows;
    int64_t read_end; /* Chunks may reach past its rows, to here. */
    rf_cluster_chunk *chunks;
    size_t chunk_count, chunk_capacity;
    rf_arrangement arrangement;
    int64_t unmeasured; /* Rows that the counting pass skipped. */
    /* Where there was no counting pass: the sizes that were found, and the next one's start. */
    uint32_t *sizes;
    size_t size_capacity;
    int64_t next_row, next_skipped;
} rf_cluster;

/* Where clusters' rows come from: a scan, or else deliveries, which ascend. */
typedef struct rf_cluster_source {
    rf_executor *executor;
    const rf_input *input;
    rf_scan *scan;
    rf_delivery *const *deliveries;
    size_t delivery_count;
} rf_cluster_source;

/* An input without a batching has clusters too, whose units are rows. */
int64_t rf_cluster_of_unit(const rf_input *input, int64_t unit);
int64_t rf_cluster_first_unit(const rf_input *input, int64_t cluster);
/* The rows that loading it will read: exactly if there are sizes. `follows` says that the one
 * before it is at hand. */
void rf_cluster_extent(const rf_input *input, int64_t cluster, bool follows, int64_t *first,
                       int64_t *end);

/* `before` is NULL, or the cluster that the source gave last, whose rows need not be read again. */
rf_status rf_cluster_load(const rf_cluster_source *source, int64_t number, int64_t epoch,
                          const rf_cluster *before, rf_cluster **cluster, rf_error *error);
void rf_cluster_release(rf_cluster *cluster);

/* The chunk that has a row of the cluster, or NULL. Lowers `*count` to the rows that are alike. */
const rf_cluster_chunk *rf_cluster_find(const rf_cluster *cluster, int64_t row, int64_t *count);

#endif
