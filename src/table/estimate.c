/* What a column of Parquet files costs, from the footers and, where they could mislead, samples.
 *
 * Footers give the size of everything but strings behind a dictionary or shared prefixes, unless
 * the writer added size statistics. Those chunks are sorted by how they look, the two ends are
 * sampled, and the range is halved for as long as its ends disagree. So like files cost three
 * samples, and a few unlike ones are still found. Only integers are used, and nothing that depends
 * on where the files lie, so every process gets the same answer. */
#include <stdlib.h>

#include "parquet/kernels.h"
#include "parquet/long_page.h"
#include "parquet/statistics.h"
#include "table/files.h"

enum {
    USUAL_PAGE = 1 << 20,
    MIN_SAMPLES = 3,
    MAX_SAMPLES = 12,
    SAMPLE_PLACES = 8,
    SAMPLE_ROWS = 128,        /* At each place... */
    SAMPLE_BYTES = 512 << 10, /* ...or fewer once they take this much. */
    CHEAP_TO_SEEK = 8 << 20,  /* A larger chunk is sampled at its start alone. */
    FRACTION = 256,           /* Sizes a value are in 256ths of a byte. */
    HEAVY_BYTES = 128 << 20   /* See bytes_a_row. */
};

/* The column in one row group. */
typedef struct reckoning {
    int64_t group, rows;
    int64_t bytes;   /* Decoded, but for the text of strings. */
    int64_t text;    /* Its bytes. If in doubt, at least about this many. */
    int64_t strings; /* Null ones too. */
    int64_t encoded;
    bool doubtful;
    int bounds_class; /* Grows with the length of the statistics' bounds. */
    int64_t sampled;  /* Text a string, in FRACTIONs, or -1. */
} reckoning;

typedef struct survey {
    const rf_stored *stored;
    reckoning *group;
    rf_column_cost *totals;
} survey;

static int64_t times(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? RF_COST_LIMIT : rf_min(product, RF_COST_LIMIT);
}

static void add(int64_t *sum, int64_t more)
{
    *sum = rf_add_costs(*sum, more);
}

static int64_t null_bytes(const rf_type *type)
{
    int64_t bytes = 1 + (rf_has_offsets(type) ? 8 : type->width);
    if (type->kind == RF_FIXED_LIST)
        add(&bytes, times(type->list_size, null_bytes(rf_item_type(type))));
    for (int32_t i = 0; type->kind == RF_STRUCT && i < type->field_count; i++)
        add(&bytes, null_bytes(type->fields[i].type));
    return bytes;
}

static bool uses(const rf_chunk *chunk, rf_encoding encoding)
{
    return chunk->encodings >> encoding & 1;
}

/* Indices hardly compress, so what compression saved is taken to be the dictionary's. */
static int64_t dictionary_bytes(const rf_chunk *chunk)
{
    if (!rf_chunk_has_dictionary(chunk))
        return 0;
    if (chunk->dictionary_size == 0)
        return rf_min(chunk->uncompressed_size / 2, USUAL_PAGE);
    const int64_t saved = rf_max(chunk->uncompressed_size - chunk->pages.size, 0);
    return rf_min(rf_add_costs(chunk->dictionary_size, saved),
                  rf_max(chunk->dictionary_size, USUAL_PAGE));
}

/* A long page, or a dictionary of long strings, is read a stretch at a time. */
static int64_t paused_bytes(const rf_chunk *chunk, int64_t dictionary, int64_t page)
{
    const int64_t stored = chunk->dictionary_size > USUAL_PAGE ? chunk->dictionary_size : page;
    return rf_min(rf_add_costs(dictionary, page), rf_long_page_paused_bytes(chunk->codec, stored));
}

static void add_pages(const rf_chunk *chunk, rf_column_cost *totals)
{
    const int64_t dictionary = dictionary_bytes(chunk);
    const int64_t data = rf_max(chunk->uncompressed_size - dictionary, 0);
    const int64_t page =
        chunk->data_pages > 0 ? data / chunk->data_pages : rf_min(data, USUAL_PAGE);
    /* Without an index, a list's pages must be opened to count their rows. */
    const bool walks = chunk->leaf->max_repetition > 0 && chunk->offset_index.size == 0;
    add(&totals->scan_bytes, rf_add_costs(dictionary, page));
    add(&totals->paused_bytes, paused_bytes(chunk, dictionary, page));
    add(&totals->seek_bytes, rf_add_costs(dictionary, (walks ? data : page) / 2));
    add(&totals->encoded_bytes, chunk->uncompressed_size);
}

