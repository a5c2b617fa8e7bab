#include "batcher/batch.h"

#include <assert.h>
#include <string.h>

#include "base/math.h"
#include "column/arrow.h"
#include "reader/packing.h"

void rf_cut_batch_free(rf_cut_batch *batch)
{
    rf_column_free(&batch->table);
    rf_buffer_release(&batch->source);
    rf_buffer_release(&batch->offsets);
}

static void adopt_type(rf_column *column, const rf_type *type)
{
    assert(column->type->kind == type->kind && column->type->field_count == type->field_count);
    column->type = type;
    for (int32_t i = 0; i < type->field_count; i++)
        adopt_type(&column->children[i], type->fields[i].type);
}

void rf_cut_batch_adopt_type(rf_cut_batch *batch, const rf_type *type)
{
    if (batch->table.type != type)
        adopt_type(&batch->table, type);
}

static void nulls_to_zeros(rf_column *column)
{
    if (column->type->kind != RF_NULL)
        rf_buffer_release(&column->valid);
    if (column->values.data && !column->offsets.data)
        memset(column->values.data, 0, (size_t)(column->length * column->type->width));
    for (int32_t i = 0; i < column->type->field_count; i++)
        nulls_to_zeros(&column->children[i]);
}

rf_status rf_cut_batch_fill(rf_cut_batch *batch, const rf_column *filler, rf_error *error)
{
    if (filler->length == 0) {
        RF_TRY(rf_column_append_nulls(&batch->table, batch->lacking, error));
        nulls_to_zeros(&batch->table);
    }
    while (batch->table.length < batch->lacking)
        RF_TRY(rf_column_append(&batch->table, filler, 0, 1, error));
    return RF_OK;
}

/* Stands in for an array's private data, so that the members last as long as it does. */
typedef struct member_owner {
    rf_batch_members members;
    rf_buffer source, offsets, segments;
    void (*release)(struct ArrowArray *array);
    void *private_data;
} member_owner;

static void free_members(member_owner *owner)
{
    rf_buffer_release(&owner->source);
    rf_buffer_release(&owner->offsets);
    rf_buffer_release(&owner->segments);
    rf_free(owner);
}

static void release_with_members(struct ArrowArray *array)
{
    member_owner *owner = array->private_data;
    array->private_data = owner->private_data;
    array->release = owner->release;
    free_members(owner);
    array->release(array);
}

static rf_status find_segments(const rf_column *packed, member_owner *owner, rf_error *error)
{
    const int64_t count = owner->members.segment_count = rf_packed_segments(packed, NULL);
    RF_TRY(rf_buffer_reserve(&owner->segments, (size_t)(count + 1) * sizeof(int32_t), 0, error));
    int32_t *starts = (int32_t *)owner->segments.data;
    rf_packed_segments(packed, starts);
    owner->members.cu_seqlens = starts;
    for (int64_t i = 0; i < count; i++)
        owner->members.max_seqlen = rf_max(owner->members.max_seqlen, starts[i + 1] - starts[i]);
    return RF_OK;
}

rf_status rf_cut_batch_export(rf_cut_batch *batch, bool is_packed, rf_layout layout, rf_batch *out,
                              rf_error *error)
{
    if (!is_packed && !batch->source.data && !batch->offsets.data)
        return rf_export_column(&batch->table, layout, &out->array, error);
    member_owner *owner = rf_alloc(1, sizeof *owner);
    if (!owner)
        return rf_out_of_memory(error);
    *owner = (member_owner){.members = {.source = batch->source.int64s,
                                        .group_offsets = batch->offsets.int64s,
                                        .group_count = batch->group_count},
                            .source = batch->source,
                            .offsets = batch->offsets};
    batch->source = batch->offsets = (rf_buffer){0};
    if ((is_packed && find_segments(&batch->table, owner, error) != RF_OK) ||
        rf_export_column(&batch->table, layout, &out->array, error) != RF_OK) {
        free_members(owner);
        return error->status;
    }
    owner->release = out->array.release;
    owner->private_data = out->array.private_data;
    out->array.release = release_with_members;
    out->array.private_data = owner;
    out->members = &owner->members;
    return RF_OK;
}
