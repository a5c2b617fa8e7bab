#include "reader/sizes.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/warning.h"
#include "column/cast.h"
#include "column/digest.h"
#include "column/numbers.h"
#include "dataset/access/memo.h"
#include "dataset/parallel_scan.h"
#include "dataset/serialize.h"
#include "expr/syntax/syntax.h"
#include "io/file.h"
#include "io/output.h"
#include "sampler/split.h"
#include "table/files.h"

#define MAGIC "rowfeedZ"
#define MAX_FILE_BYTES (1024 * RF_GIB)

typedef struct sizes_memo {
    rf_memo memo;
    uint64_t key;
    bool has_lost;
    uint32_t sizes[];
} sizes_memo;

/* The keys at the ends of a run of rows, which is all that its neighbours need of it. */
typedef struct key_run {
    int64_t first;
    uint64_t first_key, last_key;
} key_run;

typedef struct measuring {
    const rf_dataset *dataset;
    const rf_input_options *options;
    const rf_batching *batching;
    rf_dataset *values; /* With the one column. */
    uint64_t key;       /* Of what is measured, but not of the data. */
    int64_t first;      /* The row of `sizes[0]`. */
    uint32_t *sizes;
    pthread_mutex_t lock;
    key_run *runs;
    size_t run_count, run_capacity;
} measuring;

/* ---- What is measured ---- */

static rf_status select_one(const rf_dataset *dataset, const char *function, const char *column,
                            rf_dataset **selected, rf_error *error)
{
    rf_builder text = {0};
    rf_builder_print(&text, "%s(", function);
    rf_add_quoted(&text, '"', column, strlen(column));
    rf_builder_print(&text, ")");
    rf_bytes expression;
    RF_TRY(rf_builder_finish(&text, &expression, error));
    const rf_query query = {&(rf_output){"size", expression.data}, .column_count = 1};
    const rf_status status = rf_dataset_query(dataset, &query, NULL, selected, error);
    rf_bytes_free(&expression);
    return status;
}

static rf_status select_values(const rf_dataset *dataset, const rf_batching *batching,
                               rf_dataset **values, rf_error *error)
{
    const bool grouped = batching->kind == RF_GROUPS;
    const rf_query query = {&(rf_output){grouped ? "key" : "size", batching->expression},
                            .column_count = 1};
    RF_TRY(rf_is_pack(batching) ? select_one(dataset, "len", batching->columns[0], values, error)
                                : rf_dataset_query(dataset, &query, NULL, values, error));
    RF_TRY(rf_program_check_per_row(rf_dataset_program(*values),
                                    grouped ? "a group key" : "a row's size", error));
    const rf_type *type = rf_dataset_output_type(*values)->fields->type;
    if (grouped || rf_is_number_or_decimal(type))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "a budget's size must be a number for each row, but %.200s is %s. For a list, "
                   "use len(...).",
                   batching->expression, rf_type_name(type).text);
}

rf_status rf_check_size_expression(const rf_dataset *dataset, const rf_batching *batching,
                                   rf_error *error)
{
    rf_dataset *values = NULL;
    const rf_status status = select_values(dataset, batching, &values, error);
    rf_dataset_close(values);
    return status;
}

static rf_status start(measuring *job, const rf_dataset *dataset, const rf_input_options *options,
                       rf_error *error)
{
    *job = (measuring){dataset, options, .batching = options->loader->batching};
    pthread_mutex_init(&job->lock, NULL);
    RF_TRY(select_values(dataset, job->batching, &job->values, error));
    const char *where = rf_dataset_identity(dataset)->where;
    const uint64_t kind = rf_is_pack(job->batching) ? RF_PACK_FIT : job->batching->kind;
    job->key =
        rf_hash_bytes(rf_derive(rf_program_fingerprint(rf_dataset_program(job->values)), kind),
                      where, strlen(where));
    return RF_OK;
}

static rf_status finish(measuring *job, rf_status status)
{
    rf_dataset_close(job->values);
    rf_free(job->runs);
    pthread_mutex_destroy(&job->lock);
    return status;
}

