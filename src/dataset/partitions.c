/* A dataset cut by the values of a partition key. Each file has one, so no row is read. */
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "column/value.h"
#include "dataset/internal.h"
#include "expr/syntax/syntax.h"
#include "table/files.h"

/* The key's value in some rows. */
typedef struct keyed {
    const rf_type *type;
    const rf_partition *value;
} keyed;

static rf_status refuse_key(const rf_files *files, const char *key, const rf_table_file *file,
                            rf_error *error)
{
    rf_error_set(error, RF_NO_COLUMN, "\"%.200s\" is not a partition key", key);
    if (file)
        rf_error_append(error, " of %s", file->entry.path);
    file = file || files->list.count == 0 ? file : files->list.files;
    for (int32_t i = 0; file && i < file->partition_count; i++)
        rf_error_append(error, "%s\"%s\"", i == 0 ? ", whose keys are " : ", ",
                        file->partitions[i].key);
    return rf_error_append(error, ". Keys come from key=value folders or a table's log. To cut by "
                                  "another column, use where.");
}

static rf_status find_type(const rf_files *files, const char *key, const rf_type **type,
                           rf_error *error)
{
    const int32_t column = rf_type_find(files->source.schema, key);
    const rf_catalog_column *found = column < 0 ? NULL : &files->catalog.columns[column];
    if (!found || (!found->in_partitions && files->list.count > 0))
        return refuse_key(files, key, NULL, error);
    *type = files->source.schema->fields[column].type;
    return (*type)->kind == RF_UNREADABLE
               ? rf_fail(error, (*type)->problem_status, "%s", (*type)->problem)
               : RF_OK;
}

static rf_status find_value(const rf_dataset *dataset, int64_t block, const char *key, keyed *found,
                            rf_error *error)
{
    const rf_files *files = rf_as_files(dataset->source);
    const rf_table_file *file =
        files->open[files->source.group_files[rf_dataset_block_group(dataset, block)]];
    found->value = rf_file_partition(file, key);
    rf_flat_value room;
    if (!found->value)
        return refuse_key(files, key, file, error);
    if (found->value->text && !rf_partition_value(found->value, found->type, &room).data)
        return rf_fail(error, RF_INVALID, "%s: \"%.100s\" is not a value of %s, which is %s.",
                       file->entry.path, found->value->text, key, rf_type_name(found->type).text);
    return RF_OK;
}

/* NaN comes after all numbers, and null last. */
static int compare_values(const void *left, const void *right)
{
    const keyed *a = left, *b = right;
    if (!a->value->text || !b->value->text)
        return !a->value->text - !b->value->text;
    rf_flat_value rooms[2];
    const rf_slice ours = rf_partition_value(a->value, a->type, &rooms[0]);
    const rf_slice theirs = rf_partition_value(b->value, a->type, &rooms[1]);
    const rf_value x = rf_value_of(a->type, ours.data, ours.size);
    const rf_value y = rf_value_of(a->type, theirs.data, theirs.size);
    const rf_ordering order = rf_value_order(&x, &y);
    if (order == RF_UNORDERED)
        return (rf_value_order(&x, &x) != RF_EQUAL) - (rf_value_order(&y, &y) != RF_EQUAL);
    return (order == RF_GREATER) - (order == RF_LESS);
}

static rf_status begin(const rf_dataset *dataset, const char *key, const rf_type **type,
                       rf_error *error)
{
    const rf_files *files = rf_as_files(dataset->source);
    if (!files)
        return rf_fail(
            error, RF_INVALID,
            "only a dataset that reads files has partitions. Take them before a cache or a join.");
    return find_type(files, key, type, error);
}

