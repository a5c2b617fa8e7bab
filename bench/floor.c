/* The least that any loader must do: read every page, decompress it, and write as many bytes as
 * the batches hold, once. Prints the CPU seconds as JSON: floor OUTPUT_BYTES FILE... */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/math.h"
#include "parquet/page_input.h"

enum { OUTPUT_RING = 64 << 20 }; /* Larger than the caches, as a window is. */

typedef struct input {
    rf_input_file source;
    int descriptor;
} input;

static rf_error error;
static rf_buffer plain, output;

static void check(rf_status status)
{
    if (status == RF_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static rf_status read_input(rf_input_file *source, int64_t offset, size_t size, void *out,
                            rf_error *failure)
{
    if (pread(((input *)source)->descriptor, out, size, offset) != (ssize_t)size)
        return rf_fail(failure, RF_IO, "a read fell short.");
    return RF_OK;
}

static void decompress_chunk(rf_input_file *source, const rf_chunk *chunk)
{
    const int64_t end = chunk->pages.offset + chunk->pages.size;
    rf_page_input pages = {.source = source, .chunk = chunk, .read_until = end};
    rf_page_header header;
    for (int64_t at = chunk->pages.offset; at < end; at = rf_page_end(&header)) {
        size_t size;
        check(rf_read_page_header(&pages, at, &header, &error));
        check(rf_read_page(&pages, &header, &plain, &size, NULL, &error));
    }
    rf_page_input_free(&pages);
}

static void decompress_file(const char *path)
{
    input file = {.source.read = read_input, .descriptor = open(path, O_RDONLY)};
    if (file.descriptor < 0)
        check(rf_fail(&error, RF_IO, "cannot open %s.", path));
    file.source.size = lseek(file.descriptor, 0, SEEK_END);
    rf_footer *footer = NULL;
    check(rf_footer_read(&file.source, NULL, &footer, &error));
    for (int32_t group = 0; group < footer->group_count; group++) {
        for (int32_t leaf = 0; leaf < footer->schema->leaf_count; leaf++) {
            rf_chunk chunk;
            check(rf_footer_chunk(footer, group, leaf, &chunk, &error));
            decompress_chunk(&file.source, &chunk);
        }
    }
    rf_footer_close(footer);
    close(file.descriptor);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        check(rf_fail(&error, RF_INVALID, "usage: floor OUTPUT_BYTES FILE..."));
    rf_buffers_hold();
    for (int i = 2; i < argc; i++)
        decompress_file(argv[i]);
    check(rf_buffer_reserve(&output, OUTPUT_RING, 0, &error));
    for (int64_t left = strtoll(argv[1], NULL, 10); left > 0; left -= OUTPUT_RING)
        memset(output.data, argc, (size_t)rf_min(left, OUTPUT_RING));
    printf("{\"cpu_s\": %f}\n", (double)clock() / CLOCKS_PER_SEC);
    return 0;
}
