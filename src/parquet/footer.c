/* Finding, walking and keeping a footer. One walk over the row groups notes where each column
 * chunk starts. The saved form is a header, the leaves that a trimmed footer keeps, two texts, and
 * the row groups: as the file has them, or with those leaves' chunks alone. */
#include "parquet/footer.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "base/random.h"
#include "parquet/element.h"
#include "parquet/write/thrift_out.h"

enum {
    MAGIC_BYTES = 4,
    TRAILER_BYTES = 8, /* The footer's size, then the magic. */
    MAX_TEXT = 256,
    LEAST_TAIL = 64 << 10,
    MOST_TAIL = 1 << 20,
    REMOTE_TAIL_SHARE = 64
};

typedef struct saved_header {
    int64_t file_size, data_end;
    uint64_t hash;
    int64_t leaf_count; /* -1 unless it is trimmed. */
    int64_t created_by_size, pandas_index_size;
} saved_header;

typedef struct saved_parts {
    saved_header header;
    rf_slice leaves, created_by, pandas_index, groups;
} saved_parts;

typedef struct kept_footer {
    rf_footer footer;
    rf_slice groups;
    int64_t *starts;
    uint32_t *first_chunks; /* For each row group and the end, an index into `chunks`. */
    uint32_t *chunks;       /* Positions in `groups`. */
    size_t chunk_count, chunk_capacity;
    const int32_t *leaves; /* Those that have chunks, ascending; NULL for all. */
    size_t leaf_count;
} kept_footer;

/* The fields of FileMetaData. */
typedef struct file_fields {
    rf_slice elements, groups, orders, arrow_schema, pandas, created_by;
    int64_t rows;
} file_fields;

void rf_footer_close(rf_footer *footer)
{
    kept_footer *kept = (kept_footer *)footer;
    if (!kept)
        return;
    rf_schema_release(footer->schema);
    rf_free(footer->saved.data);
    rf_free(kept->starts);
    rf_free(kept->first_chunks);
    rf_free(kept->chunks);
    rf_free(kept);
}

static int compare_leaves(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* The leaf's place among a row group's chunks, or -1. */
static int64_t find_leaf(const kept_footer *kept, int32_t leaf)
{
    if (!kept->leaves)
        return leaf;
    const int32_t *found =
        bsearch(&leaf, kept->leaves, kept->leaf_count, sizeof leaf, compare_leaves);
    return found ? found - kept->leaves : -1;
}

/* A chunk ends where the next begins, so a column needs the leaf after its last one too. */
static int32_t needed_leaf(const rf_schema *schema, int32_t column, int32_t i)
{
    return (schema->columns[column].first_leaf + i) % schema->leaf_count;
}

static int32_t needed_leaf_count(const rf_schema *schema, int32_t column)
{
    return schema->columns[column].leaf_count + (schema->columns[column].leaf_count > 0);
}

bool rf_footer_has_column(const rf_footer *footer, int32_t column)
{
    for (int32_t i = 0; i < needed_leaf_count(footer->schema, column); i++)
        if (find_leaf((const kept_footer *)footer, needed_leaf(footer->schema, column, i)) < 0)
            return false;
    return true;
}

rf_thrift rf_footer_seek(const rf_footer *footer, int32_t group, int32_t leaf)
{
    const kept_footer *kept = (const kept_footer *)footer;
    const int64_t place = find_leaf(kept, leaf);
    assert(rf_group_rows(footer, group) > 0 && leaf < footer->schema->leaf_count && place >= 0);
    const uint32_t position = kept->chunks[kept->first_chunks[group] + place];
    return rf_thrift_over(kept->groups.data + position, kept->groups.size - position);
}

static rf_status damaged(const char *cause, rf_error *error)
{
    return rf_fail(error, RF_DAMAGED, "the footer is damaged: %s. Copy or write the file again.",
                   cause);
}

/* ---- Walking ---- */

static rf_status walk_chunks(kept_footer *kept, rf_thrift *in, rf_thrift_type type,
                             const uint8_t *base, rf_error *error)
{
    const size_t count = (size_t)rf_thrift_list(in, type, RF_THRIFT_STRUCT);
    RF_TRY(rf_grow(&kept->chunks, &kept->chunk_capacity, kept->chunk_count + count,
                   sizeof *kept->chunks, error));
    for (size_t i = 0; i < count && in->state == RF_THRIFT_OK; i++) {
        kept->chunks[kept->chunk_count++] = (uint32_t)(in->at - base);
        rf_thrift_skip(in, RF_THRIFT_STRUCT);
    }
    return RF_OK;
}

static rf_status walk_group(kept_footer *kept, rf_thrift *in, const uint8_t *base, rf_error *error)
{
    int64_t rows = -1;
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        if (field.id == 1)
            RF_TRY(walk_chunks(kept, in, field.type, base, error));
        else if (field.id == 3 && field.type == RF_THRIFT_I64)
            rows = rf_thrift_i64(in, field.type);
        else
            rf_thrift_skip(in, field.type);
    }
    rf_footer *footer = &kept->footer;
    if (in->state != RF_THRIFT_OK)
        return damaged("a row group cannot be parsed", error);
    if (rows < 0 || rows > RF_MAX_FILE_ROWS - footer->rows)
        return damaged("a row group claims an impossible number of rows", error);
    footer->rows += rows;
    footer->group_count++;
    kept->starts[footer->group_count] = footer->rows;
    kept->first_chunks[footer->group_count] = (uint32_t)kept->chunk_count;
    return RF_OK;
}