static void add_values(keyed *values, size_t count, const rf_type *type, rf_builder *json)
{
    qsort(values, count, sizeof *values, compare_values);
    const rf_type_text name = rf_type_name(type);
    rf_builder_print(json, "{\"type\":");
    rf_json_add_string(json, name.text, strlen(name.text));
    rf_builder_print(json, ",\"values\":[");
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && compare_values(&values[i - 1], &values[i]) == 0)
            continue;
        rf_builder_print(json, "%s%s", i > 0 ? "," : "", values[i].value->text ? "" : "null");
        if (values[i].value->text)
            rf_json_add_string(json, values[i].value->text, values[i].value->size);
    }
    rf_builder_print(json, "]}");
}

rf_status rf_dataset_partitions(const rf_dataset *dataset, const char *key, rf_bytes *json,
                                rf_error *error)
{
    const rf_type *type = NULL;
    RF_TRY(begin(dataset, key, &type, error));
    const int64_t blocks = rf_dataset_block_count(dataset);
    keyed *values = rf_alloc((size_t)blocks + 1, sizeof *values);
    rf_status status = values ? RF_OK : rf_out_of_memory(error);
    for (int64_t i = 0; status == RF_OK && i < blocks; i++) {
        values[i].type = type;
        status = find_value(dataset, i, key, &values[i], error);
    }
    rf_builder out = {0};
    if (status == RF_OK)
        add_values(values, (size_t)blocks, type, &out);
    rf_free(values);
    return status == RF_OK ? rf_builder_finish(&out, json, error) : status;
}

static rf_status find_masks(const rf_dataset *dataset, const keyed *wanted, rf_mask *masks,
                            rf_error *error)
{
    const rf_partition *last = NULL;
    bool matches = false;
    for (int64_t i = 0; i < rf_dataset_block_count(dataset); i++) {
        keyed found = {.type = wanted->type};
        RF_TRY(find_value(dataset, i, wanted->value->key, &found, error));
        if (found.value != last)
            matches = compare_values(&found, wanted) == 0;
        last = found.value;
        masks[i] = (rf_mask){true, .kept = matches ? rf_block_size(dataset->selection, i) : 0};
    }
    return RF_OK;
}

static rf_status narrow(const rf_dataset *dataset, const keyed *wanted, rf_mask *masks,
                        rf_selection **selection, rf_error *error)
{
    const rf_partition *value = wanted->value;
    RF_TRY(find_masks(dataset, wanted, masks, error));
    rf_builder text = {0};
    rf_add_quoted(&text, '"', value->key, strlen(value->key));
    rf_builder_print(&text, "%s", value->text ? " = " : " is null");
    if (value->text)
        rf_add_quoted(&text, '\'', value->text, value->size);
    const rf_status status =
        text.failed
            ? rf_out_of_memory(error)
            : rf_selection_narrow(dataset->selection, masks, text.data,
                                  rf_hash_bytes(~dataset->selection->key, text.data, text.size),
                                  selection, error);
    rf_builder_free(&text);
    return status;
}

rf_status rf_dataset_partition(const rf_dataset *dataset, const char *key, const rf_bytes *value,
                               rf_dataset **result, rf_error *error)
{
    const rf_partition given =
        rf_partition_of(key, value ? value->data : NULL, value ? value->size : 0);
    keyed wanted = {.value = &given};
    RF_TRY(begin(dataset, key, &wanted.type, error));
    rf_flat_value room;
    if (given.text && !rf_partition_value(&given, wanted.type, &room).data)
        return rf_fail(error, RF_INVALID, "\"%.100s\" is not a value of %s, which is %s.",
                       given.text, key, rf_type_name(wanted.type).text);
    rf_mask *masks = rf_alloc((size_t)rf_dataset_block_count(dataset) + 1, sizeof *masks);
    rf_selection *selection = NULL;
    rf_status status =
        masks ? narrow(dataset, &wanted, masks, &selection, error) : rf_out_of_memory(error);
    if (status == RF_OK)
        status = rf_dataset_assemble(dataset->source, selection,
                                     rf_program_retain(dataset->program), result, error);
    if (status == RF_OK)
        (*result)->bytes_read = dataset->bytes_read;
    rf_selection_release(selection);
    rf_free(masks);
    return status;
}
