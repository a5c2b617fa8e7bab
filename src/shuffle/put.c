/* The way in: a chunk's rows are sorted by partition, or scattered into row buffers. */
#include <string.h>

#include "base/math.h"
#include "shuffle/shuffler.h"

enum { SCATTERED_BYTES_AT_ONCE = 32 << 10 }; /* Of each column. All of them fit the L2 cache. */

static void keep_output(const rf_shuffler *shuffler, uint32_t *positions, int64_t count)
{
    const uint32_t first = (uint32_t)shuffler->first, kept = (uint32_t)shuffler->count;
    for (int64_t i = 0; kept < shuffler->permutation->size && i < count; i++)
        positions[i] = positions[i] - first < kept ? positions[i] - first : RF_NO_LINE;
}

/* Each row's partition; one past the last for a row that is not in the output. */
static void find_partitions(const rf_shuffler *shuffler, const uint32_t *positions, int64_t count,
                            uint32_t *partitions)
{
    /* Dividing by a multiplication is exact while both numbers are below 2^32. */
    const uint64_t inverse = UINT64_MAX / (uint64_t)shuffler->partition_cuts.size;
    const uint64_t lead = (uint64_t)shuffler->partition_cuts.lead;
    const uint32_t none = (uint32_t)shuffler->partition_count;
    for (int64_t i = 0; i < count; i++) {
        const uint32_t found = (uint32_t)(((rf_uint128)inverse * (positions[i] + lead + 1)) >> 64);
        partitions[i] = positions[i] == RF_NO_LINE ? none : found;
    }
}

static rf_status reserve_indices(rf_buffer *buffer, int64_t count, rf_error *error)
{
    return rf_buffer_reserve(buffer, (size_t)count * sizeof(uint32_t), 0, error);
}

static rf_status sort_by_partition(const rf_shuffler *shuffler, rf_input_chunk *chunk,
                                   rf_scratch *scratch, rf_error *error)
{
    const int64_t count = chunk->count, runs = shuffler->partition_count + 1;
    RF_TRY(reserve_indices(&scratch->indices, count, error));
    RF_TRY(reserve_indices(&chunk->rows, count, error));
    RF_TRY(reserve_indices(&chunk->targets, count, error));
    RF_TRY(reserve_indices(&chunk->run_starts, runs + 2, error));
    const uint32_t *positions = (const uint32_t *)chunk->positions.data;
    uint32_t *partitions = (uint32_t *)scratch->indices.data;
    find_partitions(shuffler, positions, count, partitions);

    /* A counting sort. Each count starts two places on, and ends as the start of the next run. */
    uint32_t *starts = memset(chunk->run_starts.data, 0, (size_t)(runs + 2) * sizeof(uint32_t));
    for (int64_t i = 0; i < count; i++)
        starts[partitions[i] + 2]++;
    for (int64_t run = 0; run < runs; run++)
        starts[run + 2] += starts[run + 1];
    uint32_t *sorted_rows = (uint32_t *)chunk->rows.data;
    for (int64_t i = 0; i < count; i++)
        sorted_rows[starts[partitions[i] + 1]++] = (uint32_t)i;
    rf_pick(chunk->targets.data, positions, sorted_rows, starts[runs - 1], sizeof(uint32_t));
    return RF_OK;
}

rf_status rf_shuffler_prepare(rf_shuffler *shuffler, int64_t index, rf_scratch *scratch,
                              rf_error *error)
{
    rf_input_chunk *chunk = &shuffler->chunks[index];
    chunk->columns = rf_alloc((size_t)rf_lone_columns(shuffler->layout), sizeof(rf_column));
    if (!chunk->columns)
        return rf_out_of_memory(error);
    if (!shuffler->permutation)
        return RF_OK;
    RF_TRY(reserve_indices(&chunk->positions, chunk->count, error));
    uint32_t *positions = (uint32_t *)chunk->positions.data;
    rf_permute_run(shuffler->permutation, chunk->first, chunk->count, positions);
    keep_output(shuffler, positions, chunk->count);
    if (rf_shuffler_sorts(shuffler))
        RF_TRY(sort_by_partition(shuffler, chunk, scratch, error));
    if (shuffler->layout->row_layout_count == 0)
        rf_buffer_release(&chunk->positions);
    return RF_OK;
}

