/* Streams of random elements, in every form that a writer may choose, against what they mean. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/random.h"
#include "parquet/snappy.h"

enum { MOST = 1 << 14, PREAMBLE = 2, STREAMS = 300 };

typedef struct stream {
    uint8_t stored[4 * MOST], plain[MOST];
    size_t stored_size, size;
} stream;

static uint64_t state = 1;

static size_t below(size_t bound)
{
    return rf_below(rf_random_next(&state), bound);
}

static void put(stream *out, size_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        out->stored[out->stored_size++] = (uint8_t)(value >> 8 * i);
}

static void put_literal(stream *out)
{
    const size_t size = 1 + below(below(8) ? 18 : 256);
    const size_t bytes = size > 60 || !below(8) ? 1 + below(4) : 0;
    put(out, (bytes > 0 ? 59 + bytes : size - 1) << 2, 1);
    put(out, size - 1, bytes);
    for (size_t i = 0; i < size; i++)
        put(out, out->plain[out->size++] = (uint8_t)below(256), 1);
}

static void put_copy(stream *out)
{
    const size_t size = 1 + below(below(4) ? 18 : 64);
    const size_t distance = 1 + below(below(2) || out->size < 20 ? out->size : 20);
    if (size >= 4 && size < 12 && distance < 2048 && below(4)) {
        put(out, 1 | (size - 4) << 2 | distance >> 8 << 5, 1);
        put(out, distance, 1);
    } else {
        const bool is_far = !below(8);
        put(out, (size - 1) << 2 | (is_far ? 3 : 2), 1);
        put(out, distance, is_far ? 4 : 2);
    }
    for (size_t i = 0; i < size; i++, out->size++)
        out->plain[out->size] = out->plain[out->size - distance];
}

static const stream *random_stream(void)
{
    static stream out;
    out.stored_size = PREAMBLE;
    out.size = 0;
    for (const size_t least = 1 + below(below(2) ? 100 : MOST - 256); out.size < least;)
        (out.size == 0 || below(2) ? put_literal : put_copy)(&out);
    out.stored[0] = (uint8_t)(out.size | 128);
    out.stored[1] = (uint8_t)(out.size >> 7);
    return &out;
}

/* In blocks of just those sizes, so that the sanitizer sees a byte too many. The output that it
 * reports must be the stream's. */
static rf_status decompress(const stream *from, size_t stored_size, size_t *size, bool whole)
{
    uint8_t *in = malloc(stored_size), *out = malloc(*size);
    memcpy(in, from->stored, stored_size);
    const rf_status status =
        (whole ? rf_snappy_decompress : rf_snappy_decompress_start)(in, stored_size, out, size);
    assert_memory_equal(out, from->plain, *size);
    free(out);
    free(in);
    return status;
}

static void whole_streams_give_their_bytes(void **unused)
{
    (void)unused;
    for (int i = 0; i < STREAMS; i++) {
        const stream *one = random_stream();
        size_t size = one->size;
        assert_int_equal(decompress(one, one->stored_size, &size, true), RF_OK);
        assert_int_equal(size, one->size);
        const size_t elements = one->stored_size - PREAMBLE;
        assert_int_equal(rf_snappy_measure(one->stored + PREAMBLE, elements + 9, size), elements);
    }
}

static void short_input_or_room_gives_a_start_and_no_whole(void **unused)
{
    (void)unused;
    for (int i = 0; i < STREAMS; i++) {
        const stream *one = random_stream();
        const size_t room = 1 + below(one->size);
        size_t size = room;
        assert_int_equal(decompress(one, one->stored_size, &size, false), RF_OK);
        assert_int_equal(size, room);
        assert_int_equal(decompress(one, one->stored_size, &size, true) == RF_OK,
                         room == one->size);
        size = one->size;
        assert_int_equal(decompress(one, 1 + below(one->stored_size - 1), &size, true), RF_DAMAGED);
    }
}

static void a_copy_from_nowhere_is_damage(void **unused)
{
    (void)unused;
    for (uint8_t distance = 0; distance < 7; distance++) {
        /* Four bytes, a copy of four, and 20 more, so that the copy is far from the end. */
        const uint8_t in[29] = {28, 3 << 2, 'a', 'b', 'c', 'd', 1, distance, 19 << 2};
        uint8_t out[28];
        size_t size = sizeof out;
        assert_int_equal(rf_snappy_decompress(in, sizeof in, out, &size),
                         distance >= 1 && distance <= 4 ? RF_OK : RF_DAMAGED);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_streams_give_their_bytes),
        cmocka_unit_test(short_input_or_room_gives_a_start_and_no_whole),
        cmocka_unit_test(a_copy_from_nowhere_is_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
