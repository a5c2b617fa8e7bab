/* Elements come depth first. A first pass, without recursion, finds each top-level column's
 * elements and leaves; a second builds the column, and may give up on that column alone.
 *
 * An element is a field, whose repetition wraps a value: optional adds a definition level, and
 * repeated makes a list. Inside a LIST or MAP group the repeated element is that group's list, and
 * is either the item's value or a mere wrapper of the item's field. */
#include "parquet/schema_tree.h"

#include <stdio.h>
#include <string.h>

#include "base/math.h"
#include "parquet/element.h"

enum {
    MAX_ELEMENTS = 4000000,
    MAX_FIXED_ITEMS = 1 << 24, /* In a row. A longer fixed list is read as a list. */
    MAX_PATH = 200
};

typedef struct builder {
    rf_arena *arena;
    rf_slice hints;
    const rf_element *next;
    rf_leaf *leaves;
    int32_t next_leaf;
    rf_error *error;
} builder;

/* Where a value lies, and where its results go. */
typedef struct place {
    rf_field *field;
    rf_schema_node *node;
    rf_hint hint;
    const char *path;
    int depth;
    int64_t fixed_items; /* The product of the fixed lists above. */
} place;

static rf_status build_field(builder *build, place at);
static rf_status build_value(builder *build, const rf_element *element, const place *at);

static bool is_leaf(const rf_element *element)
{
    return element->child_count == 0 && element->physical >= 0;
}

static rf_status name_field(builder *build, const rf_element *element, place *at)
{
    at->field->name = rf_clean_text(build->arena, element->name);
    if (!at->field->name)
        return rf_out_of_memory(build->error);
    if (!at->path) {
        at->path = at->field->name;
        return RF_OK;
    }
    if (strnlen(at->path, MAX_PATH) + 1 + element->name.size >= MAX_PATH)
        return RF_OK; /* The parent's path will do for messages. */
    char path[MAX_PATH];
    const int length = snprintf(path, sizeof path, "%s.%s", at->path, at->field->name);
    at->path = rf_arena_text(build->arena, path, (size_t)length);
    return at->path ? RF_OK : rf_out_of_memory(build->error);
}

/* Gives `at` a nested type with `count` children, and returns the first child's place. */
static rf_status nest(builder *build, const place *at, rf_type like, int32_t count, place *child)
{
    if (at->depth >= RF_MAX_FILE_NESTING)
        return rf_fail(build->error, RF_UNSUPPORTED,
                       "is nested more than %d levels deep, which is rowfeed's limit.",
                       RF_MAX_FILE_NESTING);
    rf_field *fields = rf_arena_alloc(build->arena, (size_t)count, sizeof *fields);
    rf_schema_node *nodes = rf_arena_alloc(build->arena, (size_t)count, sizeof *nodes);
    like.field_count = count;
    like.fields = fields;
    at->field->type = at->node->type = rf_type_new(build->arena, &like);
    if (!fields || !nodes || !at->node->type)
        return rf_out_of_memory(build->error);
    at->node->children = nodes;
    for (int32_t i = 0; i < count; i++) {
        nodes[i] = (rf_schema_node){.slot_definition = at->node->slot_definition,
                                    .definition = at->node->definition,
                                    .repetition = at->node->repetition};
    }
    *child = (place){fields, nodes, .path = at->path, at->depth + 1, at->fixed_items};
    return RF_OK;
}

static rf_status nest_list(builder *build, const place *at, rf_kind kind, place *item)
{
    const rf_hint *hint = &at->hint;
    rf_type like = {.kind = kind};
    if (kind == RF_LIST && hint->kind == RF_ARROW_FIXED_LIST && hint->parameter >= 0 &&
        hint->parameter * at->fixed_items <= MAX_FIXED_ITEMS)
        like = (rf_type){.kind = RF_FIXED_LIST, .list_size = hint->parameter};
    else if (kind == RF_LIST)
        like.large = hint->kind == RF_ARROW_LARGE_LIST || hint->kind == RF_ARROW_LARGE_LIST_VIEW;
    RF_TRY(nest(build, at, like, 1, item));
    item->node->slot_definition = ++item->node->definition;
    item->node->repetition++;
    item->fixed_items *= rf_max(like.list_size, 1);
    if (hint->kind != RF_ARROW_STRUCT)
        item->hint = rf_hint_child(build->hints, hint, 0);
    return RF_OK;
}

/* A stale Arrow schema may describe other columns, so names must agree, except in a map. */
static rf_hint field_hint(const builder *build, const rf_hint *parent, int32_t index, bool by_name)
{
    const rf_hint hint = rf_hint_child(build->hints, parent, (uint32_t)index);
    const bool fits = parent->kind == RF_ARROW_STRUCT &&
                      (!by_name || hint.name_hash == rf_hint_hash(build->next->name));
    return fits ? hint : (rf_hint){0};
}

