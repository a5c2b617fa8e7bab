#include "reader/cluster.h"

#include <inttypes.h>

#include "reader/packing.h"
#include "sampler/split.h"

enum { MOST_PLAIN_CLUSTER_ROWS = 4096 };

#define CHUNK_BYTES (2 * RF_MIB)

typedef struct loading {
    const rf_cluster_source *source;
    const rf_input *input;
    rf_cluster *cluster;
    int64_t shift; /* From the dataset's numbers to the input's, in the chunk being read. */
} loading;

/* Without a batching, a cluster is about a stream's slice of a window, so little else is read. */
static int64_t plain_cluster_rows(const rf_input *input)
{
    const rf_order *order = &input->order;
    const int64_t slice = order->window_size / rf_max(order->spread, order->shard_count);
    return rf_clamp(slice, 1, MOST_PLAIN_CLUSTER_ROWS);
}

int64_t rf_cluster_of_unit(const rf_input *input, int64_t unit)
{
    const rf_clusters *clusters = &input->clusters;
    return clusters->unit_starts ? rf_find_run(clusters->unit_starts, clusters->count, unit)
                                 : unit / plain_cluster_rows(input);
}

int64_t rf_cluster_first_unit(const rf_input *input, int64_t cluster)
{
    return input->clusters.unit_starts
               ? input->clusters.unit_starts[cluster]
               : rf_min(cluster * plain_cluster_rows(input), rf_order_size(&input->order));
}

static int64_t first_token(const rf_input *input, int64_t cluster)
{
    const rf_clusters *clusters = &input->clusters;
    return rf_min(clusters->unit_starts[cluster] * clusters->batching.length,
                  clusters->token_starts[input->blocks.count]);
}

static int64_t block_of_token(const rf_input *input, int64_t token)
{
    return rf_find_run(input->clusters.token_starts, input->blocks.count, token);
}

static int64_t guess_row(const rf_input *input, int64_t token)
{
    const int64_t block = block_of_token(input, token), *starts = input->blocks.starts + block;
    return starts[0] + rf_scale(starts[1] - starts[0], token - input->clusters.token_starts[block],
                                rf_max(1, input->blocks.totals[block]));
}

void rf_cluster_extent(const rf_input *input, int64_t cluster, bool follows, int64_t *first,
                       int64_t *end)
{
    if (input->clusters.sizes) {
        const rf_cluster_rows rows = rf_cluster_rows_of(&input->clusters, cluster);
        *first = rows.first;
        *end = rows.first + rows.count;
    } else if (input->clusters.token_starts) {
        const int64_t token = first_token(input, cluster);
        *first =
            follows ? guess_row(input, token) : input->blocks.starts[block_of_token(input, token)];
        *end = rf_min(guess_row(input, first_token(input, cluster + 1)) + 1,
                      input->blocks.starts[input->blocks.count]);
    } else {
        *first = rf_cluster_first_unit(input, cluster);
        *end = rf_cluster_first_unit(input, cluster + 1);
    }
}

void rf_cluster_release(rf_cluster *cluster)
{
    if (!cluster || --cluster->references > 0)
        return;
    for (size_t i = 0; i < cluster->chunk_count; i++)
        rf_column_free(&cluster->chunks[i].table);
    rf_arrangement_free(&cluster->arrangement);
    rf_free(cluster->chunks);
    rf_free(cluster->sizes);
    rf_free(cluster);
}

