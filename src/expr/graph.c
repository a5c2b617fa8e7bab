#include "expr/graph.h"

#include <string.h>

#include "base/random.h"
#include "expr/function.h"

static uint64_t hash_text(uint64_t key, const char *text)
{
    return text ? rf_hash_bytes(key, text, strlen(text)) : key;
}

static uint64_t hash_type(uint64_t key, const rf_type *type)
{
    const int32_t parts[] = {type->kind,      type->width, type->list_size,
                             type->precision, type->scale, type->unit};
    key = hash_text(rf_hash_bytes(key, parts, sizeof parts), type->zone);
    for (int32_t i = 0; i < type->field_count; i++) {
        key = hash_type(key, type->fields[i].type);
        key = hash_text(key, type->kind == RF_STRUCT ? type->fields[i].name : NULL);
    }
    return key;
}

/* One of the three buffers of a column's own level. */
typedef struct part {
    const void *data;
    size_t size;
} part;

enum { PARTS = 3 };

static void list_parts(const rf_column *column, part *parts)
{
    const rf_type *type = column->type;
    const size_t rows = (size_t)column->length;
    parts[0] = (part){column->valid.data, rf_column_null_count(column) ? rows : 0};
    parts[1] = (part){column->offsets.data, rf_has_offsets(type) ? (rows + 1) * 8 : 0};
    parts[2] = (part){column->values.data, rf_is_bytes(type) ? (size_t)rf_column_end(column)
                                                             : rows * (size_t)type->width};
}

static uint64_t hash_column(uint64_t key, const rf_column *column)
{
    part parts[PARTS];
    list_parts(column, parts);
    for (int i = 0; i < PARTS; i++)
        key = rf_hash_bytes(key, parts[i].size ? parts[i].data : "", parts[i].size);
    for (int32_t i = 0; i < column->type->field_count; i++)
        key = hash_column(key, &column->children[i]);
    return key;
}

