/* Each column's method, and the sizes of chunks and partitions. No row is touched here. */
#include "base/math.h"
#include "shuffle/shuffler.h"

enum {
    LONGEST_PARTITIONED_ROW = 48, /* From about a cache line on, a row is as well copied alone. */
    MOST_CHUNK_ROWS = 32 << 10,
    FEW_CHUNK_ROWS = 16,
    MOST_PARTITION_ROWS = 16 << 10,
    MOST_PARTITIONS = 1024, /* Bounds the table of runs, and keeps the runs long. */
    /* For fewer rows, a buffer for each column costs more than a copy. */
    LEAST_MOVED_ROWS = 2048
};

#define CHUNK_BYTES (4 * RF_MIB) /* Of its widest column. */
#define PARTITION_BYTES (4 * RF_MIB)

static void add_group(rf_shuffle_layout *layout, const int32_t *columns, int32_t count,
                      rf_shuffle_method method)
{
    rf_column_group *group = &layout->groups[layout->group_count++];
    group->lone = *columns;
    group->columns = method == RF_ROW_WISE ? columns : &group->lone;
    group->count = count;
    for (int32_t i = 0; i < count; i++) {
        layout->methods[columns[i]] = method;
        group->row_bytes += layout->column_bytes[columns[i]];
    }
    layout->any_partitioned |= method == RF_PARTITIONED;
    layout->any_by_reference |= method == RF_BY_REFERENCE;
}

rf_status rf_shuffle_layout_init(rf_shuffle_layout *layout, const rf_type *type,
                                 const int64_t *column_bytes, const bool *seems_narrow,
                                 bool permuted, rf_error *error)
{
    const size_t count = (size_t)type->field_count;
    *layout = (rf_shuffle_layout){type,
                                  column_bytes,
                                  rf_alloc(count, sizeof(rf_shuffle_method)),
                                  rf_alloc(count / 4, sizeof(rf_row_layout)),
                                  rf_alloc(count, sizeof(rf_column_group)),
                                  .widest = 1};
    if (!layout->methods || !layout->row_layouts || !layout->groups)
        return rf_out_of_memory(error);
    if (permuted)
        layout->row_layout_count = rf_row_layouts_find(type, seems_narrow, layout->row_layouts);
    for (int32_t i = 0; i < layout->row_layout_count; i++)
        add_group(layout, layout->row_layouts[i].columns, layout->row_layouts[i].count,
                  RF_ROW_WISE);
    int64_t partitioned_bytes = 1;
    for (int32_t i = 0; i < type->field_count; i++) {
        const bool is_short = column_bytes[i] <= LONGEST_PARTITIONED_ROW;
        if (layout->methods[i] != RF_ROW_WISE)
            add_group(layout, &i, 1, permuted && is_short ? RF_PARTITIONED : RF_BY_REFERENCE);
        partitioned_bytes += layout->methods[i] == RF_PARTITIONED ? column_bytes[i] : 0;
        layout->widest = rf_max(layout->widest, column_bytes[i]);
    }
    layout->chunk_rows = rf_clamp(CHUNK_BYTES / layout->widest, 1, MOST_CHUNK_ROWS);
    layout->partition_rows = rf_clamp(PARTITION_BYTES / partitioned_bytes, 1, MOST_PARTITION_ROWS);
    return RF_OK;
}

int64_t rf_parallel_groups(const rf_shuffle_layout *layout)
{
    int64_t all = 0, largest = 1;
    for (int32_t i = 0; i < layout->group_count; i++) {
        all += layout->groups[i].row_bytes;
        largest = rf_max(largest, layout->groups[i].row_bytes);
    }
    return rf_max(1, all / largest);
}

void rf_shuffle_layout_free(rf_shuffle_layout *layout)
{
    rf_free(layout->groups);
    rf_free(layout->row_layouts);
    rf_free(layout->methods);
}

/* Chunks that are shuffled are equal within their run. Those in order end where the output will. */
static rf_status make_chunks(rf_shuffler *shuffler, const rf_shuffle_plan *plan, rf_error *error)
{
    rf_cut_points cuts = {plan->chunk_rows, 0};
    if (!plan->permutation && plan->chunk_rows == shuffler->layout->chunk_rows)
        cuts = plan->cuts.size >= rf_min(LEAST_MOVED_ROWS, cuts.size / 8 + 1)
                   ? plan->cuts
                   : (rf_cut_points){cuts.size / 8 + 1, 0};
    const size_t most =
        (size_t)(plan->run_starts[plan->run_count] / cuts.size + plan->run_count + 2);
    shuffler->chunks = rf_alloc(most, sizeof(rf_input_chunk));
    shuffler->chunk_starts = rf_alloc(most, sizeof(int64_t));
    if (!shuffler->chunks || !shuffler->chunk_starts)
        return rf_out_of_memory(error);
    for (int64_t run = 0, first = 0; run < plan->run_count; run++) {
        for (int64_t left; (left = plan->run_starts[run + 1] - first) > 0;) {
            const int64_t count = plan->permutation
                                      ? rf_ceil_div(left, rf_ceil_div(left, cuts.size))
                                      : rf_min(left, cuts.size - (first + cuts.lead) % cuts.size);
            shuffler->chunks[shuffler->chunk_count++] =
                (rf_input_chunk){.first = first, .count = count};
            shuffler->chunk_starts[shuffler->chunk_count] = first += count;
        }
    }
    return RF_OK;
}

