#include "expr/join.h"

#include <stddef.h>
#include <string.h>

#include "column/take.h"
#include "expr/schedule.h"

enum { ALL_FIELDS = -1, PLACES_AHEAD = 24 };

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
    if (field_of(call->node) != ALL_FIELDS) {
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
        if (field_of(joined) == ALL_FIELDS || field_of(joined) == i)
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

static rf_status emit_gather(const rf_bind_context *context, const rf_join_table *table,
                             const rf_expr_node *places, int32_t field, const rf_expr_node **node)
{
    const rf_type *type = field == ALL_FIELDS ? table->type : table->type->fields[field].type;
    return emit(context, &table->gather, places, type, (settings){table->fingerprint, field}, node);
}

bool rf_is_joined_row(const rf_expr_node *node)
{
    return rf_is_joined(node) && field_of(node) == ALL_FIELDS;
}

rf_status rf_bind_joined_field(const rf_bind_context *context, const rf_expr_node *joined,
                               int32_t field, rf_bound_expr *result)
{
    return emit_gather(context, table_of(joined), joined->args[0], field, &result->node);
}

static rf_status check_key(const rf_join_table *table, const char *on, const rf_type *type,
                           rf_error *error)
{
    if (type->kind == RF_NULL || rf_keys_compare(type, table->key_type))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "cannot match %.200s (%s) with the key \"%.200s\" (%s). Cast one to the other's "
                   "type with select.",
                   on, rf_type_name(type).text, table->key_name,
                   rf_type_name(table->key_type).text);
}

/* `program` starts from the graph of its upstream, whose one output is the key. */
static rf_status add_outputs(rf_program *program, const rf_program *left, const char *into,
                             rf_error *error)
{
    const rf_join_table *table = program->joined;
    const rf_bind_context context = {&(rf_binder){.graph = &program->graph}, .error = error};
    rf_arena *arena = &program->graph.arena;
    const int32_t kept = left->output_type->field_count;
    const int32_t count = kept + (into ? 1 : table->type->field_count);
    rf_field *fields = rf_arena_alloc(arena, (size_t)count, sizeof *fields);
    const rf_expr_node *places, **nodes;
    program->output_nodes = nodes =
        (const rf_expr_node **)rf_arena_alloc(arena, (size_t)count, sizeof(void *));
    if (!fields || !nodes || (into && !(into = rf_arena_text(arena, into, strlen(into)))))
        return rf_out_of_memory(error);
    RF_TRY(emit(&context, &table->find, program->upstream->output_nodes[0], rf_type_of(RF_INT64),
                (settings){.fingerprint = table->fingerprint}, &places));
    for (int32_t i = 0; i < kept; i++) {
        fields[i] = left->output_type->fields[i];
        nodes[i] = left->output_nodes[i];
    }
    for (int32_t i = kept; i < count; i++) {
        const char *name = into ? into : table->type->fields[i - kept].name;
        if (rf_type_find(left->output_type, name) >= 0)
            return rf_fail(
                error, RF_INVALID, "the dataset already has a column \"%.200s\". %s", name,
                into ? "Give into another name."
                     : "Rename or drop one with select, or give a struct's name as into.");
        RF_TRY(emit_gather(&context, table, places, into ? ALL_FIELDS : i - kept, &nodes[i]));
        fields[i] = (rf_field){name, nodes[i]->type, true};
    }
    program->output_type = rf_type_struct(arena, fields, count);
    return program->output_type ? rf_schedule_steps(program, error) : rf_out_of_memory(error);
}

rf_status rf_program_join(const rf_scope *scope, rf_join_table *table, const char *on,
                          const char *into, rf_program **program, rf_error *error)
{
    const bool is_name = rf_type_find(scope->upstream->output_type, on) >= 0;
    rf_program *key, *made = NULL;
    RF_TRY(rf_program_compile(scope, &(rf_output){is_name ? on : "on", is_name ? NULL : on}, 1,
                              &key, error));
    rf_status status = check_key(table, on, rf_leaf_type(key->output_nodes[0]->type), error);
    if (status == RF_OK)
        status = rf_program_extend(key, &made, error);
    if (status == RF_OK) {
        made->joined = rf_join_table_retain(table);
        status = add_outputs(made, scope->upstream, into, error);
    }
    rf_program_release(key);
    if (status == RF_OK)
        *program = made;
    else
        rf_program_release(made);
    return status;
}
