/* A reader's outline, with rows supplied from the dataset that it was true of. */
#include "edits.h"

static rf_dataset *served;
static document valid;

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    rf_error error;
    rf_bytes outline;
    make_corpus();
    const rf_dataset_options options = corpus_options(&corpus_path);
    require_ok(rf_dataset_open(&options, &served, &error));
    require_ok(rf_dataset_outline(served, &outline, &error));
    set_document(&valid, outline.data, outline.size);
    rf_bytes_free(&outline);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || recipe_of(data)->batching != RF_ROWS)
        return -1;
    rf_error error;
    rf_dataset *outlined = NULL;
    document *text = sealed(edited(&valid, data, size));
    rf_status status =
        open_outline(served, &(rf_bytes){(char *)text->data, text->size}, &outlined, &error);
    if (status == RF_OK)
        status = run_loader(recipe_of(data), outlined, served);
    require(status == RF_OK || size > EDIT_SIZE);
    rf_dataset_close(outlined);
    return 0;
}