/* The source's column that the output is, unchanged, or -1. */
static rf_status find_plain_column(const rf_dataset *dataset, const char *name, int32_t *column,
                                   rf_error *error)
{
    rf_dataset *output = NULL, *whole = NULL, *stored = NULL;
    *column = -1;
    rf_status status = select_one(dataset, "", name, &output, error);
    if (status == RF_OK && rf_dataset_source_type(output)->field_count == 1) {
        rf_program *program;
        const rf_scope scope = {.source = dataset->source->schema};
        const rf_output only = {rf_dataset_source_type(output)->fields->name, NULL};
        if ((status = rf_program_compile(&scope, &only, 1, &program, error)) == RF_OK &&
            (status = rf_dataset_with_program(dataset, program, &whole, error)) == RF_OK)
            status = select_one(whole, "", only.name, &stored, error);
    }
    if (stored &&
        rf_program_fingerprint(stored->program) == rf_program_fingerprint(output->program))
        *column = stored->columns[0];
    rf_dataset_close(stored);
    rf_dataset_close(whole);
    rf_dataset_close(output);
    return status;
}

rf_status rf_footer_totals(const rf_dataset *dataset, const rf_input_options *options,
                           int64_t *totals, bool *known, rf_error *error)
{
    const rf_source *source = dataset->source;
    const rf_selection *selection = dataset->selection;
    const rf_batching *batching = options->loader->batching;
    int32_t column = -1;
    /* Without sizes, a damaged page would move the tokens after it. */
    if (batching->kind == RF_PACK_CONCATENATE && source->functions->count_items &&
        !options->skips && !options->needs_sizes)
        RF_TRY(find_plain_column(dataset, batching->columns[0], &column, error));
    *known = column >= 0;
    for (int64_t block = 0; *known && block < selection->block_count; block++) {
        const int64_t items =
            source->functions->count_items(source, column, selection->groups[block]);
        *known = items >= 0 && items / UINT32_MAX < rf_block_size(selection, block) &&
                 !selection->kept[block].bits;
        if (totals)
            totals[block] = items;
    }
    return RF_OK;
}

/* ---- The pass ---- */

static rf_status keep_numbers(const measuring *job, int64_t first, const rf_column *numbers,
                              rf_error *error)
{
    const bool packs = rf_is_pack(job->batching);
    for (int64_t i = 0; i < numbers->length; i++) {
        const bool is_null = rf_column_is_null(numbers, i);
        const double size = is_null ? 0 : ((const double *)numbers->values.data)[i];
        if (packs ? size < RF_SIZE_LOST : !is_null && size >= 0 && isfinite(size)) {
            job->sizes[first + i - job->first] = packs ? (uint32_t)size : rf_size_from_number(size);
            continue;
        }
        if (packs)
            rf_error_set(error, RF_UNSUPPORTED, "a list has 2^32 items or more. Split it.");
        else
            rf_error_set(
                error, RF_INVALID,
                "the size %.200s is %s, but must be a number of 0 or more. Leave such rows "
                "out with where, or use fill_null.",
                job->batching->expression,
                is_null    ? "null"
                : size < 0 ? "negative"
                           : "not finite");
        const rf_status status = rf_error_name_file(job->dataset, first + i, error);
        if (!job->options->skips)
            return status;
        rf_skip_failed(job->options->skips, error);
    }
    return RF_OK;
}

static rf_status keep_keys(measuring *job, int64_t first, const rf_column *keys, rf_error *error)
{
    key_run run = {.first = first};
    for (int64_t i = 0; i < keys->length; i++) {
        const uint64_t key = rf_digest_row(0, keys, i);
        job->sizes[first + i - job->first] = i == 0 || key != run.last_key;
        run.first_key = i == 0 ? key : run.first_key;
        run.last_key = key;
    }
    pthread_mutex_lock(&job->lock);
    const rf_status status =
        rf_grow((void *)&job->runs, &job->run_capacity, job->run_count + 1, sizeof run, error);
    if (status == RF_OK)
        job->runs[job->run_count++] = run;
    pthread_mutex_unlock(&job->lock);
    return status;
}

