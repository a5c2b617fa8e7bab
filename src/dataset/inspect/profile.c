/* One pass over a column's chunks sums sizes and nulls, and compares each row group's range of
 * values with the one before: data is sorted, or grouped, where ranges follow one another.
 * Where they do not, one row group is read for as long as its values only rise or only fall. */
#include "dataset/inspect/profile.h"

#include <math.h>
#include <string.h>

#include "column/decimal.h"
#include "dataset/internal.h"
#include "io/file.h"
#include "parquet/page_header.h"
#include "parquet/statistics.h"

#define FIRST_UNIX_SECOND 946684800.0
#define LAST_UNIX_SECOND 4102444800.0

enum {
    TRIAL_GROUPS = 64,    /* After which a column that shows no order is not looked at further. */
    MIN_TELLING_ROWS = 4, /* The ranges of smaller row groups are apart by chance. */
    HEADER_BYTES = 16 << 10,
    MIN_SAMPLE_ROWS = 64,
    MAX_SAMPLE_ROWS = 1 << 21,
    MAX_SAMPLE_WIDTH = 256, /* Bytes a value. Wider ones are no keys to sort by. */
    SAMPLE_STEP = 256
};

/* A value, close enough for comparing ranges. */
typedef struct point {
    double number;
    rf_slice bytes;
} point;

typedef struct range {
    point min, max;
    bool countable, is_time;
} range;

typedef struct ordering {
    range last;
    int64_t groups, rising, falling, constant;
    int64_t tied, timed; /* Groups in which values are seen to repeat, and to be times. */
    int64_t runs;
} ordering;

typedef struct pass {
    rf_profile *profile;
    ordering order;
    rf_chunk largest;
    const rf_entry *largest_entry;
    rf_group_span sample; /* The longest row group whose values may differ. */
    int64_t group;        /* The one being added. */
} pass;

static point point_of(const rf_type *type, const void *value, size_t size)
{
    if (rf_is_bytes(type) || type->kind == RF_FIXED_BINARY)
        return (point){.bytes = {value, size}};
    point result = {0};
    union {
        float narrow;
        double wide;
        uint64_t bits;
    } flat = {.bits = 0};
    memcpy(&flat, value, (size_t)rf_min(type->width, sizeof flat));
    if (type->kind == RF_DECIMAL) {
        rf_decimals_to_doubles(type, value, 1, &result.number);
    } else if (type->kind == RF_FLOAT32 || type->kind == RF_FLOAT64) {
        result.number = type->kind == RF_FLOAT32 ? flat.narrow : flat.wide;
    } else if (type->kind == RF_FLOAT16) { /* Sign and magnitude order as the values do. */
        result.number = (flat.bits >> 15 ? -1.0 : 1.0) * (double)(flat.bits & 0x7FFF);
    } else if (rf_is_signed(type) || rf_is_temporal(type)) {
        const uint64_t sign = (uint64_t)1 << (8 * type->width - 1);
        result.number = (double)(int64_t)((flat.bits ^ sign) - sign);
    } else {
        result.number = (double)flat.bits;
    }
    return result;
}

static int compare(point a, point b)
{
    if (a.number != b.number)
        return a.number < b.number ? -1 : 1;
    const size_t common = a.bytes.size < b.bytes.size ? a.bytes.size : b.bytes.size;
    const int order = common ? memcmp(a.bytes.data, b.bytes.data, common) : 0;
    return order ? order : (a.bytes.size > common) - (b.bytes.size > common);
}

static void add_range(ordering *order, range next, int64_t rows)
{
    if (rows < MIN_TELLING_ROWS)
        return;
    const bool constant = compare(next.min, next.max) == 0;
    const double span = next.countable ? next.max.number - next.min.number + 1 : INFINITY;
    const bool repeats = span >= 1 && 2 * span <= (double)rows;
    order->runs += constant ? 1 : repeats ? (int64_t)span : 2;
    order->constant += constant;
    order->timed += next.is_time;
    bool tied = constant || repeats;
    if (order->groups++ > 0) {
        const int above = compare(next.min, order->last.max);
        const int below = compare(order->last.min, next.max);
        order->rising += above >= 0;
        order->falling += below >= 0;
        order->runs -= above == 0 || below == 0;
        tied |= above == 0 || below == 0;
    }
    order->tied += tied;
    order->last = next;
}

static bool nearly_all(int64_t count, int64_t total)
{
    return count >= total - total / 10;
}

static int64_t sorted_runs(const ordering *order)
{
    const bool apart = nearly_all(rf_max(order->rising, order->falling), order->groups - 1) ||
                       nearly_all(order->constant, order->groups);
    if (order->groups < 2 || order->runs < 2 || !apart)
        return 0;
    return 2 * order->tied < order->groups || order->timed == order->groups ? 1 : order->runs;
}

/* Times are often kept as numbers: Unix time of our century, in seconds or a finer unit. */
static bool is_time(const rf_type *type, double number)
{
    if (rf_is_temporal(type))
        return type->kind != RF_DATE;
    while (number >= LAST_UNIX_SECOND && number < LAST_UNIX_SECOND * 1e9)
        number /= 1000;
    return number >= FIRST_UNIX_SECOND && number < LAST_UNIX_SECOND;
}

