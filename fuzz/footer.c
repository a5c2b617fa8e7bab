/* Takes the input as a whole file, and as a footer to which a file is fitted, so that a mutation
 * may change its length. Asks of the result all that a dataset would. */
#include "parquet/footer.h"

#include "../tests/c/bytes_source.h"
#include "base/math.h"
#include "parquet/page_index.h"

enum { MOST_CHUNKS = 256, MAGIC = 4, PAGE_BYTES = 4096, TAIL = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void touch_bound(const rf_bound *bound)
{
    volatile uint8_t sum = 0;
    for (size_t i = 0; bound->known && i < bound->size; i++)
        sum += ((const uint8_t *)rf_bound_value(bound))[i];
    (void)sum;
}

static void try_page_index(rf_input_file *source, const rf_footer *footer, const rf_chunk *chunk)
{
    rf_error error;
    rf_offset_index offsets = {0};
    rf_column_index bounds = {0};
    if (rf_offset_index_read(source, chunk, &offsets, &error) == RF_OK &&
        rf_column_index_read(source, footer, chunk, &offsets, &bounds, &error) == RF_OK) {
        for (int32_t page = 0; page < offsets.count; page++)
            if (offsets.first_rows[page] > offsets.first_rows[page + 1] ||
                offsets.pages[page].offset + offsets.pages[page].size > source->size)
                abort();
        for (int32_t page = 0; page < bounds.count; page++) {
            touch_bound(&bounds.pages[page].min);
            touch_bound(&bounds.pages[page].max);
        }
    }
    rf_column_index_free(&bounds);
    rf_offset_index_free(&offsets);
}

static void try_chunk(rf_input_file *source, const rf_footer *footer, int32_t group, int32_t leaf)
{
    rf_error error;
    rf_chunk chunk;
    if (rf_footer_chunk(footer, group, leaf, &chunk, &error) != RF_OK || chunk.rows == 0)
        return;
    if (chunk.pages.offset < MAGIC || chunk.pages.offset + chunk.pages.size > chunk.pages_limit ||
        chunk.pages_limit > source->size)
        abort();
    rf_leaf_bounds bounds;
    rf_chunk_bounds(footer, &chunk, &bounds);
    touch_bound(&bounds.min);
    touch_bound(&bounds.max);
    if (rf_chunk_level_count(&chunk, 0, chunk.leaf->max_definition) > chunk.value_count)
        abort();
    try_page_index(source, footer, &chunk);
}

/* What an index saves must load as it was. */
static void try_saving(const rf_footer *footer, rf_schema_cache *cache)
{
    rf_error error;
    const rf_schema *schema = NULL;
    rf_footer *copy = NULL;
    if (rf_schema_load(footer->schema->saved, cache, &schema, &error) != RF_OK ||
        rf_footer_load(footer->saved, schema, &copy, &error) != RF_OK || copy->rows != footer->rows)
        abort();
    rf_footer_close(copy);
    rf_schema_release(schema);
}

static void try_file(const uint8_t *data, size_t size)
{
    bytes_source file = bytes_source_over(data, size);
    rf_error error;
    rf_schema_cache *cache = NULL;
    rf_footer *footer = NULL;
    if (rf_schema_cache_open(&cache, &error) == RF_OK &&
        rf_footer_read(&file.source, cache, &footer, &error) == RF_OK) {
        const rf_schema *schema = footer->schema;
        for (int32_t column = 0; column < rf_min(schema->type->field_count, MOST_CHUNKS);
             column++) {
            (void)rf_type_name(schema->type->fields[column].type);
            (void)rf_footer_check_column(footer, column, &error);
        }
        const int64_t leaves = schema->leaf_count;
        for (int64_t i = 0; i < rf_min(footer->group_count * leaves, MOST_CHUNKS); i++)
            try_chunk(&file.source, footer, (int32_t)(i / leaves), (int32_t)(i % leaves));
        try_saving(footer, cache);
    }
    rf_footer_close(footer);
    rf_schema_cache_close(cache);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t magic[MAGIC] = {'P', 'A', 'R', '1'};
    try_file(data, size);
    uint8_t *file = calloc(PAGE_BYTES + size + TAIL, 1);
    if (file && size > 0) {
        const uint32_t length = (uint32_t)size;
        memcpy(file, magic, MAGIC);
        memcpy(file + PAGE_BYTES, data, size);
        memcpy(file + PAGE_BYTES + size, &length, sizeof length);
        memcpy(file + PAGE_BYTES + size + sizeof length, magic, MAGIC);
        try_file(file, PAGE_BYTES + size + TAIL);
    }
    free(file);
    return 0;
}
