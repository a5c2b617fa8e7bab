/* For parsers of what rowfeed itself wrote. Their documents have checksums, and name the files of
 * this very run, so an input is not a document. Its first byte picks a kind of loader, and the rest
 * are edits to a valid one. The target then repairs the checksums, and runs the loader. */
#ifndef RF_FUZZ_EDITS_H
#define RF_FUZZ_EDITS_H

#include <ctype.h>
#include <inttypes.h>

#include "../tests/c/folders.h"
#include "../tests/c/recipes.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)

enum {
    CORPUS_ROWS = 60,
    MOST_BATCHES = 40,
    EDIT_SIZE = 5,
    DOCUMENT_ROOM = 1 << 15,
    NAME_ROOM = 128
};

static char corpus_folder[] = "/tmp/rowfeed-fuzz-XXXXXX";
static const char *const corpus_path = corpus_folder;

/* A document may well describe more rows than memory holds, and running out is then right. */
const char *__asan_default_options(void) // NOLINT(bugprone-reserved-identifier)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

static inline void remove_corpus(void)
{
    empty_folder(corpus_folder);
    rmdir(corpus_folder);
}

static inline void ignore_warning(void *context, const char *message)
{
    (void)context, (void)message;
}

static inline void make_corpus(void)
{
    rf_set_warning_handler(ignore_warning, NULL);
    require(mkdtemp(corpus_folder) && atexit(remove_corpus) == 0);
    write_corpus(corpus_folder, CORPUS_ROWS);
}

/* ---- Documents ---- */

typedef struct document {
    _Alignas(int64_t) uint8_t data[DOCUMENT_ROOM];
    size_t size;
} document;

static inline void set_document(document *text, const void *data, size_t size)
{
    require(size < DOCUMENT_ROOM / 2);
    memcpy(text->data, data, text->size = size);
}

static inline void read_document(const char *path, document *text)
{
    FILE *file = fopen(path, "rb");
    require(file);
    text->size = fread(text->data, 1, DOCUMENT_ROOM / 2, file);
    require(feof(file) && fclose(file) == 0);
}

static inline void write_document(const char *path, const document *text)
{
    unlink(path); /* Some file systems flush a file that is written over. */
    FILE *file = fopen(path, "wb");
    require(file && fwrite(text->data, 1, text->size, file) == text->size && fclose(file) == 0);
}

/* The path of the file in the corpus's folder that has `part` in its name. */
static inline void find_file(const char *part, char path[NAME_ROOM])
{
    DIR *folder = opendir(corpus_folder);
    require(folder);
    const struct dirent *entry;
    while ((entry = readdir(folder)) && !strstr(entry->d_name, part))
        continue;
    require(entry && snprintf(path, NAME_ROOM, "%s/%s", corpus_folder, entry->d_name) < NAME_ROOM);
    closedir(folder);
}

static inline void replace_bytes(document *text, size_t at, size_t removed, const void *added,
                                 size_t size)
{
    removed = removed < text->size - at ? removed : text->size - at;
    if (text->size + size >= DOCUMENT_ROOM)
        return;
    memmove(text->data + at + size, text->data + at + removed, text->size - at - removed);
    memcpy(text->data + at, added, size);
    text->size += size - removed;
}

enum {
    SET_BYTE,
    ADD_TO_BYTE,
    INSERT_BYTE,
    REMOVE_BYTES,
    SET_INT64,
    SET_VARINT,
    SET_DECIMAL,
    EDITS
};

/* An edit is its kind, a place in two bytes, a byte, and a power of two to which that is added. */
static inline void apply_edit(document *text, const uint8_t *edit)
{
    size_t at = (size_t)(edit[1] | edit[2] << 8) % text->size, size = 0, old = 0;
    uint64_t number = (edit[4] & 64 ? UINT64_C(1) << edit[4] % 64 : 0) + (uint64_t)(int8_t)edit[3];
    char coded[24];
    switch (edit[0] % EDITS) {
    case SET_BYTE:
        text->data[at] = edit[3];
        return;
    case ADD_TO_BYTE:
        text->data[at] += edit[3];
        return;
    case INSERT_BYTE:
        replace_bytes(text, at, 0, &edit[3], 1);
        return;
    case REMOVE_BYTES:
        replace_bytes(text, at, edit[3], "", 0);
        return;
    case SET_INT64:
        replace_bytes(text, edit[4] & 128 ? at : at / 8 * 8, sizeof number, &number, sizeof number);
        return;
    case SET_VARINT:
        for (; number > 127; number >>= 7)
            coded[size++] = (char)(number | 128);
        coded[size++] = (char)number;
        replace_bytes(text, at, 1, coded, size);
        return;
    default:
        while (at < text->size && !isdigit(text->data[at]))
            at++;
        while (at + old < text->size && isdigit(text->data[at + old]))
            old++;
        replace_bytes(text, at, old, coded,
                      (size_t)snprintf(coded, sizeof coded, "%" PRIu64, number));
    }
}

/* A copy of `valid` with the edits that follow an input's first byte, and a NUL after it. */
static inline document *edited(const document *valid, const uint8_t *data, size_t size)
{
    static document text;
    set_document(&text, valid->data, valid->size);
    for (size_t at = 1; at + EDIT_SIZE <= size && text.size > 0; at += EDIT_SIZE)
        apply_edit(&text, data + at);
    text.data[text.size] = '\0';
    return &text;
}

/* Repairs the checksum of dataset/serialize.h. */
static inline document *sealed(document *text)
{
    if (text->size >= sizeof(uint64_t)) {
        const size_t size = text->size - sizeof(uint64_t);
        memcpy(text->data + size, &(uint64_t){rf_hash_bytes(0, text->data, size)},
               sizeof(uint64_t));
    }
    return text;
}

/* ---- Running ---- */

static inline const recipe *recipe_of(const uint8_t *data)
{
    return &recipes[*data % RECIPES];
}

/* Takes some batches and asks for a state. Any of it may be refused, but none may crash or hang. */
static inline rf_status run_loader(const recipe *kind, const rf_dataset *dataset,
                                   const rf_dataset *served)
{
    rf_error error;
    rf_bytes saved = {0};
    consumer job = {.served = served};
    const rf_loader_options options = options_for(kind);
    rf_status status = open_recipe(kind, dataset, &options, &job.loader, &error);
    if (status == RF_OK)
        status = iterate(&job, MOST_BATCHES, &error);
    if (status == RF_OK && rf_loader_save(job.loader, false, &saved, &error) == RF_OK)
        status = rf_loader_load(job.loader, saved.data, &error);
    rf_bytes_free(&saved);
    rf_loader_close(job.loader);
    return status;
}

#endif
