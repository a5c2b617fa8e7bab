/* Annotations to types. Where the specification leaves a choice, it is made as pyarrow makes it. */
#include "parquet/element.h"

#include "column/extension.h"
#include <string.h>

#include "base/math.h"
#include "base/utf8.h"

enum { MAX_DIGITS_128 = 38, MAX_DIGITS_256 = 76, MAX_FIXED_BYTES = 1 << 28 };

/* The id of a union's one member, whose contents are skipped. */
static int32_t read_choice(rf_thrift *in, rf_thrift_type type)
{
    int32_t choice = 0;
    if (!rf_thrift_struct(in, type))
        return 0;
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        choice = field.id;
        rf_thrift_skip(in, field.type);
    }
    return choice;
}

static void read_parameter(rf_thrift *in, rf_thrift_field field, rf_annotation *out)
{
    const bool timed = out->logical == RF_LOGICAL_TIME || out->logical == RF_LOGICAL_TIMESTAMP;
    if (out->logical == RF_LOGICAL_DECIMAL && field.id == 1) {
        out->scale = rf_thrift_i32(in, field.type);
    } else if (out->logical == RF_LOGICAL_DECIMAL && field.id == 2) {
        out->precision = rf_thrift_i32(in, field.type);
    } else if (out->logical == RF_LOGICAL_INTEGER && field.id == 1) {
        out->bits = rf_thrift_i32(in, field.type);
    } else if (out->logical == RF_LOGICAL_INTEGER && field.id == 2) {
        out->is_signed = rf_thrift_bool(in, field.type);
    } else if (timed && field.id == 1) {
        out->utc = rf_thrift_bool(in, field.type);
    } else if (timed && field.id == 2) {
        const int32_t unit = read_choice(in, field.type); /* Numbered as ours are. */
        out->unit = unit >= RF_MILLIS && unit <= RF_NANOS ? (rf_time_unit)unit : RF_SECONDS;
    } else {
        rf_thrift_skip(in, field.type);
    }
}

static void read_logical(rf_thrift *in, rf_annotation *out)
{
    for (rf_thrift_field member = {0}; rf_thrift_next(in, &member);) {
        const bool known = member.id > RF_LOGICAL_NONE && member.id <= RF_LOGICAL_FLOAT16;
        *out = (rf_annotation){.logical = known ? (rf_logical)member.id : RF_LOGICAL_OTHER};
        if (!rf_thrift_struct(in, member.type))
            continue;
        for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);)
            read_parameter(in, field, out);
    }
}

static rf_annotation from_converted(int32_t converted, int32_t precision, int32_t scale)
{
    static const rf_annotation plain[] = {
        [RF_CONVERTED_UTF8] = {.logical = RF_LOGICAL_STRING},
        [RF_CONVERTED_MAP] = {.logical = RF_LOGICAL_MAP},
        [RF_CONVERTED_MAP_KEY_VALUE] = {.logical = RF_LOGICAL_MAP},
        [RF_CONVERTED_LIST] = {.logical = RF_LOGICAL_LIST},
        [RF_CONVERTED_ENUM] = {.logical = RF_LOGICAL_ENUM},
        [RF_CONVERTED_DATE] = {.logical = RF_LOGICAL_DATE},
        [RF_CONVERTED_TIME_MILLIS] = {.logical = RF_LOGICAL_TIME, .unit = RF_MILLIS},
        [RF_CONVERTED_TIME_MICROS] = {.logical = RF_LOGICAL_TIME, .unit = RF_MICROS},
        [RF_CONVERTED_TIMESTAMP_MILLIS] = {RF_LOGICAL_TIMESTAMP, .unit = RF_MILLIS, .utc = true},
        [RF_CONVERTED_TIMESTAMP_MICROS] = {RF_LOGICAL_TIMESTAMP, .unit = RF_MICROS, .utc = true},
        [RF_CONVERTED_JSON] = {.logical = RF_LOGICAL_JSON},
        [RF_CONVERTED_BSON] = {.logical = RF_LOGICAL_BSON},
    };
    if (converted == RF_CONVERTED_NONE)
        return (rf_annotation){.logical = RF_LOGICAL_NONE};
    if (converted < 0 || converted >= (int32_t)RF_COUNT_OF(plain))
        return (rf_annotation){.logical = RF_LOGICAL_OTHER};
    if (converted == RF_CONVERTED_DECIMAL)
        return (rf_annotation){RF_LOGICAL_DECIMAL, .precision = precision, .scale = scale};
    if (converted >= RF_CONVERTED_UINT8 && converted < RF_CONVERTED_JSON)
        return (rf_annotation){RF_LOGICAL_INTEGER,
                               .bits = 8 << (converted - RF_CONVERTED_UINT8) % 4,
                               .is_signed = converted >= RF_CONVERTED_INT8};
    return plain[converted];
}

