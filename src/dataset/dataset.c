/* Putting datasets together from their three parts, and what they tell of themselves. */
#include <string.h>

#include "base/random.h"
#include "column/arrow.h"
#include "column/dense.h"
#include "dataset/internal.h"

rf_status rf_dataset_assemble(const rf_source *source, const rf_selection *selection,
                              rf_program *program, rf_dataset **dataset, rf_error *error)
{
    rf_dataset *made = rf_alloc(1, sizeof *made);
    if (!made) {
        rf_program_release(program);
        return rf_out_of_memory(error);
    }
    made->references = 1;
    made->source = rf_source_retain(source);
    made->selection = rf_selection_retain(selection);
    made->program = program;
    made->columns = rf_program_input_fields(program);
    *dataset = made;
    return RF_OK;
}

/* Takes `source` and `program`. */
static rf_status assemble_whole(rf_source *source, rf_program *program, rf_dataset **dataset,
                                rf_error *error)
{
    rf_selection *selection = NULL;
    rf_status status = rf_selection_whole(source, &selection, error);
    if (status == RF_OK)
        status = rf_dataset_assemble(source, selection, rf_program_retain(program), dataset, error);
    rf_selection_release(selection);
    rf_program_release(program);
    rf_source_release(source);
    return status;
}

rf_status rf_dataset_over(rf_source *source, rf_dataset **dataset, rf_error *error)
{
    rf_program *program = NULL;
    const rf_scope scope = {.source = source->schema};
    if (rf_program_compile(&scope, NULL, 0, &program, error) != RF_OK) {
        rf_source_release(source);
        return error->status;
    }
    return assemble_whole(source, program, dataset, error);
}

rf_status rf_dataset_with_program(const rf_dataset *dataset, rf_program *program,
                                  rf_dataset **result, rf_error *error)
{
    return rf_dataset_assemble(dataset->source, dataset->selection, program, result, error);
}

rf_status rf_dataset_over_copy(const rf_dataset *dataset, rf_source *copy, rf_dataset **result,
                               rf_error *error)
{
    rf_dataset *made = NULL;
    RF_TRY(assemble_whole(copy, rf_program_retain(dataset->program), &made, error));
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    made->columns = made->copy_columns = rf_alloc((size_t)count + 1, sizeof(int32_t));
    if (!made->columns) {
        rf_dataset_close(made);
        return rf_out_of_memory(error);
    }
    for (int32_t i = 0; i < count; i++)
        made->copy_columns[i] = i;
    *result = made;
    return RF_OK;
}

rf_status rf_dataset_check_sources(const rf_dataset *dataset, rf_error *error)
{
    const rf_source *source = dataset->source;
    const rf_selection *selection = dataset->selection;
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    for (int32_t i = 0; source->functions->check && i < count; i++)
        RF_TRY(source->functions->check(source, dataset->columns[i], selection->groups,
                                        selection->block_count, error));
    return RF_OK;
}

rf_dataset *rf_dataset_retain(const rf_dataset *dataset)
{
    rf_dataset *shared = (rf_dataset *)dataset;
    atomic_fetch_add(&shared->references, 1);
    return shared;
}

void rf_dataset_close(rf_dataset *dataset)
{
    if (!dataset || atomic_fetch_sub(&dataset->references, 1) > 1)
        return;
    for (rf_memo *memo = dataset->memos, *next; memo; memo = next) {
        next = memo->next;
        memo->free(memo);
    }
    rf_free(dataset->costs);
    rf_free(dataset->copy_columns);
    rf_program_release(dataset->program);
    rf_selection_release(dataset->selection);
    rf_source_release(dataset->source);
    rf_free(dataset);
}

int64_t rf_dataset_rows(const rf_dataset *dataset)
{
    return dataset->selection->starts[dataset->selection->block_count];
}

size_t rf_dataset_file_count(const rf_dataset *dataset)
{
    return dataset->source->file_count;
}

const char *rf_dataset_file(const rf_dataset *dataset, size_t index)
{
    return index < dataset->source->file_count ? dataset->source->paths[index] : NULL;
}

int64_t rf_dataset_bytes_read(const rf_dataset *dataset)
{
    return dataset->bytes_read;
}

rf_status rf_dataset_schema(const rf_dataset *dataset, rf_layout layout, struct ArrowSchema *schema,
                            rf_error *error)
{
    return rf_export_schema(rf_dataset_output_type(dataset), layout, schema, error);
}

