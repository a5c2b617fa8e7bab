/* After its plain size, a stream is elements: literals, and copies of earlier output. The low two
 * bits of an element's first byte, its tag, give its kind. */
#include "parquet/snappy.h"

#include "parquet/kernels.h"
#include "parquet/thrift.h"

enum { LITERAL, NEAR_COPY, COPY, FAR_COPY };
enum {
    LONG_LITERAL = 60, /* From here on, a tag's high bits say how many bytes hold the size. */
    SHORT_BYTES = 16,  /* An element up to this size is one load and one store. */
    LOOK_AHEAD = SHORT_BYTES + 2 /* With its tag, and the next one. */
};

typedef struct decoder {
    const uint8_t *in, *in_end;
    uint8_t *start, *out, *out_end;
} decoder;

/* What a tag says, so that literals and copies, which alternate unforeseeably, take no branch. */
typedef struct tag_meaning {
    uint16_t size;
    uint16_t distance_mask, distance_base; /* For the bytes after the tag, and to add to them. */
    int16_t copy_mask;                     /* All ones, or 0 for a literal. */
} tag_meaning;

/* The four kinds with the same high bits. A far copy is rare, and so is never taken as short. */
#define TAGS_1(high)                                                                               \
    {(high) + 1, 0, 0, 0}, {4 + (high) % 8, 0xFF, (high) / 8 * 256, -1},                           \
        {(high) + 1, 0xFFFF, 0, -1}, {UINT16_MAX, 0, 0, -1}
#define TAGS_4(high) TAGS_1(high), TAGS_1((high) + 1), TAGS_1((high) + 2), TAGS_1((high) + 3)
#define TAGS_16(high) TAGS_4(high), TAGS_4((high) + 4), TAGS_4((high) + 8), TAGS_4((high) + 12)

static const tag_meaning meanings[256] = {TAGS_16(0), TAGS_16(16), TAGS_16(32), TAGS_16(48)};

static inline void move_bytes(uint8_t *to, const uint8_t *from, size_t size)
{
    uint8_t held[SHORT_BYTES];
    memcpy(held, from, size);
    memcpy(to, held, size);
}

/* Takes elements while they are short, do not overlap what they repeat, and are far from the ends.
 * It leaves at least a tag. */
static inline void take_short_elements(decoder *self)
{
    const uint8_t *in = self->in;
    uint8_t *out = self->out;
    while (self->in_end - in >= LOOK_AHEAD && self->out_end - out >= SHORT_BYTES) {
        const size_t tag = *in, kind = tag & 3;
        const tag_meaning *meaning = &meanings[tag];
        const ptrdiff_t size = meaning->size, copy = meaning->copy_mask;
        const ptrdiff_t distance =
            meaning->distance_base + (ptrdiff_t)(rf_load_u32(in + 1) & meaning->distance_mask);
        const ptrdiff_t gap = distance - size, history = out - self->start - distance;
        if (((SHORT_BYTES - size) | (copy & (gap | history))) < 0) /* Any of them. */
            break;
        const uint8_t *const sources[] = {in + 1, out - distance};
        move_bytes(out, sources[-copy], SHORT_BYTES);
        out += size;
        in += 1 + (kind == LITERAL ? (tag >> 2) + 1 : kind);
    }
    self->in = in;
    self->out = out;
}

static size_t load_little_endian(const uint8_t *in, size_t bytes)
{
    size_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value |= (size_t)in[i] << 8 * i;
    return value;
}

/* The bytes after a tag that hold a literal's size or a copy's distance. */
static inline size_t number_bytes(size_t tag)
{
    const size_t kind = tag & 3, high = tag >> 2;
    if (kind == LITERAL)
        return high < LONG_LITERAL ? 0 : high - LONG_LITERAL + 1;
    return kind == FAR_COPY ? 4 : kind;
}

