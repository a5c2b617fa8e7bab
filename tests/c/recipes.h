/* A small corpus, every kind of loader over it, and a consumer that reads all of each batch. */
#ifndef RF_TESTS_RECIPES_H
#define RF_TESTS_RECIPES_H

#include <string.h>

#include "base/math.h"
#include "base/random.h"
#include "require.h"
#include "writer/writer.h"

/* ---- The corpus ---- */

enum { CORPUS_FILES = 4 };

static inline void append_document(rf_column *table, int64_t id)
{
    rf_error error;
    rf_column *tokens = &table->children[1], *name = &table->children[2];
    require_ok(rf_column_append_value(&table->children[0], &id, sizeof id, &error));
    for (int64_t i = 0; i <= id % 7; i++)
        require_ok(rf_column_append_value(tokens->children, &id, sizeof id, &error));
    require_ok(rf_column_reserve(tokens, 1, &error));
    tokens->offsets.int64s[++tokens->length] = tokens->children->length;
    require_ok(id % 5 ? rf_column_append_value(name, "document", (size_t)id % 9, &error)
                      : rf_column_append_nulls(name, 1, &error));
    table->length++;
}

/* `id` counts from 0, `tokens` repeats it up to seven times, and `name` has nulls. */
static inline void write_corpus(const char *folder, int64_t rows)
{
    rf_error error;
    rf_arena arena = {0};
    const rf_field fields[] = {{"id", rf_type_of(RF_INT64), false},
                               {"tokens", rf_type_list(&arena, rf_type_of(RF_INT64)), false},
                               {"name", rf_type_of(RF_STRING), true}};
    const rf_type *type = rf_type_struct(&arena, fields, RF_COUNT_OF(fields));
    rf_writer_options options;
    rf_writer_defaults(&options);
    options.compression = "none";
    options.world_size = CORPUS_FILES;
    for (int64_t id = 0; options.rank < CORPUS_FILES; options.rank++) {
        rf_column table;
        rf_writer *writer;
        require_ok(rf_column_init(&table, type, &error));
        for (; id < rows * (options.rank + 1) / CORPUS_FILES; id++)
            append_document(&table, id);
        require_ok(rf_writer_open(folder, &options, &writer, &error));
        require_ok(rf_writer_write_table(writer, &table, NULL, &error));
        require_ok(rf_writer_finish(writer, &error));
        rf_writer_close(writer);
        rf_column_free(&table);
    }
    rf_arena_free(&arena);
}

/* It points to `*folder`. */
static inline rf_dataset_options corpus_options(const char *const *folder)
{
    rf_dataset_options options;
    rf_dataset_defaults(&options);
    options.paths = folder;
    options.path_count = 1;
    options.work.threads = 1;
    return options;
}

/* ---- Loaders ---- */

typedef enum sources { ONE_DATASET, MIX, CHAIN } sources;

typedef struct recipe {
    const char *name;
    sources sources;
    rf_shuffle shuffle;
    int64_t shards;
    rf_batching_kind batching;
    rf_on_change on_change;
} recipe;

static const recipe recipes[] = {
    {"rows in order", .shuffle = RF_SHUFFLE_NONE},
    {"shuffled rows", .shuffle = RF_SHUFFLE_WINDOW},
    {"a mix", MIX, .shuffle = RF_SHUFFLE_WINDOW},
    {"shards", ONE_DATASET, RF_SHUFFLE_WINDOW, 3, .on_change = RF_ON_CHANGE_CONTINUE},
    {"a mix of shards", MIX, RF_SHUFFLE_WINDOW, 2, .on_change = RF_ON_CHANGE_CONTINUE},
    {"a chain", CHAIN, RF_SHUFFLE_WINDOW, .shards = 2},
    {"a global shuffle", .shuffle = RF_SHUFFLE_GLOBAL},
    {"a pack", ONE_DATASET, RF_SHUFFLE_WINDOW, 2, RF_PACK_CONCATENATE, RF_ON_CHANGE_CONTINUE},
    {"a mix of fitted packs", MIX, RF_SHUFFLE_WINDOW, 2, .batching = RF_PACK_FIT},
    {"a budget", ONE_DATASET, RF_SHUFFLE_WINDOW, 2, .batching = RF_BUDGET},
    {"groups", ONE_DATASET, RF_SHUFFLE_NONE, 2, .batching = RF_GROUPS},
};

enum { RECIPES = RF_COUNT_OF(recipes) };

/* Windows are small, so that even a few rows fill several. */
static inline rf_loader_options options_for(const recipe *kind)
{
    static const char *const packed[] = {"tokens"};
    static const rf_batching batchings[] = {
        [RF_PACK_CONCATENATE] = {RF_PACK_CONCATENATE, packed, .column_count = 1, .length = 9},
        [RF_PACK_FIT] = {RF_PACK_FIT, packed, .column_count = 1, .length = 6},
        [RF_BUDGET] = {RF_BUDGET, .expression = "len(tokens)", .limit = 20},
        [RF_GROUPS] = {RF_GROUPS, .expression = "id - id % 3"}};
    rf_loader_options options;
    rf_loader_defaults(&options);
    options.batch_size = kind->batching == RF_BUDGET ? 0 : 4;
    options.shuffle = kind->shuffle;
    options.shards = kind->shards;
    options.batching = kind->batching == RF_ROWS ? NULL : &batchings[kind->batching];
    options.on_change = kind->on_change;
    options.window_rows = kind->shuffle == RF_SHUFFLE_GLOBAL ? 10000 : 24;
    options.spread = 2;
    options.threads = 1;
    options.layout = RF_LAYOUT_DENSE;
    return options;
}

