/* Where the files' types unify without loss, that is the column's type. Only where they do not is
 * more tried: unused fields and files of nulls lose their say, and integers become floats. So a
 * dataset that opens never changes its types because such a rule was added. */
#include "table/column_type.h"

#include <stdio.h>
#include <string.h>

#include "column/cast.h"
#include "table/projection.h"
#include "table/unify.h"

typedef struct agreement {
    rf_catalog *catalog;
    const rf_catalog_request *request;
    rf_catalog_column *column;
    const rf_use *use; /* Or NULL. */
    rf_field *field;
    bool is_given;               /* By the user or the table. */
    bool needs_projection;       /* Some file's fields are not simply the type's. */
    const char *witness;         /* The file that last changed the type... */
    const rf_type *witness_type; /* ...and the type that it has. */
    rf_error *error;
} agreement;

static const rf_table_file *file_of(const agreement *self, const rf_placement *placement)
{
    return self->request->files[self->catalog->schema_files[placement->schema]];
}

static const rf_field *stored_field(const agreement *self, const rf_placement *placement)
{
    return &file_of(self, placement)->footer->schema->type->fields[placement->field];
}

/* ---- Names that differ in case ---- */

/* The only field of a schema whose name differs from the column's in case alone, or NULL. */
static const rf_placement *find_twin(const agreement *self, size_t schema)
{
    const rf_catalog_column *columns = self->catalog->columns;
    const rf_placement *found = NULL;
    for (const rf_catalog_column *twin = &columns[self->column->next_twin]; twin != self->column;
         twin = &columns[twin->next_twin]) {
        const rf_placement *placement = rf_find_placement(twin, schema);
        if (placement && !placement->borrowed && (found || twin->problem))
            return NULL;
        found = placement && !placement->borrowed ? placement : found;
    }
    return found;
}

/* Whether an earlier column has taken all of this one's fields for its own. */
static bool is_absorbed(const agreement *self)
{
    const rf_catalog_column *columns = self->catalog->columns, *column = self->column;
    for (const rf_catalog_column *twin = &columns[column->next_twin]; twin != column;
         twin = &columns[twin->next_twin]) {
        size_t taken = 0;
        for (size_t i = 0; twin < column && i < column->placement_count; i++) {
            const rf_placement *theirs = rf_find_placement(twin, column->placements[i].schema);
            taken += theirs && theirs->borrowed;
        }
        if (taken > 0 && taken == column->placement_count)
            return true;
    }
    return false;
}

static rf_status warn_of_twin(const agreement *self, const rf_placement *twin)
{
    rf_error text;
    rf_error_set(&text, RF_INVALID,
                 "%s lacks column \"%s\", which is therefore null there, but has \"%s\". To read "
                 "the two as one column, leave out missing=\"null\".",
                 file_of(self, twin)->entry.path, self->column->name,
                 stored_field(self, twin)->name);
    self->catalog->warning =
        rf_arena_text(&self->catalog->arena, text.message, strlen(text.message));
    return self->catalog->warning ? RF_OK : rf_out_of_memory(self->error);
}

static rf_status borrow_from_twins(agreement *self)
{
    rf_catalog_column *column = self->column;
    if (&self->catalog->columns[column->next_twin] == column || column->in_partitions ||
        column->logged)
        return RF_OK;
    column->hidden = !self->is_given && is_absorbed(self);
    for (size_t schema = 0; schema < self->catalog->schema_count; schema++) {
        const rf_placement *twin =
            rf_find_placement(column, schema) ? NULL : find_twin(self, schema);
        if (!twin)
            continue;
        if (self->request->missing_as_null)
            return self->catalog->warning ? RF_OK : warn_of_twin(self, twin);
        const rf_schema_node *node = &file_of(self, twin)->footer->schema->columns[twin->field];
        RF_TRY(
            rf_add_placement(column, (rf_placement){schema, twin->field, node, true}, self->error));
    }
    return RF_OK;
}