static void repeat(uint8_t *out, size_t distance, size_t size, size_t room)
{
    enum { WORD = 8 };
    size_t done = 0;
    for (; distance >= WORD && done < size && done + WORD <= room; done += WORD)
        move_bytes(out + done, out + done - distance, WORD);
    for (; done < size; done++)
        out[done] = *(out + done - distance);
}

/* Takes any element, or as much of it as there is input and room for. False unless that is all. */
static inline bool take_element(decoder *self)
{
    const size_t tag = *self->in, kind = tag & 3, bytes = number_bytes(tag);
    if (bytes >= (size_t)(self->in_end - self->in))
        return false;
    const size_t number = load_little_endian(self->in + 1, bytes);
    const size_t room = (size_t)(self->out_end - self->out);
    self->in += 1 + bytes;
    size_t size = kind == NEAR_COPY ? meanings[tag].size : (tag >> 2) + 1, taken;
    if (kind == LITERAL) {
        size = bytes > 0 ? number + 1 : size;
        const size_t left = (size_t)(self->in_end - self->in);
        taken = size < left ? size : left;
        taken = taken < room ? taken : room;
        memcpy(self->out, self->in, taken);
        self->in += taken;
    } else {
        const size_t distance = meanings[tag].distance_base + number;
        if (distance == 0 || distance > (size_t)(self->out - self->start))
            return false;
        taken = size < room ? size : room;
        repeat(self->out, distance, taken, room);
    }
    self->out += taken;
    return taken == size;
}

/* Whether all elements are whole and sound, and their output fits. */
static bool take_elements(const uint8_t *in, const uint8_t *in_end, uint8_t *out, size_t *out_size)
{
    decoder self = {in, in_end, out, out, out + *out_size};
    bool sound = true;
    while (sound && self.in < self.in_end) {
        take_short_elements(&self);
        sound = take_element(&self);
    }
    *out_size = (size_t)(self.out - out);
    return sound;
}

bool rf_snappy_decompress_elements(const uint8_t *in, size_t in_size, uint8_t *out, size_t out_size)
{
    size_t written = out_size;
    return take_elements(in, in + in_size, out, &written) && written == out_size;
}

static bool decode(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    rf_thrift preamble = rf_thrift_over(in, in_size);
    const uint64_t claimed = rf_thrift_varint(&preamble);
    if (preamble.state != RF_THRIFT_OK)
        *out_size = 0;
    return preamble.state == RF_THRIFT_OK &&
           take_elements(preamble.at, in + in_size, out, out_size) && *out_size == claimed;
}

rf_status rf_snappy_decompress(const uint8_t *in, size_t in_size, uint8_t *out, size_t *out_size)
{
    return decode(in, in_size, out, out_size) ? RF_OK : RF_DAMAGED;
}

rf_status rf_snappy_decompress_start(const uint8_t *in, size_t in_size, uint8_t *out,
                                     size_t *out_size)
{
    (void)decode(in, in_size, out, out_size);
    return RF_OK;
}

/* Masks choose between literals and copies, for the same reason as `tag_meaning` does. */
size_t rf_snappy_measure(const uint8_t *in, size_t in_size, size_t out_size)
{
    size_t at = 0, done = 0;
    while (done < out_size && at < in_size) {
        const size_t tag = in[at], kind = tag & 3, high = tag >> 2;
        if ((tag & 0xF3) == LONG_LITERAL << 2) { /* Any literal whose size follows. */
            const size_t bytes = number_bytes(tag);
            if (bytes >= in_size - at)
                return 0;
            const size_t size = 1 + load_little_endian(in + at + 1, bytes);
            at += 1 + bytes + size;
            done += size;
            continue;
        }
        const size_t literal = -(size_t)(kind == LITERAL);
        const size_t near_copy = -(size_t)(kind == NEAR_COPY);
        at += (literal & (high + 1)) + kind + 1 + (kind == FAR_COPY);
        done += (near_copy & (4 + (high & 7))) | (~near_copy & (high + 1));
    }
    return done == out_size && at <= in_size ? at : 0;
}