static void add_text(const survey *job, const rf_chunk *chunk)
{
    reckoning *group = job->group;
    add(&group->strings, chunk->value_count);
    add(&group->text, chunk->string_bytes >= 0 ? chunk->string_bytes : chunk->uncompressed_size);
    if (chunk->string_bytes >= 0 ||
        !(rf_chunk_has_dictionary(chunk) || uses(chunk, RF_ENCODING_DELTA_BYTE_ARRAY)))
        return;
    group->doubtful = true;
    rf_leaf_bounds bounds;
    rf_chunk_bounds(job->stored->footer, chunk, &bounds);
    if (bounds.min.known && bounds.max.known)
        group->bounds_class = 64 - __builtin_clzll((bounds.min.size + bounds.max.size) | 31);
}

static rf_status first_chunk(const survey *job, const rf_schema_node *node, rf_chunk *chunk,
                             rf_error *error)
{
    return rf_stored_chunk(job->stored, node->first_leaf - job->stored->node->first_leaf, chunk,
                           error);
}

static bool is_narrow(const rf_bound *bound)
{
    return bound->known && rf_load_u64(bound->flat) <= UINT32_MAX;
}

static bool seems_narrow(const survey *job, const rf_type *type, const rf_chunk *chunk)
{
    if ((type->kind != RF_INT64 && type->kind != RF_UINT64) || chunk->leaf->type->width != 8)
        return false;
    rf_leaf_bounds bounds;
    rf_chunk_bounds(job->stored->footer, chunk, &bounds);
    return !bounds.may_have_values || (is_narrow(&bounds.min) && is_narrow(&bounds.max));
}

/* Adds `count` rows of `type`, which the file stores as `node`, or not at all. */
static rf_status add_node(const survey *job, const rf_type *type, const rf_schema_node *node,
                          int64_t count, rf_error *error)
{
    reckoning *group = job->group;
    if (!node || node->type->kind == RF_NULL) {
        add(&group->bytes, times(count, null_bytes(type)));
        return RF_OK;
    }
    rf_chunk chunk;
    RF_TRY(first_chunk(job, node, &chunk, error));
    const bool nulls = node->definition > node->slot_definition && chunk.null_count != 0;
    add(&group->bytes, times(count, nulls + (int64_t)(rf_has_offsets(type) ? 8 : type->width)));
    if (type->kind == RF_STRUCT) {
        for (int32_t i = 0; i < type->field_count; i++) {
            const int32_t field = rf_type_find(node->type, type->fields[i].name);
            const rf_schema_node *child = field >= 0 ? &node->children[field] : NULL;
            RF_TRY(add_node(job, type->fields[i].type, child, count, error));
        }
    } else if (type->kind == RF_FIXED_LIST) {
        return add_node(job, rf_item_type(type), node->children, times(count, type->list_size),
                        error);
    } else if (rf_is_list(type)) {
        /* An inner list has no more rows than items, and usually far fewer. */
        const bool innermost = chunk.leaf->max_repetition == node->children->repetition;
        const int64_t items = innermost ? chunk.value_count : rf_max(count, chunk.value_count / 2);
        return add_node(job, rf_item_type(type), node->children, items, error);
    } else {
        add_pages(&chunk, job->totals);
        job->totals->seems_narrow = job->totals->seems_narrow && seems_narrow(job, type, &chunk);
        add(&group->encoded, chunk.uncompressed_size);
        if (rf_is_bytes(node->type))
            add_text(job, &chunk);
        else if (rf_is_bytes(type))
            add(&group->bytes, times(count, node->type->width));
    }
    return RF_OK;
}

static rf_status reckon(const rf_files *files, int32_t column, reckoning *group,
                        rf_column_cost *totals, rf_error *error)
{
    const rf_type *type = files->source.schema->fields[column].type;
    const rf_stored stored = rf_files_locate(files, column, group->group);
    if (stored.constant && stored.constant->text) {
        totals->seems_narrow = false;
        const size_t text = rf_is_bytes(type) ? stored.constant->size : 0;
        group->bytes = times(group->rows, (rf_is_flat(type) ? type->width : 8) + (int64_t)text);
        return RF_OK;
    }
    return add_node(&(survey){&stored, group, totals}, type, stored.node, group->rows, error);
}

