/* The way out: partitions are put in order, and rows are copied or moved to a table. */
#include "base/math.h"
#include "shuffle/shuffler.h"

typedef struct origin {
    uint32_t chunk, row;
} origin;

/* Finds the partition's run in each chunk, and where each of its rows is: among those runs laid end
 * to end, and in its chunk as it came in. */
static void locate_rows(const rf_shuffler *shuffler, int64_t number, rf_span *runs,
                        uint32_t *indices)
{
    origin *origins = (origin *)shuffler->partitions[number].origins.data;
    const uint32_t first = (uint32_t)shuffler->partitions[number].first;
    uint32_t index = 0;
    for (int64_t c = 0; c < shuffler->chunk_count; c++) {
        const rf_input_chunk *chunk = &shuffler->chunks[c];
        const uint32_t *starts = (const uint32_t *)chunk->run_starts.data + number;
        const uint32_t *targets = (const uint32_t *)chunk->targets.data;
        const uint32_t start = starts[0], end = starts[1];
        runs[c] = (rf_span){NULL, start, end - start};
        for (uint32_t i = start; i < end; i++)
            indices[targets[i] - first] = index++;
        for (uint32_t i = start; origins && i < end; i++)
            origins[targets[i] - first] =
                (origin){(uint32_t)c, shuffler->is_compact ? i : ((uint32_t *)chunk->rows.data)[i]};
    }
}

static rf_status sort_column(const rf_shuffler *shuffler, rf_output_partition *partition,
                             int32_t column, rf_span *runs, rf_scratch *scratch, rf_error *error)
{
    for (int64_t c = 0; c < shuffler->chunk_count; c++)
        runs[c].column = &shuffler->chunks[c].columns[column];
    rf_column *out = &partition->columns[column], together;
    RF_TRY(rf_column_init(out, runs->column->type, error));
    RF_TRY(rf_scratch_lend(scratch->values, out->type, &together, error));
    rf_status status = rf_gather(&together, runs, shuffler->chunk_count, error);
    if (status == RF_OK)
        status =
            rf_take(out, &together, (uint32_t *)scratch->indices.data, partition->count, error);
    rf_scratch_return(scratch->values, &together);
    return status;
}

rf_status rf_shuffler_sort(rf_shuffler *shuffler, int64_t number, rf_scratch *scratch,
                           rf_error *error)
{
    const rf_shuffle_layout *layout = shuffler->layout;
    rf_output_partition *partition = &shuffler->partitions[number];
    const size_t count = (size_t)partition->count;
    if (!(partition->columns = rf_alloc((size_t)rf_lone_columns(layout), sizeof(rf_column))))
        return rf_out_of_memory(error);
    rf_span *runs;
    RF_TRY(rf_scratch_spans(scratch, shuffler->chunk_count, &runs, error));
    RF_TRY(rf_buffer_reserve(&scratch->indices, count * sizeof(uint32_t), 0, error));
    if (layout->any_by_reference)
        RF_TRY(rf_buffer_reserve(&partition->origins, count * sizeof(origin), 0, error));
    locate_rows(shuffler, number, runs, (uint32_t *)scratch->indices.data);
    for (int32_t i = 0; i < rf_lone_columns(layout); i++)
        if (layout->methods[layout->groups[layout->row_layout_count + i].lone] == RF_PARTITIONED)
            RF_TRY(sort_column(shuffler, partition, i, runs, scratch, error));
    return RF_OK;
}

static rf_status move_or_append(rf_column *from, int64_t first, int64_t count, bool moves,
                                rf_column *out, rf_error *error)
{
    if (!moves || count < from->length)
        return rf_column_append(out, from, first, count, error);
    rf_column_free(out);
    *out = *from;
    *from = (rf_column){0};
    return RF_OK;
}

static rf_status get_of_partition(rf_shuffler *shuffler, rf_output_partition *partition,
                                  int64_t first, int64_t count, bool moves, rf_scratch *scratch,
                                  rf_column *table, rf_error *error)
{
    const rf_shuffle_layout *layout = shuffler->layout;
    for (int32_t i = 0; i < rf_lone_columns(layout); i++) {
        const int32_t column = layout->groups[layout->row_layout_count + i].lone;
        rf_column *out = &table->children[column];
        if (layout->methods[column] == RF_PARTITIONED) {
            RF_TRY(move_or_append(&partition->columns[i], first, count, moves, out, error));
            continue;
        }
        const origin *origins = (const origin *)partition->origins.data + first;
        rf_span *spans;
        RF_TRY(rf_scratch_spans(scratch, count, &spans, error));
        for (int64_t k = 0; k < count; k++)
            spans[k] = (rf_span){&shuffler->chunks[origins[k].chunk].columns[i], origins[k].row, 1};
        RF_TRY(rf_gather(out, spans, count, error));
    }
    return RF_OK;
}

static rf_status get_permuted(rf_shuffler *shuffler, int64_t first, int64_t count, bool once,
                              rf_scratch *scratch, rf_column *table, rf_error *error)
{
    for (int32_t i = 0; i < shuffler->layout->row_layout_count; i++)
        RF_TRY(rf_row_buffer_get(&shuffler->row_buffers[i], first, count, &scratch->indices, table,
                                 error));
    for (int64_t at = first, rows; rf_shuffler_sorts(shuffler) && at < first + count; at += rows) {
        rf_output_partition *partition =
            &shuffler->partitions[rf_shuffler_partition_of(shuffler, at)];
        rows = rf_min(first + count, partition->first + partition->count) - at;
        RF_TRY(get_of_partition(shuffler, partition, at - partition->first, rows,
                                once && rows == count, scratch, table, error));
    }
    return RF_OK;
}

static rf_status get_in_order(rf_shuffler *shuffler, int64_t first, int64_t count, bool once,
                              rf_column *table, rf_error *error)
{
    rf_input_chunk *chunk =
        &shuffler->chunks[rf_find_run(shuffler->chunk_starts, shuffler->chunk_count, first)];
    for (int64_t at = first, rows; at < first + count; at += rows, chunk++) {
        rows = rf_min(first + count, chunk->first + chunk->count) - at;
        for (int32_t i = 0; i < table->type->field_count; i++)
            RF_TRY(move_or_append(&chunk->columns[i], at - chunk->first, rows,
                                  once && rows == count, &table->children[i], error));
    }
    return RF_OK;
}

rf_status rf_shuffler_get(rf_shuffler *shuffler, int64_t first, int64_t count, bool once,
                          rf_scratch *scratch, rf_column *table, rf_error *error)
{
    table->length += count;
    return shuffler->permutation ? get_permuted(shuffler, first, count, once, scratch, table, error)
                                 : get_in_order(shuffler, first, count, once, table, error);
}
