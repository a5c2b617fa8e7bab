#include "sampler/split.h"

#include "base/memory.h"

rf_split rf_split_of(int64_t rows, rf_shape shape)
{
    const int64_t step_rows = shape.world_size * shape.batch_size;
    if (shape.remainder == RF_REMAINDER_DROP)
        return (rf_split){shape, rows / step_rows, rows - rows % step_rows, 0};
    const int64_t steps = rf_ceil_div(rows, step_rows);
    const int64_t least = steps * shape.world_size * shape.min_batch_size;
    return (rf_split){shape, steps, rows, rf_max(0, least - rows)};
}

/* Batches are as full as they can be while each later one can still have its least. */
int64_t rf_split_before(const rf_split *split, int64_t rank, int64_t step)
{
    const rf_shape *shape = &split->shape;
    const int64_t rows = rf_run_size(split->rows, shape->world_size, rank);
    const int64_t later = split->steps - step;
    if (rows >= split->steps * shape->min_batch_size)
        return rf_min(step * shape->batch_size, rows - later * shape->min_batch_size);
    if (rows >= split->steps)
        return rf_min(step * shape->min_batch_size, rows - later);
    return rf_min(step, rows);
}

int64_t rf_split_handed(const rf_split *split, int64_t step)
{
    const int64_t ranks = split->shape.world_size, longer = split->rows % ranks;
    return longer * rf_split_before(split, 0, step) +
           (ranks - longer) * rf_split_before(split, ranks - 1, step);
}

static rf_status make_room(rf_remaining *remaining, int64_t intervals, rf_error *error)
{
    *remaining = (rf_remaining){rf_alloc((size_t)intervals, sizeof(int64_t)),
                                rf_alloc((size_t)intervals + 1, sizeof(int64_t)), 0};
    if (remaining->positions && remaining->starts)
        return RF_OK;
    rf_remaining_free(remaining);
    return rf_out_of_memory(error);
}

static void add_interval(rf_remaining *remaining, int64_t position, int64_t size)
{
    const int64_t last = remaining->count - 1, rows = rf_remaining_rows(remaining);
    if (last < 0 || remaining->positions[last] + rows - remaining->starts[last] != position)
        remaining->positions[remaining->count++] = position;
    remaining->starts[remaining->count] = rows + size;
}

int64_t rf_remaining_at(const rf_remaining *remaining, int64_t index, int64_t *count)
{
    const int64_t interval = rf_find_run(remaining->starts, remaining->count, index);
    *count = rf_min(*count, remaining->starts[interval + 1] - index);
    return remaining->positions[interval] + index - remaining->starts[interval];
}

/* Adds the rows of `from` between two indices. `*interval` follows the ascending calls. */
static void keep_between(rf_remaining *kept, const rf_remaining *from, int64_t *interval,
                         int64_t index, int64_t end)
{
    while (index < end) {
        while (from->starts[*interval + 1] <= index)
            ++*interval;
        const int64_t size = rf_min(end, from->starts[*interval + 1]) - index;
        add_interval(kept, from->positions[*interval] + index - from->starts[*interval], size);
        index += size;
    }
}

static rf_status apply_cut(rf_remaining *remaining, rf_cut cut, rf_error *error)
{
    rf_remaining kept;
    RF_TRY(make_room(&kept, remaining->count + cut.ranks + 1, error));
    int64_t interval = 0;
    for (int64_t rank = 0; rank < cut.ranks; rank++)
        keep_between(&kept, remaining, &interval,
                     rf_run_start(cut.shared, cut.ranks, rank) +
                         rf_run_size(cut.handed, cut.ranks, rank),
                     rf_run_start(cut.shared, cut.ranks, rank + 1));
    keep_between(&kept, remaining, &interval, cut.shared, rf_remaining_rows(remaining));
    rf_remaining_free(remaining);
    *remaining = kept;
    return RF_OK;
}

rf_status rf_remaining_init(rf_remaining *remaining, int64_t rows, const rf_cut *cuts,
                            size_t cut_count, rf_error *error)
{
    RF_TRY(make_room(remaining, 1, error));
    add_interval(remaining, 0, rows);
    for (size_t i = 0; i < cut_count; i++)
        RF_TRY(apply_cut(remaining, cuts[i], error));
    return RF_OK;
}

void rf_remaining_free(rf_remaining *remaining)
{
    rf_free(remaining->positions);
    rf_free(remaining->starts);
    *remaining = (rf_remaining){0};
}