rf_source_kind rf_dataset_source_kind(const rf_dataset *dataset)
{
    return dataset->source->kind;
}

const rf_identity *rf_dataset_identity(const rf_dataset *dataset)
{
    return &dataset->selection->identity;
}

uint64_t rf_dataset_fingerprint(const rf_dataset *dataset)
{
    const rf_identity *identity = rf_dataset_identity(dataset);
    uint64_t hash = rf_derive(dataset->source->fingerprint, identity->kept_hash);
    hash = rf_hash_bytes(hash, identity->where, strlen(identity->where));
    return rf_derive(hash, rf_program_fingerprint(dataset->program));
}

int64_t rf_dataset_block_count(const rf_dataset *dataset)
{
    return dataset->selection->block_count;
}

const int64_t *rf_dataset_block_starts(const rf_dataset *dataset)
{
    return dataset->selection->starts;
}

const uint64_t *rf_dataset_block_ids(const rf_dataset *dataset)
{
    return dataset->selection->ids;
}

int64_t rf_dataset_block_group(const rf_dataset *dataset, int64_t block)
{
    return dataset->selection->groups[block];
}

static const char *path_of_group(const rf_source *source, int64_t group)
{
    return source->group_files ? source->paths[source->group_files[group]] : NULL;
}

const char *rf_dataset_path_of(const rf_dataset *dataset, int64_t row)
{
    const rf_selection *selection = dataset->selection;
    if (row < 0 || row >= rf_dataset_rows(dataset))
        return NULL;
    const int64_t block = rf_find_run(selection->starts, selection->block_count, row);
    return path_of_group(dataset->source, selection->groups[block]);
}

void rf_dataset_source_rows(const rf_dataset *dataset, const int64_t *rows, int64_t count,
                            int64_t *source_rows)
{
    const rf_selection *selection = dataset->selection;
    const rf_source *source = dataset->source;
    if (rf_dataset_rows(dataset) == source->group_starts[source->group_count]) {
        if (count > 0)
            memmove(source_rows, rows, (size_t)count * sizeof *rows);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        const int64_t block = rf_find_run(selection->starts, selection->block_count, rows[i]);
        source_rows[i] =
            source->group_starts[selection->groups[block]] +
            rf_row_bitmap_select(&selection->kept[block], rows[i] - selection->starts[block]);
    }
}

const rf_type *rf_dataset_source_type(const rf_dataset *dataset)
{
    return rf_program_input_type(dataset->program);
}

const rf_type *rf_dataset_stored_type(const rf_dataset *dataset)
{
    return dataset->source->schema;
}

const int32_t *rf_dataset_stored_columns(const rf_dataset *dataset)
{
    return dataset->columns;
}

const rf_type *rf_dataset_output_type(const rf_dataset *dataset)
{
    return rf_program_output_type(dataset->program);
}

const rf_program *rf_dataset_program(const rf_dataset *dataset)
{
    return dataset->program;
}

static rf_status refuse_known_nulls(const rf_dataset *dataset, int32_t input, int32_t output,
                                    rf_error *error)
{
    const rf_source *source = dataset->source;
    const rf_selection *selection = dataset->selection;
    for (int64_t block = 0; block < selection->block_count; block++) {
        const int64_t group = selection->groups[block];
        if (selection->kept[block].bits ||
            !source->functions->has_nulls(source, dataset->columns[input], group))
            continue;
        const rf_field *field = &rf_dataset_output_type(dataset)->fields[output];
        const rf_status status = rf_refuse_nulls(field->name, field->type, error);
        const char *path = path_of_group(source, group);
        return path ? rf_error_prefix(error, "%s", path) : status;
    }
    return RF_OK;
}

rf_status rf_dataset_check_dense(const rf_dataset *dataset, rf_error *error)
{
    if (!dataset->source->functions->has_nulls)
        return RF_OK;
    const int32_t count = rf_dataset_source_type(dataset)->field_count;
    int32_t *nulled = rf_alloc((size_t)count + 1, sizeof *nulled);
    if (!nulled)
        return rf_out_of_memory(error);
    rf_status status = rf_program_trace_nulls(dataset->program, nulled, error);
    for (int32_t i = 0; status == RF_OK && i < count; i++) {
        if (nulled[i] >= 0)
            status = refuse_known_nulls(dataset, i, nulled[i], error);
    }
    rf_free(nulled);
    return status;
}
