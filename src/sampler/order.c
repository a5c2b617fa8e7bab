#include "sampler/order.h"

#include <assert.h>

#include "base/memory.h"
#include "base/random.h"

/* What a key is for, so that no two uses share random numbers. */
enum { KEY_WINDOW = 1, KEY_BLOCKS, KEY_PHASES, KEY_ROTATION, KEY_DRAW };

typedef struct rf_stream {
    int64_t first, size;            /* Its units in the shard, and in `part_starts`. */
    int64_t first_part, part_count; /* Its place in `part_blocks`. */
    int64_t rotation;               /* Where it starts in this epoch. */
} rf_stream;

/* ---- Shards ---- */

/* A turn's digits, in the bases of the shards' prime factors, are its shard's in reverse. A digit
 * moves in golden steps, which spreads out a large prime too. */
void rf_shard_turns(int64_t shards, int64_t *turns)
{
    turns[0] = 0;
    for (int64_t done = 1, prime = 2; done < shards; done *= prime) {
        while (shards / done % prime != 0)
            prime++;
        const int64_t span = shards / done / prime, stride = (prime * 382 + 500) / 1000;
        for (int64_t shard = 0; shard < shards; shard += span * prime)
            for (int64_t digit = 1; digit < prime; digit++)
                turns[shard + digit * stride % prime * span] = turns[shard] + digit * done;
    }
}

void rf_shard_starts(int64_t units, int64_t shards, int64_t *starts)
{
    starts[0] = 0;
    rf_shard_turns(shards, starts + 1);
    for (int64_t i = 1; i <= shards; i++)
        starts[i] = starts[i - 1] + units / shards + (starts[i] < units % shards);
}

/* The runs that reach into units `first` to `end` - 1, counted from `first`. */
static int64_t *clip_runs(const int64_t *starts, int64_t *count, int64_t first, int64_t end)
{
    const int64_t low = rf_find_run(starts, *count, first);
    *count = rf_find_run(starts, *count, end - 1) - low + 1;
    int64_t *clipped = rf_alloc((size_t)*count + 1, sizeof *clipped);
    for (int64_t i = 0; clipped && i <= *count; i++)
        clipped[i] = rf_clamp(starts[low + i], first, end) - first;
    return clipped;
}

static uint64_t shared_key(const rf_shard *shard, uint64_t use)
{
    return rf_derive(rf_derive(shard->order.seed, (uint64_t)shard->epoch), use);
}

static uint64_t key_for(const rf_shard *shard, uint64_t use, int64_t index)
{
    const uint64_t key = rf_derive(shared_key(shard, use), (uint64_t)index);
    return shard->index == 0 ? key : rf_derive(key, (uint64_t)shard->index);
}

/* ---- Streams ---- */

/* 1 unless the order mixes a part of the dataset at a time. */
static int64_t count_windows(const rf_order *order)
{
    if (order->shuffle != RF_SHUFFLE_WINDOW || order->weight_starts)
        return 1;
    return rf_max(1, rf_ceil_div(rf_order_size(order), order->window_size));
}

static int64_t block_of(const rf_order *order, int64_t row)
{
    return rf_find_run(order->block_starts, order->block_count, row);
}

/* The edge that is nearest to an evenly spaced cut, or -1 if another cut is nearer to it. */
static int64_t edge_near(const int64_t *edges, int64_t count, int64_t cut, int64_t cuts)
{
    const int64_t rows = edges[count], even = rf_scale(rows, cut, cuts);
    const int64_t *around = edges + rf_find_run(edges, count, even);
    const int64_t edge = even - around[0] <= around[1] - even ? around[0] : around[1];
    return (rf_scale(edge, 2 * cuts, rows) + 1) / 2 == cut ? edge : -1;
}

/* Cuts prefer the edges of files, which are often those of labels or days; then those of blocks,
 * where starting is free. */
static int64_t place_cut(const rf_order *order, int64_t cut, int64_t cuts)
{
    int64_t edge = edge_near(order->file_starts, order->file_count, cut, cuts);
    if (edge < 0)
        edge = edge_near(order->block_starts, order->block_count, cut, cuts);
    return edge < 0 ? rf_scale(rf_order_size(order), cut, cuts) : edge;
}

/* With a cut for each file, even a small one has a stream of its own, so that every window holds
 * exactly its share of each file. */
static int64_t stream_end(const rf_order *order, int64_t first, int64_t cut, int64_t cuts)
{
    const int64_t end = place_cut(order, cut, cuts);
    if (order->file_count > cuts)
        return end;
    const int64_t file = rf_find_run(order->file_starts, order->file_count, first);
    return rf_min(end, order->file_starts[file + 1]);
}

static void cut_streams(rf_shard *shard, int64_t cuts)
{
    const rf_order *order = &shard->order;
    int64_t first = 0, parts = 0;
    for (int64_t cut = 1; cut <= cuts;) {
        const int64_t end = stream_end(order, first, cut, cuts);
        if (end <= first) {
            cut++;
            continue;
        }
        const int64_t part_count = block_of(order, end - 1) - block_of(order, first) + 1;
        shard->streams[shard->stream_count++] = (rf_stream){
            .first = first, .size = end - first, .first_part = parts, .part_count = part_count};
        parts += part_count;
        first = end;
    }
    shard->part_starts[parts] = first;
}