/* ---- Files of nulls ---- */

static bool is_all_null(const rf_footer *footer, const rf_schema_node *node)
{
    if (node->type->kind == RF_UNREADABLE)
        return false;
    for (int32_t group = 0; group < footer->group_count; group++) {
        rf_chunk chunk;
        rf_error ignored;
        const int64_t rows = rf_group_rows(footer, group);
        if (rows == 0)
            continue;
        if (node->definition == 0 ||
            rf_footer_chunk(footer, group, node->first_leaf, &chunk, &ignored) != RF_OK)
            return false;
        const int64_t nulls = node->type->field_count == 0
                                  ? chunk.null_count
                                  : rf_chunk_level_count(&chunk, 0, node->definition - 1);
        if (nulls != rows)
            return false;
    }
    return true;
}

/* Reads nulls in place of each file's that has nothing else. Sets, for each schema, the first file
 * that still has a say, or NULL. */
static rf_status find_speakers(agreement *self, const rf_table_file ***speakers)
{
    const rf_catalog_request *request = self->request;
    rf_catalog *catalog = self->catalog;
    bool *is_null_in = rf_arena_alloc(&catalog->arena, request->file_count, sizeof(bool));
    *speakers = (const rf_table_file **)rf_arena_alloc(&catalog->arena, catalog->schema_count,
                                                       sizeof(void *));
    if (!is_null_in || !*speakers)
        return rf_out_of_memory(self->error);
    for (size_t i = request->file_count; i-- > 0;) {
        const rf_placement *placement = rf_find_placement(self->column, catalog->file_schemas[i]);
        const rf_footer *footer = request->files[i]->footer;
        is_null_in[i] =
            placement && is_all_null(footer, &footer->schema->columns[placement->field]);
        self->field->nullable |= is_null_in[i];
        if (placement && !is_null_in[i])
            (*speakers)[placement->schema] = request->files[i];
    }
    self->column->is_null_in = is_null_in;
    return RF_OK;
}

/* ---- The files' types ---- */

static rf_status refuse_conflict(const agreement *self, const char *path, const rf_type *type)
{
    const rf_type *lenient = NULL;
    RF_TRY(rf_unify_types(self->field->type, type, RF_UNIFY_MISSING | RF_UNIFY_FLOATS,
                          &self->catalog->arena, &lenient, self->error));
    return rf_fail(self->error, RF_INVALID, "%s: column \"%s\" is %s, but it is %s in %s. %s", path,
                   self->column->name, rf_type_name(type).text,
                   rf_type_name(self->witness_type).text, self->witness,
                   lenient ? "Pass missing=\"null\" to read the fields that a file lacks as null."
                           : "No type holds both without loss. Leave the column out, choose a type "
                             "with schema, or rewrite the files with one type.");
}

/* Widens the type to hold what a file has. */
static rf_status admit(agreement *self, const char *path, const rf_type *type, int rules)
{
    const rf_type *unified = NULL;
    rules |= self->request->missing_as_null ? RF_UNIFY_MISSING : 0;
    RF_TRY(rf_unify_types(self->field->type, type, rules, &self->catalog->arena, &unified,
                          self->error));
    if (!unified)
        return refuse_conflict(self, path, type);
    if (!self->witness_type || !rf_type_equal(unified, self->field->type)) {
        self->witness = path;
        self->witness_type = type;
    }
    self->field->type = unified;
    return RF_OK;
}

static rf_status unify_leniently(agreement *self)
{
    const rf_table_file **speakers = NULL;
    RF_TRY(find_speakers(self, &speakers));
    const rf_type *strict = self->field->type;
    self->field->type = rf_type_of(RF_NULL);
    self->witness_type = NULL;
    self->needs_projection = true;
    self->catalog->has_conflicts |= self->use || self->request->usage->all;
    for (size_t i = 0; i < self->column->placement_count; i++) {
        const rf_placement *placement = &self->column->placements[i];
        const rf_view view = {.use = self->request->usage->all ? NULL : self->use};
        rf_projection used;
        if (!speakers[placement->schema])
            continue;
        RF_TRY(rf_project(placement->node, view, &self->catalog->arena, &used, self->error));
        RF_TRY(admit(self, speakers[placement->schema]->entry.path, used.node->type,
                     RF_UNIFY_FLOATS | RF_UNIFY_CASE));
    }
    self->field->type = self->witness_type ? self->field->type : strict;
    return RF_OK;
}

