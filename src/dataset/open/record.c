/* A record has three counted lists:
 *   schemas  each saved once, however many files have it;
 *   files    location or "", path, name, version, size, schema, saved footer or nothing;
 *   filters  the files' fingerprint, the filter's key, and (block, rows kept, bits) to the end. */
#include "dataset/open/record.h"

#include <string.h>

#include "base/random.h"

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
    file->schema = (size_t)rf_deserialize_int(in, 0, (int64_t)schema_count);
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

rf_status rf_record_listing(const rf_record *record, rf_listing *listing, rf_error *error)
{
    if (record->file_count > 0 && !*record->files[0].entry.location)
        return rf_fail(error, RF_INVALID, "it does not say where its files are.");
    listing->entries = rf_arena_alloc(&listing->arena, record->file_count + 1, sizeof(rf_entry));
    if (!listing->entries)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < record->file_count; i++)
        listing->entries[listing->count++] = record->files[i].entry;
    return RF_OK;
}

typedef struct giving {
    const rf_record *record;
    rf_schema_cache *cache;
    const rf_schema **schemas; /* Loaded as they are needed. */
    rf_map paths;              /* To the first of the record's files that has it. */
    bool *is_repeated;         /* For each of those. */
} giving;

static rf_status load_footer(giving *job, const recorded_file *file, rf_footer **footer,
                             rf_error *error)
{
    if (file->schema >= job->record->schema_count)
        return damaged(error);
    const rf_schema **schema = &job->schemas[file->schema];
    if (!*schema)
        RF_TRY(rf_schema_load(job->record->schemas[file->schema], job->cache, schema, error));
    return rf_footer_load(file->footer, *schema, footer, error);
}

/* What the record has for the `place`-th open file, or NULL. A snapshot has them in their places.
 */
static const recorded_file *find_file(const giving *job, const rf_entry *entry, size_t place)
{
    const rf_record *record = job->record;
    if (place < record->file_count &&
        strcmp(record->files[place].entry.location, entry->location) == 0)
        return &record->files[place];
    const int64_t first = rf_map_find(&job->paths, entry->path, strlen(entry->path));
    return first < 0 || job->is_repeated[first] ? NULL : &record->files[first];
}

static rf_status give_footers(giving *job, rf_files *files, size_t *known, rf_error *error)
{
    const rf_record *record = job->record;
    for (size_t i = 0; i < record->file_count; i++) {
        const char *path = record->files[i].entry.path;
        int64_t first = 0;
        RF_TRY(rf_map_add(&job->paths, path, strlen(path), (int64_t)i, &first, error));
        /* URLs that differ in their credentials alone show as one path; neither is trusted. */
        job->is_repeated[first] = (size_t)first != i;
    }
    for (size_t i = 0; i < files->open_count; i++) {
        rf_table_file *open = files->open[i];
        const recorded_file *file = find_file(job, &open->entry, i);
        if (!file || file->footer.size == 0 || file->entry.size != open->entry.size ||
            strcmp(file->entry.version, open->entry.version) != 0)
            continue;
        rf_footer *footer = NULL;
        if (!open->footer)
            RF_TRY(load_footer(job, file, &footer, error));
        if (footer)
            RF_TRY(rf_files_adopt_footer(files, open, footer, error));
        *known += !open->ruled_out;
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
    job.schemas = (const rf_schema **)rf_alloc(record->schema_count + 1, sizeof(rf_schema *));
    job.is_repeated = rf_alloc(record->file_count, sizeof *job.is_repeated);
    const rf_status status = job.schemas && job.is_repeated
                                 ? give_footers(&job, files, known, error)
                                 : rf_out_of_memory(error);
    for (size_t i = 0; job.schemas && i < record->schema_count; i++) {
        if (job.schemas[i])
            rf_schema_release(job.schemas[i]);
    }
    rf_free((const void *)job.schemas);
    rf_free(job.is_repeated);
    rf_map_free(&job.paths);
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

/* Whether the record has the file's footer. `*next` counts the open files. */
static bool has_footer(const rf_record_contents *contents, const rf_table_file *file, size_t *next)
{
    const rf_files *files = contents->files;
    if (*next == files->open_count || files->open[*next] != file)
        return false;
    return (*next)++ % (size_t)contents->parts == (size_t)contents->part && file->footer;
}

static rf_status write_files(const rf_record_contents *contents, rf_map *schemas, rf_builder *out,
                             rf_error *error)
{
    const rf_table_file *files = contents->files->list.files;
    const size_t stop = contents->footers ? contents->files->list.count : 0;
    const size_t schema_count_at = put_later(out);
    size_t count = 0;
    for (size_t i = 0, next = 0; i < stop; i++) {
        if (!has_footer(contents, &files[i], &next))
            continue;
        const rf_schema *schema = files[i].footer->schema;
        const size_t known = schemas->count;
        RF_TRY(rf_map_add(schemas, (const void *)&schema, sizeof(void *), (int64_t)known, NULL,
                          error));
        if (schemas->count > known)
            rf_serialize_bytes(out, schema->saved.data, schema->saved.size);
        count++;
    }
    put_now(out, schema_count_at, schemas->count);
    rf_serialize_int(out, (int64_t)(contents->locations ? stop : count));
    for (size_t i = 0, next = 0; i < stop; i++) {
        const rf_entry *entry = &files[i].entry;
        const rf_footer *footer = has_footer(contents, &files[i], &next) ? files[i].footer : NULL;
        if (!footer && !contents->locations)
            continue;
        rf_serialize_text(out, contents->locations ? entry->location : "");
        rf_serialize_text(out, entry->path);
        rf_serialize_text(out, entry->name);
        rf_serialize_text(out, entry->version ? entry->version : "");
        rf_serialize_int(out, entry->size);
        rf_serialize_int(
            out, footer ? rf_map_find(schemas, (const void *)&footer->schema, sizeof(void *)) : 0);
        rf_serialize_bytes(out, footer ? footer->saved.data : NULL,
                           footer ? footer->saved.size : 0);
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
    rf_map schemas = {0};
    rf_serialize_begin(&out, RF_RECORD_MAGIC);
    rf_status status = write_files(contents, &schemas, &out, error);
    rf_map_free(&schemas);
    if (status == RF_OK)
        status = write_filters(contents, &out, error);
    if (status != RF_OK) {
        rf_builder_free(&out);
        return status;
    }
    return rf_serialize_finish(&out, bytes, error);
}
