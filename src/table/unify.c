/* Types widen within their family unless the rules allow more. */
#include "table/unify.h"

#include <string.h>

#include "base/math.h"
#include "column/extension.h"
#include "table/projection.h"

enum { DECIMAL128_DIGITS = 38, DECIMAL256_DIGITS = 76 };

typedef struct unifier {
    int rules;
    rf_arena *arena;
    bool out_of_memory;
} unifier;

static const rf_type *unify(unifier *state, const rf_type *a, const rf_type *b);

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* For equal types: whether `a` already declares all that `b` does. */
static bool declares_all(const rf_type *a, const rf_type *b)
{
    if ((b->large && !a->large) || (a->zone_unstated && !b->zone_unstated) ||
        (a->extension && !rf_extension_equal(a->extension, b->extension)))
        return false;
    for (int32_t i = 0; i < a->field_count; i++) {
        const rf_field *ours = &a->fields[i], *theirs = &b->fields[i];
        if ((theirs->nullable && !ours->nullable) || !declares_all(ours->type, theirs->type))
            return false;
    }
    return true;
}

static const rf_type *keep(unifier *state, const rf_type *type)
{
    const rf_type *kept = rf_type_new(state->arena, type);
    state->out_of_memory |= !kept;
    return kept;
}

static rf_field *new_fields(unifier *state, size_t count)
{
    rf_field *fields = rf_arena_alloc(state->arena, count, sizeof *fields);
    state->out_of_memory |= !fields;
    return fields;
}

static const rf_type *unify_integers(const rf_type *a, const rf_type *b)
{
    if (rf_is_signed(a) == rf_is_signed(b))
        return a->width >= b->width ? a : b;
    const rf_type *with_sign = rf_is_signed(a) ? a : b;
    const rf_type *without = rf_is_signed(a) ? b : a;
    if (with_sign->width > without->width)
        return with_sign;
    if (without->kind == RF_UINT64)
        return NULL;
    return rf_type_of((rf_kind)(RF_INT16 + without->kind - RF_UINT8));
}

static const rf_type *unify_decimals(unifier *state, const rf_type *a, const rf_type *b)
{
    const int64_t scale = rf_max(a->scale, b->scale);
    const int64_t precision =
        scale + rf_max((int64_t)a->precision - a->scale, (int64_t)b->precision - b->scale);
    if (precision > DECIMAL256_DIGITS)
        return NULL;
    const int64_t width = precision > DECIMAL128_DIGITS ? 32 : rf_max(a->width, b->width);
    return keep(state, &(rf_type){.kind = RF_DECIMAL,
                                  .width = (int32_t)width,
                                  .precision = (int32_t)precision,
                                  .scale = (int32_t)scale});
}

/* Instants in two zones are still instants, but a wall-clock time is not one. */
static const rf_type *unify_times(unifier *state, const rf_type *a, const rf_type *b)
{
    const char *ours = (a->zone_unstated ? b : a)->zone, *theirs = (b->zone_unstated ? a : b)->zone;
    if (!ours != !theirs)
        return NULL;
    rf_type finer = a->unit >= b->unit ? *a : *b;
    finer.zone = same_text(ours, theirs) ? ours : "UTC";
    finer.zone_unstated = a->zone_unstated && b->zone_unstated;
    return keep(state, &finer);
}

static const rf_type *unify_bytes(unifier *state, const rf_type *a, const rf_type *b)
{
    rf_type both = rf_type_equal(a, b) ? *a : *rf_type_of(RF_BINARY);
    both.large = a->large || b->large;
    both.extension = rf_extension_equal(a->extension, b->extension) ? a->extension : NULL;
    return keep(state, &both);
}

static bool unify_fields(unifier *state, const rf_field *a, const rf_field *b, rf_field *out)
{
    *out = (rf_field){a->name, unify(state, a->type, b->type), a->nullable || b->nullable};
    return out->type != NULL;
}

/* Arrow's tensor takes any item type. Other extensions may know only the one they came with. */
static const rf_extension *common_extension(const rf_type *a, const rf_type *b)
{
    const bool fits = rf_type_equal(a, b) || (a->kind == RF_FIXED_LIST && rf_tensor_of(a));
    return fits && a->large == b->large && rf_extension_equal(a->extension, b->extension)
               ? a->extension
               : NULL;
}