/* Returns whether the chunk's values may differ. */
static bool add_bounds(ordering *order, const rf_footer *footer, const rf_chunk *chunk)
{
    const rf_type *type = chunk->leaf->type;
    rf_leaf_bounds bounds;
    rf_chunk_bounds(footer, chunk, &bounds);
    if (!bounds.min.known || !bounds.max.known || type->kind == RF_NULL)
        return type->kind != RF_NULL;
    const point min = point_of(type, rf_bound_value(&bounds.min), bounds.min.size);
    const range values = {min, point_of(type, rf_bound_value(&bounds.max), bounds.max.size),
                          rf_is_integer(type) || type->kind == RF_DATE, is_time(type, min.number)};
    add_range(order, values, chunk->rows);
    return compare(values.min, values.max) != 0;
}

static bool cannot_be_null(const rf_type *type)
{
    return rf_is_integer(type) || type->kind == RF_BOOL;
}

static int64_t nulls_in(const rf_schema_node *leaf, const rf_chunk *chunk)
{
    if (leaf->type->kind == RF_NULL && leaf->repetition == 0)
        return chunk->rows;
    if (leaf->definition == leaf->slot_definition)
        return 0;
    if (leaf->repetition == 0)
        return chunk->null_count;
    return rf_chunk_level_count(chunk, leaf->slot_definition, leaf->definition - 1);
}

static void add_nulls(rf_profile *profile, int64_t count)
{
    profile->nulls = profile->nulls < 0 || count < 0 ? -1 : rf_add_costs(profile->nulls, count);
}

/* `type` is the agreed type of `node` if that is the whole column, else the file's own. */
static rf_status add_node(pass *state, const rf_stored *stored, const rf_schema_node *node,
                          const rf_type *type, rf_error *error)
{
    for (int32_t i = 0; i < node->type->field_count; i++)
        RF_TRY(add_node(state, stored, &node->children[i], node->children[i].type, error));
    if (node->type->field_count > 0)
        return RF_OK;

    rf_chunk chunk;
    RF_TRY(rf_stored_chunk(stored, node->first_leaf - stored->node->first_leaf, &chunk, error));
    rf_profile *profile = state->profile;
    profile->stored_bytes = rf_add_costs(profile->stored_bytes, chunk.pages.size);
    profile->plain_bytes = rf_add_costs(profile->plain_bytes, chunk.uncompressed_size);
    profile->codecs |= 1U << chunk.codec;
    const int64_t nulls = nulls_in(node, &chunk);
    add_nulls(profile, node == stored->node ? nulls : -1);
    if (cannot_be_null(type))
        profile->integer_nulls = rf_add_costs(profile->integer_nulls, nulls);
    if (node == stored->node && add_bounds(&state->order, stored->footer, &chunk) &&
        chunk.rows > state->sample.count &&
        chunk.uncompressed_size / chunk.rows <= MAX_SAMPLE_WIDTH)
        state->sample = (rf_group_span){state->group, 0, chunk.rows};
    if (chunk.uncompressed_size > state->largest.uncompressed_size) {
        state->largest = chunk;
        state->largest_entry = stored->entry;
    }
    return RF_OK;
}

static rf_status add_group(pass *state, const rf_stored *stored, const rf_type *type, int64_t rows,
                           rf_error *error)
{
    rf_profile *profile = state->profile;
    if (stored->node) {
        if (!profile->narrower && !rf_type_equal(stored->node->type, type)) {
            profile->narrower = stored->node->type;
            profile->narrower_path = stored->entry->path;
        }
        return add_node(state, stored, stored->node, type, error);
    }
    if (stored->constant && stored->constant->text) {
        const point value = {
            .bytes = {(const uint8_t *)stored->constant->text, stored->constant->size}};
        add_range(&state->order, (range){.min = value, .max = value},
                  rf_max(rows, MIN_TELLING_ROWS));
        return RF_OK;
    }
    add_nulls(profile, rows);
    if (cannot_be_null(type))
        profile->integer_nulls = rf_add_costs(profile->integer_nulls, rows);
    return RF_OK;
}

typedef struct trend {
    point last;
    int64_t values, rises, falls;
} trend;

static void follow(trend *seen, const rf_column *rows)
{
    const rf_type *type = rows->type;
    for (int64_t row = 0; row < rows->length; row++) {
        if (rf_column_is_null(rows, row))
            continue;
        const int64_t *offsets = rf_is_bytes(type) ? rows->offsets.int64s + row : NULL;
        const int64_t start = offsets ? offsets[0] : row * type->width;
        const int64_t size = offsets ? offsets[1] - start : type->width;
        const void *bytes = rows->values.data ? rows->values.data + start : (const void *)"";
        const point value = point_of(type, bytes, (size_t)size);
        if (isnan(value.number))
            continue;
        const int step = seen->values++ > 0 ? compare(value, seen->last) : 0;
        seen->rises += step > 0;
        seen->falls += step < 0;
        seen->last = value;
    }
}

