/* Manifests over the tests' files, through opening, pruning and reading. The root keeps them there,
 * so run it from the project's folder. */
#include <stdlib.h>
#include <string.h>

#include "rowfeed.h"

static void read_rows(const rf_dataset *dataset)
{
    const int64_t rows[] = {0, -1};
    struct ArrowArray array;
    rf_bytes values;
    rf_error error;
    if (rf_dataset_take(dataset, rows, 2, RF_LAYOUT_ARROW, &(rf_work){.threads = 1}, &array,
                        &error) == RF_OK)
        array.release(&array);
    if (rf_dataset_partitions(dataset, "day", &values, &error) == RF_OK)
        rf_bytes_free(&values);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *manifest = strndup((const char *)data, size);
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.manifest = manifest;
    options.root = ".";
    options.query.where = size % 2 ? "key > 1 and (day is null or day > '2031-01-01')" : NULL;
    options.work.threads = 1;
    rf_dataset *dataset = NULL;
    rf_error error;
    if (manifest && rf_dataset_open(&options, &dataset, &error) == RF_OK)
        read_rows(dataset);
    rf_dataset_close(dataset);
    free(manifest);
    return 0;
}
