/* Each kernel, scalar and vector, against a bit-by-bit reference; and the codecs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/buffer.h"
#include "base/crc.h"
#include "base/random.h"
#include "parquet/codec.h"
#include "parquet/hybrid.h"

enum { MOST = 200, TABLE_SIZE = 1000 };

static uint64_t state = 1;

static uint32_t below(uint64_t bound)
{
    return (uint32_t)rf_below(rf_random_next(&state), bound);
}

static void randomize(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)below(256);
}

/* Numbers, packed among random bits. */
typedef struct packing {
    uint8_t bytes[4 * (MOST + 16) + RF_SLACK];
    uint32_t numbers[MOST];
    int64_t count;
    rf_packed packed;
} packing;

static void put_number(packing *self, int64_t i, uint32_t number)
{
    self->numbers[i] = number;
    for (int bit = 0; bit < self->packed.width; bit++) {
        const int64_t at = (self->packed.first + i) * self->packed.width + bit;
        self->bytes[at / 8] &= (uint8_t)~(1U << at % 8);
        self->bytes[at / 8] |= (uint8_t)((number >> bit & 1) << at % 8);
    }
}

static void pack(packing *self, int width, uint64_t bound)
{
    randomize(self->bytes, sizeof self->bytes);
    self->count = 1 + below(MOST);
    self->packed = (rf_packed){self->bytes, below(16), width};
    for (int64_t i = 0; i < self->count; i++)
        put_number(self, i, below((uint64_t)rf_min((int64_t)bound, (int64_t)1 << width)));
}

static const rf_page_kernels *twin(int round)
{
    return round % 2 ? rf_choose_page_kernels() : &rf_page_kernels_scalar;
}

static void unpacks_every_width(void **unused)
{
    (void)unused;
    for (int round = 0; round < 32 * 20; round++) {
        packing in;
        pack(&in, 1 + round / 20, (uint64_t)1 << 32);
        uint32_t numbers[MOST + RF_SLACK / 4];
        twin(round)->unpack(&in.packed, in.count, numbers);
        assert_memory_equal(numbers, in.numbers, (size_t)in.count * 4);
        if (in.packed.width > 8)
            continue;
        uint8_t bytes[MOST + RF_SLACK];
        twin(round)->unpack_bytes(&in.packed, in.count, bytes);
        for (int64_t i = 0; i < in.count; i++)
            assert_int_equal(bytes[i], in.numbers[i]);
    }
}

static void looks_up_and_refuses_bad_indices(void **unused)
{
    (void)unused;
    static uint8_t table[8 * TABLE_SIZE];
    randomize(table, sizeof table);
    for (int round = 0; round < 32 * 20; round++) {
        const size_t width = round % 4 < 2 ? 4 : 8;
        const rf_look_up_kernel look_up =
            width == 4 ? twin(round)->look_up_32 : twin(round)->look_up_64;
        const int bits = 1 + round / 20;
        const uint32_t size = 1 + below((uint64_t)rf_min(TABLE_SIZE, ((int64_t)1 << bits) - 1));
        packing in;
        pack(&in, bits, size);
        uint8_t out[8 * MOST + RF_SLACK];
        assert_true(look_up(&in.packed, in.count, table, size, out));
        for (size_t i = 0; i < (size_t)in.count; i++)
            assert_memory_equal(out + i * width, table + in.numbers[i] * width, width);
        put_number(&in, below((uint64_t)in.count), size);
        assert_false(look_up(&in.packed, in.count, table, size, out));
    }
}

static void spreads_in_place(void **unused)
{
    (void)unused;
    for (int round = 0; round < 1000; round++) {
        const size_t width = 1 + below(9);
        const size_t count = below(MOST);
        uint8_t valid[MOST];
        size_t nulls = 0;
        for (size_t i = 0; i < count; i++)
            nulls += !(valid[i] = below(10) < (uint32_t)round % 11);
        uint8_t slots[9 * MOST + RF_SLACK];
        uint8_t expected[sizeof slots];
        randomize(slots, sizeof slots);
        memcpy(expected, slots, sizeof slots);
        memset(expected, 0, count * width);
        for (size_t i = 0, next = nulls; i < count; i++)
            if (valid[i])
                memcpy(expected + i * width, slots + next++ * width, width);
        const uint8_t *dense = slots + nulls * width;
        if (width == 4)
            twin(round)->spread_32(dense, valid, (int64_t)count, slots);
        else if (width == 8)
            twin(round)->spread_64(dense, valid, (int64_t)count, slots);
        else
            rf_spread(dense, valid, (int64_t)count, width, slots);
        assert_memory_equal(slots, expected, sizeof slots);
    }
}

