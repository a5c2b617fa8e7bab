/* Splits and samples. Each row gets a point in [0, 1), and a subset is a filter that keeps the rows
 * whose points lie in an interval.
 *
 * With a key, the point is a hash of the key's value. Without, a block's rows get evenly spaced
 * points in a random order, so each subset has its share of every block to within a row, and no
 * row is read. Either way a row's point does not depend on what other files there are.
 *
 * Users rely on the same rows being held out for ever, so every bit of this is fixed. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/random.h"
#include "column/value.h"
#include "dataset/open/record.h"
#include "dataset/parallel_scan.h"
#include "sampler/permutation.h"

#define SUM_TOLERANCE 1e-6

typedef enum subset_kind { SPLIT, SAMPLE } subset_kind;

typedef struct request {
    subset_kind kind;
    const char *by; /* Or NULL. */
    uint64_t seed;
    const double *bounds; /* Subset i is from bounds[i] to bounds[i + 1]. */
    int64_t count;
} request;

typedef struct division {
    request asked;
    const rf_dataset *dataset;
    size_t family; /* Its place in rf_identity's `subsets`. */
    uint64_t key;
    rf_filter *filters; /* One for each subset. All have the key as their program, if any. */
    rf_io io;
} division;

/* ---- Points ---- */

static double to_point(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

static bool drop_trailing_zero(rf_decimal *decimal)
{
    rf_decimal tenth = *decimal;
    rf_uint128 rest = 0;
    for (size_t i = RF_COUNT_OF(tenth.limbs); i-- > 0; rest %= 10) {
        rest = rest << 64 | tenth.limbs[i];
        tenth.limbs[i] = (uint64_t)(rest / 10);
    }
    tenth.scale--;
    if (rest == 0)
        *decimal = tenth;
    return rest == 0;
}

static uint64_t hash_integer(uint64_t key, rf_int128 integer)
{
    return rf_derive(rf_derive(key, (uint64_t)((rf_uint128)integer >> 64)), (uint64_t)integer);
}

/* A whole number counts as an integer: pandas writes ids as floats where one of them is null. */
static uint64_t hash_real(uint64_t key, double real)
{
    if (fabs(real) < 0x1p64 && real == trunc(real))
        return hash_integer(key, (rf_int128)real);
    uint64_t bits = UINT64_MAX;
    if (!isnan(real))
        memcpy(&bits, &real, sizeof bits);
    return rf_derive(key, bits);
}

static uint64_t hash_decimal(uint64_t key, rf_decimal decimal)
{
    while (decimal.scale > 0 && drop_trailing_zero(&decimal))
        ;
    if (decimal.scale == 0 && !(decimal.limbs[1] | decimal.limbs[2] | decimal.limbs[3]))
        return hash_integer(key, (decimal.negative ? -1 : 1) * (rf_int128)decimal.limbs[0]);
    key = rf_derive(rf_derive(key, decimal.negative), (uint64_t)decimal.scale);
    return rf_scramble(rf_hash_bytes(key, decimal.limbs, sizeof decimal.limbs));
}

/* By value and not by its bytes, since a new file may widen the column's type. */
static uint64_t hash_row(uint64_t key, const rf_column *column, int64_t row)
{
    const rf_type *type = column->type;
    if (rf_column_is_null(column, row))
        return rf_scramble(key);
    if (rf_holds_items(type)) {
        const int64_t first = rf_first_item(column, row), end = rf_first_item(column, row + 1);
        key = rf_derive(key, (uint64_t)(end - first));
        for (int64_t item = first; item < end; item++)
            key = hash_row(key, column->children, item);
        return key;
    }
    if (type->kind == RF_STRUCT) {
        for (int32_t i = 0; i < type->field_count; i++)
            key = hash_row(key, &column->children[i], row);
        return key;
    }
    const rf_value value = rf_value_at(column, row);
    if (value.kind == RF_VALUE_BYTES)
        return rf_scramble(rf_hash_bytes(key, value.bytes, value.size));
    if (value.kind == RF_VALUE_DECIMAL)
        return hash_decimal(key, value.decimal);
    return value.kind == RF_VALUE_REAL ? hash_real(key, value.real)
                                       : hash_integer(key, value.integer);
}

/* ---- Masks ---- */

/* Threads may share a word, hence the atomic. */
static void keep_row(const division *job, int64_t block, int64_t row, double point)
{
    for (int64_t i = 0; i < job->asked.count && point >= job->asked.bounds[i]; i++) {
        const rf_mask *mask = &job->filters[i].masks[block];
        if (point < job->asked.bounds[i + 1] && !mask->known)
            __atomic_fetch_or(&mask->bits[row / 64], UINT64_C(1) << row % 64, __ATOMIC_RELAXED);
    }
}

static rf_status divide_by_key(void *context, int64_t first, rf_column *table, rf_error *error)
{
    (void)error;
    const division *job = context;
    const rf_selection *rows = job->dataset->selection;
    int64_t block = rf_find_run(rows->starts, rows->block_count, first);
    for (int64_t i = 0; i < table->length; i++) {
        block += first + i == rows->starts[block + 1];
        keep_row(job, block, first + i - rows->starts[block],
                 to_point(hash_row(job->key, table->children, i)));
    }
    return RF_OK;
}

static rf_status divide_block(void *context, int64_t block, int worker, rf_error *error)
{
    (void)worker, (void)error;
    const division *job = context;
    const int64_t size = rf_block_size(job->dataset->selection, block);
    const uint64_t key = rf_derive(job->key, job->dataset->selection->ids[block]);
    const double shift = to_point(rf_derive(key, 0)), last = nextafter(1, 0);
    rf_permutation permutation;
    rf_permutation_init(&permutation, size, key);
    for (int64_t row = 0; row < size; row++) {
        const double point = ((double)rf_permute(&permutation, row) + shift) / (double)size;
        keep_row(job, block, row, point < last ? point : last);
    }
    return RF_OK;
}

static rf_status find_masks(division *job, const rf_work *work, rf_error *error)
{
    const rf_selection *rows = job->dataset->selection;
    bool all_known = true;
    for (const rf_filter *filter = job->filters; filter < job->filters + job->asked.count; filter++)
        for (int64_t block = 0; block < rows->block_count; block++) {
            rf_mask *mask = &filter->masks[block];
            const size_t words = (size_t)rf_bit_words(rf_block_size(rows, block));
            all_known &= mask->known;
            if (!mask->known && !(mask->bits = rf_alloc(words, sizeof *mask->bits)))
                return rf_out_of_memory(error);
        }
    if (all_known)
        return RF_OK;
    const char *stage = job->asked.kind == SPLIT ? "splitting" : "sampling";
    if (!job->asked.by)
        return rf_parallel_for(rows->block_count, divide_block, job, work, stage, error);
    const rf_parallel_scan_options options = {
        .outputs = true, .stage = stage, .work = work, .io = &job->io};
    return rf_parallel_scan(job->filters->tested, &options, divide_by_key, job, error);
}

/* ---- Datasets ---- */

/* How a refused state names the subset. */
static rf_status describe(const request *asked, int64_t subset, rf_bytes *text, rf_error *error)
{
    rf_builder out = {0};
    rf_builder_print(&out, "%s(from ", asked->kind == SPLIT ? "split" : "sample");
    rf_json_add_number(&out, asked->bounds[subset]);
    rf_builder_print(&out, " to ");
    rf_json_add_number(&out, asked->bounds[subset + 1]);
    rf_builder_print(&out, ", seed=%" PRIu64 "%s", asked->seed, asked->by ? ", by=" : "");
    if (asked->by && rf_expression_canonical(asked->by, &out, error) != RF_OK) {
        rf_builder_free(&out);
        return error->status;
    }
    rf_builder_print(&out, ")");
    return rf_builder_finish(&out, text, error);
}

static rf_status start_filter(division *job, const rf_dataset *tested, int64_t subset,
                              rf_error *error)
{
    rf_filter *filter = &job->filters[subset];
    filter->tested = rf_dataset_retain(tested);
    filter->masks = rf_alloc((size_t)rf_dataset_block_count(tested) + 1, sizeof(rf_mask));
    if (!filter->masks)
        return rf_out_of_memory(error);
    RF_TRY(describe(&job->asked, subset, &filter->text, error));
    const uint64_t key = job->asked.by ? rf_program_fingerprint(tested->program) : 0;
    filter->key =
        rf_hash_bytes(rf_derive(tested->selection->key, key), filter->text.data, filter->text.size);
    return rf_recall_masks(tested->source, filter, error);
}

static rf_status start_filters(division *job, rf_error *error)
{
    const char *by = job->asked.by;
    rf_dataset *keys = NULL;
    if (by)
        RF_TRY(rf_dataset_query(job->dataset,
                                &(rf_query){&(rf_output){"by", by}, .column_count = 1}, NULL, &keys,
                                error));
    rf_status status = keys ? rf_program_check_per_row(keys->program, "by", error) : RF_OK;
    for (int64_t i = 0; status == RF_OK && i < job->asked.count; i++)
        status = start_filter(job, keys ? keys : job->dataset, i, error);
    rf_dataset_close(keys);
    return status;
}

static rf_status make_subset(const division *job, const rf_filter *filter, rf_dataset **result,
                             rf_error *error)
{
    const rf_dataset *whole = job->dataset;
    for (int64_t block = 0; block < whole->selection->block_count; block++)
        rf_mask_settle(&filter->masks[block], rf_block_size(whole->selection, block));
    rf_selection *kept = NULL;
    RF_TRY(rf_selection_narrow(whole->selection, filter->masks, filter->text.data, filter->key,
                               &kept, error));
    kept->identity.subsets[job->family]++;
    const rf_status status =
        rf_dataset_assemble(whole->source, kept, rf_program_retain(whole->program), result, error);
    rf_selection_release(kept);
    if (status == RF_OK)
        (*result)->bytes_read = whole->bytes_read + job->io.bytes;
    return status;
}

static rf_status divide(const rf_dataset *dataset, const request *asked, const rf_work *work,
                        rf_dataset **results, rf_error *error)
{
    RF_TRY(rf_check_readable(dataset, "divide", error));
    division job = {*asked, dataset, .family = 2 * (size_t)asked->kind + (asked->by != NULL)};
    /* A split of a split needs other points, or all its rows would fall on one side. */
    job.key = rf_derive(rf_derive(asked->seed, job.family),
                        rf_dataset_identity(dataset)->subsets[job.family]);
    job.filters = rf_alloc((size_t)asked->count, sizeof *job.filters);
    if (!job.filters)
        return rf_out_of_memory(error);
    rf_status status = start_filters(&job, error);
    if (status == RF_OK)
        status = find_masks(&job, work, error);
    for (int64_t i = 0; i < asked->count; i++) {
        results[i] = NULL;
        if (status == RF_OK)
            status = make_subset(&job, &job.filters[i], &results[i], error);
        rf_filter_free(&job.filters[i]);
    }
    for (int64_t i = 0; status != RF_OK && i < asked->count; i++)
        rf_dataset_close(results[i]);
    rf_free(job.filters);
    return status;
}

static rf_status check_fraction(double fraction, rf_error *error)
{
    return fraction >= 0 && fraction <= 1
               ? RF_OK
               : rf_fail(error, RF_INVALID, "a fraction must be from 0 to 1, not %g.", fraction);
}

static rf_status find_bounds(const double *fractions, size_t count, double *bounds, rf_error *error)
{
    for (size_t i = 0; i < count; i++) {
        RF_TRY(check_fraction(fractions[i], error));
        bounds[i + 1] = bounds[i] + fractions[i];
    }
    const double sum = bounds[count];
    if (fabs(sum - 1) > SUM_TOLERANCE)
        return rf_fail(error, RF_INVALID,
                       "a split holds every row, so its fractions must add up to 1, not %g. To "
                       "leave rows out, take a sample first.",
                       sum);
    for (size_t i = 0; i <= count; i++)
        bounds[i] = bounds[i] == sum ? 1 : round(bounds[i] * 1e12) / 1e12; /* 0.7 + 0.2 is 0.9. */
    return RF_OK;
}

/* `taken` of the `count` parts, from `first` on. */
static rf_status split(const rf_dataset *dataset, const double *fractions, size_t count,
                       size_t first, size_t taken, const char *by, uint64_t seed,
                       const rf_work *work, rf_dataset **parts, rf_error *error)
{
    double *bounds = rf_alloc(count + 1, sizeof *bounds);
    rf_status status =
        bounds ? find_bounds(fractions, count, bounds, error) : rf_out_of_memory(error);
    if (status == RF_OK)
        status = divide(dataset, &(request){SPLIT, by, seed, bounds + first, (int64_t)taken}, work,
                        parts, error);
    rf_free(bounds);
    return status;
}

rf_status rf_dataset_split(const rf_dataset *dataset, const double *fractions, size_t count,
                           const char *by, uint64_t seed, const rf_work *work, rf_dataset **parts,
                           rf_error *error)
{
    return split(dataset, fractions, count, 0, count, by, seed, work, parts, error);
}

rf_status rf_dataset_split_part(const rf_dataset *dataset, const double *fractions, size_t count,
                                size_t index, const char *by, uint64_t seed, const rf_work *work,
                                rf_dataset **part, rf_error *error)
{
    if (index >= count)
        return rf_fail(error, RF_OUT_OF_RANGE, "a split in %zu has no part %zu.", count, index);
    return split(dataset, fractions, count, index, 1, by, seed, work, part, error);
}

rf_status rf_dataset_sample(const rf_dataset *dataset, double fraction, const char *by,
                            uint64_t seed, const rf_work *work, rf_dataset **result,
                            rf_error *error)
{
    RF_TRY(check_fraction(fraction, error));
    const double bounds[] = {0, fraction};
    return divide(dataset, &(request){SAMPLE, by, seed, bounds, 1}, work, result, error);
}
