/* An outline is a dataset without its rows: identity, costs, file names and blocks. A loader over
 * it makes the same order as one over the dataset. It comes over a network, so all is checked. */
#include <stdio.h>
#include <string.h>

#include "base/random.h"
#include "column/arrow.h"
#include "dataset/internal.h"
#include "dataset/serialize.h"

#define MAGIC "rowfeedO"

typedef struct outline_source {
    rf_source source;
    rf_costs costs;
    rf_arena arena;
} outline_source;

rf_status rf_dataset_outline(const rf_dataset *dataset, rf_bytes *outline, rf_error *error)
{
    const rf_costs *costs = NULL;
    RF_TRY(rf_dataset_costs(dataset, &costs, error));
    const rf_source *source = dataset->source;
    const rf_selection *selection = dataset->selection;
    rf_builder out = {0};
    rf_serialize_begin(&out, MAGIC);
    rf_serialize_int(&out, selection->identity.file_count);
    rf_serialize_int(&out, (int64_t)selection->identity.files_hash);
    rf_serialize_text(&out, selection->identity.where);
    rf_serialize_int(&out, (int64_t)selection->identity.kept_hash);
    rf_serialize_text(&out, selection->identity.table_version);
    rf_serialize_int(&out, (int64_t)source->footers_hash);
    rf_serialize_int(&out, rf_program_spans_batch(rf_dataset_program(dataset)));

    rf_serialize_int(&out, costs->row_bytes);
    rf_serialize_int(&out, costs->output_bytes);
    rf_serialize_int(&out, costs->scan_bytes);
    rf_serialize_int(&out, costs->paused_bytes);
    rf_serialize_int(&out, costs->seek_bytes);
    rf_serialize_int(&out, costs->encoded_bytes);

    const size_t file_count = source->group_files ? source->file_count : 0;
    rf_serialize_int(&out, (int64_t)file_count);
    for (size_t i = 0; i < file_count; i++)
        rf_serialize_text(&out, source->paths[i]);
    rf_serialize_int(&out, selection->block_count);
    for (int64_t block = 0; block < selection->block_count; block++) {
        rf_serialize_int(&out, rf_block_size(selection, block));
        rf_serialize_int(&out, (int64_t)selection->ids[block]);
        if (file_count > 0)
            rf_serialize_int(&out, source->group_files[selection->groups[block]]);
    }
    return rf_serialize_finish(&out, outline, error);
}

rf_status rf_dataset_check_for_readers(const rf_dataset *dataset, rf_error *error)
{
    if (dataset->source->spans_batch || rf_program_spans_batch(rf_dataset_program(dataset)))
        return rf_fail(error, RF_INVALID,
                       "pad and mask without a length need a whole batch, which readers "
                       "do not see. Give them a length, or pad in the loader's transform.");
    return RF_OK;
}

static void destroy(rf_source *source)
{
    rf_arena_free(&((outline_source *)source)->arena);
    rf_free(source);
}

/* The outputs are its source columns, and only their sum is known. */
static rf_status estimate(const rf_source *source, int32_t column, const int64_t *groups,
                          int64_t group_count, rf_column_cost *cost, rf_error *error)
{
    (void)column, (void)groups, (void)group_count, (void)error;
    const int64_t bytes = ((const outline_source *)source)->costs.output_bytes;
    *cost = (rf_column_cost){.row_bytes = bytes / rf_max(1, source->schema->field_count)};
    return RF_OK;
}

static rf_status refuse_place(const rf_source *source, const int32_t *columns, int32_t count,
                              rf_io *io, rf_source_scan **scan, rf_error *error)
{
    (void)source, (void)columns, (void)count, (void)io, (void)scan;
    return rf_fail(error, RF_INVALID,
                   "this dataset's rows are on its readers, and reach this process only through a "
                   "loader. Open it without readers to read them here.");
}

static const rf_source_functions functions = {
    .destroy = destroy, .estimate = estimate, .open_scan = refuse_place};

static const char *get_text(rf_deserializer *in, rf_arena *arena)
{
    const char *text = rf_deserialize_text(in);
    return rf_arena_text(arena, text, strlen(text));
}

