/* dense: Spark ML's vectors, and lists of one length, as a matrix. */
#include <inttypes.h>
#include <string.h>

#include "column/cast.h"
#include "column/dense.h"
#include "expr/bind_context.h"

/* The fields of a vector, and the values of the first. */
enum { KIND, SIZE, INDICES, VALUES };
enum { SPARSE, DENSE };

static rf_status bind_dense(rf_bind_context *context)
{
    rf_bound_expr *vector = &context->args[0];
    rf_arena *arena = rf_bind_arena(context);
    int64_t size;
    RF_TRY(rf_need_integer(context, 1, 0, RF_MAX_ROW_VALUES, &size));
    context->count = 1;
    if (!rf_is_spark_vector(rf_leaf_of(vector))) {
        if (!rf_is_sequence(vector->node->type))
            return rf_refuse(context, vector, "a Spark ML vector or a list");
        context->function = rf_find_function("dense list");
        const rf_type *item = rf_item_type(vector->node->type);
        return rf_emit(context, rf_type_fixed_list(arena, item, (int32_t)size), NULL, 0);
    }
    const rf_type *whole = rf_type_of(RF_INT32), *real = rf_type_of(RF_FLOAT64);
    const rf_field fields[] = {{"type", rf_type_of(RF_INT8), true},
                               {"size", whole, true},
                               {"indices", rf_type_list(arena, whole), true},
                               {"values", rf_type_list(arena, real), true}};
    const rf_type *usual = fields[INDICES].type && fields[VALUES].type
                               ? rf_type_struct(arena, fields, RF_COUNT_OF(fields))
                               : NULL;
    usual = usual ? rf_type_copy(arena, usual) : NULL;
    const rf_type *matrix = rf_type_fixed_list(arena, real, (int32_t)size);
    if (!usual || !matrix)
        return rf_out_of_memory(context->error);
    RF_TRY(rf_convert_items(context, vector, usual));
    return rf_emit_mapped(context, matrix, NULL, 0);
}

static rf_status refuse_size(int64_t wanted, int64_t found, rf_error *error)
{
    return rf_fail(error, RF_INVALID,
                   "dense needs %" PRId64 " values in each row, but one has %" PRId64 ".", wanted,
                   found);
}

static rf_status run_dense_list(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *list = call->args[0];
    for (int64_t row = 0; row < call->rows; row++) {
        const int64_t length = rf_first_item(list, row + 1) - rf_first_item(list, row);
        if (length != out->type->list_size && !rf_column_is_null(list, row)) {
            refuse_size(out->type->list_size, length, error);
            return rf_error_append(error, " For lists of several lengths, use pad.");
        }
    }
    rf_column_free(out);
    return rf_cast(list, call->node->type, out, error);
}

/* Writes a row of `cells`, which are valid zeros so far. */
static rf_status expand(const rf_column *fields, int64_t row, int64_t size, rf_column *cells,
                        rf_error *error)
{
    const rf_column *values = fields[VALUES].children, *indices = fields[INDICES].children;
    const int64_t *at = fields[VALUES].offsets.int64s + row, count = at[1] - at[0];
    const int64_t *index_at = fields[INDICES].offsets.int64s + row;
    const uint8_t kind = fields[KIND].values.data[row];
    if (rf_column_is_null(&fields[KIND], row) || kind > DENSE ||
        (kind == SPARSE &&
         (rf_column_is_null(&fields[SIZE], row) || index_at[1] - index_at[0] != count)))
        return rf_fail(error, RF_INVALID,
                       "dense got a vector that is neither dense (type 1) nor sparse (type 0, with "
                       "a size and an index for each value).");
    const int64_t own = kind == DENSE ? count : ((const int32_t *)fields[SIZE].values.data)[row];
    if (own != size)
        return refuse_size(size, own, error);
    for (int64_t i = 0; i < count; i++) {
        const int64_t index =
            kind == DENSE ? i : ((const int32_t *)indices->values.data)[index_at[0] + i];
        if (kind == SPARSE &&
            (index < 0 || index >= size || rf_column_is_null(indices, index_at[0] + i)))
            return rf_fail(error, RF_INVALID,
                           "dense got the index %s in a sparse vector of size %" PRId64 ".",
                           rf_value_show(indices, index_at[0] + i).text, size);
        cells->values.int64s[row * size + index] = values->values.int64s[at[0] + i];
        if (values->valid.data)
            cells->valid.data[row * size + index] = values->valid.data[at[0] + i];
    }
    return RF_OK;
}

static rf_status run_dense(const rf_call *call, rf_column *out, rf_error *error)
{
    const rf_column *fields = call->args[0]->children;
    const int64_t size = out->type->list_size;
    rf_column *cells = out->children;
    RF_TRY(rf_make_values(cells, call->rows * size, error));
    cells->length = call->rows * size;
    memset(cells->values.data, 0, (size_t)cells->length * sizeof(double));
    if (out->valid.data || fields[VALUES].children->valid.data)
        RF_TRY(rf_column_reserve_valid(cells, 0, error));
    for (int64_t row = 0; row < call->rows; row++) {
        if (rf_column_is_null(out, row))
            memset(cells->valid.data + row * size, 0, (size_t)size);
        else
            RF_TRY(expand(fields, row, size, cells, error));
    }
    return RF_OK;
}

const rf_function rf_vector_functions[] = {
    {"dense", {"v", "n"}, bind_dense, run_dense, 1, .passes_nulls = true},
    {"dense list", .run = run_dense_list},
    {0},
};
