#include "base/base64.h"

#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void rf_base64_add(rf_builder *text, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i += 3) {
        uint32_t bits = 0;
        for (size_t k = i; k < i + 3; k++)
            bits = bits << 8 | (k < size ? bytes[k] : 0);
        char digits[] = "====";
        for (size_t k = 0; k < 4 && i + k <= size; k++)
            digits[k] = alphabet[bits >> (18 - 6 * k) & 63];
        rf_builder_add(text, digits, 4);
    }
}

int64_t rf_base64_decode(const char *text, size_t length, uint8_t *bytes)
{
    while (length > 0 && text[length - 1] == '=')
        length--;
    enum { NO_DIGIT = 64 };
    uint8_t values[256];
    memset(values, NO_DIGIT, sizeof values);
    for (int i = 0; i < NO_DIGIT; i++)
        values[(uint8_t)alphabet[i]] = (uint8_t)i;
    int64_t size = 0;
    uint32_t bits = 0, seen = 0;
    for (size_t i = 0; i < length; i++) {
        seen |= values[(uint8_t)text[i]];
        bits = bits << 6 | values[(uint8_t)text[i]];
        if (i % 4 > 0)
            bytes[size++] = (uint8_t)(bits >> (6 - 2 * (i % 4)));
    }
    return seen & NO_DIGIT ? -1 : size;
}
