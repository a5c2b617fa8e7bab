/* A record has three counted lists:
 *   schemas  each saved once, however many files have it;
 *   files    location or "", path, name, version, size, schema, saved footer;
 *   filters  the files' fingerprint, the filter's key, and (block, rows kept, bits) to the end. */
#include "dataset/open/record.h"

#include <string.h>

#include "base/random.h"
#include "table/names.h"

enum { MAX_FILTERS = 16 };

typedef struct rf_recorded_file {
    rf_entry entry;
    size_t schema;
    rf_slice footer;
} recorded_file;

typedef struct rf_recorded_filter {
    uint64_t fingerprint, key;
    rf_slice masks;
} recorded_filter;

/* ---- Reading ---- */

static rf_status damaged(rf_error *error)
{
    return rf_fail(error, RF_DAMAGED, "it is damaged, or from another version of rowfeed.");
}

static void parse_file(rf_deserializer *in, size_t schema_count, recorded_file *file)
{
    file->entry.location = rf_deserialize_text(in);
    file->entry.path = rf_deserialize_text(in);
    file->entry.name = rf_deserialize_text(in);
    file->entry.version = rf_deserialize_text(in);
    file->entry.size = rf_deserialize_int(in, 0, INT64_MAX);
    file->schema = (size_t)rf_deserialize_int(in, 0, (int64_t)schema_count - 1);
    file->footer = rf_deserialize_bytes(in);
}

static rf_status parse(rf_deserializer *in, rf_record *record, rf_error *error)
{
    record->schema_count = rf_deserialize_count(in);
    record->schemas = rf_alloc(record->schema_count + 1, sizeof *record->schemas);
    if (!record->schemas)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < record->schema_count; i++)
        record->schemas[i] = rf_deserialize_bytes(in);

    record->file_count = rf_deserialize_count(in);
    record->files = rf_alloc(record->file_count + 1, sizeof *record->files);
    if (!record->files)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < record->file_count; i++)
        parse_file(in, record->schema_count, &record->files[i]);

    record->filter_count = (size_t)rf_deserialize_int(in, 0, MAX_FILTERS);
    record->filters = rf_alloc(record->filter_count + 1, sizeof *record->filters);
    if (!record->filters)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < record->filter_count; i++) {
        record->filters[i].fingerprint = rf_deserialize_hash(in);
        record->filters[i].key = rf_deserialize_hash(in);
        record->filters[i].masks = rf_deserialize_bytes(in);
    }
    return in->failed || in->left.size > 0 ? damaged(error) : RF_OK;
}

rf_status rf_record_parse(const rf_bytes *bytes, rf_record *record, rf_error *error)
{
    *record = (rf_record){0};
    rf_deserializer in = rf_deserialize_begin(bytes, RF_RECORD_MAGIC);
    const rf_status status = parse(&in, record, error);
    if (status != RF_OK)
        rf_record_free(record);
    return status;
}

void rf_record_free(rf_record *record)
{
    rf_free(record->schemas);
    rf_free(record->files);
    rf_free(record->filters);
    *record = (rf_record){0};
}

static bool keep_text(rf_arena *arena, const char **text)
{
    *text = rf_arena_text(arena, *text, strlen(*text));
    return *text != NULL;
}

rf_status rf_record_give_listing(const rf_record *record, rf_files *files, rf_error *error)
{
    if (record->file_count == 0 || !*record->files[0].entry.location)
        return rf_fail(error, RF_INVALID, "it does not say where its files are.");
    rf_arena *arena = &files->listing.arena;
    files->listing.entries = rf_arena_alloc(arena, record->file_count, sizeof(rf_entry));
    files->footers = (rf_footer **)rf_alloc(record->file_count, sizeof(rf_footer *));
    if (!files->listing.entries || !files->footers)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < record->file_count; i++) {
        rf_entry entry = record->files[i].entry;
        if (!keep_text(arena, &entry.location) || !keep_text(arena, &entry.path) ||
            !keep_text(arena, &entry.name) || !keep_text(arena, &entry.version))
            return rf_out_of_memory(error);
        files->listing.entries[files->listing.count++] = entry;
    }
    return RF_OK;
}

typedef struct giving {
    const rf_record *record;
    rf_schema_cache *cache;
    const rf_schema **schemas; /* Loaded as they are needed. */
    rf_names paths;
    size_t *path_files; /* For each distinct path, its file in the record. */
} giving;

static rf_status load_footer(giving *job, const recorded_file *file, rf_footer **footer,
                             rf_error *error)
{
    const rf_schema **schema = &job->schemas[file->schema];
    if (!*schema)
        RF_TRY(rf_schema_load(job->record->schemas[file->schema], job->cache, schema, error));
    return rf_footer_load(file->footer, *schema, footer, error);
}