static rf_status walk_groups(kept_footer *kept, rf_thrift *in, rf_error *error)
{
    enum { LEAST_GROUP_BYTES = 3 };
    const uint8_t *base = in->at;
    const int32_t count = rf_thrift_list(in, RF_THRIFT_LIST, RF_THRIFT_STRUCT);
    if (in->state != RF_THRIFT_OK || count > (in->end - in->at) / LEAST_GROUP_BYTES)
        return damaged("its list of row groups cannot be parsed", error);
    kept->footer.group_starts = kept->starts = rf_alloc((size_t)count + 1, sizeof *kept->starts);
    kept->first_chunks = rf_alloc((size_t)count + 1, sizeof *kept->first_chunks);
    if (!kept->starts || !kept->first_chunks)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < count; i++)
        RF_TRY(walk_group(kept, in, base, error));
    return RF_OK;
}

static bool is_text(rf_slice text, const char *wanted)
{
    return text.size == strlen(wanted) && memcmp(text.data, wanted, text.size) == 0;
}

static void read_key_values(rf_thrift *in, rf_thrift_type type, file_fields *file)
{
    for (int32_t left = rf_thrift_list(in, type, RF_THRIFT_STRUCT); left > 0; left--) {
        rf_slice key = {0}, value = {0};
        for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
            const rf_slice text = rf_thrift_binary(in, field.type);
            key = field.id == 1 ? text : key;
            value = field.id == 2 ? text : value;
        }
        if (is_text(key, RF_ARROW_SCHEMA_KEY))
            file->arrow_schema = value;
        else if (is_text(key, "pandas"))
            file->pandas = value;
    }
}

/* The items of "index_columns" in pandas' JSON. An object there is a range, which is not stored. */
static rf_slice find_pandas_index(rf_slice json)
{
    static const char key[] = "\"index_columns\":";
    const uint8_t *start = json.size ? memmem(json.data, json.size, key, strlen(key)) : NULL;
    if (!start)
        return (rf_slice){0};
    start += strlen(key);
    const uint8_t *end = memchr(start, ']', (size_t)(json.data + json.size - start));
    if (!end || memchr(start, '{', (size_t)(end - start)))
        return (rf_slice){0};
    return (rf_slice){start, (size_t)(end - start)};
}

