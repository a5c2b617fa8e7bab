/* A column as bytes, for caches and scratch files: its buffers as they lie in memory, depth first,
 * each padded, and a node for each level, from which the buffers' places follow. */
#ifndef RF_COLUMN_SERIAL_H
#define RF_COLUMN_SERIAL_H

#include "column/column.h"

enum { RF_SERIAL_ALIGNMENT = 16 };

typedef struct rf_serial_node {
    int64_t length;
    int64_t sizes[3]; /* Of the validity, the offsets and the values. */
} rf_serial_node;

int64_t rf_serial_node_count(const rf_type *type);

/* Adds a column's nodes to `nodes`, and its buffers to the `*size` bytes of `bytes`. */
rf_status rf_column_serialize(const rf_column *column, rf_builder *nodes, rf_buffer *bytes,
                              int64_t *size, rf_error *error);

typedef struct rf_serial_reader {
    const rf_buffer *owner;
    uint8_t *at, *end;
    const rf_serial_node *node;
    bool checks_rows; /* Otherwise only sizes are checked. */
} rf_serial_reader;

/* Points an empty column at the next bytes. False if they cannot be such a column. */
bool rf_column_attach(rf_serial_reader *reader, rf_column *column);

#endif
