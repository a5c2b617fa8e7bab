/* What the engine's own users of a writer need beyond rowfeed.h. */
#ifndef RF_WRITER_WRITER_H
#define RF_WRITER_WRITER_H

#include "writer/folder.h"
#include "writer/part.h"

/* rf_writer_write for a struct column, which is copied. The first table with rows fixes the
 * schema; one with none gives an empty part its schema. Later tables may order their columns
 * otherwise, and may have the null type wherever the schema has another. */
rf_status rf_writer_write_table(rf_writer *writer, const rf_column *table, const uint8_t *valid,
                                rf_error *error);

/* Checks the options, and readies `folder`, which is all zeros, without touching a file. Takes the
 * store, also on failure. Free the folder in any case. */
rf_status rf_writer_prepare(const char *path, const rf_writer_options *options, rf_folder *folder,
                            rf_codec *codec, rf_error *error);

#endif