static rf_status walk_file(kept_footer *kept, rf_slice bytes, file_fields *file, rf_error *error)
{
    rf_thrift in = rf_thrift_over(bytes.data, bytes.size);
    for (rf_thrift_field field = {0}; rf_thrift_next(&in, &field);) {
        const bool list = field.type == RF_THRIFT_LIST;
        if (field.id == 2 && list) {
            file->elements = rf_thrift_raw(&in, field.type);
        } else if (field.id == 3) {
            file->rows = rf_thrift_i64(&in, field.type);
        } else if (field.id == 4 && list && !file->groups.data) {
            file->groups.data = in.at;
            RF_TRY(walk_groups(kept, &in, error));
            file->groups.size = (size_t)(in.at - file->groups.data);
        } else if (field.id == 5) {
            read_key_values(&in, field.type, file);
        } else if (field.id == 6) {
            file->created_by = rf_thrift_binary(&in, field.type);
        } else if (field.id == 7 && list) {
            file->orders = rf_thrift_raw(&in, field.type);
        } else {
            rf_thrift_skip(&in, field.type);
        }
    }
    if (in.state != RF_THRIFT_OK || !file->elements.data || !file->groups.data)
        return damaged("it cannot be parsed", error);
    /* Early parquet-rs left the total at 0, so only a surplus shows that rows are lost. */
    if (file->rows > kept->footer.rows)
        return damaged("it claims more rows than its row groups hold", error);
    return RF_OK;
}

/* ---- Keeping ---- */

#define VERSION(major, minor, patch) ((major) * 1000000L + (minor) * 1000L + (patch))

/* Whether `created_by` is `program`, at a version before `fixed` or at none that can be read. */
static bool is_before(const char *created_by, const char *program, long fixed)
{
    static const char separator[] = " version ";
    const size_t length = strlen(program);
    if (strncmp(created_by, program, length) != 0)
        return false;
    const char *at = created_by + length;
    if (strncmp(at, separator, strlen(separator)) != 0)
        return *at == '\0' || *at == ' ';
    at += strlen(separator);
    long version = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        version = version * 1000 + rf_clamp(strtol(at, &end, 10), 0, 999);
        at = end + (*end == '.');
    }
    return version < fixed;
}

static rf_quirks quirks_of(const char *writer)
{
    const bool nameless = writer[0] == '\0';
    return (rf_quirks){
        .short_chunks = nameless || is_before(writer, "parquet-mr", VERSION(1, 2, 9)),
        .garbled_bytes = nameless || is_before(writer, "parquet-mr", VERSION(1, 8, 0)),
        .signed_bounds = is_before(writer, "parquet-mr", VERSION(1, 10, 0)) ||
                         is_before(writer, "parquet-cpp", VERSION(1, 3, 0)),
        .category_bounds = strstr(writer, "fastparquet") != NULL,
        .uncounted_nulls = is_before(writer, "parquet-cpp", VERSION(6, 0, 0)) ||
                           is_before(writer, "parquet-cpp-arrow", VERSION(6, 0, 0)),
        .wrong_decimal_bounds = is_before(writer, "parquet-cpp", VERSION(4, 0, 0)) ||
                                is_before(writer, "parquet-cpp-arrow", VERSION(4, 0, 0)) ||
                                is_before(writer, "parquet-rs", VERSION(51, 0, 0))};
}

/* Copies text as printable ASCII with a NUL, and moves past it. */
static const char *save_text(uint8_t **out, rf_slice text, int64_t size)
{
    const char *start = (const char *)*out;
    for (int64_t i = 0; i < size; i++)
        *(*out)++ = text.data[i] >= ' ' && text.data[i] <= '~' ? text.data[i] : '?';
    *(*out)++ = '\0';
    return start;
}

static rf_status check_chunk_counts(const kept_footer *kept, rf_error *error)
{
    const rf_footer *footer = &kept->footer;
    for (size_t i = 0; kept->leaves && i < kept->leaf_count; i++)
        if (kept->leaves[i] <= (i > 0 ? kept->leaves[i - 1] : -1) ||
            kept->leaves[i] >= footer->schema->leaf_count)
            return damaged("its columns are not those of the schema", error);
    for (int32_t i = 0; i < footer->group_count; i++) {
        const size_t chunks = kept->first_chunks[i + 1] - kept->first_chunks[i];
        if (chunks != kept->leaf_count && rf_group_rows(footer, i) > 0)
            return damaged("a row group's columns are not those of the schema", error);
    }
    return RF_OK;
}

