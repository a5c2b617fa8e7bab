/* Bytes as text, in the alphabet of RFC 4648, with padding. */
#ifndef RF_BASE_BASE64_H
#define RF_BASE_BASE64_H

#include "base/memory.h"

void rf_base64_add(rf_builder *text, const void *data, size_t size);

/* `bytes` has room for three quarters of `length`, and two more. Returns how many there are, or -1
 * if the text has a character that it must not. */
int64_t rf_base64_decode(const char *text, size_t length, uint8_t *bytes);

#endif
