/* Any rows of a dataset in memory. Scattered rows are one cache miss a value, so the loops over
 * flat values are kept short enough for the processor to wait on many misses at once. */
#include <assert.h>
#include <string.h>

#include "column/take.h"
#include "dataset/internal.h"
#include "dataset/memory/memory_table.h"

enum {
    GATHER_ROWS = 1024, /* Rows are located this many at a time, once for all columns. */
    ROWS_AHEAD = 48,
    LONG_RUN = 8 /* From this mean length on, copying runs beats picking values. */
};

typedef struct gather_plan {
    int64_t count;
    int64_t rows[GATHER_ROWS];            /* Counted from the start of each row's batch... */
    const rf_column *fields[GATHER_ROWS]; /* ...whose columns these are. */
    int64_t span_count;
    rf_span spans[GATHER_ROWS];
    const rf_column *span_fields[GATHER_ROWS];
} gather_plan;

static void plan_rows(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                      gather_plan *plan)
{
    const rf_memory_table *memory = (const rf_memory_table *)dataset->source;
    rf_dataset_source_rows(dataset, rows, count, plan->rows);
    plan->count = count;
    plan->span_count = 0;
    for (int64_t i = 0; i < count; i++) {
        const rf_record_batch *batch =
            &memory->batches[rf_memory_table_batch_of(memory, plan->rows[i])];
        plan->rows[i] -= batch->first;
        plan->fields[i] = batch->table.children;
        if (i > 0 && plan->rows[i] == plan->rows[i - 1] + 1 &&
            plan->fields[i] == plan->fields[i - 1]) {
            plan->spans[plan->span_count - 1].count++;
            continue;
        }
        plan->span_fields[plan->span_count] = plan->fields[i];
        plan->spans[plan->span_count++] = (rf_span){.first = plan->rows[i], .count = 1};
    }
}

static inline const uint8_t *value_at(const gather_plan *plan, int32_t field, int64_t i,
                                      int64_t width)
{
    return plan->fields[i][field].values.data + plan->rows[i] * width;
}

static inline const uint8_t *validity_at(const gather_plan *plan, int32_t field, int64_t i)
{
    static const uint8_t present = 1;
    const uint8_t *valid = plan->fields[i][field].valid.data;
    return valid ? valid + plan->rows[i] : &present;
}

/* Inlined with a constant width, each copy is one load and one store. */
static inline __attribute__((always_inline)) void
pick_values(uint8_t *restrict out, const gather_plan *restrict plan, int32_t field, int64_t width)
{
    for (int64_t i = 0, count = plan->count; i < count; i++) {
        if (i + ROWS_AHEAD < count)
            __builtin_prefetch(value_at(plan, field, i + ROWS_AHEAD, width));
        memcpy(out + i * width, value_at(plan, field, i, width), (size_t)width);
    }
}

static void pick_validity(uint8_t *restrict out, const gather_plan *restrict plan, int32_t field)
{
    for (int64_t i = 0, count = plan->count; i < count; i++) {
        if (i + ROWS_AHEAD < count)
            __builtin_prefetch(validity_at(plan, field, i + ROWS_AHEAD));
        out[i] = *validity_at(plan, field, i);
    }
}

static bool may_have_nulls(const gather_plan *plan, int32_t field)
{
    for (int64_t i = 0; i < plan->count; i++) {
        if (plan->fields[i][field].valid.data)
            return true;
    }
    return false;
}

static bool is_word(const rf_type *type)
{
    const int32_t width = type->width;
    return rf_is_flat(type) && (width == 1 || width == 2 || width == 4 || width == 8);
}

static rf_status pick_words(rf_column *out, const gather_plan *plan, int32_t field, rf_error *error)
{
    if (may_have_nulls(plan, field))
        RF_TRY(rf_column_reserve_valid(out, plan->count, error));
    RF_TRY(rf_column_reserve(out, plan->count, error));
    if (out->valid.data)
        pick_validity(out->valid.data + out->length, plan, field);
    uint8_t *values = out->values.data + out->length * out->type->width;
    switch (out->type->width) {
    case 1:
        pick_values(values, plan, field, 1);
        break;
    case 2:
        pick_values(values, plan, field, 2);
        break;
    case 4:
        pick_values(values, plan, field, 4);
        break;
    default:
        pick_values(values, plan, field, 8);
    }
    out->length += plan->count;
    return RF_OK;
}

static rf_status gather_field(rf_column *out, gather_plan *plan, int32_t field, rf_error *error)
{
    if (is_word(out->type) && plan->span_count * LONG_RUN > plan->count)
        return pick_words(out, plan, field, error);
    for (int64_t i = 0; i < plan->span_count; i++)
        plan->spans[i].column = plan->span_fields[i] + field;
    return rf_gather(out, plan->spans, plan->span_count, error);
}

rf_status rf_gather_columns(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            int32_t first, int32_t end, rf_column *sources, rf_error *error)
{
    assert(dataset->source->kind == RF_SOURCE_MEMORY);
    for (int32_t column = first; column < end && count > GATHER_ROWS; column++)
        RF_TRY(rf_column_reserve(&sources->children[column], count, error));
    gather_plan *plan = rf_alloc_raw(sizeof *plan);
    rf_status status = plan ? RF_OK : rf_out_of_memory(error);
    for (int64_t done = 0; status == RF_OK && done < count; done += GATHER_ROWS) {
        plan_rows(dataset, rows + done, rf_min(GATHER_ROWS, count - done), plan);
        for (int32_t column = first; status == RF_OK && column < end; column++)
            status =
                gather_field(&sources->children[column], plan, dataset->columns[column], error);
    }
    rf_free(plan);
    return status;
}

rf_status rf_dataset_gather(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            rf_column *sources, rf_error *error)
{
    RF_TRY(rf_gather_columns(dataset, rows, count, 0, sources->type->field_count, sources, error));
    sources->length += count;
    return RF_OK;
}