rf_status rf_shard_init(rf_shard *shard, const rf_order *order, int64_t index, rf_error *error)
{
    const int64_t first = order->shard_starts[index], end = order->shard_starts[index + 1];
    assert(first < end);
    *shard = (rf_shard){*order, index, first, block_of(order, first), .epoch = -1};
    rf_order *own = &shard->order;
    own->window_size = rf_max(1, order->window_size / order->shard_count);
    own->spread = rf_ceil_div(order->spread, order->shard_count);
    own->block_starts = clip_runs(order->block_starts, &own->block_count, first, end);
    own->file_starts = clip_runs(order->file_starts, &own->file_count, first, end);
    if (!own->block_starts || !own->file_starts)
        return rf_out_of_memory(error);
    if (count_windows(own) == 1)
        return RF_OK;
    const int64_t cuts = rf_min(own->spread, own->window_size);
    const size_t parts = (size_t)(own->block_count + cuts);
    shard->streams = rf_alloc((size_t)(cuts + rf_min(cuts, own->file_count)), sizeof(rf_stream));
    shard->part_blocks = rf_alloc(parts, sizeof(int64_t));
    shard->part_starts = rf_alloc(parts + 1, sizeof(int64_t));
    if (!shard->streams || !shard->part_blocks || !shard->part_starts)
        return rf_out_of_memory(error);
    cut_streams(shard, cuts);
    return RF_OK;
}

void rf_shard_free(rf_shard *shard)
{
    rf_free(shard->order.block_starts);
    rf_free(shard->order.file_starts);
    rf_free(shard->streams);
    rf_free(shard->part_blocks);
    rf_free(shard->part_starts);
    *shard = (rf_shard){0};
}

static int64_t first_of_part(const rf_shard *shard, const rf_stream *stream, int64_t block)
{
    return rf_max(shard->order.block_starts[block], stream->first);
}

static void shuffle_blocks(rf_shard *shard, const rf_stream *stream, uint64_t key)
{
    int64_t *blocks = shard->part_blocks + stream->first_part;
    const int64_t first_block = block_of(&shard->order, stream->first);
    for (int64_t i = 0; i < stream->part_count; i++) {
        const uint64_t other = rf_below(rf_random_next(&key), (uint64_t)i + 1);
        blocks[i] = blocks[other];
        blocks[other] = first_block + i;
    }
    int64_t start = stream->first;
    for (int64_t i = 0; i < stream->part_count; i++) {
        shard->part_starts[stream->first_part + i] = start;
        start += rf_min(shard->order.block_starts[blocks[i] + 1], stream->first + stream->size) -
                 first_of_part(shard, stream, blocks[i]);
    }
}

/* Each stream of each shard starts in a different one of equal stretches of itself, so that files
 * which are all sorted alike are met at evenly spaced points. */
static void start_epoch(rf_shard *shard)
{
    const int64_t count = shard->stream_count, stretches = count * shard->order.shard_count;
    rf_permutation phases;
    rf_permutation_init(&phases, stretches, rf_derive(shared_key(shard, KEY_PHASES), 0));
    for (int64_t i = 0; i < count; i++) {
        rf_stream *stream = &shard->streams[i];
        shuffle_blocks(shard, stream, key_for(shard, KEY_BLOCKS, i));
        const int64_t phase = rf_permute(&phases, shard->index * count + i);
        const uint64_t within = rf_below(key_for(shard, KEY_ROTATION, i), (uint64_t)stream->size);
        if (!shard->order.aligned)
            stream->rotation = (int64_t)(((rf_int128)phase * stream->size + within) / stretches);
    }
}

/* ---- Windows ---- */

/* The streams round at different points, which keeps the windows nearly equal. */
static int64_t slice_offset(const rf_shard *shard, int64_t stream, int64_t window)
{
    const int64_t windows = count_windows(&shard->order);
    const int64_t rounding = rf_scale(windows, stream, shard->stream_count);
    return (int64_t)(((rf_int128)shard->streams[stream].size * window + rounding) / windows);
}

static int64_t window_start(const rf_shard *shard, int64_t window)
{
    int64_t start = 0;
    for (int64_t i = 0; i < shard->stream_count; i++)
        start += slice_offset(shard, i, window);
    return start;
}

static rf_status add_segment(const rf_shard *shard, rf_segment segment, rf_window *window,
                             rf_error *error)
{
    RF_TRY(rf_grow((void *)&window->segments, &window->segment_capacity, window->segment_count + 1,
                   sizeof segment, error));
    segment.block += shard->first_block;
    segment.first += shard->first_unit;
    window->segments[window->segment_count++] = segment;
    window->size += segment.count;
    return RF_OK;
}

