/* An index with footers and a filter's result. Snapshots and surveys have the same parser. */
#include "edits.h"

static char path[NAME_ROOM];
static document valid;

static rf_status open_indexed(rf_dataset **dataset, rf_error *error)
{
    rf_dataset_options options = corpus_options(&corpus_path);
    options.index = path;
    options.query.where = "id % 4 != 1 and id < 44";
    return rf_dataset_open(&options, dataset, error);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    rf_error error;
    rf_dataset *dataset;
    make_corpus();
    (void)snprintf(path, sizeof path, "%s/_index", corpus_folder);
    require_ok(open_indexed(&dataset, &error));
    rf_dataset_close(dataset);
    read_document(path, &valid);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return -1;
    rf_error error;
    rf_dataset *dataset = NULL;
    write_document(path, sealed(edited(&valid, data, size)));
    rf_status status = open_indexed(&dataset, &error);
    if (status == RF_OK)
        status = run_loader(recipe_of(data), dataset, NULL);
    require(status == RF_OK || size > EDIT_SIZE);
    rf_dataset_close(dataset);
    return 0;
}
