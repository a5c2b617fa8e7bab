#include "base/utf8.h"

uint32_t rf_utf8_decode(const uint8_t *bytes, size_t size)
{
    uint32_t code = size == 1 ? bytes[0] : bytes[0] & (0x7FU >> size);
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (bytes[i] & 0x3FU);
    return code;
}

size_t rf_utf8_encode(uint32_t code, uint8_t *out)
{
    const size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        out[i] = (uint8_t)(0x80 | (code & 0x3F));
    out[0] = (uint8_t)(size == 1 ? code : 0xFF00U >> size | code);
    return size;
}

size_t rf_utf8_character(const void *text, size_t size)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = text;
    if (bytes[0] < 0x80)
        return 1;
    const size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || length > size)
        return 0;
    for (size_t i = 1; i < length; i++)
        if (!rf_utf8_continues((char)bytes[i]))
            return 0;
    const uint32_t code = rf_utf8_decode(bytes, length);
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < least[length] || code > 0x10FFFF || surrogate ? 0 : length;
}

bool rf_is_utf8(const void *text, size_t size)
{
    for (size_t at = 0, length; at < size; at += length)
        if (!(length = rf_utf8_character((const uint8_t *)text + at, size - at)))
            return false;
    return true;
}
