/* Well-formed UTF-8: shortest forms, no surrogates, nothing past U+10FFFF. */
#ifndef RF_BASE_UTF8_H
#define RF_BASE_UTF8_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the character at `text`, or 0 if there is none. `size` is above 0. */
size_t rf_utf8_character(const void *text, size_t size);
bool rf_is_utf8(const void *text, size_t size);
/* The code point of a well-formed character of `size` bytes. */
uint32_t rf_utf8_decode(const uint8_t *bytes, size_t size);
/* Writes up to four bytes, and returns how many. */
size_t rf_utf8_encode(uint32_t code, uint8_t *out);

/* Whether a byte is part of the character before it. */
static inline bool rf_utf8_continues(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

#endif