static rf_status build_struct(builder *build, const rf_element *group, const place *at, bool in_map)
{
    if (group->child_count == 0)
        return rf_fail(build->error, RF_UNSUPPORTED,
                       "has a struct with no fields, of which Parquet stores nothing.");
    place child;
    RF_TRY(nest(build, at, (rf_type){.kind = RF_STRUCT}, group->child_count, &child));
    rf_field *first = child.field;
    for (int32_t i = 0; i < group->child_count; i++, child.field++, child.node++) {
        child.hint = field_hint(build, &at->hint, i, !in_map);
        RF_TRY(build_field(build, child));
    }
    if (in_map) /* Presto and Hive declared keys optional. Arrow has no such map. */
        first->nullable = false;
    return RF_OK;
}

static bool is_named(rf_slice name, rf_slice stem, const char *suffix)
{
    const size_t length = strlen(suffix);
    return name.size == stem.size + length &&
           (stem.size == 0 || memcmp(name.data, stem.data, stem.size) == 0) &&
           memcmp(name.data + stem.size, suffix, length) == 0;
}

/* The specification's rules for telling three-level lists from the older two-level ones. */
static bool wraps_item(const rf_element *group, const rf_element *repeated)
{
    if (repeated->child_count != 1)
        return false;
    if (group->annotation.logical == RF_LOGICAL_MAP) /* No values: a list of the keys. */
        return true;
    return repeated[1].repetition != RF_REPEATED &&
           !is_named(repeated->name, (rf_slice){0}, "array") &&
           !is_named(repeated->name, group->name, "_tuple");
}

static rf_status build_list(builder *build, const rf_element *group, const place *at)
{
    const rf_element *repeated = build->next++;
    const bool map = group->annotation.logical == RF_LOGICAL_MAP && repeated->child_count == 2;
    place item;
    RF_TRY(nest_list(build, at, map ? RF_MAP : RF_LIST, &item));
    RF_TRY(name_field(build, repeated, &item));
    if (wraps_item(group, repeated))
        return build_field(build, item);
    if (!map)
        return build_value(build, repeated, &item);
    item.node->first_leaf = build->next_leaf;
    RF_TRY(build_struct(build, repeated, &item, true));
    item.node->leaf_count = build->next_leaf - item.node->first_leaf;
    return RF_OK;
}

static rf_status build_leaf(builder *build, const rf_element *element, const place *at)
{
    rf_leaf *leaf = &build->leaves[build->next_leaf++];
    RF_TRY(rf_element_leaf(element, &at->hint, build->arena, leaf, build->error));
    leaf->path = at->path;
    leaf->max_definition = at->node->definition;
    leaf->max_repetition = at->node->repetition;
    at->node->leaf = leaf;
    at->field->type = at->node->type = leaf->type;
    at->field->nullable |= leaf->type->kind == RF_NULL;
    return RF_OK;
}

/* A LIST or MAP group of another shape loses nothing by being read as a struct. */
static bool is_list(const rf_element *group)
{
    const rf_logical logical = group->annotation.logical;
    return (logical == RF_LOGICAL_LIST || logical == RF_LOGICAL_MAP) && group->child_count == 1 &&
           group[1].repetition == RF_REPEATED;
}

/* `element` has been taken; its children are next. */
static rf_status build_value(builder *build, const rf_element *element, const place *at)
{
    at->node->first_leaf = build->next_leaf;
    if (is_leaf(element))
        RF_TRY(build_leaf(build, element, at));
    else if (is_list(element))
        RF_TRY(build_list(build, element, at));
    else
        RF_TRY(build_struct(build, element, at, false));
    at->node->leaf_count = build->next_leaf - at->node->first_leaf;
    RF_TRY(rf_hint_extend(build->hints, &at->hint, build->arena, &at->field->type, build->error));
    at->node->type = at->field->type;
    return RF_OK;
}

static rf_status build_field(builder *build, place at)
{
    const rf_element *element = build->next++;
    RF_TRY(name_field(build, element, &at));
    at.node->has_id = element->has_id;
    at.node->id = element->id;
    if (element->repetition < RF_REQUIRED || element->repetition > RF_REPEATED)
        return rf_fail(build->error, RF_DAMAGED, "has the invalid repetition %d in the schema.",
                       element->repetition);
    if (element->repetition == RF_OPTIONAL) {
        at.field->nullable = true;
        at.node->definition++;
    }
    if (element->repetition != RF_REPEATED)
        return build_value(build, element, &at);
    place item;
    RF_TRY(nest_list(build, &at, RF_LIST, &item));
    item.field->name = at.field->name;
    RF_TRY(build_value(build, element, &item));
    at.node->first_leaf = item.node->first_leaf;
    at.node->leaf_count = item.node->leaf_count;
    return RF_OK;
}

/* The element after the tree at `first`, or NULL if the tree does not end by `end`. */
static const rf_element *measure(const rf_element *first, const rf_element *end, int32_t *leaves)
{
    *leaves = 0;
    for (int64_t pending = 1; pending > 0; first++) {
        if (first == end || first->child_count < 0)
            return NULL;
        pending += first->child_count - 1;
        *leaves += is_leaf(first);
    }
    return first;
}

