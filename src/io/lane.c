/* Serves a lane's reads from its pieces. Where a plan fell short it reads ahead, within the chunk.
 */
#include "io/lane.h"

#include <string.h>

#include "base/math.h"
#include "io/file.h"

enum { READ_AHEAD = 512 << 10, PASSING_READ_AHEAD = 4 << 20 };

rf_status rf_lane_add(rf_fetch_lane *self, rf_fetched item, rf_error *error)
{
    if (rf_grow(&self->pieces, &self->piece_capacity, self->piece_count + 1, sizeof(rf_fetched),
                error) != RF_OK) {
        rf_buffer_release(&item.buffer);
        return error->status;
    }
    self->pieces[self->piece_count++] = item;
    return RF_OK;
}

void rf_lane_drop(rf_fetch_lane *self, size_t index)
{
    rf_buffer_release(&self->pieces[index].buffer);
    self->pieces[index] = self->pieces[--self->piece_count];
}

rf_fetched *rf_lane_find(const rf_fetch_lane *self, const rf_entry *entry, int64_t offset,
                         int64_t *gap_end)
{
    for (size_t i = 0; i < self->piece_count; i++) {
        const rf_byte_span *held = &self->pieces[i].span;
        if (held->entry != entry || held->end <= offset)
            continue;
        if (held->start <= offset)
            return &self->pieces[i];
        *gap_end = rf_min(*gap_end, held->start);
    }
    return NULL;
}

rf_status rf_fetch_range(const rf_prefetcher *self, const rf_entry *entry, int64_t start,
                         int64_t end, void *out, rf_error *error)
{
    rf_file file;
    rf_file_init(&file, self->storage, entry, self->io);
    const rf_status status =
        file.source.read(&file.source, start, (size_t)(end - start), out, error);
    rf_file_close(&file);
    return status;
}

/* The last round's nearest want before `offset` in the same chunk, or NULL. */
static const rf_byte_span *want_before(const rf_fetch_lane *self, int64_t offset)
{
    for (size_t i = self->wanted.count; i-- > 0;) {
        const rf_byte_span *want = &self->wanted.items[i];
        if (want->entry == self->entry && want->start <= offset && offset < want->limit)
            return want;
    }
    return NULL;
}

static void drop_passed_read_ahead(rf_fetch_lane *self, int64_t offset)
{
    for (size_t i = self->piece_count; i-- > 0;) {
        const rf_byte_span *held = &self->pieces[i].span;
        if (self->pieces[i].is_read_ahead && held->entry == self->entry && held->end <= offset &&
            offset < held->limit)
            rf_lane_drop(self, i);
    }
}

static rf_status read_ahead(rf_fetch_lane *self, rf_byte_span ahead, rf_error *error)
{
    rf_fetched fresh = {.span = ahead, .read_end = ahead.start, .is_read_ahead = true};
    RF_TRY(rf_buffer_reserve(&fresh.buffer, (size_t)(ahead.end - ahead.start), 0, error));
    if (rf_fetch_range(self->owner, ahead.entry, ahead.start, ahead.end, fresh.buffer.data,
                       error) != RF_OK) {
        rf_buffer_release(&fresh.buffer);
        return error->status;
    }
    return rf_lane_add(self, fresh, error);
}

/* Reads from `*offset` towards `end`, or else prepares so that the next call can. */
static rf_status read_some(rf_fetch_lane *self, int64_t *offset, int64_t end, uint8_t *out,
                           rf_error *error)
{
    int64_t gap_end = self->entry->size;
    rf_fetched *held = rf_lane_find(self, self->entry, *offset, &gap_end);
    if (held && held->range && held->range->state != RF_RANGE_FULL) {
        rf_lane_drop(self, (size_t)(held - self->pieces));
        if (self->owner->failed_entry != self->entry)
            return RF_OK;
        *error = self->owner->error;
        return error->status;
    }
    if (held) {
        end = rf_min(end, held->span.end);
        memcpy(out, held->buffer.data + (*offset - held->span.start), (size_t)(end - *offset));
        held->read_end = end;
    } else {
        const rf_byte_span *want = want_before(self, *offset);
        if (want && end < rf_min(want->limit, gap_end)) {
            end += want->passing ? PASSING_READ_AHEAD : READ_AHEAD;
            end = rf_min(end, rf_min(want->limit, gap_end));
            return read_ahead(self, (rf_byte_span){self->entry, *offset, end, .limit = want->limit},
                              error);
        }
        end = rf_min(end, gap_end);
        RF_TRY(rf_fetch_range(self->owner, self->entry, *offset, end, out, error));
    }
    *offset = end;
    return RF_OK;
}

rf_status rf_lane_read(rf_input_file *source, int64_t offset, size_t size, void *out,
                       rf_error *error)
{
    const int64_t end = offset + (int64_t)size;
    drop_passed_read_ahead((rf_fetch_lane *)source, offset);
    for (int64_t at = offset; at < end;)
        RF_TRY(read_some((rf_fetch_lane *)source, &at, end, (uint8_t *)out + (at - offset), error));
    return RF_OK;
}
