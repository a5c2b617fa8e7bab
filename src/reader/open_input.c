#include "reader/open_input.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/random.h"
#include "reader/defaults.h"
#include "reader/reader.h"
#include "reader/sizes.h"
#include "sampler/split.h"

/* An order of larger units jumps only after so many blocks, since a jump decodes a page twice. */
enum { BLOCKS_BETWEEN_JUMPS = 8 };

/* ---- Blocks ---- */

static void *copy_array(rf_input *input, const void *items, int64_t count, size_t size)
{
    void *copy = rf_arena_alloc(&input->arena, (size_t)count + 1, size);
    return copy && count > 0 ? memcpy(copy, items, (size_t)count * size) : copy;
}

static rf_status list_blocks(rf_input *input, rf_error *error)
{
    const rf_dataset *dataset = input->dataset;
    const int64_t count = rf_dataset_block_count(dataset),
                  *starts = rf_dataset_block_starts(dataset);
    bool *starts_file = rf_arena_alloc(&input->arena, (size_t)count + 1, sizeof *starts_file);
    if (!starts_file)
        return rf_out_of_memory(error);
    const char *before = NULL;
    for (int64_t block = 0; block < count; block++) {
        const char *path = rf_dataset_path_of(dataset, starts[block]);
        starts_file[block] = block == 0 || path != before;
        before = path;
    }
    input->blocks = (rf_block_list){count, starts, .starts_file = starts_file};
    input->block_ids = rf_dataset_block_ids(dataset);
    return RF_OK;
}

/* Units of several rows are formed file by file, so one block takes its file with it. */
static void drop_whole_files(const rf_block_list *blocks, int64_t *numbers)
{
    for (int64_t i = 1; i < blocks->count; i++)
        numbers[i] = numbers[i - 1] < 0 && !blocks->starts_file[i] ? -1 : numbers[i];
    for (int64_t i = blocks->count - 1; i > 0; i--)
        numbers[i - 1] = numbers[i] < 0 && !blocks->starts_file[i] ? -1 : numbers[i - 1];
}

static rf_status match_blocks(rf_input *input, const rf_earlier_blocks *earlier, rf_error *error)
{
    const uint64_t mask = (UINT64_C(1) << RF_BLOCK_ID_BITS) - 1;
    const int64_t *today = rf_dataset_block_starts(input->dataset), count = earlier->list.count;
    int64_t *numbers = rf_arena_alloc(&input->arena, (size_t)count + 1, sizeof *numbers);
    input->blocks =
        (rf_block_list){count, copy_array(input, earlier->list.starts, count + 1, sizeof(int64_t)),
                        copy_array(input, earlier->list.starts_file, count, sizeof(bool)), numbers,
                        copy_array(input, earlier->list.totals, count, sizeof(int64_t))};
    input->block_ids = copy_array(input, earlier->ids, count, sizeof(uint64_t));
    const rf_block_list *blocks = &input->blocks;
    if (!numbers || !blocks->starts || !blocks->starts_file || !blocks->totals || !input->block_ids)
        return rf_out_of_memory(error);
    rf_map known = {0};
    rf_status status = RF_OK;
    for (int64_t i = 0; status == RF_OK && i < rf_dataset_block_count(input->dataset); i++) {
        const uint64_t key[] = {rf_dataset_block_ids(input->dataset)[i] & mask,
                                (uint64_t)(today[i + 1] - today[i])};
        status = rf_map_add(&known, key, sizeof key, i, NULL, error);
    }
    for (int64_t i = 0; i < count; i++) {
        const uint64_t key[] = {earlier->ids[i] & mask,
                                (uint64_t)(blocks->starts[i + 1] - blocks->starts[i])};
        numbers[i] = rf_map_find(&known, key, sizeof key);
    }
    rf_map_free(&known);
    if (input->options.loader->batching)
        drop_whole_files(blocks, numbers);
    for (int64_t i = 0; i < count; i++)
        input->gone_rows += numbers[i] < 0 ? blocks->starts[i + 1] - blocks->starts[i] : 0;
    return status;
}

/* ---- Units of several rows ---- */

/* Rows that are gone get sizes that come to their block's total. */
static void recall_block(const rf_input *input, int64_t block, const uint32_t *today,
                         uint32_t *sizes)
{
    const rf_block_list *blocks = &input->blocks;
    const rf_batching_kind kind = input->clusters.batching.kind;
    const int64_t count = blocks->starts[block + 1] - blocks->starts[block];
    const int64_t total = blocks->totals[block];
    const rf_rows rows = rf_input_rows(input, block, blocks->starts[block], count);
    if (rows.first >= 0)
        memcpy(sizes, today + rows.first, (size_t)count * sizeof *sizes);
    for (int64_t i = 0; rows.first < 0 && i < count; i++)
        sizes[i] = kind == RF_PACK_CONCATENATE || kind == RF_GROUPS
                       ? (uint32_t)rf_run_size(total, count, i)
                       : RF_SIZE_LOST;
    if (kind != RF_GROUPS || rows.first < 0 || sizes[0] == RF_SIZE_LOST)
        return;
    int64_t inner = 0; /* Whether the first row starts a group depends on the block before. */
    for (int64_t i = 1; i < count; i++)
        inner += sizes[i] == 1;
    sizes[0] = block == 0 || inner < total;
}

