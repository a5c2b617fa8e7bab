/* Hive's folder names: `key=value`, with %xx escapes and a word for null. */
#include "table/partitions.h"

#include <string.h>

#include "base/utf8.h"
#include "column/value_text.h"
#include "io/path.h"

static bool parse_integer(const char *text, size_t size, int64_t *value)
{
    const bool negative = size > 0 && text[0] == '-';
    *value = 0;
    for (size_t i = negative; i < size; i++) {
        const int digit = text[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, negative ? -digit : digit, value))
            return false;
    }
    return size > (size_t)negative;
}

rf_partition rf_partition_of(const char *key, const char *text, size_t size)
{
    rf_partition partition = {key, text, .size = text ? size : 0};
    partition.is_integer = text && parse_integer(text, size, &partition.integer);
    return partition;
}

rf_slice rf_partition_value(const rf_partition *partition, const rf_type *type, rf_flat_value *room)
{
    const rf_slice text = {(const uint8_t *)partition->text, partition->size}, none = {0};
    if (type->kind == RF_INT64 && partition->is_integer)
        return (rf_slice){memcpy(room->bytes, &partition->integer, 8), 8};
    if (type->kind == RF_STRING)
        return rf_is_utf8(text.data, text.size) ? text : none;
    if (rf_holds_bytes(type))
        return type->kind == RF_BINARY || text.size == (size_t)type->width ? text : none;
    rf_value value;
    if (!rf_is_flat(type) || type->kind == RF_NULL ||
        !rf_value_parse(partition->text, partition->size, type, &value))
        return none;
    const rf_conversion conversion = rf_value_store(&value, type, room->bytes);
    const bool fits = conversion == RF_EXACT || (conversion == RF_ROUNDED && rf_is_float(type));
    return fits ? (rf_slice){room->bytes, (size_t)type->width} : none;
}

rf_kind rf_partition_kind(const rf_partition *partition)
{
    if (!partition->text)
        return RF_NULL;
    if (partition->is_integer)
        return RF_INT64;
    return rf_is_utf8(partition->text, partition->size) ? RF_STRING : RF_BINARY;
}

rf_status rf_parse_partitions(const char *name, rf_arena *arena, rf_partition **partitions,
                              int32_t *count, rf_error *error)
{
    *partitions = NULL;
    *count = 0;
    size_t most = 0;
    for (const char *at = name; *at; at++)
        most += *at == '=';
    if (most == 0)
        return RF_OK;
    rf_partition *found = rf_arena_alloc(arena, most, sizeof *found);
    if (!found)
        return rf_out_of_memory(error);
    *partitions = found;
    for (const char *end; (end = strchr(name, '/')); name = end + 1) {
        const char *equals = memchr(name, '=', (size_t)(end - name));
        if (!equals || equals == name)
            continue;
        rf_partition folder = {0};
        size_t key_size = 0;
        folder.key = rf_unescape(name, equals, arena, &key_size);
        folder.text = rf_unescape(equals + 1, end, arena, &folder.size);
        if (!folder.key || !folder.text)
            return rf_out_of_memory(error);
        if (strlen(folder.key) != key_size || !rf_is_utf8(folder.key, key_size))
            continue; /* No column can have this name. */
        const bool is_null = strcmp(folder.text, "__HIVE_DEFAULT_PARTITION__") == 0;
        found[(*count)++] = rf_partition_of(folder.key, is_null ? NULL : folder.text, folder.size);
    }
    return RF_OK;
}
