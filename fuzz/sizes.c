/* The rows' sizes that a counting pass left beside an index. Ranks exchange them in the same form.
 */
#include "edits.h"

static char paths[RECIPES][NAME_ROOM];
static document valid[RECIPES];

/* With a filter, footers cannot stand in for any batching's sizes. */
static rf_status run_indexed(const recipe *kind)
{
    rf_error error;
    rf_dataset *dataset;
    char index[NAME_ROOM];
    (void)snprintf(index, sizeof index, "%s/_index", corpus_folder);
    rf_dataset_options options = corpus_options(&corpus_path);
    options.index = index;
    options.query.where = "id % 4 != 1";
    require_ok(rf_dataset_open(&options, &dataset, &error));
    const rf_status status = run_loader(kind, dataset, NULL);
    rf_dataset_close(dataset);
    return status;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    make_corpus();
    for (size_t i = 0; i < RECIPES; i++) {
        if (recipes[i].batching == RF_ROWS)
            continue;
        require(run_indexed(&recipes[i]) == RF_OK);
        find_file(".sizes-", paths[i]);
        read_document(paths[i], &valid[i]);
        unlink(paths[i]);
    }
    return 0;
}

/* A list may really have a billion items, and packing it then takes its time. */
static bool claims_a_huge_list(const document *text)
{
    enum { HEADER = 40, CHECKSUM = 8, HUGE_LIST = 1 << 16 };
    for (size_t at = HEADER; at + CHECKSUM < text->size; at += sizeof(uint32_t)) {
        uint32_t items;
        memcpy(&items, text->data + at, sizeof items);
        if (items > HUGE_LIST && items != UINT32_MAX)
            return true;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || recipe_of(data)->batching == RF_ROWS)
        return -1;
    document *text = sealed(edited(&valid[*data % RECIPES], data, size));
    if (recipe_of(data)->batching != RF_BUDGET && claims_a_huge_list(text))
        return -1;
    write_document(paths[*data % RECIPES], text);
    const rf_status status = run_indexed(recipe_of(data));
    require(status == RF_OK || size > EDIT_SIZE);
    return 0;
}