static rf_status keep_values(void *context, int64_t first, rf_column *table, rf_error *error)
{
    measuring *job = context;
    if (job->batching->kind == RF_GROUPS)
        return keep_keys(job, first, table->children, error);
    rf_column numbers;
    rf_status status = rf_cast(table->children, rf_type_of(RF_FLOAT64), &numbers, error);
    if (status == RF_OK)
        status = keep_numbers(job, first, &numbers, error);
    rf_column_free(&numbers);
    return status;
}

static int compare_runs(const void *left, const void *right)
{
    const int64_t a = ((const key_run *)left)->first, b = ((const key_run *)right)->first;
    return (a > b) - (a < b);
}

/* Fills `sizes` for rows `first` to `end` - 1. */
static rf_status measure(measuring *job, const rf_dataset *values, int64_t first, int64_t end,
                         uint32_t *sizes, const rf_work *work, rf_error *error)
{
    if (first == end)
        return RF_OK;
    RF_TRY(rf_check_readable(values, "count the rows of", error));
    job->first = first;
    job->sizes = memset(sizes, 0xff, (size_t)(end - first) * sizeof *sizes);
    const rf_parallel_scan_options options = {.outputs = true,
                                              .stage = "counting",
                                              .work = work,
                                              .first = first,
                                              .end = end,
                                              .skips = job->options->skips};
    RF_TRY(rf_parallel_scan(values, &options, keep_values, job, error));
    if (job->run_count > 0)
        qsort(job->runs, job->run_count, sizeof(key_run), compare_runs);
    for (size_t i = 1; i < job->run_count; i++)
        sizes[job->runs[i].first - first] = job->runs[i].first_key != job->runs[i - 1].last_key;
    return RF_OK;
}

/* ---- Keeping the result ---- */

static void free_memo(rf_memo *memo)
{
    rf_free(memo);
}

static const uint32_t *remembered(const measuring *job)
{
    for (const rf_memo *memo = job->dataset->memos; memo; memo = memo->next) {
        const sizes_memo *kept = (const sizes_memo *)memo;
        if (memo->free == free_memo && kept->key == job->key &&
            (!kept->has_lost || job->options->skips))
            return kept->sizes;
    }
    return NULL;
}

static sizes_memo *new_memo(const measuring *job)
{
    sizes_memo *memo =
        rf_alloc(1, sizeof *memo + (size_t)rf_dataset_rows(job->dataset) * sizeof(uint32_t));
    if (memo)
        *memo = (sizes_memo){.memo.free = free_memo, .key = job->key};
    return memo;
}

static rf_status serialize(uint64_t check, int64_t first, const uint32_t *sizes, int64_t count,
                           rf_bytes *bytes, rf_error *error)
{
    rf_builder out = {0};
    rf_serialize_begin(&out, MAGIC);
    rf_serialize_int(&out, (int64_t)check);
    rf_serialize_int(&out, first);
    rf_serialize_bytes(&out, sizes, (size_t)count * sizeof *sizes);
    return rf_serialize_finish(&out, bytes, error);
}

/* Copies the sizes that follow the first `*done`. False if the bytes are not those. */
static bool deserialize(const measuring *job, const rf_bytes *bytes, uint64_t check,
                        uint32_t *sizes, int64_t *done)
{
    rf_deserializer in = rf_deserialize_begin(bytes, MAGIC);
    const bool fits =
        rf_deserialize_hash(&in) == check && rf_deserialize_int(&in, 0, INT64_MAX) == *done;
    const rf_slice values = rf_deserialize_bytes(&in);
    const int64_t count = (int64_t)(values.size / sizeof *sizes);
    if (in.failed || !fits || count > rf_dataset_rows(job->dataset) - *done)
        return false;
    if (count > 0)
        memcpy(sizes + *done, values.data, (size_t)count * sizeof *sizes);
    *done += count;
    return true;
}

/* What a pass could have given. */
static bool are_sound(const measuring *job, sizes_memo *memo)
{
    const rf_batching_kind kind = job->batching->kind;
    bool any = false;
    for (int64_t row = 0; row < rf_dataset_rows(job->dataset); row++) {
        const uint32_t size = memo->sizes[row];
        memo->has_lost |= size == RF_SIZE_LOST;
        if (size == RF_SIZE_LOST)
            continue;
        if (kind == RF_GROUPS ? size > 1 || (!any && size == 0)
                              : kind == RF_BUDGET && size > rf_size_from_number(INFINITY))
            return false;
        any = true;
    }
    return true;
}