void rf_element_read(rf_thrift *in, rf_element *element)
{
    int32_t converted = RF_CONVERTED_NONE, precision = 0, scale = 0;
    *element = (rf_element){.physical = -1};
    for (rf_thrift_field field = {0}; rf_thrift_next(in, &field);) {
        switch (field.id) {
        case 1:
            element->physical = rf_thrift_i32(in, field.type);
            break;
        case 2:
            element->length = rf_thrift_i32(in, field.type);
            break;
        case 3:
            element->repetition = rf_thrift_i32(in, field.type);
            break;
        case 4:
            element->name = rf_thrift_binary(in, field.type);
            break;
        case 5:
            element->child_count = rf_thrift_i32(in, field.type);
            break;
        case 6:
            converted = rf_thrift_i32(in, field.type);
            break;
        case 7:
            scale = rf_thrift_i32(in, field.type);
            break;
        case 8:
            precision = rf_thrift_i32(in, field.type);
            break;
        case 9:
            element->has_id = true;
            element->id = rf_thrift_i32(in, field.type);
            break;
        case 10:
            if (rf_thrift_struct(in, field.type))
                read_logical(in, &element->annotation);
            break;
        default:
            rf_thrift_skip(in, field.type);
        }
    }
    const bool unknown = element->annotation.logical == RF_LOGICAL_OTHER;
    if (element->annotation.logical == RF_LOGICAL_NONE || (unknown && converted >= 0))
        element->annotation = from_converted(converted, precision, scale);
}

static rf_type physical_type(const rf_leaf *leaf)
{
    static const rf_kind kinds[] = {
        [RF_PHYSICAL_BOOLEAN] = RF_BOOL,   [RF_PHYSICAL_INT32] = RF_INT32,
        [RF_PHYSICAL_INT64] = RF_INT64,    [RF_PHYSICAL_FLOAT] = RF_FLOAT32,
        [RF_PHYSICAL_DOUBLE] = RF_FLOAT64, [RF_PHYSICAL_BYTES] = RF_BINARY};
    if (leaf->physical == RF_PHYSICAL_INT96)
        return (rf_type){.kind = RF_TIMESTAMP, .width = 8, .unit = RF_NANOS, .zone_unstated = true};
    if (leaf->physical == RF_PHYSICAL_FIXED)
        return (rf_type){.kind = RF_FIXED_BINARY, .width = leaf->width};
    return *rf_type_of(kinds[leaf->physical]);
}

static bool annotate_integer(const rf_annotation *note, rf_type *type)
{
    for (int size = 0; size < 4; size++) {
        if (note->bits == 8 << size && type->kind == (size == 3 ? RF_INT64 : RF_INT32)) {
            *type = *rf_type_of((rf_kind)((note->is_signed ? RF_INT8 : RF_UINT8) + size));
            return true;
        }
    }
    return false;
}

static bool retype(rf_type *type, bool fits, rf_type annotated)
{
    if (fits)
        *type = annotated;
    return fits;
}

/* Turns the physical type into the annotated one, if the annotation fits it. */
static bool annotate(const rf_annotation *note, rf_type *type)
{
    const rf_kind kind = type->kind;
    const int32_t width = type->width;
    switch (note->logical) {
    case RF_LOGICAL_NONE:
        return true;
    case RF_LOGICAL_ENUM:
    case RF_LOGICAL_BSON:
        return kind == RF_BINARY;
    case RF_LOGICAL_NULL:
        return retype(type, true, *rf_type_of(RF_NULL));
    case RF_LOGICAL_STRING:
        return retype(type, kind == RF_BINARY, *rf_type_of(RF_STRING));
    case RF_LOGICAL_JSON:
        return retype(type, kind == RF_BINARY,
                      (rf_type){RF_STRING, .extension = &rf_json_extension});
    case RF_LOGICAL_UUID:
        return retype(type, kind == RF_FIXED_BINARY && width == 16,
                      (rf_type){RF_FIXED_BINARY, width, .extension = &rf_uuid_extension});
    case RF_LOGICAL_FLOAT16:
        return retype(type, kind == RF_FIXED_BINARY && width == 2, *rf_type_of(RF_FLOAT16));
    case RF_LOGICAL_DATE:
        return retype(type, kind == RF_INT32, *rf_type_of(RF_DATE));
    case RF_LOGICAL_TIME:
        return retype(type, note->unit && kind == (note->unit == RF_MILLIS ? RF_INT32 : RF_INT64),
                      (rf_type){RF_TIME, width, .unit = note->unit});
    case RF_LOGICAL_TIMESTAMP:
        return retype(
            type, note->unit && kind == RF_INT64,
            (rf_type){RF_TIMESTAMP, width, .unit = note->unit, .zone = note->utc ? "UTC" : NULL});
    case RF_LOGICAL_DECIMAL:
        return retype(type, rf_is_integer(type) || kind == RF_BINARY || kind == RF_FIXED_BINARY,
                      (rf_type){RF_DECIMAL, note->precision > MAX_DIGITS_128 ? 32 : 16,
                                .precision = note->precision, .scale = note->scale});
    case RF_LOGICAL_INTEGER:
        return annotate_integer(note, type);
    default:
        return false;
    }
}

