/* The CRC-32 of gzip, which guards Parquet's pages and caches, and Castagnoli's, for TFRecord. */
#ifndef RF_BASE_CRC_H
#define RF_BASE_CRC_H

#include <stddef.h>
#include <stdint.h>

typedef enum rf_crc_kind { RF_CRC_GZIP, RF_CRC_CASTAGNOLI } rf_crc_kind;

/* Continues `crc`, which starts as 0. */
uint32_t rf_crc(rf_crc_kind kind, uint32_t crc, const void *data, size_t size);

static inline uint32_t rf_crc32(uint32_t crc, const void *data, size_t size)
{
    return rf_crc(RF_CRC_GZIP, crc, data, size);
}

/* The twins behind it. The vector one takes a multiple of 16 bytes, at least 64. */
uint32_t rf_crc_scalar(rf_crc_kind kind, uint32_t crc, const void *data, size_t size);
uint32_t rf_crc_avx2(rf_crc_kind kind, uint32_t crc, const void *data, size_t size);

#endif
