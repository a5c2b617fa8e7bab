/* Types are immutable, and live in the arena of whatever made them. A schema is a struct type. */
#ifndef RF_COLUMN_TYPE_H
#define RF_COLUMN_TYPE_H

#include "base/memory.h"
#include "base/slice.h"

/* Bounds every recursion over types and columns. */
enum { RF_MAX_NESTING = 100 };

typedef enum rf_kind {
    RF_NULL,
    RF_BOOL,
    RF_INT8,
    RF_INT16,
    RF_INT32,
    RF_INT64,
    RF_UINT8,
    RF_UINT16,
    RF_UINT32,
    RF_UINT64,
    RF_FLOAT16,
    RF_FLOAT32,
    RF_FLOAT64,
    RF_DATE,      /* int32 days. */
    RF_TIME,      /* int32 for seconds and milliseconds, else int64. */
    RF_TIMESTAMP, /* int64. */
    RF_DURATION,  /* int64. */
    RF_DECIMAL,   /* Little-endian two's complement, 16 or 32 bytes. */
    RF_FIXED_BINARY,
    RF_STRING,
    RF_BINARY,
    RF_LIST,
    RF_MAP, /* A list whose item is a struct of key and value. */
    RF_FIXED_LIST,
    RF_STRUCT,
    RF_UNREADABLE /* A column that is an error only when it is used; no rf_column has it. */
} rf_kind;

typedef enum rf_time_unit { RF_SECONDS, RF_MILLIS, RF_MICROS, RF_NANOS } rf_time_unit;

enum { RF_MAX_TENSOR_RANK = 30 };

typedef struct rf_tensor {
    int32_t rank;                            /* 0: not a tensor. */
    int32_t shape[RF_MAX_TENSOR_RANK];       /* As stored. The first is -1 if rows differ in it. */
    int32_t permutation[RF_MAX_TENSOR_RANK]; /* The stored axis that each of the user's is. */
    int32_t is_permuted; /* Not a bool, so that there is no padding to compare. */
} rf_tensor;

/* See column/extension.h. */
typedef struct rf_extension {
    const char *name, *metadata; /* The metadata is any bytes and a NUL, or NULL in a static. */
    size_t metadata_size;
    rf_tensor tensor;
} rf_extension;

typedef struct rf_type rf_type;

typedef struct rf_field {
    const char *name;
    const rf_type *type;
    bool nullable; /* As declared to Arrow. A required field is still null under a null struct. */
} rf_field;

struct rf_type {
    rf_kind kind;
    int32_t width;     /* Bytes a value; 0 for the null type, and for variable and nested ones. */
    int32_t list_size; /* Of a fixed list. */
    int32_t precision, scale;
    rf_time_unit unit;
    bool large;         /* Arrow sees 64-bit offsets. In memory they always are. */
    bool zone_unstated; /* A timestamp without a zone that may well be in UTC, as INT96 is. */
    bool padded;        /* A list that is as long in each row of a batch, and so a dense matrix. */
    const char *zone;   /* Of a timestamp, or NULL. */
    const rf_extension *extension; /* Or NULL. */
    int32_t field_count;           /* 1 for a list, map or fixed list. */
    const rf_field *fields;
    const char *problem;      /* Why it is unreadable: a whole message... */
    rf_status problem_status; /* ...and its status. */
};

/* The static type of a kind with no parameters: null to date, string and binary. */
const rf_type *rf_type_of(rf_kind kind);

/* Each returns NULL when memory is short. Only `rf_type_copy` copies what it points to. */
rf_type *rf_type_new(rf_arena *arena, const rf_type *like);
const rf_type *rf_type_list(rf_arena *arena, const rf_type *item);
const rf_type *rf_type_fixed_list(rf_arena *arena, const rf_type *item, int32_t size);
const rf_type *rf_type_struct(rf_arena *arena, const rf_field *fields, int32_t count);
const rf_type *rf_type_copy(rf_arena *arena, const rf_type *type);

/* `type` with `change` applied to the type of each field; `type` itself if that changes none. */
const rf_type *rf_type_map_fields(rf_arena *arena, const rf_type *type,
                                  const rf_type *(*change)(rf_arena *, const rf_type *));

/* Whether both are tensors in a fixed list, in which an item has different places. */
bool rf_tensors_conflict(const rf_type *a, const rf_type *b);
/* Whether values mean the same and lie alike: nullability, `large`, `padded`, item names and
 * extensions that do not conflict may differ. */
bool rf_type_equal(const rf_type *a, const rf_type *b);

/* The first field of that name, or -1. */
int32_t rf_type_find(const rf_type *type, const char *name);

/* A type as messages show it: `rf_type_name(type).text`. */
typedef struct rf_type_text {
    char text[160];
} rf_type_text;

rf_type_text rf_type_name(const rf_type *type);

static inline const rf_tensor *rf_tensor_of(const rf_type *type)
{
    return type->extension && type->extension->tensor.rank > 0 ? &type->extension->tensor : NULL;
}

static inline bool rf_is_signed(const rf_type *type)
{
    return type->kind >= RF_INT8 && type->kind <= RF_INT64;
}

static inline bool rf_is_integer(const rf_type *type)
{
    return type->kind >= RF_INT8 && type->kind <= RF_UINT64;
}

static inline bool rf_is_float(const rf_type *type)
{
    return type->kind >= RF_FLOAT16 && type->kind <= RF_FLOAT64;
}

static inline bool rf_is_temporal(const rf_type *type)
{
    return type->kind >= RF_DATE && type->kind <= RF_DURATION;
}

static inline bool rf_is_instant(const rf_type *type)
{
    return type->kind == RF_DATE || type->kind == RF_TIMESTAMP;
}

/* One value of `width` bytes a row. */
static inline bool rf_is_flat(const rf_type *type)
{
    return type->kind <= RF_FIXED_BINARY;
}

static inline bool rf_is_bytes(const rf_type *type)
{
    return type->kind == RF_STRING || type->kind == RF_BINARY;
}

static inline bool rf_is_list(const rf_type *type)
{
    return type->kind == RF_LIST || type->kind == RF_MAP;
}

static inline bool rf_holds_bytes(const rf_type *type)
{
    return rf_is_bytes(type) || type->kind == RF_FIXED_BINARY;
}

static inline bool rf_holds_items(const rf_type *type)
{
    return rf_is_list(type) || type->kind == RF_FIXED_LIST;
}

static inline bool rf_has_offsets(const rf_type *type)
{
    return rf_is_bytes(type) || rf_is_list(type);
}

static inline const rf_type *rf_item_type(const rf_type *type)
{
    return type->fields[0].type;
}

/* What lies inside all of a type's lists. */
static inline const rf_type *rf_leaf_type(const rf_type *type)
{
    while (rf_holds_items(type))
        type = rf_item_type(type);
    return type;
}

#endif
