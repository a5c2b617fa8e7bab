/* One entry of a file's flattened schema, and the type that a leaf's annotation gives it. */
#ifndef RF_PARQUET_ELEMENT_H
#define RF_PARQUET_ELEMENT_H

#include "parquet/arrow_schema.h"
#include "parquet/schema.h"

typedef enum rf_repetition { RF_REQUIRED, RF_OPTIONAL, RF_REPEATED } rf_repetition;

/* The members of Parquet's LogicalType union. Converted types are translated to them. */
typedef enum rf_logical {
    RF_LOGICAL_OTHER = -1,
    RF_LOGICAL_NONE,
    RF_LOGICAL_STRING,
    RF_LOGICAL_MAP,
    RF_LOGICAL_LIST,
    RF_LOGICAL_ENUM,
    RF_LOGICAL_DECIMAL,
    RF_LOGICAL_DATE,
    RF_LOGICAL_TIME,
    RF_LOGICAL_TIMESTAMP,
    RF_LOGICAL_INTEGER = 10,
    RF_LOGICAL_NULL,
    RF_LOGICAL_JSON,
    RF_LOGICAL_BSON,
    RF_LOGICAL_UUID,
    RF_LOGICAL_FLOAT16
} rf_logical;

/* The older annotations. Unsigned and signed integers run from 8 to 64 bits. */
typedef enum rf_converted {
    RF_CONVERTED_NONE = -1,
    RF_CONVERTED_UTF8,
    RF_CONVERTED_MAP,
    RF_CONVERTED_MAP_KEY_VALUE,
    RF_CONVERTED_LIST,
    RF_CONVERTED_ENUM,
    RF_CONVERTED_DECIMAL,
    RF_CONVERTED_DATE,
    RF_CONVERTED_TIME_MILLIS,
    RF_CONVERTED_TIME_MICROS,
    RF_CONVERTED_TIMESTAMP_MILLIS,
    RF_CONVERTED_TIMESTAMP_MICROS,
    RF_CONVERTED_UINT8,
    RF_CONVERTED_INT8 = 15,
    RF_CONVERTED_JSON = 19,
    RF_CONVERTED_BSON
} rf_converted;

typedef struct rf_annotation {
    rf_logical logical;
    int32_t precision, scale, bits;
    rf_time_unit unit;
    bool is_signed, utc;
} rf_annotation;

typedef struct rf_element {
    rf_slice name;
    int32_t physical; /* An rf_physical, or -1 if none is given. */
    int32_t length, repetition, child_count;
    rf_annotation annotation;
    bool has_id;
    int32_t id;
} rf_element;

void rf_element_read(rf_thrift *in, rf_element *element);

/* Sets the leaf's type, physical type, width and conversion. An annotation that is unknown or does
 * not fit the physical type is ignored, and the leaf's order becomes unknown. */
rf_status rf_element_leaf(const rf_element *element, const rf_hint *hint, rf_arena *arena,
                          rf_leaf *leaf, rf_error *error);

/* A file's text as a C string, with '?' for each byte that is NUL or not part of UTF-8. */
char *rf_clean_text(rf_arena *arena, rf_slice text);

#endif