static const rf_type *unify_lists(unifier *state, const rf_type *a, const rf_type *b)
{
    rf_field *item = new_fields(state, 1);
    if (!item || (a->list_size == b->list_size && rf_tensors_conflict(a, b)) ||
        !unify_fields(state, a->fields, b->fields, item))
        return NULL;
    const bool alike = a->kind == b->kind && a->list_size == b->list_size;
    return keep(state, &(rf_type){.kind = alike ? a->kind : RF_LIST,
                                  .list_size = alike ? a->list_size : 0,
                                  .large = a->large || b->large,
                                  .extension = alike ? common_extension(a, b) : NULL,
                                  .field_count = 1,
                                  .fields = item});
}

/* Fields are usually in the same place. */
static int32_t find_field(const unifier *state, const rf_type *type, const rf_type *owner,
                          int32_t field)
{
    const char *name = owner->fields[field].name;
    const int32_t found = rf_find_in_any_case(type, name, field);
    if (found < 0 || strcmp(type->fields[found].name, name) == 0)
        return found;
    const bool is_mutual = rf_find_in_any_case(owner, type->fields[found].name, found) == field;
    return (state->rules & RF_UNIFY_CASE) && is_mutual ? found : -1;
}

static const rf_type *unify_structs(unifier *state, const rf_type *a, const rf_type *b)
{
    rf_field *fields = new_fields(state, (size_t)a->field_count + (size_t)b->field_count + 1);
    if (!fields)
        return NULL;
    bool uneven = false;
    int32_t count = 0;
    for (; count < a->field_count; count++) {
        const rf_field *ours = &a->fields[count];
        const int32_t theirs = find_field(state, b, a, count);
        uneven |= theirs < 0;
        if (theirs < 0)
            fields[count] = (rf_field){ours->name, ours->type, true};
        else if (!unify_fields(state, ours, &b->fields[theirs], &fields[count]))
            return NULL;
    }
    for (int32_t i = 0; i < b->field_count; i++) {
        if (find_field(state, a, b, i) < 0)
            fields[count++] = (rf_field){b->fields[i].name, b->fields[i].type, true};
    }
    if ((uneven || count > a->field_count) && !(state->rules & RF_UNIFY_MISSING))
        return NULL;
    return keep(state, &(rf_type){.kind = RF_STRUCT,
                                  .extension = common_extension(a, b),
                                  .field_count = count,
                                  .fields = fields});
}

static const rf_type *unify(unifier *state, const rf_type *a, const rf_type *b)
{
    if (a == b || b->kind == RF_NULL || (rf_type_equal(a, b) && declares_all(a, b)))
        return a;
    if (a->kind == RF_NULL)
        return b;
    if (rf_is_flat(a) && !rf_holds_bytes(a) && (a->extension || b->extension)) {
        a = rf_type_without_extensions(state->arena, a);
        b = rf_type_without_extensions(state->arena, b);
        state->out_of_memory |= !a || !b;
        if (!a || !b)
            return NULL;
    }
    if (rf_is_integer(a) && rf_is_integer(b))
        return unify_integers(a, b);
    if (rf_is_float(a) && rf_is_float(b))
        return a->width >= b->width ? a : b;
    if ((state->rules & RF_UNIFY_FLOATS) && (rf_is_integer(a) || rf_is_float(a)) &&
        (rf_is_integer(b) || rf_is_float(b)))
        return rf_type_of(RF_FLOAT64);
    if (rf_holds_bytes(a) && rf_holds_bytes(b))
        return unify_bytes(state, a, b);
    if (rf_holds_items(a) && rf_holds_items(b) && (a->kind == RF_MAP) == (b->kind == RF_MAP))
        return unify_lists(state, a, b);
    if (a->kind != b->kind)
        return NULL;
    switch (a->kind) {
    case RF_DECIMAL:
        return unify_decimals(state, a, b);
    case RF_TIME:
    case RF_TIMESTAMP:
    case RF_DURATION:
        return unify_times(state, a, b);
    case RF_STRUCT:
        return unify_structs(state, a, b);
    default:
        return rf_type_equal(a, b) ? a : NULL;
    }
}

rf_status rf_unify_types(const rf_type *a, const rf_type *b, int rules, rf_arena *arena,
                         const rf_type **unified, rf_error *error)
{
    unifier state = {rules, arena, false};
    *unified = unify(&state, a, b);
    return state.out_of_memory ? rf_out_of_memory(error) : RF_OK;
}