/* Turns the failure in `build->error` into the column's type. */
static rf_status mark_unreadable(builder *build, const place *at, int32_t first_leaf, int32_t count)
{
    const rf_error cause = *build->error;
    rf_error_set(build->error, cause.status, "column \"%.200s\" %s Select other columns.",
                 at->field->name, cause.message);
    const char *message = build->error->message;
    const rf_type like = {.kind = RF_UNREADABLE,
                          .problem = rf_clean_text(
                              build->arena, (rf_slice){(const uint8_t *)message, strlen(message)}),
                          .problem_status = cause.status};
    at->field->type = like.problem ? rf_type_new(build->arena, &like) : NULL;
    *at->node = (rf_schema_node){.type = at->field->type,
                                 .first_leaf = first_leaf,
                                 .leaf_count = count,
                                 .has_id = at->node->has_id,
                                 .id = at->node->id};
    for (int32_t i = 0; i < count; i++)
        build->leaves[first_leaf + i] = (rf_leaf){.path = at->field->name};
    return at->field->type ? RF_OK : rf_out_of_memory(build->error);
}

static rf_status build_column(builder *build, const rf_element *end, const place *at)
{
    int32_t leaf_count;
    const rf_element *after = measure(build->next, end, &leaf_count);
    const int32_t first_leaf = build->next_leaf;
    rf_status status = build_field(build, *at);
    if (status != RF_OK && status != RF_NO_MEMORY)
        status = mark_unreadable(build, at, first_leaf, leaf_count);
    build->next = after;
    build->next_leaf = first_leaf + leaf_count;
    return status;
}

static void read_orders(rf_slice orders, rf_leaf *leaves, int32_t leaf_count)
{
    rf_thrift in = rf_thrift_over(orders.data, orders.size);
    if (rf_thrift_list(&in, RF_THRIFT_LIST, RF_THRIFT_STRUCT) != leaf_count)
        return;
    for (int32_t i = 0; i < leaf_count; i++) {
        leaves[i].order = RF_ORDER_UNKNOWN;
        for (rf_thrift_field member = {0}; rf_thrift_next(&in, &member);) {
            if (member.id == RF_ORDER_OF_TYPE || member.id == RF_ORDER_IEEE_TOTAL)
                leaves[i].order = (rf_leaf_order)member.id;
            rf_thrift_skip(&in, member.type);
        }
    }
}

static rf_status damaged_schema(rf_error *error)
{
    return rf_fail(error, RF_DAMAGED,
                   "the footer is damaged: its schema is not a tree of columns.");
}

static rf_status build_columns(const rf_schema_parts *parts, const rf_element *root,
                               const rf_element *end, rf_arena *arena, rf_schema *schema,
                               rf_error *error)
{
    if (measure(root, end, &schema->leaf_count) != end)
        return damaged_schema(error);
    if (root->child_count == 0)
        schema->leaf_count = 0;
    const size_t count = (size_t)root->child_count;
    rf_field *fields = rf_arena_alloc(arena, count + 1, sizeof *fields);
    rf_schema_node *nodes = rf_arena_alloc(arena, count + 1, sizeof *nodes);
    rf_leaf *leaves = rf_arena_alloc(arena, (size_t)schema->leaf_count + 1, sizeof *leaves);
    const rf_type table = {.kind = RF_STRUCT, .field_count = root->child_count, .fields = fields};
    schema->type = rf_type_new(arena, &table);
    schema->columns = nodes;
    schema->leaves = leaves;
    if (!fields || !nodes || !leaves || !schema->type)
        return rf_out_of_memory(error);

    read_orders(parts->orders, leaves, schema->leaf_count);
    builder build = {arena, parts->hints, root + 1, leaves, .error = error};
    const rf_hint root_hint = rf_hint_root(parts->hints);
    for (int32_t i = 0; i < root->child_count; i++) {
        const place at = {&fields[i], &nodes[i], field_hint(&build, &root_hint, i, true),
                          .fixed_items = 1};
        RF_TRY(build_column(&build, end, &at));
    }
    return RF_OK;
}

rf_status rf_schema_build(const rf_schema_parts *parts, rf_arena *arena, rf_schema *schema,
                          rf_error *error)
{
    rf_thrift in = rf_thrift_over(parts->elements.data, parts->elements.size);
    const int32_t count = rf_thrift_list(&in, RF_THRIFT_LIST, RF_THRIFT_STRUCT);
    if (count == 0)
        return damaged_schema(error);
    if (count > MAX_ELEMENTS)
        return rf_fail(error, RF_UNSUPPORTED, "the schema has %d fields; rowfeed's limit is %d.",
                       count, MAX_ELEMENTS);
    rf_element *elements = rf_alloc_raw((size_t)count * sizeof *elements);
    if (!elements)
        return rf_out_of_memory(error);
    for (int32_t i = 0; i < count; i++)
        rf_element_read(&in, &elements[i]);
    const rf_status status =
        in.state == RF_THRIFT_OK
            ? build_columns(parts, elements, elements + count, arena, schema, error)
            : damaged_schema(error);
    rf_free(elements);
    return status;
}
