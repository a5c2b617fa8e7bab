/* States of both formats, saved after changes of shape and of weights, and loaded over the same
 * data or over less. What loads must give as many batches as it promises. */
#include "base/base64.h"
#include "edits.h"
#include "state/formats.h"

static rf_dataset *datasets[2];

/* For version 1 the JSON, and for version 2 the bytes of its "position". */
static document valid[RECIPES];
static int64_t versions[RECIPES];

/* Goes on from `*saved`, if there is one, and replaces it. */
static void take_steps(const recipe *kind, int64_t world_size, rf_bytes *saved)
{
    rf_error error;
    consumer job = {0};
    rf_loader_options options = options_for(kind);
    options.world_size = world_size;
    require_ok(open_recipe(kind, datasets[0], &options, &job.loader, &error));
    if (saved->data)
        require_ok(rf_loader_load(job.loader, saved->data, &error));
    if (saved->data && kind->sources == MIX && kind->shards > 0)
        require_ok(rf_loader_set_weights(job.loader, (const double[]){1, 3}, 2, &error));
    require_ok(iterate(&job, 2, &error));
    rf_bytes_free(saved);
    require_ok(rf_loader_save(job.loader, false, saved, &error));
    rf_loader_close(job.loader);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    rf_error error;
    make_corpus();
    rf_dataset_options options = corpus_options(&corpus_path);
    require_ok(rf_dataset_open(&options, &datasets[0], &error));
    options.limit_files = CORPUS_FILES - 1;
    require_ok(rf_dataset_open(&options, &datasets[1], &error));
    for (size_t i = 0; i < RECIPES; i++) {
        rf_bytes saved = {0};
        rf_arena arena = {0};
        const rf_json *root;
        take_steps(&recipes[i], 1, &saved);
        take_steps(&recipes[i], 2, &saved);
        require_ok(rf_json_parse(saved.data, &arena, &root, &error));
        const rf_json *coded = rf_json_get(root, "position", RF_JSON_STRING);
        versions[i] = coded ? 2 : 1;
        set_document(&valid[i], saved.data, saved.size);
        if (coded)
            valid[i].size = (size_t)rf_base64_decode(coded->text, coded->count, valid[i].data);
        rf_arena_free(&arena);
        rf_bytes_free(&saved);
    }
    return 0;
}

/* Reads the state as far as its format does, and writes it with what it repeats and its checksum.
 * False if the format refuses it. */
static bool repair(const document *text, int64_t version, rf_bytes *json)
{
    rf_error error;
    rf_builder out = {0};
    rf_arena arena = {0};
    if (version == 2) {
        rf_builder_print(&out, "{\"position\":\"");
        rf_base64_add(&out, text->data, text->size);
        rf_builder_print(&out, "\"}");
    } else {
        rf_builder_add(&out, text->data, text->size);
    }
    require_ok(rf_builder_finish(&out, json, &error));
    const rf_json *root;
    const char *bad_key = NULL;
    rf_state state = {.version = version};
    const bool is_read = rf_json_parse(json->data, &arena, &root, &error) == RF_OK &&
                         (version == 1 ? rf_read_version_1 : rf_read_version_2)(
                             root, &arena, &state, &bad_key, &error) == RF_OK &&
                         (!bad_key || (version == 2 && strcmp(bad_key, "epoch") == 0));
    rf_bytes_free(json);
    if (is_read) {
        out = (rf_builder){0};
        (version == 1 ? rf_add_version_1 : rf_add_version_2)(&out, &state);
        rf_builder_print(&out, ",\"checksum\":\"%016" PRIx64 "\"}",
                         rf_hash_bytes(0, out.data, out.size));
        require_ok(rf_builder_finish(&out, json, &error));
    }
    rf_arena_free(&arena);
    return is_read;
}

static void go_on(rf_loader *loader)
{
    rf_error error;
    rf_loader_info info;
    rf_bytes saved;
    consumer job = {.loader = loader};
    rf_loader_describe(loader, &info);
    if (iterate(&job, MOST_BATCHES, &error) != RF_OK)
        return;
    require(job.batches == rf_min(info.steps_left, MOST_BATCHES));
    require_ok(rf_loader_save(loader, false, &saved, &error));
    rf_bytes_free(&saved);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rf_bytes json;
    if (size == 0 ||
        !repair(edited(&valid[*data % RECIPES], data, size), versions[*data % RECIPES], &json))
        return 0;
    rf_error error;
    rf_loader *loader;
    const int variant = *data / RECIPES;
    rf_loader_options options = options_for(recipe_of(data));
    options.world_size = 1 + variant / 2 % 3;
    options.rank = variant / 6 % options.world_size;
    require_ok(open_recipe(recipe_of(data), datasets[variant % 2], &options, &loader, &error));
    if (rf_loader_load(loader, json.data, &error) == RF_OK)
        go_on(loader);
    else
        require(size > EDIT_SIZE || variant % 2);
    rf_loader_close(loader);
    rf_bytes_free(&json);
    return 0;
}