static rf_status make_partitions(rf_shuffler *shuffler, rf_cut_points cuts, rf_error *error)
{
    const rf_shuffle_layout *layout = shuffler->layout;
    const int64_t rows = shuffler->count, least = rows / MOST_PARTITIONS;
    if (cuts.size < rf_max(least, rf_min(LEAST_MOVED_ROWS, layout->partition_rows)))
        cuts = (rf_cut_points){rf_max(layout->partition_rows, least), 0};
    const int64_t count = rf_ceil_div(cuts.lead + rows, cuts.size);
    if (!(shuffler->partitions = rf_alloc((size_t)count, sizeof(rf_output_partition))) ||
        !(shuffler->row_buffers =
              rf_alloc((size_t)layout->row_layout_count, sizeof(rf_row_buffer))))
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < layout->row_layout_count; i++)
        rf_row_buffer_init(&shuffler->row_buffers[i], &layout->row_layouts[i], rows);
    shuffler->partition_cuts = cuts;
    shuffler->partition_count = count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = rf_max(0, i * cuts.size - cuts.lead);
        shuffler->partitions[i].first = first;
        shuffler->partitions[i].count = rf_min(rows, (i + 1) * cuts.size - cuts.lead) - first;
    }
    return RF_OK;
}

rf_status rf_shuffler_init(rf_shuffler *shuffler, const rf_shuffle_layout *layout,
                           const rf_shuffle_plan *plan, rf_error *error)
{
    *shuffler = (rf_shuffler){layout, plan->permutation, plan->first, .count = plan->count};
    RF_TRY(make_chunks(shuffler, plan, error));
    shuffler->is_compact =
        plan->permutation && (2 * plan->count < plan->permutation->size ||
                              plan->count < FEW_CHUNK_ROWS * shuffler->chunk_count);
    return plan->permutation ? make_partitions(shuffler, plan->cuts, error) : RF_OK;
}

static void free_columns(const rf_shuffler *shuffler, rf_column **columns)
{
    for (int32_t i = 0; *columns && i < rf_lone_columns(shuffler->layout); i++)
        rf_column_free(&(*columns)[i]);
    rf_free(*columns);
    *columns = NULL;
}

int64_t rf_shuffler_release(rf_shuffler *shuffler, int64_t end)
{
    if (!shuffler->permutation) {
        while (shuffler->released < shuffler->chunk_count &&
               shuffler->chunk_starts[shuffler->released + 1] <= end)
            free_columns(shuffler, &shuffler->chunks[shuffler->released++].columns);
        return shuffler->chunk_starts[shuffler->released];
    }
    int64_t first = shuffler->count;
    for (; shuffler->released < shuffler->partition_count; shuffler->released++) {
        rf_output_partition *partition = &shuffler->partitions[shuffler->released];
        if (partition->first + partition->count > end) {
            first = partition->first;
            break;
        }
        free_columns(shuffler, &partition->columns);
        rf_buffer_release(&partition->origins);
    }
    for (int32_t i = 0; shuffler->row_buffers && i < shuffler->layout->row_layout_count; i++)
        rf_row_buffer_free_before(&shuffler->row_buffers[i], first);
    return first;
}

void rf_shuffler_free(rf_shuffler *shuffler)
{
    if (shuffler->permutation)
        rf_shuffler_release(shuffler, shuffler->count);
    for (int64_t i = 0; i < shuffler->chunk_count; i++) {
        rf_input_chunk *chunk = &shuffler->chunks[i];
        free_columns(shuffler, &chunk->columns);
        rf_buffer_release(&chunk->positions);
        rf_buffer_release(&chunk->rows);
        rf_buffer_release(&chunk->targets);
        rf_buffer_release(&chunk->run_starts);
    }
    for (int32_t i = 0; shuffler->row_buffers && i < shuffler->layout->row_layout_count; i++)
        rf_row_buffer_free(&shuffler->row_buffers[i]);
    rf_free(shuffler->row_buffers);
    rf_free(shuffler->partitions);
    rf_free(shuffler->chunk_starts);
    rf_free(shuffler->chunks);
}