static rf_status unify_files(agreement *self)
{
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < self->column->placement_count; i++) {
        const rf_placement *placement = &self->column->placements[i];
        status = admit(self, file_of(self, placement)->entry.path, placement->node->type, 0);
    }
    return status == RF_INVALID ? unify_leniently(self) : status;
}

/* ---- INT96 ---- */

static bool has_int96(const agreement *self)
{
    for (size_t i = 0; i < self->column->placement_count; i++) {
        const rf_placement *placement = &self->column->placements[i];
        const rf_leaf *leaves = file_of(self, placement)->footer->schema->leaves;
        for (int32_t k = 0; k < placement->node->leaf_count; k++)
            if (leaves[placement->node->first_leaf + k].conversion == RF_CONVERT_INT96)
                return true;
    }
    return false;
}

/* Nanoseconds end in 2262, so they are not used where a cast would drop them anyway. */
static rf_status coarsen(agreement *self, const rf_use *use, bool is_read_whole,
                         const rf_type **type)
{
    const rf_type *old = *type;
    if (!use || (old->field_count == 0 && (old->kind != RF_TIMESTAMP || old->unit != RF_NANOS)))
        return RF_OK;
    rf_type *made = rf_type_new(&self->catalog->arena, old);
    rf_field *fields =
        rf_arena_alloc(&self->catalog->arena, (size_t)old->field_count + 1, sizeof *fields);
    if (!made || !fields)
        return rf_out_of_memory(self->error);
    *type = made;
    made->fields = fields;
    for (int32_t i = 0; i < old->field_count; i++) {
        fields[i] = old->fields[i];
        const bool is_struct = old->kind == RF_STRUCT;
        RF_TRY(coarsen(self, is_struct ? rf_use_find(use, fields[i].name) : use,
                       is_read_whole || (is_struct && use->whole), &fields[i].type));
    }
    if (old->kind != RF_TIMESTAMP)
        return RF_OK;
    if ((!is_read_whole && !use->uncast) || (use->in_filter && self->request->filters_in_micros)) {
        made->unit = RF_MICROS;
        self->needs_projection = true;
    } else {
        self->catalog->filters_int96 |= use->in_filter;
    }
    return RF_OK;
}

/* ---- Projections ---- */

static rf_status refuse_type(const agreement *self, const char *path, const rf_type *stored)
{
    return rf_fail(self->error, RF_INVALID,
                   "%s: column \"%s\" is %s, which cannot be read as %s. Leave the column out, or "
                   "give it another type with schema.",
                   path, self->column->name, rf_type_name(stored).text,
                   rf_type_name(self->field->type).text);
}

/* The user's type for a table's column names the table's fields, so that is a second step. */
static rf_status project(agreement *self, rf_placement *placement)
{
    const rf_table_field *logged = self->column->logged;
    const char *path = file_of(self, placement)->entry.path;
    rf_arena *arena = &self->catalog->arena;
    rf_projection seen = {.node = placement->node};
    if (logged && logged->type)
        RF_TRY(rf_project(seen.node, (rf_view){logged->type, .field = logged}, arena, &seen,
                          self->error));
    if (seen.defaulted)
        return rf_fail(self->error, RF_UNSUPPORTED,
                       "%s: column \"%s\" lacks its field \"%s\", and defaults inside structs are "
                       "not supported. Leave the column out, or rewrite the table's old files.",
                       path, self->column->name, seen.defaulted);
    RF_TRY(rf_project(seen.node, (rf_view){.type = self->field->type}, arena, &seen, self->error));
    if (seen.lacking && self->is_given && !logged && !self->request->missing_as_null)
        return rf_fail(self->error, RF_NO_COLUMN,
                       "%s: column \"%s\" lacks the field \"%s\". Pass missing=\"null\" to read it "
                       "as null, or leave it out of schema.",
                       path, self->column->name, seen.lacking);
    placement->node = seen.node;
    return RF_OK;
}

