/* The one JSON writer. It puts in the commas; the caller closes what it opens. */
#ifndef RF_BASE_JSON_WRITER_H
#define RF_BASE_JSON_WRITER_H

#include "base/memory.h"

/* All zeros writes compact text, as Python's separators=(",", ":"). End with rf_builder_finish or
 * rf_builder_free on `text`, which also reports a failure on the way. */
typedef struct rf_json_writer {
    rf_builder text;
    int indent; /* Spaces for each level. Above 0, each item has a line. */
    int depth;
} rf_json_writer;

/* In each of these `key` names an object's member, and is NULL elsewhere. */

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void rf_json_open(rf_json_writer *json, const char *key, char bracket);
void rf_json_close(rf_json_writer *json, char bracket);

void rf_json_integer(rf_json_writer *json, const char *key, int64_t value);
/* Reads back exactly; null unless finite. */
void rf_json_number(rf_json_writer *json, const char *key, double value);
void rf_json_bool(rf_json_writer *json, const char *key, bool value);
void rf_json_string(rf_json_writer *json, const char *key, const char *text); /* NULL: null. */
/* A string of 16 hexadecimal digits, since many readers round integers past 53 bits. */
void rf_json_hash(rf_json_writer *json, const char *key, uint64_t value);

/* Starts a value of any other form, whose text the caller adds to the builder that is returned. */
rf_builder *rf_json_value(rf_json_writer *json, const char *key);

#endif
