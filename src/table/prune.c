/* What folders, row-group statistics and page indexes tell of a filter before rows are read.
 * A row group that its own bounds leave in doubt is cut wherever a page of one of the filter's
 * columns begins, and each stretch is judged by the bounds of the pages that it lies in. */
#include <string.h>

#include "io/file.h"
#include "parquet/page_index.h"
#include "table/files.h"
#include "table/projection.h"

/* Below this, a store gives the chunk about as fast as its index. */
enum { MIN_REMOTE_CHUNK = 256 << 10 };

/* One of the predicate's inputs, or a field of one that is a struct. */
typedef struct witness {
    const rf_type *type; /* As the predicate sees it. */
    rf_stored stored;
    bool is_field, has_chunk;
    rf_chunk chunk;
    rf_leaf_bounds current; /* What the input's rf_bounds point into. */
    rf_flat_value constant;
    rf_offset_index offsets;
    rf_column_index pages;
    int32_t page;
} witness;

typedef struct trial {
    const rf_program *predicate;
    int32_t count;
    witness *witnesses; /* The inputs, then the fields of each struct together. */
    rf_bounds *bounds;
    int64_t rows;
    rf_file file;
} trial;

/* A schema can ask for conversions that do not, such as from integers to strings. */
static bool keeps_order(const rf_type *from, const rf_type *to)
{
    if (rf_holds_bytes(from) || rf_holds_bytes(to))
        return rf_holds_bytes(from) && rf_holds_bytes(to);
    return to->kind != RF_BOOL;
}

/* A bound converts like a value. One that would be rounded says nothing, so the rows are read. */
static void widen(rf_bound *bound, const rf_type *from, const rf_type *to)
{
    bound->known = bound->known && keeps_order(from, to);
    if (!bound->known || bound->bytes)
        return;
    rf_column narrow = {0}, wide = {0};
    rf_error ignored;
    bound->known = rf_column_init(&narrow, from, &ignored) == RF_OK &&
                   rf_column_append_value(&narrow, bound->flat, bound->size, &ignored) == RF_OK &&
                   rf_cast_stored(&narrow, to, &wide, &ignored) == RF_OK && rf_is_flat(to) &&
                   (size_t)to->width <= sizeof bound->flat;
    if (bound->known) {
        bound->size = (size_t)to->width;
        memcpy(bound->flat, wide.values.data, bound->size);
    }
    rf_column_free(&wide);
    rf_column_free(&narrow);
}

static rf_bounds translate(witness *input, const rf_leaf_bounds *claimed)
{
    rf_leaf_bounds *ours = &input->current;
    *ours = *claimed;
    if (!rf_type_equal(input->stored.node->type, input->type)) {
        widen(&ours->min, input->stored.node->type, input->type);
        widen(&ours->max, input->stored.node->type, input->type);
        ours->may_have_nans |= rf_holds_bytes(input->stored.node->type);
    }
    return (rf_bounds){
        .min = ours->min.known ? rf_bound_value(&ours->min) : NULL,
        .max = ours->max.known ? rf_bound_value(&ours->max) : NULL,
        .min_size = ours->min.size,
        .max_size = ours->max.size,
        /* Writers differ on whether a null struct counts as a null of its fields. */
        .no_nulls = !ours->may_have_nulls && !input->is_field,
        .all_null = !ours->may_have_values,
        .no_nans = !ours->may_have_nans,
    };
}

static rf_status bound_group(witness *input, rf_bounds *bounds, rf_error *error)
{
    const rf_stored *stored = &input->stored;
    if (stored->constant && stored->constant->text) {
        const rf_slice value = rf_partition_value(stored->constant, input->type, &input->constant);
        *bounds = (rf_bounds){value.data, value.data,       value.size,
                              value.size, .no_nulls = true, .no_nans = !rf_is_float(input->type)};
    } else if (!stored->node || stored->node->type->kind == RF_NULL) {
        *bounds = (rf_bounds){.all_null = true};
    } else if (rf_is_flat(stored->node->type) || rf_is_bytes(stored->node->type)) {
        RF_TRY(rf_stored_chunk(stored, 0, &input->chunk, error));
        input->has_chunk = true;
        rf_leaf_bounds claimed;
        rf_chunk_bounds(stored->footer, &input->chunk, &claimed);
        *bounds = translate(input, &claimed);
    }
    return RF_OK;
}

