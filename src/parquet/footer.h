/* A Parquet file's footer. It keeps the row groups as the file encodes them, with the position of
 * each column chunk, and decodes a chunk when asked: columns that are not used cost little.
 * A footer is immutable, so threads share it. No message here names the file; callers add it. */
#ifndef RF_PARQUET_FOOTER_H
#define RF_PARQUET_FOOTER_H

#include "io/input_file.h"
#include "parquet/schema_cache.h"

#define RF_MAX_FOOTER_BYTES (INT64_C(512) << 20)
#define RF_MAX_FILE_ROWS (INT64_C(1) << 48)

/* What the program that wrote a file is known to get wrong. */
typedef struct rf_quirks {
    bool short_chunks;         /* A chunk's size leaves out its dictionary page's header. */
    bool garbled_bytes;        /* Bounds of byte arrays may be any bytes at all. */
    bool signed_bounds;        /* Even the newer bounds compare as signed. */
    bool wrong_decimal_bounds; /* Those of decimals that are stored as bytes. */
    bool category_bounds;      /* Those of a dictionary follow the order of its entries. */
    bool uncounted_nulls;      /* Strings that came from a dictionary array claim no nulls. */
} rf_quirks;

typedef struct rf_footer {
    const rf_schema *schema;
    const char *created_by;   /* Or "". */
    const char *pandas_index; /* The quoted names of the columns that are an index, or "". */
    rf_quirks quirks;
    uint64_t hash; /* Of the row groups as the file has them, whatever was trimmed. */
    int64_t file_size;
    int64_t data_end; /* Where the footer starts. */
    int64_t rows;     /* The sum over the row groups, some of which may be empty. */
    int32_t group_count;
    const int64_t *group_starts; /* Each row group's first row, then `rows`. */
    rf_slice saved;              /* What rf_footer_load takes, with the schema. */
} rf_footer;

/* One leaf in one row group. */
typedef struct rf_chunk {
    const rf_leaf *leaf;
    int64_t rows;
    int64_t value_count; /* Level entries, so nulls and empty lists count. */
    rf_extent pages;     /* From the first page, as claimed, but inside the file. */
    /* Old writers claim too few bytes. While values are missing, pages may run on to here. */
    int64_t pages_limit;
    /* The dictionary page with its header, as stored. 0 if there is none, or if the footer does
     * not tell: only the first page's header is sure. */
    int64_t dictionary_size;
    int64_t uncompressed_size; /* Of all pages. */
    int64_t string_bytes;      /* Of all BYTES values once decoded, or -1. */
    int64_t null_count;        /* Entries without a value (in lists, writers differ), or -1. */
    rf_codec codec;
    uint32_t encodings;                   /* 1 << encoding, for each; bit 31 for those past it. */
    int32_t data_pages, dictionary_coded; /* Data pages, and those that hold indices; or -1. */
    rf_extent offset_index, column_index; /* Size 0 if absent. */
    rf_slice statistics;                  /* For rf_chunk_bounds. */
    rf_slice definition_histogram;        /* For rf_chunk_level_count. */
} rf_chunk;

/* Usually one read. `cache` may be NULL. */
rf_status rf_footer_read(rf_input_file *source, rf_schema_cache *cache, rf_footer **footer,
                         rf_error *error);
/* Copies and checks `saved`, and retains `schema`. Saving a schema apart from its footers lets an
 * index of many files hold it once. */
rf_status rf_footer_load(rf_slice saved, const rf_schema *schema, rf_footer **footer,
                         rf_error *error);
void rf_footer_close(rf_footer *footer);

/* Replaces the footer by one that has only the chunks of the top-level columns that are `wanted`.
 * It must have those. After a failure the footer is as it was. */
rf_status rf_footer_trim(rf_footer **footer, const bool *wanted, rf_error *error);
/* False if a top-level column was trimmed away. Its chunks must then not be asked for. */
bool rf_footer_has_column(const rf_footer *footer, int32_t column);

/* A reader at the start of a ColumnChunk struct, in a row group with rows. */
rf_thrift rf_footer_seek(const rf_footer *footer, int32_t group, int32_t leaf);

/* Decodes and checks a chunk; `chunk` then points into the footer. Encryption, LZO and an unknown
 * codec or encoding are RF_UNSUPPORTED. Messages name the column. An empty row group's chunks have
 * no pages. */
rf_status rf_footer_chunk(const rf_footer *footer, int32_t group, int32_t leaf, rf_chunk *chunk,
                          rf_error *error);
/* Whether a top-level column can be read: its type, and its chunks in each row group with rows. */
rf_status rf_footer_check_column(const rf_footer *footer, int32_t column, rf_error *error);

static inline bool rf_chunk_has_dictionary(const rf_chunk *chunk)
{
    const uint32_t indices = 1U << RF_ENCODING_PLAIN_DICTIONARY | 1U << RF_ENCODING_RLE_DICTIONARY;
    return (chunk->encodings & indices) || chunk->dictionary_size > 0;
}

/* The entries whose definition level is from `low` to `high`, or -1 if the footer does not say. */
int64_t rf_chunk_level_count(const rf_chunk *chunk, int low, int high);

static inline int64_t rf_group_rows(const rf_footer *footer, int32_t group)
{
    return footer->group_starts[group + 1] - footer->group_starts[group];
}

#endif
