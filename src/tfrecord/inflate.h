/* A source's bytes from front to back, decompressed on the way if they are gzip or zlib. */
#ifndef RF_TFRECORD_INFLATE_H
#define RF_TFRECORD_INFLATE_H

#include "io/input_file.h"

typedef struct rf_inflater rf_inflater;

/* Whether a file that starts with these two bytes may be compressed. */
bool rf_looks_deflated(const uint8_t start[2]);

/* `source` outlives the inflater. */
rf_status rf_inflater_open(rf_input_file *source, rf_inflater **inflater, rf_error *error);
void rf_inflater_close(rf_inflater *inflater);

/* Writes at most `room` bytes, and none only at the end. */
rf_status rf_inflater_read(rf_inflater *inflater, uint8_t *out, size_t room, size_t *size,
                           rf_error *error);

/* The source's bytes that have been used. */
int64_t rf_inflater_position(const rf_inflater *inflater);

#endif
