#include "table/projection.h"

#include <string.h>
#include <strings.h>

#include "base/utf8.h"
#include "column/cast.h"
#include "column/value.h"

int32_t rf_find_in_any_case(const rf_type *type, const char *name, int32_t guess)
{
    if (guess < type->field_count && strcmp(type->fields[guess].name, name) == 0)
        return guess;
    int32_t found = rf_type_find(type, name), others = 0;
    for (int32_t i = 0; (found < 0 || others > 0) && i < type->field_count; i++)
        if (strcasecmp(type->fields[i].name, name) == 0)
            found = others++ == 0 ? i : -1;
    return found;
}

static int32_t find_stored(const rf_schema_node *node, const rf_table_field *field, int32_t guess)
{
    const int32_t count = node->type->field_count;
    bool has_ids = false;
    for (int32_t i = 0; field->has_id && i < count; i++) {
        const rf_schema_node *child = &node->children[(guess + i) % count];
        if (child->has_id && child->id == field->id)
            return (guess + i) % count;
        has_ids |= child->has_id;
    }
    int32_t found = -1;
    for (size_t i = 0; !has_ids && found < 0 && i < field->stored_name_count; i++)
        found = rf_find_in_any_case(node->type, field->stored_names[i], guess);
    return found;
}

typedef struct projector {
    rf_arena *arena;
    rf_projection *result;
    rf_error *error;
} projector;

/* A node while its children are being chosen. */
typedef struct draft {
    const rf_schema_node *stored;
    rf_schema_node *children;
    rf_field *fields;
    int32_t count;
    bool differs;
} draft;

static rf_status project(projector *self, const rf_schema_node *node, rf_view view, bool by_place,
                         const rf_schema_node **out);

static rf_status add_child(projector *self, draft *parent, int32_t stored, const char *name,
                           rf_view view)
{
    const rf_schema_node *child = &parent->stored->children[stored], *projected = NULL;
    const rf_field *field = &parent->stored->type->fields[stored];
    RF_TRY(project(self, child, view, parent->stored->type->kind == RF_MAP, &projected));
    parent->differs |=
        projected != child || stored != parent->count || strcmp(name, field->name) != 0;
    parent->children[parent->count] = *projected;
    parent->fields[parent->count++] = (rf_field){name, projected->type, field->nullable};
    return RF_OK;
}

static rf_view view_of_field(rf_view view, int32_t i)
{
    return (rf_view){view.type->fields[i].type,
                     .field = view.field ? &view.field->children[i] : NULL};
}

static bool is_taken(const draft *parent, int32_t stored)
{
    const int32_t leaf = parent->stored->children[stored].first_leaf;
    for (int32_t i = 0; parent->differs && i < parent->count; i++)
        if (parent->children[i].first_leaf == leaf)
            return true;
    return !parent->differs && stored < parent->count;
}

static rf_status add_typed_fields(projector *self, draft *parent, rf_view view, bool by_place)
{
    const rf_type *type = parent->stored->type;
    for (int32_t i = 0; i < view.type->field_count; i++) {
        const char *name = view.type->fields[i].name;
        const rf_view inner = view_of_field(view, i);
        const int32_t stored = by_place      ? i
                               : inner.field ? find_stored(parent->stored, inner.field, i)
                                             : rf_find_in_any_case(type, name, i);
        /* A name in another case may be another field's very own. */
        const bool is_own =
            stored >= 0 && stored < type->field_count &&
            (by_place || inner.field || strcmp(type->fields[stored].name, name) == 0 ||
             rf_type_find(view.type, type->fields[stored].name) < 0);
        if (is_own && !is_taken(parent, stored)) {
            RF_TRY(add_child(self, parent, stored, name, inner));
            continue;
        }
        self->result->lacking = name;
        if (inner.field && inner.field->fallback)
            self->result->defaulted = name;
    }
    return RF_OK;
}

static rf_status add_used_fields(projector *self, draft *parent, const rf_use *owner)
{
    const rf_type *type = parent->stored->type;
    for (int32_t i = 0; i < type->field_count; i++) {
        const char *name = type->fields[i].name;
        const rf_use *use = rf_use_find(owner, name);
        for (const rf_use *other = owner->fields; other && !use; other = other->next)
            use = rf_find_in_any_case(type, other->name, i) == i ? other : NULL;
        if (use)
            RF_TRY(add_child(self, parent, i, use->name, (rf_view){.use = use}));
    }
    return RF_OK;
}

static rf_status add_children(projector *self, draft *parent, rf_view view, bool by_place)
{
    const rf_type *type = parent->stored->type;
    if (rf_holds_items(type))
        return add_child(self, parent, 0, type->fields[0].name,
                         view.type ? view_of_field(view, 0) : view);
    RF_TRY(view.type ? add_typed_fields(self, parent, view, by_place)
                     : add_used_fields(self, parent, view.use));
    /* Only a leaf tells which of the structs are null. A cast drops it again. */
    return parent->count > 0 ? RF_OK : add_child(self, parent, 0, "", (rf_view){0});
}