typedef struct putting {
    const rf_shuffler *shuffler;
    rf_input_chunk *chunk;
    rf_read_function read;
    void *context;
    rf_scratch *scratch;
} putting;

static rf_status read_rows(const putting *job, int32_t column, int64_t first, int64_t count,
                           rf_column *out, rf_error *error)
{
    RF_TRY(
        rf_column_expect(out, count, count * job->shuffler->layout->column_bytes[column], error));
    return job->read(job->context, column, job->chunk->first + first, count, out, error);
}

static rf_status put_sorted(const putting *job, int32_t column, rf_column *out, rf_error *error)
{
    const rf_input_chunk *chunk = job->chunk;
    rf_column input;
    RF_TRY(rf_scratch_lend(job->scratch->values, out->type, &input, error));
    rf_status status = read_rows(job, column, 0, chunk->count, &input, error);
    const uint32_t kept = ((uint32_t *)chunk->run_starts.data)[job->shuffler->partition_count];
    if (status == RF_OK)
        status = rf_take(out, &input, (const uint32_t *)chunk->rows.data, kept, error);
    rf_scratch_return(job->scratch->values, &input);
    return status;
}

static rf_status scatter(const putting *job, rf_row_buffer *buffer, rf_column *columns,
                         rf_error *error)
{
    const int64_t rows = job->chunk->count;
    const int64_t bytes = rows * (int64_t)rf_value_width(buffer->layout->format);
    const int64_t step = rf_ceil_div(rows, rf_ceil_div(bytes, SCATTERED_BYTES_AT_ONCE));
    for (int64_t done = 0; done < rows; done += step) {
        for (int32_t i = 0; i < buffer->layout->count; i++) {
            rf_column_clear(&columns[i]);
            RF_TRY(read_rows(job, buffer->layout->columns[i], done, rf_min(step, rows - done),
                             &columns[i], error));
        }
        RF_TRY(rf_row_buffer_put(buffer, columns, (uint32_t *)job->chunk->positions.data + done,
                                 &job->scratch->indices, error));
    }
    return RF_OK;
}

static rf_status put_row_wise(const putting *job, rf_row_buffer *buffer, rf_error *error)
{
    const rf_row_layout *layout = buffer->layout;
    const rf_field *fields = job->shuffler->layout->type->fields;
    rf_column columns[RF_MOST_LINE_SLOTS];
    for (int32_t i = 0; i < layout->count; i++) /* Flat columns take no memory, so none fails. */
        (void)rf_scratch_lend(&job->scratch->values[i], fields[layout->columns[i]].type,
                              &columns[i], error);
    const rf_status status = scatter(job, buffer, columns, error);
    for (int32_t i = 0; i < layout->count; i++)
        rf_scratch_return(&job->scratch->values[i], &columns[i]);
    return status;
}

rf_status rf_shuffler_put(rf_shuffler *shuffler, int64_t chunk, int32_t group,
                          rf_read_function read, void *context, rf_scratch *scratch, int64_t *bytes,
                          rf_error *error)
{
    const rf_shuffle_layout *layout = shuffler->layout;
    const putting job = {shuffler, &shuffler->chunks[chunk], read, context, scratch};
    if (group < layout->row_layout_count)
        return put_row_wise(&job, &shuffler->row_buffers[group], error);
    const int32_t column = layout->groups[group].lone;
    rf_column *out = &job.chunk->columns[group - layout->row_layout_count];
    RF_TRY(rf_column_init(out, layout->type->fields[column].type, error));
    if (layout->methods[column] == RF_PARTITIONED || shuffler->is_compact) {
        RF_TRY(put_sorted(&job, column, out, error));
    } else {
        RF_TRY(read_rows(&job, column, 0, job.chunk->count, out, error));
        rf_column_shrink(out);
    }
    *bytes += rf_column_bytes(out);
    return RF_OK;
}

void rf_shuffler_seal(rf_shuffler *shuffler, int64_t chunk)
{
    rf_buffer_release(&shuffler->chunks[chunk].positions);
    if (!shuffler->layout->any_by_reference)
        rf_buffer_release(&shuffler->chunks[chunk].rows);
}