/* Copies what the footer keeps, once its row groups are walked and its schema is set. */
static rf_status keep(kept_footer *kept, saved_parts parts, rf_error *error)
{
    rf_footer *footer = &kept->footer;
    saved_header *header = &parts.header;
    header->created_by_size = rf_min((int64_t)parts.created_by.size, MAX_TEXT);
    header->pandas_index_size = rf_min((int64_t)parts.pandas_index.size, MAX_TEXT);
    const size_t size = sizeof *header + parts.leaves.size + parts.groups.size +
                        (size_t)(header->created_by_size + 1 + header->pandas_index_size + 1);
    uint8_t *out = rf_alloc_raw(size);
    if (!out)
        return rf_out_of_memory(error);
    footer->saved = (rf_slice){out, size};
    memcpy(out, header, sizeof *header);
    out += sizeof *header;
    const bool trimmed = header->leaf_count >= 0;
    kept->leaves = trimmed ? memcpy(out, parts.leaves.data, parts.leaves.size) : NULL;
    kept->leaf_count = (size_t)(trimmed ? header->leaf_count : footer->schema->leaf_count);
    out += parts.leaves.size;
    footer->created_by = save_text(&out, parts.created_by, header->created_by_size);
    footer->pandas_index = save_text(&out, parts.pandas_index, header->pandas_index_size);
    kept->groups = (rf_slice){memcpy(out, parts.groups.data, parts.groups.size), parts.groups.size};
    footer->quirks = quirks_of(footer->created_by);
    footer->file_size = header->file_size;
    footer->data_end = header->data_end;
    footer->hash = header->hash;
    return check_chunk_counts(kept, error);
}

static rf_status hand_over(kept_footer *kept, rf_status status, rf_footer **footer)
{
    *footer = status == RF_OK ? &kept->footer : NULL;
    if (status != RF_OK)
        rf_footer_close(&kept->footer);
    return status;
}

/* Takes `size` bytes and `gap` more from the start of `rest`. */
static bool cut(rf_slice *rest, int64_t size, int64_t gap, rf_slice *part)
{
    if (size < 0 || size > (int64_t)rest->size - gap)
        return false;
    *part = (rf_slice){rest->data, (size_t)size};
    *rest = (rf_slice){rest->data + size + gap, rest->size - (size_t)(size + gap)};
    return true;
}

static bool split(rf_slice saved, saved_parts *parts)
{
    saved_header *header = &parts->header;
    if (saved.size <= sizeof *header || saved.size > 2 * RF_MAX_FOOTER_BYTES)
        return false;
    memcpy(header, saved.data, sizeof *header);
    parts->groups = (rf_slice){saved.data + sizeof *header, saved.size - sizeof *header};
    const int64_t leaf_bytes =
        rf_clamp(header->leaf_count, 0, INT32_MAX) * (int64_t)sizeof(int32_t);
    return header->data_end >= MAGIC_BYTES && header->data_end <= header->file_size &&
           cut(&parts->groups, leaf_bytes, 0, &parts->leaves) &&
           cut(&parts->groups, header->created_by_size, 1, &parts->created_by) &&
           cut(&parts->groups, header->pandas_index_size, 1, &parts->pandas_index);
}

static rf_status load(const saved_parts *parts, const rf_schema *schema, rf_footer **footer,
                      rf_error *error)
{
    kept_footer *kept = rf_alloc(1, sizeof *kept);
    if (!kept)
        return rf_out_of_memory(error);
    kept->footer.schema = rf_schema_retain(schema);
    rf_thrift in = rf_thrift_over(parts->groups.data, parts->groups.size);
    const rf_status status = walk_groups(kept, &in, error);
    return hand_over(kept, status == RF_OK ? keep(kept, *parts, error) : status, footer);
}

rf_status rf_footer_load(rf_slice saved, const rf_schema *schema, rf_footer **footer,
                         rf_error *error)
{
    *footer = NULL;
    saved_parts parts;
    if (!split(saved, &parts))
        return rf_fail(error, RF_DAMAGED, "a saved footer is damaged.");
    return load(&parts, schema, footer, error);
}