static rf_status retype_int96(projector *self, const rf_schema_node *node, const rf_type *type,
                              const rf_schema_node **out)
{
    rf_schema_node *made = rf_arena_alloc(self->arena, 1, sizeof *made);
    rf_leaf *leaf = rf_arena_alloc(self->arena, 1, sizeof *leaf);
    if (!made || !leaf)
        return rf_out_of_memory(self->error);
    *leaf = *node->leaf;
    *made = *node;
    made->type = leaf->type = type;
    made->leaf = leaf;
    *out = made;
    return RF_OK;
}

/* `by_place` is for a map's entries, whose fields are the key and the value by any name. */
static rf_status project(projector *self, const rf_schema_node *node, rf_view view, bool by_place,
                         const rf_schema_node **out)
{
    *out = node;
    const rf_type *type = node->type;
    if (view.type && view.type->kind == RF_TIMESTAMP && node->leaf &&
        node->leaf->conversion == RF_CONVERT_INT96 && !rf_type_equal(type, view.type))
        return retype_int96(self, node, view.type, out);
    const bool descends = view.type ? (rf_holds_items(type) ? rf_holds_items(view.type)
                                                            : type->kind == view.type->kind)
                                    : view.use && !view.use->whole && type->kind != RF_MAP;
    if (type->field_count == 0 || !descends)
        return RF_OK;
    const size_t room = (size_t)type->field_count;
    draft parent = {node, rf_arena_alloc(self->arena, room, sizeof(rf_schema_node)),
                    .fields = rf_arena_alloc(self->arena, room, sizeof(rf_field))};
    rf_schema_node *made = rf_arena_alloc(self->arena, 1, sizeof *made);
    rf_type *retyped = rf_type_new(self->arena, type);
    if (!parent.children || !parent.fields || !made || !retyped)
        return rf_out_of_memory(self->error);
    RF_TRY(add_children(self, &parent, view, by_place));
    if (!parent.differs && parent.count == type->field_count)
        return RF_OK;
    retyped->fields = parent.fields;
    retyped->field_count = parent.count;
    retyped->extension = NULL;
    *made = *node;
    made->type = retyped;
    made->children = parent.children;
    *out = made;
    return RF_OK;
}

rf_status rf_project(const rf_schema_node *node, rf_view view, rf_arena *arena,
                     rf_projection *projection, rf_error *error)
{
    *projection = (rf_projection){0};
    return project(&(projector){arena, projection, error}, node, view, false, &projection->node);
}

/* ---- Casting ---- */

static bool changes(const rf_column *from, int64_t row, const rf_type *to)
{
    enum { EXACT_BITS = 53 };
    if (to->kind == RF_FLOAT64 && from->type->kind == RF_INT64 &&
        (uint64_t)from->values.int64s[row] + (UINT64_C(1) << EXACT_BITS) <= UINT64_C(2)
                                                                                << EXACT_BITS)
        return false;
    const rf_value value = rf_value_at(from, row);
    rf_flat_value room;
    if (value.kind == RF_VALUE_BYTES)
        return !rf_is_utf8(value.bytes, value.size);
    return value.kind != RF_VALUE_NULL && rf_value_store(&value, to, room.bytes) != RF_EXACT;
}

static rf_status check_values(const rf_column *from, const rf_type *to, rf_error *error)
{
    const rf_type *type = from->type;
    for (int32_t i = 0; i < type->field_count; i++) {
        const int32_t field =
            type->kind == RF_STRUCT ? rf_find_in_any_case(to, type->fields[i].name, i) : 0;
        if (field >= 0 && rf_can_cast(type->fields[i].type, to->fields[field].type))
            RF_TRY(check_values(&from->children[i], to->fields[field].type, error));
    }
    const bool has_fractions = rf_is_float(type) || type->kind == RF_DECIMAL;
    const bool may_change =
        (rf_is_integer(type) && type->width == 8 && to->kind == RF_FLOAT64) ||
        (has_fractions && rf_is_integer(to)) ||
        (type->kind == RF_DECIMAL && to->kind == RF_DECIMAL && to->scale < type->scale) ||
        (rf_holds_bytes(type) && type->kind != RF_STRING && to->kind == RF_STRING);
    for (int64_t row = 0; may_change && row < from->length; row++)
        if (changes(from, row, to))
            return rf_fail(error, RF_INVALID,
                           "%s cannot hold the %s value %s exactly. Give the column another type "
                           "with schema, or rewrite the file.",
                           rf_type_name(to).text, rf_type_name(type).text,
                           rf_value_show(from, row).text);
    return RF_OK;
}

rf_status rf_cast_stored(const rf_column *from, const rf_type *to, rf_column *out, rf_error *error)
{
    RF_TRY(check_values(from, to, error));
    return rf_cast(from, to, out, error);
}