/* Empty if the dataset has no index, or nothing would tell that its functions had changed. */
static rf_status locate_file(const measuring *job, rf_bytes *location, rf_error *error)
{
    const rf_files *files = rf_as_files(job->dataset->source);
    rf_builder text = {0};
    *location = (rf_bytes){0};
    if (!files || !files->index_location || !rf_program_is_named(job->values->program))
        return RF_OK;
    rf_builder_print(&text, "%s.sizes-%016" PRIx64, files->index_location, job->key);
    return rf_builder_finish(&text, location, error);
}

/* Takes `memo`, which holds every row's size. */
static rf_status keep(const measuring *job, sizes_memo *memo, bool saves, rf_error *error)
{
    rf_dataset_remember(job->dataset, &memo->memo);
    rf_bytes location = {0}, bytes = {0};
    rf_status status = saves && !memo->has_lost ? locate_file(job, &location, error) : RF_OK;
    if (location.data)
        status = serialize(rf_dataset_fingerprint(job->values), 0, memo->sizes,
                           rf_dataset_rows(job->dataset), &bytes, error);
    if (bytes.data && rf_write_whole(rf_as_files(job->dataset->source)->storage, location.data,
                                     bytes.data, bytes.size, error) != RF_OK)
        rf_warn("The rows' sizes were not saved beside the index, so the next run counts again. %s",
                error->message);
    rf_bytes_free(&bytes);
    rf_bytes_free(&location);
    return status;
}

/* A file that is absent, stale or damaged only means that the work is done again. */
static rf_status recall(const measuring *job, rf_error *error)
{
    rf_bytes location, bytes = {0};
    RF_TRY(locate_file(job, &location, error));
    const bool read =
        location.data && rf_read_whole(rf_as_files(job->dataset->source)->storage, location.data,
                                       MAX_FILE_BYTES, &bytes, error) == RF_OK;
    sizes_memo *memo = read ? new_memo(job) : NULL;
    int64_t done = 0;
    const bool fits =
        memo && deserialize(job, &bytes, rf_dataset_fingerprint(job->values), memo->sizes, &done) &&
        done == rf_dataset_rows(job->dataset) && are_sound(job, memo);
    rf_bytes_free(&bytes);
    rf_bytes_free(&location);
    if (fits)
        return keep(job, memo, false, error);
    rf_free(memo);
    return RF_OK;
}

static rf_status find_sizes(measuring *job, const rf_work *work, const uint32_t **sizes,
                            rf_error *error)
{
    if (!remembered(job))
        RF_TRY(recall(job, error));
    if ((*sizes = remembered(job)))
        return RF_OK;
    sizes_memo *memo = new_memo(job);
    if (!memo)
        return rf_out_of_memory(error);
    if (measure(job, job->values, 0, rf_dataset_rows(job->dataset), memo->sizes, work, error) !=
        RF_OK) {
        rf_free(memo);
        return error->status;
    }
    (void)are_sound(job, memo);
    *sizes = memo->sizes;
    return keep(job, memo, true, error);
}

rf_status rf_find_sizes(const rf_dataset *dataset, const rf_input_options *options,
                        const rf_work *work, const uint32_t **sizes, rf_error *error)
{
    measuring job;
    const rf_status status = start(&job, dataset, options, error);
    return finish(&job, status == RF_OK ? find_sizes(&job, work, sizes, error) : status);
}

