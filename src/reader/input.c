#include "reader/input.h"

#include "base/random.h"

rf_input *rf_input_retain(const rf_input *input)
{
    ((rf_input *)input)->references++;
    return (rf_input *)input;
}

void rf_input_release(rf_input *input)
{
    if (!input || --input->references > 0)
        return;
    rf_program_release(input->computation.program);
    rf_input_release(input->sized);
    rf_dataset_close(input->loaded);
    rf_dataset_close(input->dataset);
    rf_arena_free(&input->arena);
    rf_free(input);
}

rf_rows rf_input_rows(const rf_input *input, int64_t block, int64_t first, int64_t count)
{
    const int64_t *numbers = input->blocks.numbers;
    if (!numbers)
        return (rf_rows){block, first, count};
    if (numbers[block] < 0)
        return (rf_rows){-1, -1, count};
    const int64_t start = rf_dataset_block_starts(input->dataset)[numbers[block]];
    return (rf_rows){numbers[block], start + first - input->blocks.starts[block], count};
}

int64_t rf_input_row(const rf_input *input, int64_t row)
{
    const rf_block_list *blocks = &input->blocks;
    if (!blocks->numbers)
        return row;
    return rf_input_rows(input, rf_find_run(blocks->starts, blocks->count, row), row, 1).first;
}

uint64_t rf_input_cluster_key(const rf_input *input, int64_t epoch)
{
    const bool shuffled = input->order.shuffle != RF_SHUFFLE_NONE;
    return shuffled ? rf_derive(~input->order.seed, (uint64_t)epoch) | 1 : 0;
}

uint64_t rf_input_draw_seed(const rf_input *input, int64_t epoch)
{
    return rf_derive(input->options.draw_seed, (uint64_t)epoch);
}

rf_status rf_input_read(const rf_input *input, rf_scan *scan, int32_t column, rf_rows rows,
                        rf_column *out, rf_error *error)
{
    enum { STEP_BYTES = 512 << 10, MOST_STEP_ROWS = 4096 }; /* A step stays in the cache. */
    if (!input->pushdown || !rf_pushdown_changes(input->pushdown, column))
        return rf_scan_read(scan, column, rows, out, error);
    const int64_t step =
        rf_clamp(STEP_BYTES / input->costs->column_bytes[column], 1, MOST_STEP_ROWS);
    rf_column decoded;
    rf_status status = rf_column_init(
        &decoded, rf_dataset_source_type(input->dataset)->fields[column].type, error);
    for (int64_t done = 0; status == RF_OK && done < rows.count; done += step) {
        const rf_rows part = {rows.block, rows.first + done, rf_min(step, rows.count - done)};
        rf_column_clear(&decoded);
        status = rf_scan_read(scan, column, part, &decoded, error);
        if (status == RF_OK)
            status = rf_pushdown_run(input->pushdown, column, &decoded, out, error);
    }
    rf_column_free(&decoded);
    return status;
}