/* ---- Trimming ---- */

/* Fills `leaves`, which starts as a zero for each leaf, and returns their number. */
static int32_t list_leaves(const rf_schema *schema, const bool *wanted, int32_t *leaves)
{
    for (int32_t column = 0; column < schema->type->field_count; column++)
        for (int32_t i = 0; wanted[column] && i < needed_leaf_count(schema, column); i++)
            leaves[needed_leaf(schema, column, i)] = true;
    int32_t count = 0;
    for (int32_t leaf = 0; leaf < schema->leaf_count; leaf++)
        if (leaves[leaf])
            leaves[count++] = leaf;
    return count;
}

static void write_groups(const rf_footer *footer, const int32_t *leaves, int32_t count,
                         rf_builder *out)
{
    rf_add_byte(out, 0xf0 | RF_THRIFT_STRUCT); /* A list whose length follows. */
    rf_add_varint(out, (uint64_t)footer->group_count);
    for (int32_t group = 0; group < footer->group_count; group++) {
        const int32_t chunks = rf_group_rows(footer, group) > 0 ? count : 0;
        rf_struct_writer fields = {.out = out};
        rf_put_list(&fields, 1, RF_THRIFT_STRUCT, chunks);
        for (int32_t i = 0; i < chunks; i++) {
            rf_thrift in = rf_footer_seek(footer, group, leaves[i]);
            const rf_slice chunk = rf_thrift_raw(&in, RF_THRIFT_STRUCT);
            rf_builder_add(out, chunk.data, chunk.size);
        }
        rf_put_i64(&fields, 3, rf_group_rows(footer, group));
        rf_put_end(&fields);
    }
}

rf_status rf_footer_trim(rf_footer **footer, const bool *wanted, rf_error *error)
{
    const rf_schema *schema = (*footer)->schema;
    int32_t *leaves = rf_alloc((size_t)schema->leaf_count + 1, sizeof *leaves);
    if (!leaves)
        return rf_out_of_memory(error);
    const int32_t count = list_leaves(schema, wanted, leaves);
    rf_status status = RF_OK;
    saved_parts parts;
    if ((size_t)count < ((kept_footer *)*footer)->leaf_count && split((*footer)->saved, &parts)) {
        rf_builder groups = {0};
        write_groups(*footer, leaves, count, &groups);
        parts.header.leaf_count = count;
        parts.leaves = (rf_slice){(const uint8_t *)leaves, (size_t)count * sizeof *leaves};
        parts.groups = (rf_slice){(const uint8_t *)groups.data, groups.size};
        rf_footer *trimmed = NULL;
        status = groups.failed ? rf_out_of_memory(error) : load(&parts, schema, &trimmed, error);
        if (status == RF_OK) {
            rf_footer_close(*footer);
            *footer = trimmed;
        }
        rf_builder_free(&groups);
    }
    rf_free(leaves);
    return status;
}

/* ---- Finding ---- */

/* A file's last bytes. */
typedef struct tail {
    uint8_t *data;
    int64_t size;
} tail;

static rf_status extend_tail(rf_input_file *source, tail *end, int64_t size, rf_error *error)
{
    if (size <= end->size)
        return RF_OK;
    uint8_t *data = rf_alloc_raw((size_t)size);
    if (!data)
        return rf_out_of_memory(error);
    const size_t missing = (size_t)(size - end->size);
    if (end->data)
        memcpy(data + missing, end->data, (size_t)end->size);
    rf_free(end->data);
    *end = (tail){data, size};
    return source->read(source, source->size - size, missing, data, error);
}