static bool same_bytes(part a, part b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static bool same_column(const rf_column *a, const rf_column *b)
{
    part a_parts[PARTS], b_parts[PARTS];
    list_parts(a, a_parts);
    list_parts(b, b_parts);
    bool same = a->length == b->length;
    for (int i = 0; same && i < PARTS; i++)
        same = same_bytes(a_parts[i], b_parts[i]);
    for (int32_t i = 0; same && i < a->type->field_count; i++)
        same = same_column(&a->children[i], &b->children[i]);
    return same;
}

static uint64_t hash_node(const rf_expr_node *node)
{
    uint64_t key = hash_type(0, node->type);
    if (node->constant)
        return hash_column(key, node->constant);
    if (!node->function)
        return hash_text(rf_derive(key, node->nullable), node->name);
    key = hash_text(key ^ node->draw_salt, node->function->name);
    for (int32_t i = 0; i < node->arg_count; i++)
        key = rf_derive(key, node->args[i]->hash);
    key = node->guard ? rf_derive(~key, node->guard->hash) : key;
    return node->settings ? rf_hash_bytes(key, node->settings, node->settings_size) : key;
}

static part args_of(const rf_expr_node *node)
{
    return (part){(const void *)node->args, (size_t)node->arg_count * sizeof(void *)};
}

static part settings_of(const rf_expr_node *node)
{
    return (part){node->settings, node->settings_size};
}

static bool same_node(const rf_expr_node *a, const rf_expr_node *b)
{
    if (a->hash != b->hash || a->function != b->function || !rf_type_equal(a->type, b->type))
        return false;
    if (a->constant || b->constant)
        return a->constant && b->constant && same_column(a->constant, b->constant);
    return a->field == b->field && a->draw_salt == b->draw_salt && a->guard == b->guard &&
           same_bytes(args_of(a), args_of(b)) && same_bytes(settings_of(a), settings_of(b));
}

/* The node's slot, or the empty one where it belongs. */
static const rf_expr_node **find_slot(const rf_graph *graph, const rf_expr_node *node)
{
    size_t at = node->hash & (graph->slot_count - 1);
    while (graph->slots[at] && !same_node(graph->slots[at], node))
        at = (at + 1) & (graph->slot_count - 1);
    return &graph->slots[at];
}

static rf_status make_room(rf_graph *graph, size_t count, rf_error *error)
{
    RF_TRY(rf_grow((void *)&graph->nodes, &graph->capacity, count, sizeof(void *), error));
    if (2 * count <= graph->slot_count)
        return RF_OK;
    size_t slot_count = 64;
    while (slot_count < 4 * count)
        slot_count *= 2;
    const rf_expr_node **slots = (const rf_expr_node **)rf_alloc(slot_count, sizeof(void *));
    if (!slots)
        return rf_out_of_memory(error);
    rf_free((void *)graph->slots);
    graph->slots = slots;
    graph->slot_count = slot_count;
    for (size_t i = 0; i < graph->count; i++)
        *find_slot(graph, graph->nodes[i]) = graph->nodes[i];
    return RF_OK;
}

rf_status rf_graph_inherit(rf_graph *graph, const rf_graph *parent, rf_error *error)
{
    RF_TRY(make_room(graph, parent->count + 1, error));
    graph->count = graph->inherited = parent->count;
    graph->draw_count = parent->draw_count;
    for (size_t i = 0; i < parent->count; i++)
        graph->nodes[i] = *find_slot(graph, parent->nodes[i]) = parent->nodes[i];
    return RF_OK;
}

void rf_graph_free(rf_graph *graph)
{
    for (size_t i = graph->inherited; i < graph->count; i++)
        if (graph->nodes[i]->constant)
            rf_column_free(graph->nodes[i]->constant);
    rf_free((void *)graph->nodes);
    rf_free((void *)graph->slots);
    rf_arena_free(&graph->arena);
}

static void *keep(rf_graph *graph, part bytes, bool *failed)
{
    if (bytes.size == 0)
        return NULL;
    void *copy = rf_arena_alloc(&graph->arena, 1, bytes.size);
    *failed |= !copy;
    return copy ? memcpy(copy, bytes.data, bytes.size) : NULL;
}

rf_status rf_graph_add(rf_graph *graph, const rf_expr_node *like, const rf_expr_node **node,
                       rf_error *error)
{
    RF_TRY(make_room(graph, graph->count + 1, error));
    rf_expr_node fresh = *like;
    fresh.hash = hash_node(like);
    const rf_expr_node **slot = find_slot(graph, &fresh);
    if (!*slot) {
        bool failed = false;
        fresh.id = (int32_t)graph->count;
        fresh.args = (const rf_expr_node *const *)keep(graph, args_of(like), &failed);
        fresh.settings = keep(graph, settings_of(like), &failed);
        fresh.name =
            keep(graph, (part){like->name, like->name ? strlen(like->name) + 1 : 0}, &failed);
        fresh.constant =
            keep(graph, (part){like->constant, like->constant ? sizeof(rf_column) : 0}, &failed);
        rf_expr_node *kept = keep(graph, (part){&fresh, sizeof fresh}, &failed);
        if (failed)
            return rf_out_of_memory(error);
        if (kept->function && kept->function->prepare && !kept->prepared)
            RF_TRY(kept->function->prepare(kept, &graph->arena, error));
        graph->nodes[graph->count++] = *slot = kept;
        graph->draw_count += kept->draw_salt != 0;
    }
    *node = *slot;
    return RF_OK;
}

const rf_expr_node *rf_graph_find(const rf_graph *graph, const rf_expr_node *like)
{
    rf_expr_node sought = *like;
    sought.hash = hash_node(like);
    return graph->slots ? *find_slot(graph, &sought) : NULL;
}

rf_status rf_graph_add_constant(rf_graph *graph, rf_column *value, const rf_expr_node **node,
                                rf_error *error)
{
    const size_t count = graph->count;
    const rf_status status =
        rf_graph_add(graph, &(rf_expr_node){.type = value->type, .constant = value}, node, error);
    if (graph->count == count)
        rf_column_free(value);
    *value = (rf_column){0};
    return status;
}
