/* Batches into a Parquet file, or into several of one schema, one after another. */
#ifndef RF_WRITER_PART_H
#define RF_WRITER_PART_H

#include "io/output.h"
#include "parquet/write/file_out.h"

/* The owner sets the first four members, and zeros the rest. */
typedef struct rf_part {
    rf_codec codec;
    const char *folder;     /* For messages. */
    int64_t group_limit;    /* If not 0, no row group has many more bytes. */
    rf_output_file *output; /* The owner also finishes it. */

    rf_file_writer *file; /* From the first row group on. */
    bool follows_another; /* An earlier file has fixed the schema. */
    rf_arena types;
    const rf_type *schema; /* As batches have it, or NULL before the first. */
    rf_column pending;     /* Of the schema's storable type. */
    int64_t pending_bytes, group_bytes;
    rf_error failure; /* One that lost rows. */
} rf_part;

/* As rf_writer_write_table. */
rf_status rf_part_write(rf_part *part, const rf_column *table, const uint8_t *valid,
                        rf_error *error);
bool rf_part_has_rows(const rf_part *part);
/* Whether it can be a file without rows. `alone`: no other file will tell the types better. */
bool rf_part_has_schema(const rf_part *part, bool alone);
/* Writes the last row group and the footer. */
rf_status rf_part_seal(rf_part *part, rf_error *error);
/* Closes the output, and is then ready for another. */
void rf_part_close_file(rf_part *part);
void rf_part_free(rf_part *part);

#endif
