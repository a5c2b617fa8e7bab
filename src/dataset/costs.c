/* A dataset's costs: the sum of what its source estimates for each source column. */
#include <assert.h>
#include <string.h>

#include "base/math.h"
#include "dataset/internal.h"
#include "dataset/scan.h"
#include "io/storage.h"

enum {
    SAMPLE_BLOCKS = 4,
    SAMPLE_ROWS = 32,         /* From each of them... */
    SAMPLE_BYTES = 512 << 10, /* ...or fewer once they take this much. */
    HARMLESS_BYTES = 64 << 20 /* A smaller column cannot overfill a window, whatever is kept. */
};

typedef struct estimation {
    const rf_dataset *dataset;
    rf_column_cost *columns;
} estimation;

/* Bytes a row, by the first rows of some blocks. */
static rf_status sample_rows(const rf_selection *selection, rf_scan *scan, int32_t column,
                             rf_column *rows, int64_t *row_bytes, rf_error *error)
{
    const int64_t blocks = rf_min(SAMPLE_BLOCKS, selection->block_count);
    int64_t sum = 0;
    for (int64_t i = 0; i < blocks; i++) {
        const int64_t block = rf_scale(selection->block_count, 2 * i + 1, 2 * blocks);
        const int64_t count = rf_min(SAMPLE_ROWS, rf_block_size(selection, block));
        rf_column_clear(rows);
        do {
            const rf_rows next = {block, selection->starts[block] + rows->length, 1};
            RF_TRY(rf_scan_read(scan, column, next, rows, error));
        } while (rows->length < count && rf_column_bytes(rows) < SAMPLE_BYTES);
        sum += rf_column_bytes(rows) / rows->length;
    }
    *row_bytes = sum / blocks;
    return RF_OK;
}

/* Footers speak of all rows, but a filter such as "image is not null" keeps the long ones. */
static rf_status mind_filter(const rf_dataset *dataset, int32_t column, rf_column_cost *cost,
                             rf_error *error)
{
    const rf_selection *selection = dataset->selection;
    const rf_type *type = rf_dataset_source_type(dataset)->fields[column].type;
    if (rf_is_flat(type) || !selection->parent || dataset->source->kind == RF_SOURCE_REMOTE)
        return RF_OK;
    int64_t stored = 0;
    for (int64_t block = 0; block < selection->block_count; block++)
        stored += rf_group_size(dataset->source, selection->groups[block]);
    assert(stored > 0);
    if (rf_dataset_rows(dataset) > stored / 2 || cost->row_bytes <= HARMLESS_BYTES / stored)
        return RF_OK;
    rf_scan *scan = NULL;
    RF_TRY(rf_scan_open(dataset, NULL, &scan, error));
    rf_column rows = {0};
    int64_t sampled = 0;
    rf_status status = rf_column_init(&rows, type, error);
    if (status == RF_OK)
        status = sample_rows(selection, scan, column, &rows, &sampled, error);
    rf_column_free(&rows);
    rf_scan_close(scan);
    if (sampled > cost->row_bytes + cost->row_bytes / 2)
        cost->row_bytes = sampled;
    /* Whoever needs damaged rows will hear of it. */
    return status == RF_DAMAGED || status == RF_INVALID ? RF_OK : status;
}

static rf_status estimate_column(void *context, int64_t column, int worker, rf_error *error)
{
    (void)worker;
    const estimation *job = context;
    const rf_source *source = job->dataset->source;
    const rf_selection *selection = job->dataset->selection;
    RF_TRY(source->functions->estimate(source, job->dataset->columns[column], selection->groups,
                                       selection->block_count, &job->columns[column], error));
    return mind_filter(job->dataset, (int32_t)column, &job->columns[column], error);
}

/* The costs, followed by their `column_bytes` and `seems_narrow`. */
static rf_costs *new_costs(int32_t column_count)
{
    rf_costs *costs =
        rf_alloc(1, sizeof *costs + (size_t)column_count * (sizeof(int64_t) + sizeof(bool)));
    if (!costs)
        return NULL;
    costs->column_bytes = (int64_t *)(costs + 1);
    costs->seems_narrow = (const bool *)(costs->column_bytes + column_count);
    return costs;
}

static rf_status estimate(const rf_dataset *dataset, rf_costs *costs, rf_error *error)
{
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    estimation job = {dataset, rf_alloc((size_t)count + 1, sizeof(rf_column_cost))};
    if (!job.columns)
        return rf_out_of_memory(error);
    const rf_work work = {.threads =
                              dataset->source->kind == RF_SOURCE_STORE ? RF_STORE_THREADS : 0};
    const int64_t to_do = dataset->selection->block_count > 0 ? count : 0;
    const rf_status status = rf_parallel_for(to_do, estimate_column, &job, &work, "costs", error);
    int64_t *column_bytes = (int64_t *)(costs + 1);
    for (int32_t i = 0; i < count; i++) {
        const rf_column_cost *cost = &job.columns[i];
        column_bytes[i] = rf_clamp(cost->row_bytes, 1, RF_COST_LIMIT);
        ((bool *)costs->seems_narrow)[i] = cost->seems_narrow;
        costs->row_bytes = rf_add_costs(costs->row_bytes, column_bytes[i]);
        costs->scan_bytes = rf_add_costs(costs->scan_bytes, cost->scan_bytes);
        costs->paused_bytes = rf_add_costs(costs->paused_bytes, cost->paused_bytes);
        costs->seek_bytes = rf_add_costs(costs->seek_bytes, cost->seek_bytes);
        costs->encoded_bytes = rf_add_costs(costs->encoded_bytes, cost->encoded_bytes);
    }
    costs->output_bytes =
        rf_clamp(rf_program_output_bytes(dataset->program, column_bytes), 0, RF_COST_LIMIT);
    rf_free(job.columns);
    return status;
}

/* Of threads that race, the first wins. They all found the same. */
static void publish(const rf_dataset *dataset, rf_costs *costs)
{
    rf_costs *none = NULL;
    if (!atomic_compare_exchange_strong(&((rf_dataset *)dataset)->costs, &none, costs))
        rf_free(costs);
}

rf_status rf_dataset_costs(const rf_dataset *dataset, const rf_costs **costs, rf_error *error)
{
    if (!dataset->costs) {
        rf_costs *made = new_costs(rf_dataset_source_type(dataset)->field_count);
        if (!made)
            return rf_out_of_memory(error);
        if (estimate(dataset, made, error) != RF_OK) {
            rf_free(made);
            return error->status;
        }
        publish(dataset, made);
    }
    *costs = dataset->costs;
    return RF_OK;
}

rf_status rf_dataset_adopt_costs(rf_dataset *dataset, const rf_costs *costs, rf_error *error)
{
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    rf_costs *made = new_costs(count);
    if (!made)
        return rf_out_of_memory(error);
    int64_t *column_bytes = (int64_t *)(made + 1);
    if (costs->column_bytes) {
        memcpy(column_bytes, costs->column_bytes, (size_t)count * sizeof(int64_t));
    } else if (estimate(dataset, made, error) != RF_OK) {
        rf_free(made);
        return error->status;
    }
    *made = *costs;
    made->column_bytes = column_bytes;
    made->seems_narrow = (const bool *)(column_bytes + count);
    rf_free(atomic_exchange(&dataset->costs, made));
    return RF_OK;
}