/* Says what a file without Parquet's trailer is, from its first bytes. */
static rf_status explain_ending(rf_input_file *source, rf_error *error)
{
    static const char pointer[] = "version https://git-lfs";
    char head[sizeof pointer] = {0};
    const size_t size = (size_t)rf_min(source->size, sizeof head - 1);
    RF_TRY(source->read(source, 0, size, head, error));
    if (strcmp(head, pointer) == 0)
        return rf_fail(error, RF_DAMAGED,
                       "this is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.");
    if (memcmp(head, "PAR1", size < MAGIC_BYTES ? size : MAGIC_BYTES) == 0 ||
        memcmp(head, "PARE", MAGIC_BYTES) == 0)
        return rf_fail(error, RF_DAMAGED,
                       "the file is truncated: it starts as Parquet does, but ends after %" PRId64
                       " bytes without a footer. Copy it again, or let its writer finish.",
                       source->size);
    return rf_fail(error, RF_DAMAGED,
                   "this is not a Parquet file: it neither starts nor ends with \"PAR1\". "
                   "Move it away, or name the files with a glob.");
}

static rf_status fetch(rf_input_file *source, tail *end, rf_slice *bytes, rf_error *error)
{
    if (source->size <= 0)
        return rf_fail(error, RF_DAMAGED,
                       "the file is empty (0 bytes). Delete it, or write it again.");
    if (source->size < MAGIC_BYTES + TRAILER_BYTES)
        return explain_ending(source, error);
    const int64_t guess = source->remote ? source->size / REMOTE_TAIL_SHARE : 0;
    RF_TRY(extend_tail(source, end, rf_min(source->size, rf_clamp(guess, LEAST_TAIL, MOST_TAIL)),
                       error));
    const uint8_t *magic = end->data + end->size - MAGIC_BYTES;
    if (memcmp(magic, "PARE", MAGIC_BYTES) == 0)
        return rf_fail(error, RF_UNSUPPORTED,
                       "the file is encrypted, footer and all, and rowfeed does not decrypt. "
                       "Write a decrypted copy.");
    if (memcmp(magic, "PAR1", MAGIC_BYTES) != 0)
        return explain_ending(source, error);
    uint32_t size;
    memcpy(&size, end->data + end->size - TRAILER_BYTES, sizeof size);
    if (size > source->size - MAGIC_BYTES - TRAILER_BYTES)
        return rf_fail(error, RF_DAMAGED,
                       "the file is truncated or damaged: its footer claims %" PRIu32
                       " bytes, but the whole file has %" PRId64 ". Copy or write it again.",
                       size, source->size);
    if (size > RF_MAX_FOOTER_BYTES)
        return rf_fail(error, RF_UNSUPPORTED,
                       "the footer claims %" PRIu32 " bytes; rowfeed's limit is %" PRId64
                       " MiB. Write the data as more files, or with larger row groups.",
                       size, RF_MAX_FOOTER_BYTES / RF_MIB);
    RF_TRY(extend_tail(source, end, (int64_t)size + TRAILER_BYTES, error));
    *bytes = (rf_slice){end->data + end->size - TRAILER_BYTES - size, size};
    return RF_OK;
}

static rf_status parse(kept_footer *kept, rf_slice bytes, int64_t file_size, rf_schema_cache *cache,
                       rf_error *error)
{
    file_fields file = {0};
    RF_TRY(walk_file(kept, bytes, &file, error));
    RF_TRY(rf_schema_read(file.elements, file.orders, file.arrow_schema, cache,
                          &kept->footer.schema, error));
    const saved_header header = {.file_size = file_size,
                                 .data_end = file_size - TRAILER_BYTES - (int64_t)bytes.size,
                                 .hash = rf_hash_bytes(0, file.groups.data, file.groups.size),
                                 .leaf_count = -1};
    const saved_parts parts = {header, .created_by = file.created_by,
                               .pandas_index = find_pandas_index(file.pandas),
                               .groups = file.groups};
    return keep(kept, parts, error);
}

rf_status rf_footer_read(rf_input_file *source, rf_schema_cache *cache, rf_footer **footer,
                         rf_error *error)
{
    *footer = NULL;
    kept_footer *kept = rf_alloc(1, sizeof *kept);
    if (!kept)
        return rf_out_of_memory(error);
    tail end = {0};
    rf_slice bytes = {0};
    rf_status status = fetch(source, &end, &bytes, error);
    if (status == RF_OK)
        status = parse(kept, bytes, source->size, cache, error);
    rf_free(end.data);
    return hand_over(kept, status, footer);
}