static rf_status read_page_index(rf_input_file *source, witness *input, rf_error *error)
{
    const rf_chunk *chunk = &input->chunk;
    if (!input->has_chunk || chunk->column_index.size == 0 || chunk->data_pages == 1 ||
        (source->remote && chunk->pages.size < MIN_REMOTE_CHUNK))
        return RF_OK;
    RF_TRY(rf_offset_index_read(source, chunk, &input->offsets, error));
    if (input->offsets.count < 2)
        return RF_OK;
    return rf_column_index_read(source, input->stored.footer, chunk, &input->offsets, &input->pages,
                                error);
}

static rf_status prune_pages(trial *job, rf_candidates *candidates, rf_error *error)
{
    for (int64_t first = 0, end; first < job->rows; first = end) {
        end = job->rows;
        for (int32_t i = 0; i < job->count; i++) {
            witness *input = &job->witnesses[i];
            if (input->pages.count == 0)
                continue;
            const int32_t before = input->page;
            while (input->offsets.first_rows[input->page + 1] <= first)
                input->page++;
            end = rf_min(end, input->offsets.first_rows[input->page + 1]);
            if (first == 0 || input->page != before)
                job->bounds[i] = translate(input, &input->pages.pages[input->page]);
        }
        const rf_match match = rf_predicate_match(job->predicate, job->bounds);
        RF_TRY(rf_candidates_add(candidates, first, end - first, match, error));
    }
    return RF_OK;
}

static size_t count_witnesses(const rf_type *type)
{
    size_t count = 0;
    for (int32_t i = 0; type->kind == RF_STRUCT && i < type->field_count; i++)
        count += 1 + count_witnesses(type->fields[i].type);
    return count;
}

static void add_fields(trial *job, int32_t owner)
{
    const witness *whole = &job->witnesses[owner];
    const rf_schema_node *node = whole->stored.node;
    const bool stored = node && node->type->kind == RF_STRUCT;
    const bool alike = stored && rf_type_equal(node->type, whole->type);
    job->bounds[owner].fields = &job->bounds[job->count];
    for (int32_t i = 0; i < whole->type->field_count; i++) {
        const rf_field *field = &whole->type->fields[i];
        const int32_t found = alike ? i : stored ? rf_type_find(node->type, field->name) : -1;
        witness *part = &job->witnesses[job->count++];
        *part = (witness){.type = field->type, .stored = whole->stored, .is_field = true};
        part->stored.node = found >= 0 ? &node->children[found] : NULL;
    }
}

static rf_status prune(trial *job, const rf_files *files, int64_t group, rf_candidates *candidates,
                       rf_error *error)
{
    for (int32_t i = 0; i < job->count; i++) {
        witness *input = &job->witnesses[i];
        input->type = rf_program_input_type(job->predicate)->fields[i].type;
        input->stored = rf_files_locate(files, rf_program_input_fields(job->predicate)[i], group);
    }
    for (int32_t i = 0; i < job->count; i++) {
        RF_TRY(bound_group(&job->witnesses[i], &job->bounds[i], error));
        if (job->witnesses[i].type->kind == RF_STRUCT)
            add_fields(job, i);
    }
    const rf_match match = rf_predicate_match(job->predicate, job->bounds);
    if (match != RF_MATCH_SOME)
        return rf_candidates_add(candidates, 0, job->rows, match, error);
    for (int32_t i = 0; i < job->count; i++) {
        if (read_page_index(&job->file.source, &job->witnesses[i], error) != RF_OK)
            return rf_error_prefix(error, "%s", job->file.entry->path);
    }
    return prune_pages(job, candidates, error);
}

rf_status rf_files_prune(const rf_source *source, const rf_program *predicate, int64_t group,
                         rf_io *io, rf_candidates *candidates, rf_error *error)
{
    const rf_files *files = (const rf_files *)source;
    trial job = {.predicate = predicate,
                 .count = rf_program_input_type(predicate)->field_count,
                 .rows = rf_group_size(source, group)};
    const size_t room = count_witnesses(rf_program_input_type(predicate)) + 1;
    job.witnesses = rf_alloc(room, sizeof *job.witnesses);
    job.bounds = rf_alloc(room, sizeof *job.bounds);
    rf_file_init(&job.file, files->storage, &files->open[source->group_files[group]]->entry, io);
    const rf_status status = job.witnesses && job.bounds
                                 ? prune(&job, files, group, candidates, error)
                                 : rf_out_of_memory(error);
    rf_file_close(&job.file);
    for (int32_t i = 0; job.witnesses && i < job.count; i++) {
        rf_column_index_free(&job.witnesses[i].pages);
        rf_offset_index_free(&job.witnesses[i].offsets);
    }
    rf_free(job.witnesses);
    rf_free(job.bounds);
    return status;
}
