#include "image/header.h"

#include <string.h>

#include "base/math.h"

#define HAS(bytes, at, literal) has(bytes, at, literal, sizeof(literal) - 1)

/* ---- Bytes. Each of these takes any position, and sees zeros past the end. ---- */

static rf_slice part(rf_slice bytes, size_t at, size_t size)
{
    if (at >= bytes.size)
        return (rf_slice){0};
    return (rf_slice){bytes.data + at, size < bytes.size - at ? size : bytes.size - at};
}

static bool has(rf_slice bytes, size_t at, const char *text, size_t size)
{
    return at < bytes.size && size <= bytes.size - at && memcmp(bytes.data + at, text, size) == 0;
}

typedef enum byte_order { LITTLE, BIG } byte_order;

static size_t number(rf_slice bytes, size_t at, size_t width, byte_order order)
{
    size_t value = 0;
    for (size_t i = 0; i < width && at + i < bytes.size; i++)
        value |= (size_t)bytes.data[at + i] << 8 * (order == BIG ? width - 1 - i : i);
    return value;
}

/* ---- EXIF ---- */

/* EXIF that makes no sense is common, and viewers then show the image as it is stored. */
static rf_orientation read_orientation(rf_slice exif)
{
    enum { ORIENTATION_TAG = 0x112, LONG_TYPE = 4, ENTRY_SIZE = 12 };
    static const rf_orientation by_value[] = {{0},       {0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0},
                                              {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
    const rf_slice tiff = HAS(exif, 0, "Exif\0\0") ? part(exif, 6, SIZE_MAX) : exif;
    if (!HAS(tiff, 0, "MM") && !HAS(tiff, 0, "II"))
        return by_value[0];
    const byte_order order = HAS(tiff, 0, "MM") ? BIG : LITTLE;
    const size_t directory = number(tiff, 4, 4, order);
    const rf_slice entries =
        part(tiff, directory + 2, number(tiff, directory, 2, order) * ENTRY_SIZE);
    for (size_t at = 0; at + ENTRY_SIZE <= entries.size; at += ENTRY_SIZE) {
        if (number(entries, at, 2, order) != ORIENTATION_TAG)
            continue;
        const size_t width = number(entries, at + 2, 2, order) == LONG_TYPE ? 4 : 2;
        const size_t value = number(entries, at + 8, width, order);
        return by_value[value < RF_COUNT_OF(by_value) ? value : 0];
    }
    return by_value[0];
}

/* ---- Containers ---- */

typedef struct contents {
    size_t width, height;
    rf_slice exif;
    bool is_complete;
} contents;

enum {
    SOF0 = 0xc0,
    DHT = 0xc4,
    DAC = 0xcc,
    SOF15 = 0xcf,
    RST0 = 0xd0,
    EOI = 0xd9,
    SOS,
    APP1 = 0xe1
};

/* Coded data never holds this marker. It is sought from the back, where phones append more. */
static bool has_end_marker(rf_slice scans)
{
    for (size_t at = scans.size; at >= 2; at--)
        if (scans.data[at - 1] == EOI && scans.data[at - 2] == 0xff)
            return true;
    return false;
}

static contents read_jpeg(rf_slice file)
{
    contents found = {0};
    for (size_t at = 2; at + 4 <= file.size;) {
        const uint8_t marker = file.data[at + 1];
        /* Stray bytes, padding and markers without a length, all of which decoders pass over. */
        if (file.data[at] != 0xff || marker == 0xff || marker < SOF0 ||
            (marker >= RST0 && marker <= EOI)) {
            at++;
            continue;
        }
        if (marker == SOS) {
            found.is_complete = has_end_marker(part(file, at, SIZE_MAX));
            break;
        }
        const size_t length = number(file, at + 2, 2, BIG);
        const rf_slice segment = part(part(file, at + 2, length), 2, SIZE_MAX);
        if (marker <= SOF15 && marker != DHT && marker != DAC) {
            found.height = number(segment, 1, 2, BIG);
            found.width = number(segment, 3, 2, BIG);
        } else if (marker == APP1 && !found.exif.data && HAS(segment, 0, "Exif\0\0")) {
            found.exif = segment;
        }
        at += 2 + length;
    }
    return found;
}

static contents read_png(rf_slice file)
{
    contents found = {0};
    if (HAS(file, 12, "IHDR")) {
        found.width = number(file, 16, 4, BIG);
        found.height = number(file, 20, 4, BIG);
    }
    for (size_t at = 8; at + 12 <= file.size && !found.is_complete;) {
        const size_t length = number(file, at, 4, BIG);
        if (HAS(file, at + 4, "eXIf"))
            found.exif = part(file, at + 8, length);
        found.is_complete = HAS(file, at + 4, "IEND");
        at += 12 + length;
    }
    return found;
}

static contents read_webp(rf_slice file)
{
    enum { SIDE_BITS = 14, SIDE_MASK = (1 << SIDE_BITS) - 1 };
    const size_t size = 8 + number(file, 4, 4, LITTLE);
    contents found = {.is_complete = size <= file.size};
    file = part(file, 0, size);
    if (HAS(file, 12, "VP8X")) {
        found.width = 1 + number(file, 24, 3, LITTLE);
        found.height = 1 + number(file, 27, 3, LITTLE);
    } else if (HAS(file, 12, "VP8L")) {
        found.width = 1 + (number(file, 21, 4, LITTLE) & SIDE_MASK);
        found.height = 1 + (number(file, 21, 4, LITTLE) >> SIDE_BITS & SIDE_MASK);
    } else if (HAS(file, 12, "VP8 ")) {
        found.width = number(file, 26, 2, LITTLE) & SIDE_MASK;
        found.height = number(file, 28, 2, LITTLE) & SIDE_MASK;
    }
    for (size_t at = 12; at + 8 <= file.size;) {
        const size_t length = number(file, at + 4, 4, LITTLE);
        if (HAS(file, at, "EXIF"))
            found.exif = part(file, at + 8, length);
        at += 8 + length + length % 2;
    }
    return found;
}

/* What else turns up in columns of images. */
static const char *other_content(rf_slice file)
{
    if (HAS(file, 0, "GIF8"))
        return "a GIF";
    if (HAS(file, 0, "BM"))
        return "a BMP";
    if (HAS(file, 0, "II*\0") || HAS(file, 0, "MM\0*"))
        return "a TIFF";
    if (HAS(file, 4, "ftyp"))
        return "AVIF, HEIC or a video";
    if (HAS(file, 0, "<"))
        return "HTML or SVG";
    if (HAS(file, 0, "/9j/") || HAS(file, 0, "iVBOR") || HAS(file, 0, "data:"))
        return "base64 text";
    return file.size ? "of no known format" : "empty";
}

rf_status rf_image_read_header(rf_slice file, rf_image_header *header, rf_error *error)
{
    rf_image_format format;
    contents found;
    if (HAS(file, 0, "\xff\xd8\xff")) {
        format = RF_JPEG;
        found = read_jpeg(file);
    } else if (HAS(file, 0, "\x89PNG\r\n\x1a\n")) {
        format = RF_PNG;
        found = read_png(file);
    } else if (HAS(file, 0, "RIFF") && HAS(file, 8, "WEBP")) {
        format = RF_WEBP;
        found = read_webp(file);
    } else {
        return rf_fail(error, RF_UNSUPPORTED,
                       "image needs JPEG, PNG or WebP, but the bytes are %s.", other_content(file));
    }
    if (found.width == 0 || found.height == 0 || found.width > INT32_MAX ||
        found.height > INT32_MAX)
        return rf_fail(error, RF_DAMAGED, "the %s image is %s.", rf_image_format_name(format),
                       found.is_complete ? "damaged: it states no valid size" : "truncated");
    *header = (rf_image_header){format, (int32_t)found.width, (int32_t)found.height,
                                read_orientation(found.exif), found.is_complete};
    return RF_OK;
}

const char *rf_image_format_name(rf_image_format format)
{
    return (const char *[]){"JPEG", "PNG", "WebP"}[format];
}

const char *rf_image_describe(const void *data, size_t size, int32_t *width, int32_t *height)
{
    rf_image_header header;
    rf_error error;
    if (rf_image_read_header((rf_slice){data, size}, &header, &error) != RF_OK)
        return NULL;
    *width = rf_upright_width(&header);
    *height = rf_upright_height(&header);
    return rf_image_format_name(header.format);
}
