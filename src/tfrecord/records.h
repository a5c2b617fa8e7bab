/* The records of one TFRecord file, plain or compressed, with their checksums verified. */
#ifndef RF_TFRECORD_RECORDS_H
#define RF_TFRECORD_RECORDS_H

#include "base/crc.h"
#include "base/slice.h"
#include "io/input_file.h"

/* `position` is how far the source has been read. `record` lasts for the call. */
typedef rf_status (*rf_record_function)(void *context, rf_slice record, int64_t position,
                                        rf_error *error);

/* Gives `function` each record in turn. RF_DAMAGED and RF_INVALID, the function's too, get the
 * record's number and offset; the caller adds the file. */
rf_status rf_read_records(rf_input_file *source, rf_record_function function, void *context,
                          rf_error *error);

/* The checksum as a TFRecord file stores it. */
static inline uint32_t rf_masked_crc32c(const void *data, size_t size)
{
    const uint32_t crc = rf_crc(RF_CRC_CASTAGNOLI, 0, data, size);
    return (crc >> 15 | crc << 17) + UINT32_C(0xa282ead8);
}

#endif