static rf_status give_footers(giving *job, rf_files *files, size_t *known, rf_error *error)
{
    const rf_record *record = job->record;
    for (size_t i = 0; i < record->file_count; i++) {
        const char *path = record->files[i].entry.path;
        int64_t number = 0;
        const size_t before = job->paths.count;
        RF_TRY(rf_names_add(&job->paths, path, strlen(path), &number, error));
        /* URLs that differ in their credentials alone show as one path; neither is trusted. */
        job->path_files[number] = (size_t)number == before ? i : SIZE_MAX;
    }
    for (size_t i = 0; i < files->listing.count; i++) {
        const rf_entry *entry = &files->listing.entries[i];
        const int64_t number = rf_names_find(&job->paths, entry->path, strlen(entry->path));
        if (number < 0 || job->path_files[number] == SIZE_MAX)
            continue;
        const recorded_file *file = &record->files[job->path_files[number]];
        if (file->entry.size != entry->size || strcmp(file->entry.version, entry->version) != 0)
            continue;
        if (!files->footers[i])
            RF_TRY(load_footer(job, file, &files->footers[i], error));
        ++*known;
    }
    return RF_OK;
}

rf_status rf_record_give_footers(const rf_record *record, rf_files *files, rf_schema_cache *schemas,
                                 size_t *known, rf_error *error)
{
    *known = 0;
    if (record->file_count == 0)
        return RF_OK;
    giving job = {.record = record, .cache = schemas};
    job.schemas = (const rf_schema **)rf_alloc(record->schema_count, sizeof(rf_schema *));
    job.path_files = rf_alloc(record->file_count, sizeof *job.path_files);
    const rf_status status = job.schemas && job.path_files ? give_footers(&job, files, known, error)
                                                           : rf_out_of_memory(error);
    for (size_t i = 0; job.schemas && i < record->schema_count; i++) {
        if (job.schemas[i])
            rf_schema_release(job.schemas[i]);
    }
    rf_free((const void *)job.schemas);
    rf_free(job.path_files);
    rf_names_free(&job.paths);
    return status;
}

static rf_status give_mask(rf_deserializer *in, rf_filter *filter, rf_error *error)
{
    const rf_selection *rows = filter->tested->selection;
    const int64_t block = rf_deserialize_int(in, 0, rows->block_count - 1);
    if (in->failed)
        return damaged(error);
    const int64_t size = rf_block_size(rows, block);
    const int64_t kept = rf_deserialize_int(in, 0, size);
    const rf_slice saved = rf_deserialize_bytes(in);
    const int64_t words = kept > 0 && kept < size ? rf_bit_words(size) : 0;
    if (in->failed || saved.size != (size_t)words * sizeof(uint64_t))
        return damaged(error);
    if (filter->masks[block].known)
        return RF_OK;
    uint64_t *bits = NULL;
    if (words > 0) {
        bits = rf_alloc_raw(saved.size);
        if (!bits)
            return rf_out_of_memory(error);
        memcpy(bits, saved.data, saved.size);
        if (rf_bits_count(bits, words) != kept ||
            rf_bits_find(bits, size, words * 64, true) < words * 64) {
            rf_free(bits);
            return damaged(error);
        }
    }
    filter->masks[block] = (rf_mask){true, kept, bits};
    return RF_OK;
}

rf_status rf_record_give_masks(const rf_record *record, const rf_files *files, rf_filter *filter,
                               bool *found, rf_error *error)
{
    *found = false;
    for (size_t i = 0; i < record->filter_count; i++) {
        const recorded_filter *saved = &record->filters[i];
        if (saved->fingerprint != files->source.fingerprint || saved->key != filter->key)
            continue;
        for (rf_deserializer in = {.left = saved->masks}; in.left.size > 0;)
            RF_TRY(give_mask(&in, filter, error));
        *found = true;
    }
    return RF_OK;
}

rf_status rf_recall_masks(const rf_source *source, rf_filter *filter, rf_error *error)
{
    const rf_files *files = rf_as_files(source);
    if (!files || files->later_filters.size == 0)
        return RF_OK;
    rf_record record;
    RF_TRY(rf_record_parse(&files->later_filters, &record, error));
    bool found = false;
    const rf_status status = rf_record_give_masks(&record, files, filter, &found, error);
    rf_record_free(&record);
    return status == RF_DAMAGED ? rf_error_prefix(error, "snapshot") : status;
}

/* ---- Writing ---- */

static const void *schema_key(const rf_files *files, size_t file)
{
    return (const void *)&files->footers[file]->schema;
}

/* Leaves room for a number that is known later, and tells where. */
static size_t put_later(rf_builder *out)
{
    rf_serialize_int(out, 0);
    return out->size;
}

