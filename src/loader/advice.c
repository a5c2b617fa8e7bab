#include "loader/advice.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/warning.h"
#include "dataset/inspect/profile.h"
#include "loader/loader.h"
#include "reader/defaults.h"

#define LEAST_NOTICED_BYTES (64 * RF_KIB)
#define MOST_CONTIGUOUS_READS 3.0
#define MOST_SHARDED_READS 1.5
#define LEAST_MIXED_SHARE 0.9 /* Footers tell the number of runs only roughly. */

/* Each writes one warning about an input, or nothing. */
typedef void (*adviser)(const rf_input *input, const rf_sampling *sampling, rf_builder *text);

static int64_t greatest_common_divisor(int64_t a, int64_t b)
{
    return b == 0 ? a : greatest_common_divisor(b, a % b);
}

/* Without shards, a rank decodes every window that its run touches, and each stream of the window
 * starts in the middle of a block. */
static double contiguous_reads(const rf_input *input, int64_t ranks)
{
    const double units = (double)rf_order_size(&input->order);
    const double windows = ceil(units / (double)input->settings.window_size);
    if (rf_is_scattered(&input->options) || (input->order.shuffle && windows <= 1))
        return (double)ranks;
    const rf_costs *costs = input->costs;
    const double streams = input->order.shuffle ? (double)input->settings.spread : 1;
    const double starts = streams * (double)costs->scan_bytes / (double)costs->encoded_bytes;
    return fmin((double)ranks,
                1 + (double)(ranks - 1) * ((input->order.shuffle ? 1 / windows : 0) + starts));
}

static void advise_on_reading(const rf_input *input, const rf_sampling *sampling, rf_builder *text)
{
    const int64_t ranks = sampling->shape.world_size, shards = input->settings.shards;
    if (input->costs->encoded_bytes < LEAST_NOTICED_BYTES || rf_is_scattered(&input->options))
        return;
    if (shards == 0) {
        const double reads = contiguous_reads(input, ranks);
        if (reads > MOST_CONTIGUOUS_READS)
            rf_builder_print(
                text,
                "the %" PRId64 " ranks will together read the data about %.0f times in each "
                "epoch. Give global_batch_size instead of batch_size, so that each reads "
                "only its own shards.",
                ranks, reads);
        return;
    }
    const double reads =
        (double)(shards + ranks - greatest_common_divisor(shards, ranks)) / (double)shards;
    if (reads > MOST_SHARDED_READS && !sampling->mixed)
        rf_builder_print(
            text,
            "%" PRId64 " ranks share %" PRId64 " shards, so together they will read the data "
            "about %.1f times in each epoch. Start runs with shards set to a multiple of "
            "the number of ranks.",
            ranks, shards, reads);
}

static void advise_on_memory(const rf_input *input, const rf_sampling *sampling, rf_builder *text)
{
    const int64_t ranks = sampling->shape.world_size, shards = input->settings.shards;
    const int64_t held = rf_ceil_div(shards, ranks);
    const double bytes = (double)held * (double)input->costs->paused_bytes;
    if (held > rf_ceil_div(rf_auto_shards(input->options.loader), ranks) &&
        bytes > (double)rf_input_budget(input))
        rf_builder_print(
            text,
            "this rank holds %" PRId64 " of the %" PRId64 " shards, whose pages take about "
            "%.0f MiB, which is more than a window. It will decode some pages many times. "
            "Use more ranks or a larger window, or start runs with fewer shards.",
            held, shards, bytes / (double)RF_MIB);
}

/* A window meets a run at each stream's start, and one more for each run's length that it reads. */
static void advise_on_sorting(const rf_input *input, const rf_sampling *sampling, rf_builder *text)
{
    (void)sampling;
    const rf_order *order = &input->order;
    const int64_t units = rf_order_size(order);
    if (!order->shuffle || rf_is_scattered(&input->options) || order->window_size >= units)
        return;
    const int64_t streams = rf_ceil_div(order->spread, order->shard_count) * order->shard_count;
    const rf_type *columns = rf_dataset_source_type(input->dataset);
    for (int32_t i = 0; i < columns->field_count && text->size == 0; i++) {
        int64_t runs;
        rf_error ignored; /* Reading will report it. */
        if (rf_dataset_sorted_runs(input->dataset, i, &runs, &ignored) != RF_OK)
            return;
        const int64_t mixed = streams + rf_scale(runs, order->window_size, units);
        /* With a run for each unit, as of a group's key, no two units are alike. */
        if ((double)mixed < LEAST_MIXED_SHARE * (double)runs && 2 * runs <= units)
            rf_builder_print(
                text,
                "the data is sorted by \"%s\" into about %" PRId64 " runs, but the shuffle mixes "
                "only about %" PRId64 " of them at a time, so each batch holds few of its values. "
                "If the model depends on it, shuffle the files once with `rowfeed write --shuffle` "
                "or ds.write(folder, shuffle=True)%s.",
                columns->fields[i].name, runs, mixed,
                input->settings.shards == 0 && input->costs->paused_bytes < input->costs->scan_bytes
                    ? ", or give global_batch_size, which mixes long rows more widely"
                    : "");
    }
}

static const adviser advisers[] = {advise_on_sorting, advise_on_reading, advise_on_memory};

/* About the first input that the adviser has something to say of. */
static rf_builder ask(const rf_plan *plan, adviser advise)
{
    rf_builder text = {0};
    for (const rf_link_plan *link = plan->links; link < plan->links + plan->config->link_count;
         link++)
        for (size_t i = 0; text.size == 0 && i < link->link->source_count; i++)
            if (link->sampling.weights[i] > 0 &&
                rf_order_size(&link->sources[i].input->order) > 0 &&
                rf_dataset_source_kind(link->sources[i].input->dataset) != RF_SOURCE_MEMORY)
                advise(link->sources[i].input, &link->sampling, &text);
    return text;
}

void rf_give_advice(const rf_plan *plan)
{
    for (size_t i = 0; plan->part == 0 && i < RF_COUNT_OF(advisers); i++) {
        rf_builder text = ask(plan, advisers[i]);
        if (text.size > 0 && !text.failed)
            rf_warn("%s", text.data);
        rf_builder_free(&text);
    }
}

rf_status rf_loader_advice(rf_loader *loader, rf_bytes *json, rf_error *error)
{
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    rf_builder list = {0};
    rf_builder_print(&list, "[");
    for (size_t i = 0; i < RF_COUNT_OF(advisers); i++) {
        rf_builder text = ask(at.plan, advisers[i]);
        if (text.size > 0) {
            rf_builder_print(&list, "%s", list.size > 1 ? "," : "");
            rf_json_add_string(&list, text.data, text.size);
        }
        list.failed |= text.failed;
        rf_builder_free(&text);
    }
    rf_builder_print(&list, "]");
    rf_plan_release(at.plan);
    return rf_builder_finish(&list, json, error);
}