rf_status rf_check_sizes(const rf_dataset *dataset, const rf_batching *batching,
                         const uint32_t *sizes, rf_error *error)
{
    const bool budget = batching->kind == RF_BUDGET;
    if (!budget && (batching->kind != RF_PACK_FIT || batching->too_long != RF_TOO_LONG_ERROR))
        return RF_OK;
    const uint32_t most =
        budget ? rf_size_from_number(batching->limit) : (uint32_t)batching->length;
    for (int64_t row = 0; row < rf_dataset_rows(dataset); row++) {
        if (sizes[row] <= most || sizes[row] == RF_SIZE_LOST)
            continue;
        if (budget)
            rf_error_set(
                error, RF_INVALID,
                "the size %.200s is %.7g, which is above the budget's limit of %.15g. Raise "
                "the limit, or leave such rows out with where.",
                batching->expression, rf_size_to_number(sizes[row]), batching->limit);
        else
            rf_error_set(error, RF_INVALID,
                         "column \"%s\" has a list of %" PRIu32 " items, which is too long for a "
                         "sequence of %" PRId64 ". Use too_long=\"split\" or \"truncate\".",
                         batching->columns[0], sizes[row], batching->length);
        return rf_error_name_file(dataset, row, error);
    }
    return RF_OK;
}

/* ---- Shared among ranks ---- */

/* Ranks may see the data at other paths. */
static uint64_t shared_check(const measuring *job)
{
    return rf_dataset_identity(job->dataset)->rows_hash;
}

static rf_status measure_part(measuring *job, const rf_dataset *values, int part, int parts,
                              const rf_work *work, rf_bytes *bytes, rf_error *error)
{
    const int64_t rows = rf_dataset_rows(job->dataset);
    const int64_t first = rf_run_start(rows, parts, part), count = rf_run_size(rows, parts, part);
    if (!remembered(job))
        RF_TRY(recall(job, error));
    if (remembered(job))
        return serialize(shared_check(job), first, remembered(job) + first, count, bytes, error);
    const rf_type *type = rf_dataset_output_type(values);
    if (rf_dataset_rows(values) != rows || type->field_count != 1 ||
        (job->batching->kind != RF_GROUPS && !rf_is_number_or_decimal(type->fields->type)))
        return rf_fail(error, RF_INVALID, "the values to measure must be one for each row.");
    const int64_t before = first > 0 && job->batching->kind == RF_GROUPS; /* For its key. */
    uint32_t *sizes = rf_alloc((size_t)(count + 1), sizeof *sizes);
    rf_status status = sizes
                           ? measure(job, values, first - before, first + count, sizes, work, error)
                           : rf_out_of_memory(error);
    if (status == RF_OK)
        status = serialize(shared_check(job), first, sizes + before, count, bytes, error);
    rf_free(sizes);
    return status;
}

rf_status rf_measure_part(const rf_dataset *dataset, const rf_input_options *options,
                          const rf_dataset *values, int part, int parts, const rf_work *work,
                          rf_bytes *bytes, rf_error *error)
{
    bool known;
    *bytes = (rf_bytes){0};
    RF_TRY(rf_footer_totals(dataset, options, NULL, &known, error));
    if (known)
        return RF_OK;
    measuring job;
    rf_status status = start(&job, dataset, options, error);
    if (status == RF_OK)
        status = measure_part(&job, values ? values : job.values, part, parts, work, bytes, error);
    return finish(&job, status);
}

static rf_status adopt(const measuring *job, const rf_bytes *parts, size_t count, rf_error *error)
{
    if (remembered(job))
        return RF_OK;
    sizes_memo *memo = new_memo(job);
    if (!memo)
        return rf_out_of_memory(error);
    int64_t done = 0;
    bool fit = true;
    for (size_t i = 0; fit && i < count; i++)
        fit = deserialize(job, &parts[i], shared_check(job), memo->sizes, &done);
    if (fit && done == rf_dataset_rows(job->dataset) && are_sound(job, memo))
        return keep(job, memo, job->options->loader->rank == 0, error);
    rf_free(memo);
    return rf_fail(error, RF_INVALID,
                   "the ranks measured different data. Open the same files on every rank.");
}

rf_status rf_adopt_sizes(const rf_dataset *dataset, const rf_input_options *options,
                         const rf_bytes *parts, size_t count, rf_error *error)
{
    if (count == 0 || parts->size == 0)
        return RF_OK;
    measuring job;
    const rf_status status = start(&job, dataset, options, error);
    return finish(&job, status == RF_OK ? adopt(&job, parts, count, error) : status);
}