/* ---- Samples ---- */

typedef struct tally {
    int64_t strings, text;
} tally;

static void count_text(const rf_column *column, tally *seen)
{
    if (rf_is_bytes(column->type) && column->length > 0) {
        seen->strings += column->length;
        seen->text += rf_column_end(column);
    }
    for (int32_t i = 0; i < column->type->field_count; i++)
        count_text(&column->children[i], seen);
}

/* Reads more rows at a time as they prove small. Gives text a string, in FRACTIONs. */
static rf_status sample_place(rf_source_scan *scan, rf_group_span rows, rf_column *scratch,
                              int64_t *size, rf_error *error)
{
    rf_column_clear(scratch);
    while (scratch->length < rows.count && rf_column_bytes(scratch) < SAMPLE_BYTES) {
        const int64_t step = rf_min(scratch->length + 1, rows.count - scratch->length);
        const rf_group_span next = {rows.group, rows.first + scratch->length, step};
        RF_TRY(rf_files_read(scan, 0, next, scratch, error));
    }
    tally seen = {0};
    count_text(scratch, &seen);
    *size = seen.text * FRACTION / rf_max(seen.strings, 1);
    return RF_OK;
}

static rf_status sample(rf_source_scan *scan, rf_column *scratch, reckoning *group, rf_error *error)
{
    const int64_t places = group->encoded > CHEAP_TO_SEEK ? 1 : rf_min(SAMPLE_PLACES, group->rows);
    const int64_t count = rf_min(SAMPLE_ROWS, group->rows / places);
    int64_t sum = 0;
    for (int64_t i = 0; i < places; i++) {
        const int64_t first = places > 1 ? rf_scale(group->rows - count, i, places - 1) : 0;
        int64_t size = 0;
        const rf_status status =
            sample_place(scan, (rf_group_span){group->group, first, count}, scratch, &size, error);
        if (status == RF_DAMAGED || status == RF_INVALID)
            break; /* Whoever needs these rows will hear of it. */
        RF_TRY(status);
        add(&sum, size);
    }
    group->sampled = sum / places;
    return RF_OK;
}

