/* Any bytes as a Snappy stream, against Snappy's library. The first two say how much room it gets.
 */
#include <snappy-c.h>
#include <stdlib.h>
#include <string.h>

#include "parquet/snappy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { MOST = 1 << 20 };
    size_t whole = 0;
    if (size < 2)
        return -1;
    if (memmem(data, size, "\xFC\xFF\xFF\xFF\xFF", 5))
        return -1; /* The library takes a literal of 4 GiB for an empty one. */
    size_t start = (size_t)data[0] << 8 | data[1];
    data += 2, size -= 2;
    if (snappy_uncompressed_length((const char *)data, size, &whole) != SNAPPY_OK || whole > MOST)
        return -1;
    uint8_t *theirs = malloc(whole + !whole), *ours = malloc(whole + !whole);
    uint8_t *first = malloc(start + !start);
    const size_t wanted = start < whole ? start : whole;
    size_t their_size = whole, our_size = whole;
    const bool sound =
        snappy_uncompress((const char *)data, size, (char *)theirs, &their_size) == SNAPPY_OK;
    const bool taken = rf_snappy_decompress(data, size, ours, &our_size) == RF_OK;
    if (taken != sound || (sound && memcmp(ours, theirs, whole) != 0))
        abort();
    (void)rf_snappy_decompress_start(data, size, first, &start);
    if (sound && (start != wanted || memcmp(first, theirs, start) != 0))
        abort();
    (void)rf_snappy_measure(data, size, wanted);
    free(first);
    free(ours);
    free(theirs);
    return 0;
}