static rf_status parse_files(rf_deserializer *in, outline_source *made, rf_error *error)
{
    made->source.file_count = rf_deserialize_count(in);
    const char **paths =
        (const char **)rf_arena_alloc(&made->arena, made->source.file_count + 1, sizeof *paths);
    if (!paths)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < made->source.file_count && !in->failed; i++) {
        paths[i] = get_text(in, &made->arena);
        if (!paths[i])
            return rf_out_of_memory(error);
    }
    made->source.paths = paths;
    return RF_OK;
}

static rf_status parse_blocks(rf_deserializer *in, outline_source *made, rf_error *error)
{
    rf_source *source = &made->source;
    const size_t count = rf_deserialize_count(in);
    int64_t *starts = rf_arena_alloc(&made->arena, count + 1, sizeof *starts);
    int64_t *files = rf_arena_alloc(&made->arena, count + 1, sizeof *files);
    uint64_t *ids = rf_arena_alloc(&made->arena, count + 1, sizeof *ids);
    if (!starts || !files || !ids)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        starts[i + 1] = starts[i] + rf_deserialize_int(in, 1, RF_MAX_ROWS - starts[i]);
        ids[i] = rf_deserialize_hash(in);
        if (source->file_count > 0)
            files[i] =
                rf_deserialize_int(in, i > 0 ? files[i - 1] : 0, (int64_t)source->file_count - 1);
    }
    source->group_count = (int64_t)count;
    source->group_starts = starts;
    source->group_ids = ids;
    source->group_files = source->file_count > 0 ? files : NULL;
    return RF_OK;
}

static rf_status parse(const rf_bytes *outline, const struct ArrowSchema *schema,
                       outline_source *made, rf_error *error)
{
    rf_source *source = &made->source;
    RF_TRY(rf_import_type(schema, &made->arena, &source->schema, error));
    if (source->schema->kind != RF_STRUCT)
        return rf_fail(error, RF_INVALID, "an outline's schema must be a struct.");
    rf_deserializer in = rf_deserialize_begin(outline, MAGIC);
    source->identity.file_count = rf_deserialize_int(&in, 0, INT64_MAX);
    source->identity.files_hash = rf_deserialize_hash(&in);
    source->identity.where = get_text(&in, &made->arena);
    source->identity.kept_hash = rf_deserialize_hash(&in);
    (void)snprintf(source->identity.table_version, sizeof source->identity.table_version, "%s",
                   rf_deserialize_text(&in));
    source->footers_hash = rf_deserialize_hash(&in);
    source->spans_batch = rf_deserialize_int(&in, 0, 1);
    if (!source->identity.where)
        return rf_out_of_memory(error);

    made->costs.row_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);
    made->costs.output_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);
    made->costs.scan_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);
    made->costs.paused_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);
    made->costs.seek_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);
    made->costs.encoded_bytes = rf_deserialize_int(&in, 0, RF_COST_LIMIT);

    RF_TRY(parse_files(&in, made, error));
    RF_TRY(parse_blocks(&in, made, error));
    if (in.failed || in.left.size > 0)
        return rf_fail(error, RF_DAMAGED,
                       "the dataset's outline is damaged, or from another version of rowfeed. Run "
                       "the same version on the readers and the trainers.");
    source->fingerprint = rf_hash_bytes(0, outline->data, outline->size);
    return RF_OK;
}

rf_status rf_dataset_from_outline(const rf_bytes *outline, const struct ArrowSchema *schema,
                                  rf_dataset **dataset, rf_error *error)
{
    outline_source *made = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    made->source.functions = &functions;
    made->source.references = 1;
    made->source.kind = RF_SOURCE_REMOTE;
    if (parse(outline, schema, made, error) != RF_OK) {
        destroy(&made->source);
        return error->status;
    }
    rf_dataset *outlined = NULL;
    RF_TRY(rf_dataset_over(&made->source, &outlined, error));
    if (rf_dataset_adopt_costs(outlined, &made->costs, error) != RF_OK) {
        rf_dataset_close(outlined);
        return error->status;
    }
    *dataset = outlined;
    return RF_OK;
}