static bool has_lost_rows(const uint32_t *sizes, int64_t count)
{
    int64_t row = 0;
    while (row < count && sizes[row] != RF_SIZE_LOST)
        row++;
    return row < count;
}

static void share_rest(int64_t total, uint32_t *sizes, int64_t count)
{
    int64_t lost = 0;
    for (int64_t row = 0; row < count; row++) {
        lost += sizes[row] == RF_SIZE_LOST;
        total -= sizes[row] == RF_SIZE_LOST ? 0 : sizes[row];
    }
    for (int64_t row = 0, k = 0; total >= 0 && row < count; row++)
        if (sizes[row] == RF_SIZE_LOST)
            sizes[row] = (uint32_t)rf_min(rf_run_size(total, lost, k++), RF_SIZE_LOST);
}

/* A run that does not skip concatenates by the footers' totals, and so meets a damaged page only
 * when it gets there. Its state must resume under skipping, so lost rows keep their tokens' room.
 */
static rf_status keep_room_of_lost(rf_input *input, int64_t *totals, rf_error *error)
{
    const rf_dataset *dataset = input->dataset;
    const int64_t rows = rf_dataset_rows(dataset), *starts = rf_dataset_block_starts(dataset);
    const rf_input_options plain = {.loader = input->options.loader};
    bool known = false;
    if (input->options.skips && has_lost_rows(input->clusters.sizes, rows))
        RF_TRY(rf_footer_totals(dataset, &plain, totals, &known, error));
    if (!known)
        return RF_OK;
    uint32_t *sizes = copy_array(input, input->clusters.sizes, rows, sizeof *sizes);
    if (!sizes)
        return rf_out_of_memory(error);
    for (int64_t block = 0; block < rf_dataset_block_count(dataset); block++)
        share_rest(totals[block], sizes + starts[block], starts[block + 1] - starts[block]);
    input->clusters.sizes = sizes;
    return RF_OK;
}

static rf_status find_sizes(rf_input *input, const rf_work *work, rf_error *error)
{
    const rf_block_list *blocks = &input->blocks;
    rf_clusters *clusters = &input->clusters;
    int64_t *totals = rf_arena_alloc(
        &input->arena, (size_t)rf_dataset_block_count(input->dataset) + 1, sizeof *totals);
    if (!totals)
        return rf_out_of_memory(error);
    clusters->blocks = *blocks;
    bool known;
    RF_TRY(rf_footer_totals(input->dataset, &input->options, totals, &known, error));
    if (known) {
        clusters->blocks.totals = blocks->numbers ? blocks->totals : totals;
        return RF_OK;
    }
    RF_TRY(rf_find_sizes(input->dataset, &input->options, work, &clusters->sizes, error));
    RF_TRY(rf_check_sizes(input->dataset, input->options.loader->batching, clusters->sizes, error));
    RF_TRY(keep_room_of_lost(input, totals, error));
    if (!blocks->numbers)
        return RF_OK;
    uint32_t *sizes =
        rf_arena_alloc(&input->arena, (size_t)blocks->starts[blocks->count] + 1, sizeof *sizes);
    if (!sizes)
        return rf_out_of_memory(error);
    for (int64_t block = 0; block < blocks->count; block++)
        recall_block(input, block, clusters->sizes, sizes + blocks->starts[block]);
    clusters->sizes = sizes;
    return RF_OK;
}