static void put_now(rf_builder *out, size_t end, size_t value)
{
    const int64_t number = (int64_t)value;
    if (!out->failed)
        memcpy(out->data + end - sizeof number, &number, sizeof number);
}

static rf_status write_files(const rf_record_contents *contents, rf_names *schemas, rf_builder *out,
                             rf_error *error)
{
    const rf_files *files = contents->files;
    const size_t first = (size_t)contents->part, step = (size_t)contents->parts;
    const size_t stop = contents->footers ? files->listing.count : 0;
    const size_t schema_count_at = put_later(out);
    size_t count = 0;
    for (size_t i = first; i < stop; i += step, count++) {
        const size_t known = schemas->count;
        int64_t number = 0;
        RF_TRY(rf_names_add(schemas, schema_key(files, i), sizeof(void *), &number, error));
        const rf_slice saved = files->footers[i]->schema->saved;
        if ((size_t)number == known)
            rf_serialize_bytes(out, saved.data, saved.size);
    }
    put_now(out, schema_count_at, schemas->count);
    rf_serialize_int(out, (int64_t)count);
    for (size_t i = first; i < stop; i += step) {
        const rf_entry *entry = &files->listing.entries[i];
        rf_serialize_text(out, contents->locations ? entry->location : "");
        rf_serialize_text(out, entry->path);
        rf_serialize_text(out, entry->name);
        rf_serialize_text(out, entry->version);
        rf_serialize_int(out, entry->size);
        rf_serialize_int(out, rf_names_find(schemas, schema_key(files, i), sizeof(void *)));
        rf_serialize_bytes(out, files->footers[i]->saved.data, files->footers[i]->saved.size);
    }
    return RF_OK;
}

/* Its share of `masks`, which are over `rows`. */
static void write_filter(const rf_record_contents *contents, uint64_t key, const rf_selection *rows,
                         const rf_mask *masks, rf_builder *out)
{
    rf_serialize_int(out, (int64_t)contents->files->source.fingerprint);
    rf_serialize_int(out, (int64_t)key);
    const size_t size_at = put_later(out);
    for (int64_t block = contents->part; block < rows->block_count; block += contents->parts) {
        const size_t words =
            masks[block].bits ? (size_t)rf_bit_words(rf_block_size(rows, block)) : 0;
        rf_serialize_int(out, block);
        rf_serialize_int(out, masks[block].kept);
        rf_serialize_bytes(out, masks[block].bits, words * sizeof(uint64_t));
    }
    put_now(out, size_at, out->size - size_at);
}

/* Of a longer chain than a record holds, the first filters are written: they read the most. */
static rf_status write_chain(const rf_record_contents *contents, size_t *count, rf_builder *out,
                             rf_error *error)
{
    size_t depth = 0;
    for (const rf_selection *kept = contents->kept; kept && kept->parent; kept = kept->parent)
        depth++;
    for (const rf_selection *kept = contents->kept; depth > 0; kept = kept->parent, depth--) {
        if (*count + depth > MAX_FILTERS)
            continue;
        rf_mask *masks = NULL;
        RF_TRY(rf_selection_masks(kept, &masks, error));
        write_filter(contents, kept->key, kept->parent, masks, out);
        rf_masks_free(masks, kept->parent->block_count);
        ++*count;
    }
    return RF_OK;
}

static rf_status write_filters(const rf_record_contents *contents, rf_builder *out, rf_error *error)
{
    const size_t count_at = put_later(out);
    const rf_filter *filter = contents->filter;
    if (filter)
        write_filter(contents, filter->key, filter->tested->selection, filter->masks, out);
    size_t count = filter != NULL;
    RF_TRY(write_chain(contents, &count, out, error));
    const rf_record *earlier = contents->earlier;
    for (size_t i = 0; earlier && i < earlier->filter_count && count < MAX_FILTERS; i++) {
        const recorded_filter *other = &earlier->filters[i];
        if (other->fingerprint != contents->files->source.fingerprint ||
            other->key == contents->spent_key)
            continue;
        rf_serialize_int(out, (int64_t)other->fingerprint);
        rf_serialize_int(out, (int64_t)other->key);
        rf_serialize_bytes(out, other->masks.data, other->masks.size);
        count++;
    }
    put_now(out, count_at, count);
    return RF_OK;
}

rf_status rf_record_write(const rf_record_contents *contents, rf_bytes *bytes, rf_error *error)
{
    rf_builder out = {0};
    rf_names schemas = {0};
    rf_serialize_begin(&out, RF_RECORD_MAGIC);
    rf_status status = write_files(contents, &schemas, &out, error);
    rf_names_free(&schemas);
    if (status == RF_OK)
        status = write_filters(contents, &out, error);
    if (status != RF_OK) {
        rf_builder_free(&out);
        return status;
    }
    return rf_serialize_finish(&out, bytes, error);
}