static void finds_zeros_in_packed_levels(void **unused)
{
    (void)unused;
    for (int round = 0; round < 400; round++) {
        packing in;
        pack(&in, 1 + round % 8, 1 + below(6));
        uint32_t positions[MOST];
        rf_hybrid levels = {.left = in.count, .packed = in.packed};
        rf_zero_search search = {below(40), in.count, positions, 0, 0};
        assert_true(rf_hybrid_find_zeros(&levels, &search));
        int64_t zeros = 0;
        for (int64_t i = 0; i < search.numbers; i++)
            if (in.numbers[i] == 0)
                assert_int_equal(positions[zeros++], i);
        assert_int_equal(search.zeros, zeros);
        assert_true(search.numbers == in.count ||
                    (zeros == search.max_zeros && in.numbers[search.numbers] == 0));
    }
}

static void checksums_agree(void **unused)
{
    (void)unused;
    assert_int_equal(rf_crc32(0, "123456789", 9), 0xcbf43926);
    uint8_t bytes[600];
    randomize(bytes, sizeof bytes);
    for (size_t size = 0; size < sizeof bytes; size++) {
        const size_t cut = below(size + 1);
        assert_int_equal(rf_crc32(rf_crc32(0, bytes, cut), bytes + cut, size - cut),
                         rf_crc_scalar(RF_CRC_GZIP, 0, bytes, size));
    }
}

static void codecs_round_trip_and_stop_early(void **unused)
{
    (void)unused;
    enum { SIZE = 300000, START = 5000 };
    static const rf_codec codecs[] = {RF_CODEC_SNAPPY, RF_CODEC_GZIP, RF_CODEC_ZSTD,
                                      RF_CODEC_LZ4_RAW};
    static uint8_t plain[SIZE];
    static uint8_t packed[2 * SIZE];
    static uint8_t out[SIZE + 1];
    for (size_t i = 0; i < SIZE; i++)
        plain[i] = (uint8_t)below(i / 500 % 2 ? 256 : 2);
    for (size_t i = 0; i < RF_COUNT_OF(codecs); i++) {
        const rf_codec codec = codecs[i];
        rf_error error;
        size_t size = rf_compress_bound(SIZE);
        if (!rf_codec_is_native(rf_codec_name(codec))) {
            assert_int_equal(rf_compress(codec, plain, SIZE, packed, &size, &error),
                             RF_UNSUPPORTED);
            continue;
        }
        assert_int_equal(rf_compress(codec, plain, SIZE, packed, &size, &error), RF_OK);
        assert_int_equal(rf_decompress_start(codec, packed, size / 2, out, START), START);
        assert_memory_equal(out, plain, START);
        assert_int_equal(rf_decompress(codec, packed, size / 2, out, SIZE, &error), RF_DAMAGED);
        assert_int_equal(rf_decompress(codec, packed, size, out, SIZE + 1, &error), RF_DAMAGED);
        assert_int_equal(rf_decompress(codec, packed, size, out, SIZE - 1, &error), RF_DAMAGED);
        assert_int_equal(rf_decompress(codec, packed, size, out, SIZE, &error), RF_OK);
        assert_memory_equal(out, plain, SIZE);
        assert_true(rf_codec_could_hold(codec, packed, size, SIZE));
        assert_false(rf_codec_could_hold(codec, packed, 100, INT32_MAX));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unpacks_every_width), cmocka_unit_test(looks_up_and_refuses_bad_indices),
        cmocka_unit_test(spreads_in_place),    cmocka_unit_test(finds_zeros_in_packed_levels),
        cmocka_unit_test(checksums_agree),     cmocka_unit_test(codecs_round_trip_and_stop_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
