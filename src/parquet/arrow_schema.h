/* The Arrow schema that a writer may store under "ARROW:schema", as base64 of a flatbuffer.
 *
 * Reading boils it down to hints: only what Parquet's own schema cannot say. So files that differ
 * in nothing but the metadata inside it, as pandas' do, still share a schema. */
#ifndef RF_PARQUET_ARROW_SCHEMA_H
#define RF_PARQUET_ARROW_SCHEMA_H

#include "column/type.h"
#include "parquet/thrift.h"

#define RF_ARROW_SCHEMA_KEY "ARROW:schema"
/* The members of the Type union in Arrow's Schema.fbs. */
typedef enum rf_arrow_kind {
    RF_ARROW_NONE,
    RF_ARROW_NULL,
    RF_ARROW_INT,
    RF_ARROW_FLOAT,
    RF_ARROW_BINARY,
    RF_ARROW_STRING,
    RF_ARROW_BOOL,
    RF_ARROW_DECIMAL,
    RF_ARROW_DATE,
    RF_ARROW_TIME,
    RF_ARROW_TIMESTAMP,
    RF_ARROW_LIST = 12,
    RF_ARROW_STRUCT,
    RF_ARROW_FIXED_BINARY = 15,
    RF_ARROW_FIXED_LIST,
    RF_ARROW_MAP,
    RF_ARROW_DURATION,
    RF_ARROW_LARGE_BINARY,
    RF_ARROW_LARGE_STRING,
    RF_ARROW_LARGE_LIST,
    RF_ARROW_LARGE_LIST_VIEW = 26
} rf_arrow_kind;

typedef struct rf_arrow_type {
    rf_arrow_kind kind;
    int count;
    int32_t numbers[3]; /* The members of its table. */
} rf_arrow_type;

rf_arrow_type rf_arrow_type_of(const rf_type *type);

/* One field. Hints are saved as they lie, so there is no padding and users check each member. */
typedef struct rf_hint {
    uint32_t kind;      /* An rf_arrow_kind. */
    int32_t parameter;  /* A decimal's bits, or else the first number of its Arrow type. */
    uint32_t name_hash; /* rf_hint_hash of the name. */
    uint32_t first_child, child_count;
    uint32_t extension_at; /* Where its name and then its metadata lie, after all hints. */
    uint32_t extension_name_size, extension_metadata_size;
    char zone[44]; /* Padded with NULs. */
} rf_hint;

/* Appends an array of hints, the root first, to `hints`. Appends nothing if the text is damaged or
 * adds nothing to Parquet's schema. */
rf_status rf_hints_read(rf_slice text, rf_builder *hints, rf_error *error);

/* A hint of kind RF_ARROW_NONE if there is no such child. */
rf_hint rf_hint_child(rf_slice hints, const rf_hint *parent, uint32_t index);
rf_hint rf_hint_root(rf_slice hints);
uint32_t rf_hint_hash(rf_slice name);

/* Gives `*type` the hint's extension, if it has one and Parquet kept its storage type. */
rf_status rf_hint_extend(rf_slice hints, const rf_hint *hint, rf_arena *arena, const rf_type **type,
                         rf_error *error);

#endif