static rf_status project_all(agreement *self)
{
    const rf_table_file **speakers = NULL;
    for (size_t i = 0; i < self->column->placement_count; i++) {
        rf_placement *placement = &self->column->placements[i];
        RF_TRY(project(self, placement));
        if (rf_can_cast(placement->node->type, self->field->type))
            continue;
        if (!speakers)
            RF_TRY(find_speakers(self, &speakers));
        if (speakers[placement->schema])
            return refuse_type(self, speakers[placement->schema]->entry.path,
                               stored_field(self, placement)->type);
    }
    return RF_OK;
}

/* ---- Files that do not store the column ---- */

static bool is_pandas_index(const agreement *self)
{
    char quoted[256];
    (void)snprintf(quoted, sizeof quoted, "\"%s\"", self->column->name);
    bool is_index = self->column->placement_count > 0 && !self->is_given;
    for (size_t i = 0; is_index && i < self->column->placement_count; i++)
        is_index = strstr(file_of(self, &self->column->placements[i])->footer->pandas_index,
                          quoted) != NULL;
    return is_index;
}

static rf_status refuse_missing(agreement *self, const char *lacking, const char *holder)
{
    self->column->hidden |= is_pandas_index(self);
    if (!holder)
        return rf_fail(self->error, RF_NO_COLUMN,
                       "schema names column \"%s\", which no file has. Correct the name, or pass "
                       "missing=\"null\" to read it as null.",
                       self->column->name);
    return rf_fail(
        self->error, RF_NO_COLUMN,
        "%s: column \"%s\" is missing, though %s has it. Pass missing=\"null\" to read it "
        "as null, or leave the column out.",
        lacking, self->column->name, holder);
}

/* Folders' values widen a stored type if they can, and are otherwise read as it. */
static rf_status admit_partitions(agreement *self, rf_kind kind, const char *path)
{
    const rf_type *stored = self->field->type;
    if (stored->kind == RF_NULL)
        RF_TRY(rf_key_kind(self->request->list, self->column->name, &kind, self->error));
    if (kind < RF_STRING && (rf_is_bytes(stored) || (kind == RF_NULL && stored->kind == RF_NULL)))
        kind = RF_STRING;
    const rf_status status = admit(self, path, rf_type_of(kind), 0);
    return status == RF_INVALID && rf_is_flat(stored) ? RF_OK : status;
}

static rf_whereabouts locate(const agreement *self, size_t place)
{
    return rf_catalog_find(self->catalog, self->request->files[place], place,
                           (int32_t)(self->column - self->catalog->columns));
}

static rf_status check_constants(const agreement *self)
{
    for (size_t i = 0; i < self->request->file_count; i++) {
        const rf_partition *constant = locate(self, i).constant;
        rf_flat_value room;
        if (constant && constant->text && !self->request->files[i]->is_empty &&
            !rf_partition_value(constant, self->field->type, &room).data)
            return rf_fail(
                self->error, RF_INVALID,
                "%s: column \"%s\" is %s, which cannot hold this file's value \"%.100s\". "
                "Give it another type with schema, or rename the folder.",
                self->request->files[i]->entry.path, self->column->name,
                rf_type_name(self->field->type).text, constant->text);
    }
    return RF_OK;
}