static rf_status order_clusters(rf_input *input, rf_error *error)
{
    const rf_clusters *clusters = &input->clusters;
    const rf_block_list *blocks = &input->blocks;
    const int64_t units = clusters->unit_starts[clusters->count];
    const bool by_tokens = clusters->batching.kind == RF_PACK_CONCATENATE;
    int64_t *starts = rf_arena_alloc(&input->arena, (size_t)blocks->count + 2, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    int64_t count = 0;
    for (int64_t block = 1, total = 0; block <= blocks->count; block++) {
        total += blocks->totals[block - 1];
        const int64_t size = clusters->cluster_size;
        const int64_t unit = by_tokens ? total / clusters->batching.length / size * size : total;
        if (block % BLOCKS_BETWEEN_JUMPS == 0 && unit > starts[count] && unit < units)
            starts[++count] = unit;
    }
    starts[++count] = units;
    input->order.block_starts = input->order.file_starts = starts;
    input->order.block_count = input->order.file_count = count;
    return RF_OK;
}

static rf_status form_units(rf_input *input, const rf_work *work, rf_error *error)
{
    rf_clusters *clusters = &input->clusters;
    clusters->batching = *input->options.loader->batching;
    RF_TRY(find_sizes(input, work, error));
    if (input->settings.cluster_size == 0)
        rf_default_cluster_size(input, rf_clusters_load(clusters));
    clusters->cluster_size = input->settings.cluster_size;
    clusters->by_file = input->settings.by_file;
    RF_TRY(rf_clusters_find(clusters, work, &input->arena, error));
    input->blocks.totals = clusters->blocks.totals;
    return order_clusters(input, error);
}

/* ---- The order ---- */

static rf_status order_rows(rf_input *input, rf_error *error)
{
    const rf_block_list *blocks = &input->blocks;
    int64_t *files = rf_arena_alloc(&input->arena, (size_t)blocks->count + 1, sizeof *files);
    if (!files)
        return rf_out_of_memory(error);
    input->order = (rf_order){blocks->starts, blocks->count, .file_starts = files};
    for (int64_t block = 1; block <= blocks->count; block++)
        if (block == blocks->count || blocks->starts_file[block])
            files[++input->order.file_count] = blocks->starts[block];
    return RF_OK;
}

static rf_status complete_order(rf_input *input, rf_error *error)
{
    rf_order *order = &input->order;
    if (input->settings.window_size == 0)
        rf_default_window(input);
    order->shard_count = rf_max(1, input->settings.shards);
    int64_t *starts = rf_arena_alloc(&input->arena, (size_t)order->shard_count + 1, sizeof *starts);
    if (!starts)
        return rf_out_of_memory(error);
    rf_shard_starts(rf_order_size(order), order->shard_count, starts);
    order->shard_starts = starts;
    order->shuffle = input->options.loader->shuffle;
    order->seed = input->options.seed;
    order->window_size = input->settings.window_size;
    order->spread = input->settings.spread;
    order->aligned = input->settings.aligned;
    order->weight_starts = input->options.weight_starts;
    return RF_OK;
}

/* The order is settled by now, so it does not depend on this. */
static rf_status push_down(rf_input *input, rf_error *error)
{
    rf_program *rest;
    RF_TRY(rf_program_push_down(input->computation.program, input->costs->column_bytes,
                                &input->pushdown, &rest, error));
    if (rest) {
        rf_program_release(input->computation.program);
        input->computation.program = rest;
    }
    return RF_OK;
}

static rf_status set_program(rf_input *input, rf_error *error)
{
    const rf_input_options *options = &input->options;
    rf_program *row_stage, *batch_stage;
    RF_TRY(rf_program_split(rf_dataset_program(input->dataset), &row_stage, &batch_stage, error));
    rf_program_release(batch_stage);
    input->computation =
        (rf_computation){row_stage, options->type, options->dense, .skips = options->skips};
    if (rf_shuffles_windows(input))
        RF_TRY(push_down(input, error));
    input->program_key = rf_program_local_key(input->computation.program);
    const double rows = (double)input->blocks.starts[input->blocks.count];
    const double units = (double)rf_max(1, rf_order_size(&input->order));
    const double output_bytes = rows / units * (double)input->costs->output_bytes;
    input->unit_bytes =
        rf_max(options->loader->batching ? rf_decoded_unit_bytes(input, units)
                                         : rf_clamp(input->costs->row_bytes, 1, RF_GIB),
               output_bytes < RF_GIB ? (int64_t)output_bytes : RF_GIB);
    if (options->packed) /* Its segments and positions. */
        input->unit_bytes += input->clusters.batching.length * 2 * (int64_t)sizeof(int32_t);
    return RF_OK;
}

static rf_status build(rf_input *input, const rf_earlier_blocks *earlier, const rf_work *work,
                       rf_error *error)
{
    RF_TRY(rf_dataset_costs(input->dataset, &input->costs, error));
    RF_TRY(earlier ? match_blocks(input, earlier, error) : list_blocks(input, error));
    RF_TRY(input->options.loader->batching ? form_units(input, work, error)
                                           : order_rows(input, error));
    RF_TRY(complete_order(input, error));
    return set_program(input, error);
}

rf_status rf_input_open(const rf_dataset *dataset, const rf_input_options *options,
                        const rf_order_settings *settings, const rf_earlier_blocks *earlier,
                        const rf_work *work, rf_input **input, rf_error *error)
{
    rf_input *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    fresh->references = 1;
    fresh->options = *options;
    fresh->settings = *settings;
    fresh->dataset = rf_dataset_retain(dataset);
    const rf_status status = build(fresh, earlier, work, error);
    if (status == RF_OK)
        *input = fresh;
    else
        rf_input_release(fresh);
    return status;
}

rf_status rf_input_sized_clusters(const rf_input *input, const rf_clusters **clusters,
                                  rf_error *error)
{
    if (!input->clusters.sizes && !input->sized) {
        rf_input_options options = input->options;
        options.needs_sizes = true;
        const rf_earlier_blocks earlier = {input->blocks, input->block_ids};
        rf_input *sized, *none = NULL;
        RF_TRY(rf_input_open(input->dataset, &options, &input->settings,
                             input->blocks.numbers ? &earlier : NULL, NULL, &sized, error));
        if (!atomic_compare_exchange_strong(&((rf_input *)input)->sized, &none, sized))
            rf_input_release(sized);
    }
    *clusters = input->clusters.sizes ? &input->clusters : &atomic_load(&input->sized)->clusters;
    return RF_OK;
}