static int64_t density(const reckoning *group)
{
    return group->encoded * FRACTION / rf_max(group->strings, 1);
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

/* The doubtful come first. */
static int compare_looks(const void *left, const void *right)
{
    const reckoning *a = left, *b = right;
    int order = compare(b->doubtful, a->doubtful);
    order = order ? order : compare(a->bounds_class, b->bounds_class);
    order = order ? order : compare(density(a), density(b));
    return order ? order : compare(a->group, b->group);
}

static bool far_apart(int64_t a, int64_t b)
{
    return rf_max(a, b) > rf_min(a, b) + rf_min(a, b) / 2;
}

/* The middle of the longest unsampled range whose ends disagree (any range, if `eager`), or -1. */
static int64_t next_sample(const reckoning *groups, int64_t count, bool eager)
{
    if (groups[0].sampled < 0)
        return 0;
    if (groups[count - 1].sampled < 0)
        return count - 1;
    int64_t best = -1, longest = 1;
    for (int64_t low = 0, high = 1; high < count; high++) {
        const reckoning *a = &groups[low], *b = &groups[high];
        if (b->sampled < 0)
            continue;
        const bool disagree = a->bounds_class != b->bounds_class ||
                              far_apart(density(a), density(b)) ||
                              far_apart(a->sampled, b->sampled);
        /* Where the class changes, the densest chunk of the lower one hides just before. */
        int64_t middle = low + 1;
        while (middle < high - 1 && groups[middle + 1].bounds_class == a->bounds_class)
            middle++;
        if (a->bounds_class == b->bounds_class)
            middle = low + (high - low) / 2;
        if (high - low > longest && (eager || disagree)) {
            longest = high - low;
            best = middle;
        }
        low = high;
    }
    return best;
}

/* A chunk that was not sampled is taken to be like the larger of its sampled neighbours. */
static void apply_samples(reckoning *groups, int64_t count)
{
    for (int64_t i = 0, low = 0, high = 0; i < count; i++) {
        if (groups[i].sampled >= 0)
            low = high = i;
        while (high < i || groups[high].sampled < 0)
            high++;
        const int64_t size = rf_max(groups[low].sampled, groups[high].sampled);
        groups[i].text = rf_max(groups[i].text, times(groups[i].strings, size) / FRACTION);
    }
}

static rf_status resolve_doubts(const rf_source *source, int32_t column, reckoning *groups,
                                int64_t group_count, rf_error *error)
{
    int64_t count = 0;
    for (int64_t i = 0; i < group_count; i++)
        count += groups[i].doubtful;
    if (count == 0)
        return RF_OK;
    qsort(groups, (size_t)group_count, sizeof *groups, compare_looks);
    rf_source_scan *scan = NULL;
    RF_TRY(rf_files_open_scan(source, &column, 1, NULL, &scan, error));
    rf_column scratch = {0};
    rf_status status = rf_column_init(&scratch, source->schema->fields[column].type, error);
    for (int taken = 0; status == RF_OK && taken < MAX_SAMPLES; taken++) {
        const int64_t next = next_sample(groups, count, taken < MIN_SAMPLES);
        if (next < 0)
            break;
        status = sample(scan, &scratch, &groups[next], error);
    }
    rf_column_free(&scratch);
    rf_files_close_scan(scan);
    if (status == RF_OK)
        apply_samples(groups, count);
    return status;
}

/* ---- The sum ---- */

static int compare_weights(const void *left, const void *right)
{
    const reckoning *a = left, *b = right;
    const rf_int128 ours = (rf_int128)a->bytes * b->rows, theirs = (rf_int128)b->bytes * a->rows;
    return ours != theirs ? (ours > theirs ? -1 : 1) : compare(a->group, b->group);
}

/* The mean, unless rows far above it are many enough to fill a window by themselves, as they do
 * when it is read in order. Such a window is held to about twice its size. */
static int64_t bytes_a_row(reckoning *groups, int64_t count)
{
    rf_int128 bytes = 0;
    int64_t rows = 0;
    for (int64_t i = 0; i < count; i++) {
        add(&groups[i].bytes, groups[i].text);
        bytes += groups[i].bytes;
        rows += groups[i].rows;
    }
    const int64_t mean = (int64_t)((bytes + rows / 2) / rf_max(rows, 1));
    if (bytes <= HEAVY_BYTES)
        return mean;
    qsort(groups, (size_t)count, sizeof *groups, compare_weights);
    int64_t heavy_bytes = 0, heavy_rows = 0;
    for (int64_t i = 0; heavy_bytes < HEAVY_BYTES; i++) {
        const int64_t taken = rf_min(groups[i].bytes, HEAVY_BYTES - heavy_bytes);
        heavy_rows += rf_scale(groups[i].rows, taken, rf_max(groups[i].bytes, 1));
        heavy_bytes += taken;
    }
    return rf_max(mean, HEAVY_BYTES / rf_max(heavy_rows, 1) / 2);
}

rf_status rf_files_estimate(const rf_source *source, int32_t column, const int64_t *groups,
                            int64_t group_count, rf_column_cost *cost, rf_error *error)
{
    reckoning *reckonings = rf_alloc((size_t)group_count, sizeof *reckonings);
    if (!reckonings)
        return rf_out_of_memory(error);
    *cost = (rf_column_cost){.seems_narrow = source->schema->fields[column].type->width == 8};
    rf_status status = RF_OK;
    for (int64_t i = 0; status == RF_OK && i < group_count; i++) {
        reckonings[i] = (reckoning){groups[i], rf_group_size(source, groups[i]), .sampled = -1};
        status = reckon((const rf_files *)source, column, &reckonings[i], cost, error);
    }
    if (status == RF_OK)
        status = resolve_doubts(source, column, reckonings, group_count, error);
    if (status == RF_OK) {
        cost->row_bytes = bytes_a_row(reckonings, group_count);
        cost->scan_bytes /= group_count;
        cost->paused_bytes /= group_count;
        cost->seek_bytes /= group_count;
    }
    rf_free(reckonings);
    return status;
}