static rf_status fill_gaps(agreement *self)
{
    const rf_catalog_column *column = self->column;
    const char *lacking = NULL, *holder = NULL, *in_folder = NULL;
    rf_kind kind = RF_NULL;
    for (size_t i = 0; i < self->request->file_count; i++) {
        const rf_table_file *file = self->request->files[i];
        if (file->is_empty)
            continue;
        const rf_partition *constant = locate(self, i).constant;
        const bool has = constant || rf_find_placement(column, self->catalog->file_schemas[i]);
        const char **first = has ? &holder : &lacking;
        *first = *first ? *first : file->entry.path;
        if (constant && (!in_folder || rf_partition_kind(constant) > kind)) {
            in_folder = file->entry.path;
            kind = rf_partition_kind(constant);
        }
        /* With no folder in play, the first file of each sort tells all. */
        if (!column->in_partitions && holder && lacking)
            break;
    }
    const bool is_of_table =
        self->request->list->manifest && self->request->list->manifest->columns;
    self->field->nullable |= lacking || !column->logged;
    if (!self->is_given && (in_folder || column->placement_count == 0))
        RF_TRY(admit_partitions(self, kind, in_folder));
    if (in_folder)
        RF_TRY(check_constants(self));
    const bool is_named_alone = !holder && !column->logged && !column->in_partitions;
    if (self->request->missing_as_null || !(is_of_table ? is_named_alone : lacking != NULL))
        return RF_OK;
    return refuse_missing(self, lacking, holder);
}

/* ---- The whole ---- */

static rf_status check_readable(agreement *self)
{
    if (self->column->problem)
        return rf_fail(self->error, RF_INVALID, "%s", self->column->problem);
    if (self->field->type->kind == RF_UNREADABLE)
        return rf_fail(self->error, self->field->type->problem_status, "%s",
                       self->field->type->problem);
    for (size_t i = 0; i < self->column->placement_count; i++) {
        const rf_placement *placement = &self->column->placements[i];
        const rf_field *stored = stored_field(self, placement);
        if (stored->type->kind == RF_UNREADABLE)
            return rf_fail(self->error, stored->type->problem_status, "%s: %s",
                           file_of(self, placement)->entry.path, stored->type->problem);
        if (!self->column->logged)
            self->field->nullable |= stored->nullable || stored->type->kind == RF_NULL;
    }
    return RF_OK;
}

static rf_status agree(agreement *self)
{
    const rf_usage *usage = self->request->usage;
    if (!usage->all && !self->use && !self->column->in_partitions)
        return rf_fail(self->error, RF_NO_COLUMN, "column \"%s\" was not selected.",
                       self->column->name);
    RF_TRY(borrow_from_twins(self));
    RF_TRY(check_readable(self));
    if (!self->is_given)
        RF_TRY(unify_files(self));
    if (self->column->placement_count < self->catalog->schema_count ||
        self->column->placement_count == 0)
        RF_TRY(fill_gaps(self));
    if (!self->is_given && has_int96(self))
        RF_TRY(coarsen(self, self->use, usage->all, &self->field->type));
    return self->is_given || self->needs_projection ? project_all(self) : RF_OK;
}

rf_status rf_agree_on_type(rf_catalog *catalog, const rf_catalog_request *request, int32_t column,
                           rf_field *field, rf_error *error)
{
    agreement self = {catalog, request, &catalog->columns[column], .field = field, .error = error};
    const rf_table_field *logged = self.column->logged;
    const rf_type *given = field->type || !logged ? field->type : logged->type;
    self.use = rf_usage_find(request->usage, self.column->name);
    self.is_given = given != NULL;
    *field = (rf_field){self.column->name, given ? given : rf_type_of(RF_NULL),
                        logged && !logged->required};
    const rf_status status = agree(&self);
    if (status == RF_OK || status == RF_NO_MEMORY)
        return status;
    const rf_type unreadable = {
        .kind = RF_UNREADABLE,
        .problem = rf_arena_text(&catalog->arena, error->message, strlen(error->message)),
        .problem_status = status,
    };
    field->type = rf_type_new(&catalog->arena, &unreadable);
    return field->type && unreadable.problem ? RF_OK : rf_out_of_memory(error);
}
