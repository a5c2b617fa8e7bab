/* How full a batching's units are, worked out from the rows' sizes. */
#include <math.h>

#include "base/json_writer.h"
#include "loader/loader.h"

typedef struct fill {
    double used;   /* Tokens, or the sum of the rows' sizes. */
    double padded; /* Under a budget: each batch's rows times its largest size. */
} fill;

static void add_unit(fill *total, const rf_clusters *clusters, const rf_cluster_rows *rows,
                     const rf_piece *piece, const rf_piece *end)
{
    double largest = 0, count = 0;
    for (; piece < end; piece++) {
        count += piece->count;
        for (uint32_t i = 0; clusters->batching.kind == RF_BUDGET && i < piece->count; i++) {
            const double size = rf_size_to_number(rows->sizes[piece->row + i]);
            total->used += size;
            largest = fmax(largest, size);
        }
    }
    total->used += clusters->batching.kind == RF_BUDGET ? 0 : count;
    total->padded += count * largest;
}

static rf_status add_clusters(const rf_input *input, int64_t epoch, fill *total, rf_error *error)
{
    const rf_clusters *clusters = &input->clusters;
    if (clusters->batching.kind == RF_PACK_CONCATENATE) { /* It may not know each row's size. */
        total->used = (double)clusters->token_starts[clusters->blocks.count];
        return RF_OK;
    }
    rf_status status = RF_OK;
    for (int64_t i = 0; status == RF_OK && i < clusters->count; i++) {
        const rf_cluster_rows rows = rf_cluster_rows_of(clusters, i);
        rf_arrangement units = {0};
        status = rf_arrange(clusters, i, &rows, rf_input_cluster_key(input, epoch), &units, error);
        for (int64_t unit = 0; status == RF_OK && unit < units.unit_count; unit++)
            add_unit(total, clusters, &rows, units.pieces + units.unit_starts[unit],
                     units.pieces + units.unit_starts[unit + 1]);
        rf_arrangement_free(&units);
    }
    return status;
}

static rf_status describe(const rf_input *input, int64_t epoch, rf_json_writer *json,
                          rf_error *error)
{
    const rf_batching *batching = &input->clusters.batching;
    const int64_t units = rf_order_size(&input->order);
    rf_json_open(json, NULL, '{');
    rf_json_integer(json, "units", units);
    if (units > 0 && (rf_is_pack(batching) || batching->kind == RF_BUDGET)) {
        fill total = {0};
        RF_TRY(add_clusters(input, epoch, &total, error));
        const double room =
            (double)units * (rf_is_pack(batching) ? (double)batching->length : batching->limit);
        const double padded = rf_is_pack(batching) ? room : total.padded;
        rf_json_number(json, "size", total.used);
        rf_json_number(json, "fill", total.used / room);
        rf_json_number(json, "padding", padded > 0 ? 1 - total.used / padded : 0);
    }
    rf_json_close(json, '}');
    return RF_OK;
}

rf_status rf_loader_fill(rf_loader *loader, rf_bytes *json, rf_error *error)
{
    rf_bookmark at;
    RF_TRY(rf_loader_settled(loader, &at, error));
    rf_json_writer out = {0};
    rf_status status = RF_OK;
    if (loader->config.chained || loader->config.links->mixed)
        status = rf_fail(error, RF_INVALID, "a mix has no one fill. Ask about each source.");
    else
        status = describe(at.plan->links->sources->input, at.mark.epoch, &out, error);
    rf_plan_release(at.plan);
    if (status == RF_OK)
        return rf_builder_finish(&out.text, json, error);
    rf_builder_free(&out.text);
    return status;
}
