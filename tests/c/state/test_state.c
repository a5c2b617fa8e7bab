/* States whose checksum fits, but which no loader could have saved. */
#include "sample_table.h"

#include "folders.h"
#include "recipes.h"
#include "sampler/schedule.h"
#include "state/state.h"

static void a_weight_below_the_limit_is_refused(void **unused)
{
    (void)unused;
    char folder[] = "/tmp/rowfeed-state-XXXXXX";
    const char *path = mkdtemp(folder);
    write_corpus(path, 20);
    rf_error error;
    rf_dataset *dataset;
    const rf_dataset_options opening = corpus_options(&path);
    assert_ok(rf_dataset_open(&opening, &dataset, &error));
    for (int64_t shards = 0; shards < 2; shards++) {
        const recipe mix = {.sources = MIX, .shards = shards};
        const rf_loader_options options = options_for(&mix);
        rf_loader *loader;
        rf_bytes saved, edited;
        rf_arena arena = {0};
        rf_state state;
        assert_ok(open_recipe(&mix, dataset, &options, &loader, &error));
        assert_ok(rf_loader_set_weights(loader, (const double[]){1, 1.01e-7}, 2, &error));
        assert_ok(rf_loader_save(loader, false, &saved, &error));
        assert_ok(rf_state_read(saved.data, &arena, &state, &error));
        state.sampling.weights[0] = RF_MAX_WEIGHT;
        state.sampling.weights[1] = 1;
        assert_ok(rf_state_write(&state, &edited, &error));
        assert_int_equal(rf_loader_load(loader, edited.data, &error), RF_INVALID);
        assert_non_null(strstr(error.message, "out of range"));
        rf_bytes_free(&saved);
        rf_bytes_free(&edited);
        rf_arena_free(&arena);
        rf_loader_close(loader);
    }
    rf_dataset_close(dataset);
    empty_folder(folder);
    rmdir(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_weight_below_the_limit_is_refused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
