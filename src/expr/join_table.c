#include "expr/join_table.h"

#include <stdatomic.h>
#include <stddef.h>
#include <string.h>

#include "column/take.h"

enum { PLACES_AHEAD = 24 };

typedef struct settings {
    uint64_t fingerprint;
    int64_t field;
} settings;

static const rf_join_table *table_at(const rf_function *function, size_t offset)
{
    return (const rf_join_table *)((const char *)function - offset);
}

static const rf_join_table *table_of(const rf_expr_node *joined)
{
    return table_at(joined->function, offsetof(rf_join_table, gather));
}

static int64_t field_of(const rf_expr_node *joined)
{
    return ((const settings *)joined->settings)->field;
}

/* ---- Running ---- */

static rf_status run_find(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_join_table *table = table_at(call->node->function, offsetof(rf_join_table, find));
    RF_TRY(rf_make_values(out, call->rows, error));
    rf_key_index_find(&table->index, call->args[0], out->values.int64s);
    return RF_OK;
}

/* One column of a table, and the places that are wanted of it. */
typedef struct gathering {
    const rf_key_index *index;
    const rf_column *const *batches;
    const int64_t *places;
    int64_t count;
} gathering;

static inline const uint8_t *value_at(const gathering *job, int64_t place, size_t width)
{
    return job->batches[rf_place_batch(job->index, place)]->values.data +
           (size_t)rf_place_row(job->index, place) * width;
}

/* Inlined with a constant width, each copy is one load and one store. */
static inline __attribute__((always_inline)) void pick_values(const gathering job, size_t width,
                                                              uint8_t *restrict out)
{
    for (int64_t i = 0; i < job.count; i++) {
        if (i + PLACES_AHEAD < job.count)
            __builtin_prefetch(value_at(&job, rf_max(job.places[i + PLACES_AHEAD], 0), width));
        memcpy(out + (size_t)i * width, value_at(&job, rf_max(job.places[i], 0), width), width);
    }
}

static rf_status gather_flat(const gathering *job, rf_column *out, rf_error *error)
{
    RF_TRY(rf_make_values(out, job->count, error));
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)job->count, 0, error));
    if (out->type->width == 8)
        pick_values(*job, 8, out->values.data);
    else if (out->type->width == 4)
        pick_values(*job, 4, out->values.data);
    else
        pick_values(*job, (size_t)out->type->width, out->values.data);
    for (int64_t i = 0; i < job->count; i++) {
        const int64_t place = job->places[i];
        out->valid.data[i] =
            place >= 0 && !rf_column_is_null(job->batches[rf_place_batch(job->index, place)],
                                             rf_place_row(job->index, place));
    }
    out->length = job->count;
    if (rf_column_null_count(out) == 0)
        rf_buffer_release(&out->valid);
    return RF_OK;
}

static rf_status gather_column(const gathering *job, rf_column *out, rf_error *error)
{
    if (job->index->batch_count == 0)
        return rf_column_append_nulls(out, job->count, error);
    if (rf_is_flat(out->type) && out->type->width > 0)
        return gather_flat(job, out, error);
    rf_buffer room = {0};
    rf_column null = {0};
    RF_TRY(rf_buffer_reserve(&room, (size_t)job->count * sizeof(rf_span), 0, error));
    rf_span *spans = (rf_span *)room.data;
    rf_status status = rf_column_init(&null, out->type, error);
    for (int64_t i = 0; status == RF_OK && i < job->count; i++) {
        const int64_t place = job->places[i];
        spans[i] = place < 0 ? (rf_span){&null, 0, 1}
                             : (rf_span){job->batches[rf_place_batch(job->index, place)],
                                         rf_place_row(job->index, place), 1};
        if (place < 0 && null.length == 0)
            status = rf_column_append_nulls(&null, 1, error);
    }
    if (status == RF_OK)
        status = rf_gather(out, spans, job->count, error);
    rf_column_free(&null);
    rf_buffer_release(&room);
    return status;
}

static rf_status run_gather(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_join_table *table = table_of(call->node);
    gathering job = {&table->index, NULL, call->args[0]->values.int64s, call->rows};
    if (field_of(call->node) != RF_ALL_FIELDS) {
        job.batches = table->columns[field_of(call->node)];
        return gather_column(&job, out, error);
    }
    RF_TRY(rf_buffer_reserve(&out->valid, (size_t)call->rows, 0, error));
    for (int64_t row = 0; row < call->rows; row++)
        out->valid.data[row] = job.places[row] >= 0;
    for (int32_t i = 0; i < table->type->field_count; i++) {
        job.batches = table->columns[i];
        RF_TRY(gather_column(&job, &out->children[i], error));
    }
    return RF_OK;
}

/* ---- The table ---- */

void rf_join_table_init(rf_join_table *table, void (*destroy)(rf_join_table *))
{
    table->references = 1;
    table->destroy = destroy;
    table->find =
        (rf_function){"the joined row", .run = run_find, .mapped = 1, .never_fails = true};
    table->gather = (rf_function){"the joined column", .run = run_gather, .mapped = 1};
}

rf_join_table *rf_join_table_retain(rf_join_table *table)
{
    atomic_fetch_add(&table->references, 1);
    return table;
}

void rf_join_table_release(rf_join_table *table)
{
    if (table && atomic_fetch_sub(&table->references, 1) == 1)
        table->destroy(table);
}

bool rf_is_joined(const rf_expr_node *node)
{
    return node->function && node->function->run == run_gather;
}

int64_t rf_joined_bytes(const rf_expr_node *joined)
{
    int64_t bytes = 0;
    for (int32_t i = 0; i < table_of(joined)->type->field_count; i++)
        if (field_of(joined) == RF_ALL_FIELDS || field_of(joined) == i)
            bytes += table_of(joined)->row_bytes[i];
    return bytes;
}

/* ---- Binding ---- */

static rf_status emit(const rf_bind_context *outer, const rf_function *function,
                      const rf_expr_node *arg, const rf_type *type, settings which,
                      const rf_expr_node **node)
{
    rf_bind_context context = {
        outer->binder, outer->error, function, "join", &(rf_bound_expr){.node = arg}, .count = 1};
    RF_TRY(rf_emit_mapped(&context, type, &which, sizeof which));
    *node = context.result.node;
    return RF_OK;
}

rf_status rf_emit_join_find(const rf_bind_context *context, const rf_join_table *table,
                            const rf_expr_node *keys, const rf_expr_node **places)
{
    return emit(context, &table->find, keys, rf_type_of(RF_INT64),
                (settings){.fingerprint = table->fingerprint}, places);
}

rf_status rf_emit_join_gather(const rf_bind_context *context, const rf_join_table *table,
                              const rf_expr_node *places, int32_t field, const rf_expr_node **node)
{
    const rf_type *type = field == RF_ALL_FIELDS ? table->type : table->type->fields[field].type;
    return emit(context, &table->gather, places, type, (settings){table->fingerprint, field}, node);
}

bool rf_is_joined_row(const rf_expr_node *node)
{
    return rf_is_joined(node) && field_of(node) == RF_ALL_FIELDS;
}

rf_status rf_bind_joined_field(const rf_bind_context *context, const rf_expr_node *joined,
                               int32_t field, rf_bound_expr *result)
{
    return rf_emit_join_gather(context, table_of(joined), joined->args[0], field, &result->node);
}