/* Reads until the values have both risen and fallen, which in most columns is at once. */
static rf_status follow_rows(rf_source_scan *scan, rf_group_span span, rf_column steps[2],
                             trend *seen, rf_error *error)
{
    const int64_t end = rf_min(span.count, MAX_SAMPLE_ROWS);
    for (int turn = 0; span.first < end && !(seen->rises && seen->falls);
         span.first += SAMPLE_STEP) {
        const int64_t before = seen->values;
        span.count = rf_min(SAMPLE_STEP, end - span.first);
        rf_column_clear(&steps[turn]);
        RF_TRY(rf_files_read(scan, 0, span, &steps[turn], error));
        follow(seen, &steps[turn]);
        turn ^= seen->values > before; /* `last` points into the step that it came from. */
    }
    return RF_OK;
}

/* Like sorted_runs, for files or row groups that are each sorted by themselves. A window's places
 * fall anywhere in those, so what they must cover is the runs of one. */
static rf_status runs_within(const rf_source *source, int32_t column, rf_group_span sample,
                             int64_t *runs, rf_error *error)
{
    rf_source_scan *scan;
    RF_TRY(rf_files_open_scan(source, &column, 1, NULL, &scan, error));
    rf_column steps[2] = {0};
    trend seen = {0};
    rf_status status = RF_OK;
    for (int i = 0; i < 2 && status == RF_OK; i++)
        status = rf_column_init(&steps[i], source->schema->fields[column].type, error);
    if (status == RF_OK)
        status = follow_rows(scan, sample, steps, &seen, error);
    const bool timed = is_time(source->schema->fields[column].type, seen.last.number);
    rf_column_free(&steps[0]);
    rf_column_free(&steps[1]);
    rf_files_close_scan(scan);
    const int64_t changes = seen.rises + seen.falls;
    if (seen.values >= MIN_SAMPLE_ROWS && !seen.rises != !seen.falls)
        *runs = 2 * changes > seen.values || timed ? 1 : changes + 1;
    return status;
}

/* The larger of a chunk's first two pages: a dictionary may come before the first data page. */
static rf_status measure_pages(rf_input_file *input, const rf_chunk *chunk, int64_t *page_bytes,
                               rf_error *error)
{
    const int64_t end = chunk->pages.offset + chunk->pages.size;
    int64_t offset = chunk->pages.offset;
    for (int page = 0; page < 2 && offset < end; page++) {
        uint8_t bytes[HEADER_BYTES];
        const size_t size = (size_t)rf_min(sizeof bytes, end - offset);
        RF_TRY(input->read(input, offset, size, bytes, error));
        rf_page_header header;
        if (rf_page_header_parse((rf_slice){bytes, size}, offset, &header) != RF_THRIFT_OK)
            break; /* Damage is for a reader of the rows to report. */
        *page_bytes = rf_max(*page_bytes, header.plain_size);
        offset = rf_page_end(&header);
    }
    return RF_OK;
}

rf_status rf_dataset_sorted_runs(const rf_dataset *dataset, int32_t column, int64_t *runs,
                                 rf_error *error)
{
    *runs = 0;
    const rf_files *files = rf_as_files(dataset->source);
    const rf_type *type = rf_dataset_source_type(dataset)->fields[column].type;
    if (!files || type->field_count > 0)
        return RF_OK;
    pass state = {.profile = &(rf_profile){0}};
    const ordering *order = &state.order;
    for (int64_t block = 0; block < rf_dataset_block_count(dataset); block++) {
        const int64_t group = rf_dataset_block_group(dataset, block);
        const rf_stored stored = rf_files_locate(files, dataset->columns[column], group);
        RF_TRY(add_group(&state, &stored, type, rf_group_size(&files->source, group), error));
        if (block == TRIAL_GROUPS && order->rising + order->falling + order->constant == 0)
            return RF_OK;
    }
    *runs = sorted_runs(order);
    return RF_OK;
}

rf_status rf_profile_column(const rf_files *files, int32_t column, bool read_rows,
                            rf_profile *profile, rf_error *error)
{
    const rf_source *source = &files->source;
    *profile = (rf_profile){0};
    pass state = {.profile = profile};
    for (int64_t group = 0; group < source->group_count; group++) {
        const int64_t rows = rf_group_size(source, group);
        if (rows == 0)
            continue;
        const rf_stored stored = rf_files_locate(files, column, group);
        state.group = group;
        RF_TRY(add_group(&state, &stored, source->schema->fields[column].type, rows, error));
    }
    profile->sorted_runs = sorted_runs(&state.order);
    if (read_rows && !profile->sorted_runs && state.sample.count >= MIN_SAMPLE_ROWS)
        RF_TRY(runs_within(source, column, state.sample, &profile->sorted_runs, error));
    if (state.largest.uncompressed_size < RF_HUGE_PAGE_BYTES)
        return RF_OK;

    rf_file file;
    rf_file_init(&file, files->storage, state.largest_entry, NULL);
    const rf_status status =
        measure_pages(&file.source, &state.largest, &profile->page_bytes, error);
    rf_file_close(&file);
    return status == RF_OK ? RF_OK : rf_error_prefix(error, "%s", state.largest_entry->path);
}