const rf_cluster_chunk *rf_cluster_find(const rf_cluster *cluster, int64_t row, int64_t *count)
{
    size_t low = 0;
    for (size_t high = cluster->chunk_count; low < high;) {
        const rf_cluster_chunk *middle = &cluster->chunks[(low + high) / 2];
        if (middle->first + middle->table.length <= row)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    if (low == cluster->chunk_count)
        return NULL;
    const rf_cluster_chunk *chunk = &cluster->chunks[low];
    const bool holds = chunk->first <= row;
    *count = rf_min(*count, chunk->first + (holds ? chunk->table.length : 0) - row);
    return holds ? chunk : NULL;
}

/* ---- Reading ---- */

static rf_status add_chunk(rf_cluster *cluster, int64_t first, rf_column *table, rf_error *error)
{
    RF_TRY(rf_grow((void *)&cluster->chunks, &cluster->chunk_capacity, cluster->chunk_count + 1,
                   sizeof *cluster->chunks, error));
    cluster->chunks[cluster->chunk_count++] = (rf_cluster_chunk){first, *table};
    *table = (rf_column){0};
    return RF_OK;
}

/* Keeps the runs of rows that can be packed. */
static rf_status add_outputs(void *context, int64_t first, rf_column *table, rf_error *error)
{
    const loading *job = context;
    const rf_input *input = job->input;
    const uint32_t *sizes =
        input->clusters.sizes ? input->clusters.sizes + first + job->shift : NULL;
    for (int64_t start = 0, end; start < table->length; start = end + 1) {
        end = rf_find_unpackable(input->options.loader->batching, table, sizes, start, error);
        if (end < table->length) {
            const rf_status status = rf_error_name_file(input->dataset, first + end, error);
            if (!input->options.skips)
                return status;
            rf_skip_failed(input->options.skips, error);
        }
        if (end - start == table->length)
            return add_chunk(job->cluster, first + job->shift, table, error);
        rf_column run = {0};
        rf_status status = rf_column_slice(table, start, end - start, &run, error);
        if (status == RF_OK && end > start)
            status = add_chunk(job->cluster, first + job->shift + start, &run, error);
        rf_column_free(&run);
        RF_TRY(status);
    }
    return RF_OK;
}

static rf_status read_table(const rf_cluster_source *source, rf_rows rows, rf_column *table,
                            rf_error *error)
{
    RF_TRY(rf_column_init(table, rf_dataset_source_type(source->input->dataset), error));
    for (size_t i = 0; i < source->delivery_count; i++) {
        const rf_stretch *stretch = &source->deliveries[i]->stretch;
        if (rows.first >= stretch->start && rows.first + rows.count <= stretch->stop)
            return rf_delivery_get(source->executor, source->deliveries[i], rows.first, rows.count,
                                   false, table, error);
    }
    if (!source->scan) /* Its stream's last cluster failed, which the consumer is told first. */
        return rf_fail(error, RF_CANCELLED, "the rows before these could not be loaded.");
    const int64_t started = rf_now();
    for (int32_t i = 0; i < table->type->field_count; i++) {
        rf_column *column = &table->children[i];
        const int64_t bytes = rows.count * source->input->costs->column_bytes[i];
        if (rf_is_list(column->type) && rf_is_flat(column->children->type))
            RF_TRY(rf_buffer_reserve(&column->children->values, (size_t)(bytes + bytes / 4), 0,
                                     error));
        RF_TRY(rf_scan_read(source->scan, i, rows, column, error));
    }
    rf_column_shrink(table);
    table->length = rows.count;
    source->executor->stats->scan += rf_now() - started;
    return RF_OK;
}

/* Reads on, by at least one row, and up to `end`. */
static rf_status read_chunk(loading *job, int64_t end, rf_error *error)
{
    const rf_input *input = job->input;
    const int64_t first = job->cluster->read_end;
    const int64_t block = rf_find_run(input->blocks.starts, input->blocks.count, first);
    const int64_t left = rf_min(end, input->blocks.starts[block + 1]) - first;
    const int64_t most = rf_max(1, CHUNK_BYTES / rf_max(1, input->costs->row_bytes));
    const rf_rows rows =
        rf_input_rows(input, block, first, rf_ceil_div(left, rf_ceil_div(left, most)));
    job->cluster->read_end += rows.count;
    if (rows.block < 0)
        return RF_OK;
    rf_column table = {0};
    rf_status status = read_table(job->source, rows, &table, error);
    if (status != RF_OK) {
        status = rf_skip_unreadable(input->options.skips, input->dataset, rows, error);
    } else if (rf_gathers_outputs(input)) {
        const int64_t started = rf_now();
        rf_computation computation = input->computation;
        computation.draw_seed = rf_input_draw_seed(input, job->cluster->epoch);
        job->shift = first - rows.first;
        status = rf_compute_run(&computation, input->dataset, rows.first, &table, add_outputs, job,
                                error);
        job->source->executor->stats->compute += rf_now() - started;
    } else {
        status = add_chunk(job->cluster, first, &table, error);
    }
    rf_column_free(&table);
    return status;
}

/* Starts at row `first`, with what the cluster before has read from there on. */
static rf_status start_at(rf_cluster *cluster, int64_t first, const rf_cluster *before,
                          rf_error *error)
{
    cluster->rows.first = cluster->read_end = first;
    if (!before || before->rows.first > first || before->read_end <= first)
        return RF_OK;
    cluster->read_end = before->read_end;
    for (size_t i = 0; i < before->chunk_count; i++) {
        const rf_cluster_chunk *chunk = &before->chunks[i];
        const int64_t unused = rf_max(0, first - chunk->first);
        if (unused >= chunk->table.length)
            continue;
        rf_column rest = {0};
        rf_status status =
            rf_column_slice(&chunk->table, unused, chunk->table.length - unused, &rest, error);
        if (status == RF_OK)
            status = add_chunk(cluster, chunk->first + unused, &rest, error);
        rf_column_free(&rest);
        RF_TRY(status);
    }
    return RF_OK;
}

static rf_status read_known_rows(loading *job, const rf_cluster *before, rf_error *error)
{
    const rf_clusters *clusters = &job->input->clusters;
    rf_cluster *cluster = job->cluster;
    int64_t first, end;
    rf_cluster_extent(job->input, cluster->number, true, &first, &end);
    RF_TRY(start_at(cluster, first, before, error));
    cluster->rows.count = end - first;
    if (clusters->sizes)
        cluster->rows = rf_cluster_rows_of(clusters, cluster->number);
    for (int64_t row = first; clusters->sizes && row < end; row++)
        cluster->unmeasured +=
            clusters->sizes[row] == RF_SIZE_LOST && rf_input_row(job->input, row) >= 0;
    while (cluster->read_end < end)
        RF_TRY(read_chunk(job, end, error));
    return RF_OK;
}

/* ---- Without a counting pass: rows are read until their tokens reach the cluster's end ---- */

static int64_t size_of_row(const loading *job, int64_t block, int64_t row)
{
    const rf_block_list *blocks = &job->input->blocks;
    const rf_cluster_chunk *chunk = rf_cluster_find(job->cluster, row, &(int64_t){1});
    if (!chunk)
        return rf_run_size(blocks->totals[block], blocks->starts[block + 1] - blocks->starts[block],
                           row - blocks->starts[block]);
    const rf_column *list =
        rf_packed_column(job->input->options.loader->batching, &chunk->table, 0);
    return rf_first_item(list, row - chunk->first + 1) - rf_first_item(list, row - chunk->first);
}

static rf_status refuse_footer(const rf_input *input, int64_t block, int64_t row, rf_error *error)
{
    const char *column = input->options.loader->batching->columns[0];
    rf_error_set(
        error, RF_DAMAGED,
        "the footer counts %" PRId64 " items of column \"%s\" in a row group, but its lists "
        "hold another number. Items may be null: select fill_null(%s, 0), which is counted "
        "by reading.",
        input->blocks.totals[block], column, column);
    return rf_error_name_file(input->dataset, rf_input_row(input, row), error);
}

/* A row that ends before the cluster starts is passed over, and so in time is its chunk. */
static rf_status add_row(rf_cluster *cluster, int64_t size, int64_t skipped, rf_error *error)
{
    rf_cluster_rows *rows = &cluster->rows;
    if (rows->count == 0 && size <= skipped) {
        if (++rows->first < cluster->read_end)
            return RF_OK;
        while (cluster->chunk_count > 0)
            rf_column_free(&cluster->chunks[--cluster->chunk_count].table);
        return RF_OK;
    }
    RF_TRY(rf_grow((void *)&cluster->sizes, &cluster->size_capacity, (size_t)rows->count + 1,
                   sizeof(uint32_t), error));
    rows->skipped = rows->count == 0 ? skipped : rows->skipped;
    cluster->sizes[rows->count++] = (uint32_t)size;
    rows->sizes = cluster->sizes;
    return RF_OK;
}

static rf_status read_to_token(loading *job, const rf_cluster *before, rf_error *error)
{
    const rf_input *input = job->input;
    const rf_block_list *blocks = &input->blocks;
    const int64_t *token_starts = input->clusters.token_starts;
    rf_cluster *cluster = job->cluster;
    const int64_t start = first_token(input, cluster->number),
                  end = first_token(input, cluster->number + 1);
    const bool follows = before && before->number + 1 == cluster->number;
    const bool is_last = cluster->number + 1 == input->clusters.count;
    int64_t block = cluster->number == 0 ? 0 : block_of_token(input, start);
    int64_t row = follows ? before->next_row : blocks->starts[block];
    int64_t token = follows ? start - before->next_skipped : token_starts[block], size = 0;
    RF_TRY(start_at(cluster, row, before, error));
    block = rf_find_run(blocks->starts, blocks->count, row);
    for (; (token < end || is_last) && block < blocks->count; row++) {
        const int64_t rows_left = blocks->starts[block + 1] - row,
                      left = token_starts[block + 1] - token;
        if (row == cluster->read_end)
            RF_TRY(read_chunk(
                job,
                row + 1 + rf_scale(rows_left, rf_min(end - token + is_last, left + 1), left + 1),
                error));
        size = size_of_row(job, block, row);
        if (size > left || size >= RF_SIZE_LOST || (rows_left == 1 && size < left))
            return refuse_footer(input, block, row, error);
        RF_TRY(add_row(cluster, size, start - token, error));
        token += size;
        block += rows_left == 1;
    }
    cluster->next_row = row - (token > end);
    cluster->next_skipped = token > end ? size - (token - end) : 0;
    return RF_OK;
}

/* ---- Loading ---- */

static rf_status load(loading *job, const rf_cluster *before, rf_error *error)
{
    const rf_input *input = job->input;
    const rf_clusters *clusters = &input->clusters;
    rf_cluster *cluster = job->cluster;
    RF_TRY(clusters->token_starts && !clusters->sizes ? read_to_token(job, before, error)
                                                      : read_known_rows(job, before, error));
    return rf_arrange(clusters, cluster->number, &cluster->rows,
                      rf_input_cluster_key(input, cluster->epoch), &cluster->arrangement, error);
}

rf_status rf_cluster_load(const rf_cluster_source *source, int64_t number, int64_t epoch,
                          const rf_cluster *before, rf_cluster **cluster, rf_error *error)
{
    rf_cluster *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    *fresh = (rf_cluster){.references = 1, .number = number, .epoch = epoch};
    const rf_status status = load(&(loading){source, source->input, .cluster = fresh},
                                  before && before->epoch == epoch ? before : NULL, error);
    if (status == RF_OK)
        *cluster = fresh;
    else
        rf_cluster_release(fresh);
    return status;
}
