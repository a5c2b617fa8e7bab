/* Finding, walking and keeping a footer. One walk over the row groups notes where each column
 * chunk starts. The saved form is a header, the writer's name, and those row groups unchanged. */
#include "parquet/footer.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/math.h"
#include "parquet/element.h"
#include "parquet/schema_tree.h"

enum {
    MAGIC_BYTES = 4,
    TRAILER_BYTES = 8, /* The footer's size, then the magic. */
    MAX_CREATED_BY = 256,
    LEAST_TAIL = 64 << 10,
    MOST_TAIL = 1 << 20,
    REMOTE_TAIL_SHARE = 64
};

typedef struct saved_header {
    int64_t file_size, data_end, created_by_size;
} saved_header;

typedef struct kept_footer {
    rf_footer footer;
    rf_slice groups;
    int64_t *starts;
    uint32_t *first_chunks; /* For each row group and the end, an index into `chunks`. */
    uint32_t *chunks;       /* Positions in `groups`. */
    size_t chunk_count, chunk_capacity;
    char created_by[MAX_CREATED_BY + 1];
} kept_footer;

/* The fields of FileMetaData. */
typedef struct file_fields {
    rf_slice elements, groups, orders, arrow_schema, created_by;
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

rf_thrift rf_footer_seek(const rf_footer *footer, int32_t group, int32_t leaf)
{
    const kept_footer *kept = (const kept_footer *)footer;
    assert(rf_group_rows(footer, group) > 0 && leaf < footer->schema->leaf_count);
    const uint32_t position = kept->chunks[kept->first_chunks[group] + (uint32_t)leaf];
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

static rf_slice find_arrow_schema(rf_thrift *in, rf_thrift_type type)
{
    rf_slice found = {0};
    for (int32_t left = rf_thrift_list(in, type, RF_THRIFT_STRUCT); left > 0; left--) {
        rf_slice key = {0}, value = {0};
        for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
            const rf_slice text = rf_thrift_binary(in, field.type);
            key = field.id == 1 ? text : key;
            value = field.id == 2 ? text : value;
        }
        if (key.size == strlen(RF_ARROW_SCHEMA_KEY) &&
            memcmp(key.data, RF_ARROW_SCHEMA_KEY, key.size) == 0)
            found = value;
    }
    return found;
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
            file->arrow_schema = find_arrow_schema(&in, field.type);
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
        .uncounted_nulls = is_before(writer, "parquet-cpp", VERSION(6, 0, 0)) ||
                           is_before(writer, "parquet-cpp-arrow", VERSION(6, 0, 0)),
        .wrong_decimal_bounds = is_before(writer, "parquet-cpp", VERSION(4, 0, 0)) ||
                                is_before(writer, "parquet-cpp-arrow", VERSION(4, 0, 0)) ||
                                is_before(writer, "parquet-rs", VERSION(51, 0, 0))};
}

/* Copies what the footer keeps, once its row groups are walked and its schema is set. */
static rf_status keep(kept_footer *kept, saved_header header, rf_slice created_by, rf_slice groups,
                      rf_error *error)
{
    rf_footer *footer = &kept->footer;
    for (int32_t i = 0; i < footer->group_count; i++) {
        const int64_t chunks = kept->first_chunks[i + 1] - kept->first_chunks[i];
        if (chunks != footer->schema->leaf_count && rf_group_rows(footer, i) > 0)
            return damaged("a row group's columns are not those of the schema", error);
    }
    header.created_by_size = rf_min((int64_t)created_by.size, MAX_CREATED_BY);
    const size_t name_size = (size_t)header.created_by_size;
    for (size_t i = 0; i < name_size; i++) {
        const uint8_t byte = created_by.data[i];
        kept->created_by[i] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    footer->created_by = kept->created_by;
    footer->quirks = quirks_of(kept->created_by);
    footer->file_size = header.file_size;
    footer->data_end = header.data_end;

    const size_t size = sizeof header + name_size + groups.size;
    uint8_t *saved = rf_alloc_raw(size);
    if (!saved)
        return rf_out_of_memory(error);
    footer->saved = (rf_slice){saved, size};
    memcpy(saved, &header, sizeof header);
    memcpy(saved + sizeof header, kept->created_by, name_size);
    kept->groups.data = memcpy(saved + size - groups.size, groups.data, groups.size);
    kept->groups.size = groups.size;
    return RF_OK;
}

static rf_status hand_over(kept_footer *kept, rf_status status, rf_footer **footer)
{
    *footer = status == RF_OK ? &kept->footer : NULL;
    if (status != RF_OK)
        rf_footer_close(&kept->footer);
    return status;
}

static rf_status load(kept_footer *kept, rf_slice saved, rf_error *error)
{
    saved_header header = {.created_by_size = -1};
    if (saved.size > sizeof header && saved.size <= 2 * RF_MAX_FOOTER_BYTES)
        memcpy(&header, saved.data, sizeof header);
    if (header.created_by_size < 0 ||
        (size_t)header.created_by_size >= saved.size - sizeof header ||
        header.data_end < MAGIC_BYTES || header.data_end > header.file_size)
        return rf_fail(error, RF_DAMAGED, "a saved footer is damaged.");
    const rf_slice created_by = {saved.data + sizeof header, (size_t)header.created_by_size};
    const rf_slice groups = {created_by.data + created_by.size,
                             saved.size - sizeof header - created_by.size};
    rf_thrift in = rf_thrift_over(groups.data, groups.size);
    RF_TRY(walk_groups(kept, &in, error));
    return keep(kept, header, created_by, groups, error);
}

rf_status rf_footer_load(rf_slice saved, const rf_schema *schema, rf_footer **footer,
                         rf_error *error)
{
    *footer = NULL;
    kept_footer *kept = rf_alloc(1, sizeof *kept);
    if (!kept)
        return rf_out_of_memory(error);
    kept->footer.schema = rf_schema_retain(schema);
    return hand_over(kept, load(kept, saved, error), footer);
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
                                 .data_end = file_size - TRAILER_BYTES - (int64_t)bytes.size};
    return keep(kept, header, file.created_by, file.groups, error);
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