static rf_status add_run(const rf_shard *shard, int64_t first, int64_t end, rf_window *window,
                         rf_error *error)
{
    window->start = first;
    for (int64_t block = block_of(&shard->order, first); first < end; block++) {
        const int64_t count = rf_min(end, shard->order.block_starts[block + 1]) - first;
        RF_TRY(add_segment(shard, (rf_segment){block, first, count, -1}, window, error));
        first += count;
    }
    return RF_OK;
}

static rf_status add_slice(const rf_shard *shard, int64_t index, int64_t number, rf_window *window,
                           rf_error *error)
{
    const rf_stream *stream = &shard->streams[index];
    const int64_t *starts = shard->part_starts + stream->first_part;
    const int64_t end = slice_offset(shard, index, number + 1);
    for (int64_t offset = slice_offset(shard, index, number); offset < end;) {
        const int64_t at = stream->first + (stream->rotation + offset) % stream->size;
        const int64_t part = rf_find_run(starts, stream->part_count, at);
        const int64_t block = shard->part_blocks[stream->first_part + part];
        const rf_segment segment = {block, first_of_part(shard, stream, block) + at - starts[part],
                                    rf_min(starts[part + 1] - at, end - offset), index};
        RF_TRY(add_segment(shard, segment, window, error));
        offset += segment.count;
    }
    return RF_OK;
}

static int64_t window_of(const rf_shard *shard, int64_t position)
{
    const rf_order *order = &shard->order;
    int64_t number = rf_scale(position, count_windows(order), rf_order_size(order));
    while (window_start(shard, number + 1) <= position)
        number++;
    while (window_start(shard, number) > position)
        number--;
    return number;
}

static rf_status find_segment_starts(rf_window *window, rf_error *error)
{
    rf_free(window->segment_starts);
    if (!(window->segment_starts = rf_alloc(window->segment_count + 1, sizeof(int64_t))))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < window->segment_count; i++)
        window->segment_starts[i + 1] = window->segment_starts[i] + window->segments[i].count;
    return RF_OK;
}

rf_status rf_shard_window(rf_shard *shard, int64_t epoch, int64_t position, int64_t limit,
                          rf_window *window, rf_error *error)
{
    rf_window_free(window);
    *window = (rf_window){0};
    const rf_order *order = &shard->order;
    const int64_t size = rf_order_size(order);
    assert(position >= 0 && position < size);
    const bool new_epoch = epoch != shard->epoch;
    shard->epoch = epoch;
    *window = (rf_window){.epoch = epoch,
                          .permuted = order->shuffle != RF_SHUFFLE_NONE && !order->weight_starts,
                          .weight_starts = order->weight_starts,
                          .draw_key = shared_key(shard, KEY_DRAW)};
    int64_t number = 0;
    if (shard->stream_count > 0) {
        if (new_epoch)
            start_epoch(shard);
        number = window_of(shard, position);
        window->start = window_start(shard, number);
        for (int64_t i = 0; i < shard->stream_count; i++)
            RF_TRY(add_slice(shard, i, number, window, error));
    } else if (window->permuted || order->weight_starts) {
        RF_TRY(add_run(shard, 0, size, window, error));
    } else {
        RF_TRY(add_run(shard, position, position + rf_min(limit, size - position), window, error));
    }
    if (window->permuted)
        rf_permutation_init(&window->permutation, window->size, key_for(shard, KEY_WINDOW, number));
    return find_segment_starts(window, error);
}

rf_status rf_window_split(rf_window *window, int64_t size, rf_error *error)
{
    const size_t most = window->segment_count + (size_t)(window->size / size);
    rf_segment *pieces = rf_alloc(most, sizeof *pieces);
    if (!pieces)
        return rf_out_of_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < window->segment_count; i++) {
        rf_segment piece = window->segments[i];
        const int64_t units = piece.count, ways = rf_max(1, (units + size / 2) / size);
        for (int64_t k = 0; k < ways; k++, piece.first += piece.count) {
            piece.count = (units + k) / ways;
            pieces[count++] = piece;
        }
    }
    rf_free(window->segments);
    window->segments = pieces;
    window->segment_count = count;
    window->segment_capacity = most;
    return find_segment_starts(window, error);
}

int64_t rf_window_index(const rf_window *window, int64_t position)
{
    if (window->weight_starts) {
        const uint64_t total = (uint64_t)window->weight_starts[window->size];
        const uint64_t draw = rf_below(rf_derive(window->draw_key, (uint64_t)position), total);
        return rf_find_run(window->weight_starts, window->size, (int64_t)draw);
    }
    position -= window->start;
    return window->permuted ? rf_unpermute(&window->permutation, position) : position;
}

void rf_window_units(const rf_window *window, int64_t position, int64_t count, int64_t *units)
{
    const int64_t searched = window->segments->stream < 0 ? 1 : (int64_t)window->segment_count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = rf_window_index(window, position + i);
        const int64_t segment = rf_find_run(window->segment_starts, searched, index);
        units[i] = window->segments[segment].first + index - window->segment_starts[segment];
    }
}

void rf_window_free(rf_window *window)
{
    rf_free(window->segments);
    rf_free(window->segment_starts);
}
