/* Eight bytes a step by table, or sixty-four by carry-less multiplication. */
#include "base/crc.h"

#include <pthread.h>
#include <string.h>

#include "base/cpu.h"

/* tables[kind][n][byte] is the remainder of `byte` followed by n zero bytes. */
static uint32_t tables[2][8][256];

static void fill_tables(void)
{
    static const uint32_t polynomials[] = {[RF_CRC_GZIP] = 0xedb88320,
                                           [RF_CRC_CASTAGNOLI] = 0x82f63b78};
    for (int kind = 0; kind < 2; kind++) {
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t remainder = byte;
            for (int bit = 0; bit < 64; bit++) {
                remainder = remainder >> 1 ^ (remainder & 1 ? polynomials[kind] : 0);
                tables[kind][bit / 8][byte] = remainder;
            }
        }
    }
}

uint32_t rf_crc_scalar(rf_crc_kind kind, uint32_t crc, const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *at = data;
    crc = ~crc;
    for (; size >= 8; size -= 8, at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        word ^= crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= tables[kind][7 - i][word >> 8 * i & 0xff];
    }
    for (; size > 0; size--, at++)
        crc = crc >> 8 ^ tables[kind][0][(crc ^ *at) & 0xff];
    return ~crc;
}

uint32_t rf_crc(rf_crc_kind kind, uint32_t crc, const void *data, size_t size)
{
#if RF_HAVE_AVX2
    if (size >= 64 && rf_cpu_has_avx2()) {
        const size_t bulk = size - size % 16;
        return rf_crc_scalar(kind, rf_crc_avx2(kind, crc, data, bulk), (const uint8_t *)data + bulk,
                             size - bulk);
    }
#endif
    return rf_crc_scalar(kind, crc, data, size);
}