static inline rf_status open_recipe(const recipe *kind, const rf_dataset *dataset,
                                    const rf_loader_options *options, rf_loader **loader,
                                    rf_error *error)
{
    const rf_mix_source mix[] = {{"a", dataset, 2}, {"b", dataset, 1}};
    const rf_chain_link links[] = {{"first", .dataset = dataset},
                                   {"second", .sources = mix, .source_count = 2}};
    *loader = NULL;
    if (kind->sources == CHAIN)
        return rf_loader_open_chain(links, 2, options, loader, error);
    return kind->sources == MIX ? rf_loader_open_mix(mix, 2, 0, options, loader, error)
                                : rf_loader_open(dataset, options, loader, error);
}

/* ---- Consuming ---- */

/* Reads every byte of an array in the dense layout, and checks its offsets. */
static inline uint64_t hash_array(uint64_t hash, const struct ArrowSchema *schema,
                                  const struct ArrowArray *array)
{
    const char *format = schema->format;
    int64_t items = array->length;
    if (strchr("UZ", *format) || strcmp(format, "+L") == 0) {
        const int64_t *offsets = array->buffers[1];
        for (int64_t row = 0; row < array->length; row++)
            require(offsets[row] <= offsets[row + 1]);
        hash = rf_hash_bytes(hash, offsets, (size_t)(array->length + 1) * sizeof *offsets);
        items = offsets[array->length];
    } else if (strncmp(format, "+w:", 3) == 0) {
        items *= strtoll(format + 3, NULL, 10);
    }
    const size_t width = strchr("lLg", *format)   ? 8
                         : strchr("iIf", *format) ? 4
                                                  : strchr("UZcC", *format) != NULL;
    if (width > 0 && items > 0)
        hash = rf_hash_bytes(hash, array->buffers[array->n_buffers - 1], (size_t)items * width);
    require(array->n_children == schema->n_children);
    for (int64_t i = 0; i < array->n_children; i++) {
        require(array->children[i]->length == items);
        hash = hash_array(hash, schema->children[i], array->children[i]);
    }
    return hash;
}

enum { MOST_SOURCES = 3 };

/* One iteration. All zeros but for the first two may be closed. */
typedef struct consumer {
    rf_loader *loader;
    const rf_dataset *served; /* What readers have, if the loader is over its outline. */
    rf_iterator *iterator;
    struct ArrowSchema schema;
    struct ArrowArrayStream streams[MOST_SOURCES];
    uint64_t hash; /* Of the batches so far. */
    int64_t batches;
} consumer;

static inline rf_status start_consumer(consumer *self, rf_error *error)
{
    if (!self->schema.release)
        RF_TRY(rf_loader_schema(self->loader, RF_LAYOUT_DENSE, &self->schema, error));
    return rf_iterator_open(self->loader, &self->iterator, error);
}

/* It keeps its hash, and may be started again. */
static inline void stop_consumer(consumer *self)
{
    rf_iterator_close(self->iterator);
    self->iterator = NULL;
    for (struct ArrowArrayStream *stream = self->streams; stream < self->streams + MOST_SOURCES;
         stream++)
        if (stream->release)
            stream->release(stream);
    if (self->schema.release)
        self->schema.release(&self->schema);
}

/* Does what a reader and its client do between them. */
static inline rf_status supply_rows(consumer *self, rf_error *error)
{
    const size_t source = rf_iterator_starved(self->iterator);
    struct ArrowArrayStream *stream = &self->streams[source];
    for (struct ArrowArray array;; stream->release(stream)) {
        if (!stream->release) {
            rf_stretch stretch;
            RF_TRY(rf_iterator_stretch(self->iterator, source, &stretch, error));
            RF_TRY(rf_dataset_stretch(self->served, &stretch, 64 * RF_MIB, 2, stream, error));
        }
        if (stream->get_next(stream, &array) != 0) {
            const char *message = stream->get_last_error(stream);
            return rf_fail(error, (rf_status)strtol(message, NULL, 10), "%s", message);
        }
        if (array.release)
            return rf_iterator_supply(self->iterator, source, &array, error);
    }
}

static inline rf_status fetch_batch(consumer *self, rf_batch *batch, rf_error *error)
{
    rf_status status;
    while ((status = rf_iterator_fetch(self->iterator, -1, batch, error)) == RF_NEEDS_ROWS)
        RF_TRY(supply_rows(self, error));
    return status;
}

static inline void use_batch(consumer *self, rf_batch *batch)
{
    self->hash = hash_array(rf_derive(self->hash, (uint64_t)batch->valid_rows), &self->schema,
                            &batch->array);
    self->batches++;
    batch->array.release(&batch->array);
}

/* Takes `count` batches, or gives RF_END. */
static inline rf_status consume(consumer *self, int64_t count, rf_error *error)
{
    for (rf_batch batch; count > 0; count--) {
        const rf_status status = fetch_batch(self, &batch, error);
        if (status == RF_OK)
            use_batch(self, &batch);
        if (status == RF_OK || status == RF_END)
            RF_TRY(rf_iterator_commit(self->iterator, error));
        RF_TRY(status);
    }
    return RF_OK;
}

/* A whole iteration, or its first `most` batches. */
static inline rf_status iterate(consumer *self, int64_t most, rf_error *error)
{
    rf_status status = start_consumer(self, error);
    if (status == RF_OK)
        status = consume(self, most, error);
    stop_consumer(self);
    return status == RF_END ? RF_OK : status;
}

static inline rf_status open_outline(const rf_dataset *dataset, const rf_bytes *outline,
                                     rf_dataset **outlined, rf_error *error)
{
    struct ArrowSchema schema;
    RF_TRY(rf_dataset_schema(dataset, RF_LAYOUT_ARROW, &schema, error));
    const rf_status status = rf_dataset_from_outline(outline, &schema, outlined, error);
    schema.release(&schema);
    return status;
}

#endif
