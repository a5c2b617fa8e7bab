/* The inner loops of decoding. They work in whole vectors: each may read RF_SLACK bytes past its
 * input and write RF_SLACK bytes past its output. */
#ifndef RF_PARQUET_KERNELS_H
#define RF_PARQUET_KERNELS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Numbers of `width` bits, least significant bit first, from number `first` on. */
typedef struct rf_packed {
    const uint8_t *bytes;
    int64_t first;
    int width; /* 1 to 32. */
} rf_packed;

/* Writes the entries of `table` that `indices` name. False if one is not below `size`, which is
 * at least 1. */
typedef bool (*rf_look_up_kernel)(const rf_packed *indices, int64_t count, const void *table,
                                  uint32_t size, void *out);

/* Gives the next of `dense` to each of `count` slots whose `valid` byte is 1, and zeros to the
 * rest. `dense` may be the end of those slots. Nothing is written past them. */
typedef void (*rf_spread_kernel)(const void *dense, const uint8_t *valid, int64_t count, void *out);

typedef struct rf_page_kernels {
    void (*unpack)(const rf_packed *in, int64_t count, uint32_t *out);
    void (*unpack_bytes)(const rf_packed *in, int64_t count, uint8_t *out); /* Up to 8 bits. */
    rf_look_up_kernel look_up_32, look_up_64;
    rf_spread_kernel spread_32, spread_64;
} rf_page_kernels;

extern const rf_page_kernels rf_page_kernels_scalar;
extern const rf_page_kernels rf_page_kernels_avx2;
extern const rf_page_kernels rf_page_kernels_neon;

/* The best for this CPU. */
const rf_page_kernels *rf_choose_page_kernels(void);

/* An rf_spread_kernel for values of any width. */
void rf_spread(const void *dense, const uint8_t *valid, int64_t count, size_t width, void *out);

static inline uint32_t rf_load_u32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t rf_load_u64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* At least 57 bits, from bit number `bit` on. */
static inline uint64_t rf_load_bits(const uint8_t *bytes, int64_t bit)
{
    return rf_load_u64(bytes + (bit >> 3)) >> (bit & 7);
}

#endif