static void apply_hint(const rf_hint *hint, rf_type *type)
{
    if (rf_is_bytes(type)) {
        type->large =
            hint->kind == (type->kind == RF_STRING ? RF_ARROW_LARGE_STRING : RF_ARROW_LARGE_BINARY);
    } else if (type->kind == RF_INT64 && hint->kind == RF_ARROW_DURATION) {
        if (hint->parameter >= RF_SECONDS && hint->parameter <= RF_NANOS)
            *type = (rf_type){RF_DURATION, 8, .unit = (rf_time_unit)hint->parameter};
    } else if (type->kind == RF_DECIMAL && hint->kind == RF_ARROW_DECIMAL) {
        if (hint->parameter == 256)
            type->width = 32;
    } else if (type->zone && hint->kind == RF_ARROW_TIMESTAMP && hint->zone[0]) {
        type->zone = hint->zone;
    }
}

static rf_leaf_conversion conversion_of(const rf_leaf *leaf, const rf_type *type)
{
    const bool integer = leaf->physical == RF_PHYSICAL_INT32 || leaf->physical == RF_PHYSICAL_INT64;
    if (type->kind == RF_NULL)
        return RF_CONVERT_NULL;
    if (leaf->physical == RF_PHYSICAL_INT96)
        return RF_CONVERT_INT96;
    if (type->kind == RF_DECIMAL)
        return integer ? RF_CONVERT_INT_DECIMAL : RF_CONVERT_BYTES_DECIMAL;
    return integer && type->width < leaf->width ? RF_CONVERT_NARROW : RF_CONVERT_NONE;
}

/* Most types are static, which keeps a schema of thousands of columns small. */
static const rf_type *keep_type(rf_arena *arena, rf_type type)
{
    if ((type.kind <= RF_DATE || rf_is_bytes(&type)) && !type.large && !type.extension)
        return rf_type_of(type.kind);
    if (type.zone) {
        type.zone = rf_clean_text(arena, (rf_slice){(const uint8_t *)type.zone, strlen(type.zone)});
        if (!type.zone)
            return NULL;
    }
    return rf_type_new(arena, &type);
}

rf_status rf_element_leaf(const rf_element *element, const rf_hint *hint, rf_arena *arena,
                          rf_leaf *leaf, rf_error *error)
{
    static const int32_t widths[] = {0, 4, 8, 12, 4, 8, 0};
    if (element->physical > RF_PHYSICAL_FIXED)
        return rf_fail(error, RF_UNSUPPORTED, "has physical type %d, which rowfeed does not know.",
                       element->physical);
    leaf->physical = (rf_physical)element->physical;
    const bool fixed = leaf->physical == RF_PHYSICAL_FIXED;
    leaf->width = fixed ? element->length : widths[leaf->physical];
    if (fixed && (leaf->width <= 0 || leaf->width > MAX_FIXED_BYTES))
        return rf_fail(error, RF_UNSUPPORTED,
                       "has values of %d bytes; a fixed length must be from 1 byte to 256 MiB.",
                       leaf->width);

    rf_type type = physical_type(leaf);
    if (!annotate(&element->annotation, &type) || leaf->physical == RF_PHYSICAL_INT96)
        leaf->order = RF_ORDER_UNKNOWN;
    if (type.kind == RF_DECIMAL && (type.precision < 1 || type.precision > MAX_DIGITS_256 ||
                                    type.scale < -MAX_DIGITS_256 || type.scale > MAX_DIGITS_256))
        return rf_fail(error, RF_UNSUPPORTED,
                       "is a decimal(%d, %d); rowfeed reads decimals of 1 to %d digits.",
                       type.precision, type.scale, MAX_DIGITS_256);
    apply_hint(hint, &type);
    leaf->conversion = conversion_of(leaf, &type);
    leaf->type = keep_type(arena, type);
    return leaf->type ? RF_OK : rf_out_of_memory(error);
}

char *rf_clean_text(rf_arena *arena, rf_slice text)
{
    char *clean = rf_arena_text(arena, text.size ? (const char *)text.data : "", text.size);
    for (size_t at = 0; clean && at < text.size;) {
        const size_t size = clean[at] ? rf_utf8_character(clean + at, text.size - at) : 0;
        if (size == 0)
            clean[at++] = '?';
        at += size;
    }
    return clean;
}
