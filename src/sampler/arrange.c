/* One cluster's rows as units: a function for each way of batching. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "sampler/batching.h"

/* A budget's sizes are alike if their floats differ only in so many low bits: by 3% at most. */
enum { CLASS_BITS = 18 };

uint32_t rf_size_from_number(double number)
{
    float rounded = (float)fabs(number);
    rounded = (double)rounded < number ? nextafterf(rounded, INFINITY) : rounded;
    uint32_t size;
    memcpy(&size, &rounded, sizeof size);
    return size;
}

double rf_size_to_number(uint32_t size)
{
    float number;
    memcpy(&number, &size, sizeof size);
    return number;
}

/* A piece before the units are lined up. */
typedef struct item {
    rf_piece piece;
    uint32_t unit;
    uint64_t sort_key;
} item;

typedef struct arranging {
    const rf_clusters *clusters;
    const rf_cluster_rows *rows;
    bool shuffled;
    uint64_t random;
    item *items;
    size_t count, capacity;
    int64_t unit_count;
} arranging;

static rf_status add_item(arranging *job, rf_piece piece, int64_t unit, rf_error *error)
{
    if (job->count == job->capacity)
        RF_TRY(rf_grow((void *)&job->items, &job->capacity, job->count + 1, sizeof(item), error));
    job->items[job->count++] = (item){piece, (uint32_t)unit, 0};
    return RF_OK;
}

static int compare_items(const void *left, const void *right)
{
    const item *a = left, *b = right;
    if (a->sort_key != b->sort_key)
        return a->sort_key > b->sort_key ? -1 : 1;
    return (a->piece.row > b->piece.row) - (a->piece.row < b->piece.row);
}

/* Equal sizes come in a new order in each epoch, which changes no count. */
static void sort_decreasing(arranging *job, size_t first)
{
    for (size_t i = first; i < job->count; i++)
        job->items[i].sort_key =
            job->items[i].sort_key << 32 | (job->shuffled ? rf_random_next(&job->random) >> 32 : 0);
    if (job->count > first)
        qsort(job->items + first, job->count - first, sizeof(item), compare_items);
}

static void shuffle_items(arranging *job, size_t first, size_t end)
{
    for (size_t i = first + 1; job->shuffled && i < end; i++) {
        item *other = &job->items[first + rf_below(rf_random_next(&job->random), i - first + 1)];
        const item moved = job->items[i];
        job->items[i] = *other;
        *other = moved;
    }
}

/* ---- Concatenating ---- */

static int64_t file_end(const arranging *job, int64_t row)
{
    const rf_block_list *blocks = &job->clusters->blocks;
    if (!job->clusters->by_file)
        return job->rows->count;
    int64_t block = rf_find_run(blocks->starts, blocks->count, job->rows->first + row) + 1;
    while (block < blocks->count && !blocks->starts_file[block] &&
           blocks->starts[block] < job->rows->first + job->rows->count)
        block++;
    return rf_min(job->rows->count, blocks->starts[block] - job->rows->first);
}

/* Whole rows are shuffled. Those that the cluster's edges cut stay there, so that every cut is at
 * the end of a sequence. */
static rf_status line_up_rows(arranging *job, int64_t tokens, rf_error *error)
{
    const rf_cluster_rows *rows = job->rows;
    const uint64_t key = job->random;
    for (int64_t row = 0; row < rows->count && tokens > 0;) {
        size_t first = job->count, end = first;
        job->random = rf_derive(key, (uint64_t)tokens);
        for (const int64_t stop = file_end(job, row); row < stop && tokens > 0; row++) {
            const int64_t size = rows->sizes[row] == RF_SIZE_LOST ? 0 : rows->sizes[row];
            const int64_t offset = row == 0 ? rows->skipped : 0;
            const int64_t count = rf_min(size - offset, tokens);
            if (count == 0)
                continue;
            RF_TRY(add_item(job, (rf_piece){(uint32_t)row, (uint32_t)offset, (uint32_t)count}, 0,
                            error));
            tokens -= count;
            first = offset > 0 ? job->count : first;
            end = offset + count == size ? job->count : end;
        }
        shuffle_items(job, first, end);
    }
    return RF_OK;
}

static rf_status concatenate(arranging *job, int64_t units, rf_error *error)
{
    const int64_t length = job->clusters->batching.length;
    RF_TRY(line_up_rows(job, units * length, error));
    const size_t count = job->count;
    int64_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        for (rf_piece left = job->items[i].piece; left.count > 0;) {
            rf_piece piece = left;
            piece.count = (uint32_t)rf_min(left.count, length - filled % length);
            RF_TRY(add_item(job, piece, filled / length, error));
            filled += piece.count;
            left.offset += piece.count;
            left.count -= piece.count;
        }
    }
    job->count -= count;
    if (count > 0)
        memmove(job->items, job->items + count, job->count * sizeof(item));
    job->unit_count = units;
    return RF_OK;
}

/* ---- Best fit, decreasing ---- */

/* Sequences by the room that they have left: a stack for each amount, and a bit if it has any. */
typedef struct bins {
    uint32_t *tops, *below;
    uint64_t *used;
    int64_t length;
} bins;

static int64_t tightest_room(const bins *open, int64_t size)
{
    uint64_t word = open->used[size / 64] & ~UINT64_C(0) << size % 64;
    for (int64_t at = size / 64; at <= open->length / 64; word = open->used[++at])
        if (word)
            return at * 64 + __builtin_ctzll(word);
    return -1;
}

static void place_items(arranging *job, size_t first, bins *open)
{
    const int64_t first_unit = job->unit_count;
    for (size_t i = first; i < job->count; i++) {
        item *placed = &job->items[i];
        int64_t room = tightest_room(open, placed->piece.count);
        uint32_t bin; /* From 1. */
        if (room < 0) {
            room = open->length;
            bin = (uint32_t)(++job->unit_count - first_unit);
        } else {
            bin = open->tops[room];
            open->tops[room] = open->below[bin];
            open->used[room / 64] &= ~((uint64_t)(open->tops[room] == 0) << room % 64);
        }
        placed->unit = (uint32_t)(first_unit + bin - 1);
        room -= placed->piece.count;
        open->below[bin] = open->tops[room];
        open->tops[room] = bin;
        open->used[room / 64] |= UINT64_C(1) << room % 64;
    }
}

static rf_status fit(arranging *job, rf_error *error)
{
    const rf_batching *batching = &job->clusters->batching;
    const uint32_t length = (uint32_t)batching->length, *sizes = job->rows->sizes;
    const bool splits = batching->too_long == RF_TOO_LONG_SPLIT;
    for (uint32_t row = 0; row < job->rows->count; row++) {
        const uint32_t full = sizes[row] == RF_SIZE_LOST ? 0 : sizes[row] / length;
        for (uint32_t i = 0; i < full && (splits || i == 0); i++)
            RF_TRY(add_item(job, (rf_piece){row, i * length, length}, job->unit_count++, error));
    }
    const size_t first = job->count;
    for (uint32_t row = 0; row < job->rows->count; row++) {
        const uint32_t rest = sizes[row] % length;
        if (sizes[row] == RF_SIZE_LOST || rest == 0 || (!splits && sizes[row] > length))
            continue;
        RF_TRY(add_item(job, (rf_piece){row, sizes[row] - rest, rest}, 0, error));
        job->items[job->count - 1].sort_key = rest;
    }
    sort_decreasing(job, first);
    bins open = {rf_alloc((size_t)length + 1, sizeof(uint32_t)),
                 rf_alloc(job->count - first + 1, sizeof(uint32_t)),
                 rf_alloc((size_t)length / 64 + 2, sizeof(uint64_t)), length};
    const bool made = open.tops && open.below && open.used;
    if (made)
        place_items(job, first, &open);
    rf_free(open.tops);
    rf_free(open.below);
    rf_free(open.used);
    return made ? RF_OK : rf_out_of_memory(error);
}

/* ---- Budgets and groups ---- */

/* A batch's length follows from the largest size in its first row's class, so it does not depend on
 * the order within classes. */
static rf_status fill_budgets(arranging *job, rf_error *error)
{
    const uint32_t *sizes = job->rows->sizes;
    for (uint32_t row = 0; row < job->rows->count; row++) {
        if (sizes[row] == RF_SIZE_LOST)
            continue;
        RF_TRY(add_item(job, (rf_piece){row, 0, 1}, 0, error));
        job->items[job->count - 1].sort_key = sizes[row] >> CLASS_BITS;
    }
    sort_decreasing(job, 0);
    uint32_t largest = 0;
    for (size_t i = 0, class_end = 0, room = 0; i < job->count; i++, room--) {
        if (i == class_end)
            for (largest = 0; class_end < job->count &&
                              job->items[class_end].sort_key >> 32 == job->items[i].sort_key >> 32;
                 class_end++)
                largest = (uint32_t)rf_max(largest, sizes[job->items[class_end].piece.row]);
        if (room == 0) {
            const double rows = job->clusters->batching.limit / rf_size_to_number(largest);
            room = (size_t)fmax(1, fmin(rows, (double)job->count));
            job->unit_count++;
        }
        job->items[i].unit = (uint32_t)(job->unit_count - 1);
    }
    return RF_OK;
}

static rf_status group(arranging *job, rf_error *error)
{
    const uint32_t *sizes = job->rows->sizes;
    for (uint32_t row = 0; row < job->rows->count; row++) {
        job->unit_count += sizes[row] == 1;
        if (sizes[row] == 0 && row > 0 && sizes[row - 1] != RF_SIZE_LOST)
            job->items[job->count - 1].piece.count++;
        else if (sizes[row] != RF_SIZE_LOST)
            RF_TRY(add_item(job, (rf_piece){row, 0, 1}, job->unit_count - 1, error));
    }
    return RF_OK;
}

/* ---- The result ---- */

/* Sorting left the units in order of size, and a window may hold only some of them. */
static rf_status shuffle_units(arranging *job, rf_error *error)
{
    uint32_t *places = rf_alloc((size_t)job->unit_count + 1, sizeof *places);
    if (!places)
        return rf_out_of_memory(error);
    for (uint32_t i = 0; i < job->unit_count; i++) {
        const uint64_t other = rf_below(rf_random_next(&job->random), (uint64_t)i + 1);
        places[i] = places[other];
        places[other] = i;
    }
    for (size_t i = 0; i < job->count; i++)
        job->items[i].unit = places[job->items[i].unit];
    rf_free(places);
    return RF_OK;
}

static rf_status collect(const arranging *job, rf_arrangement *out, rf_error *error)
{
    int64_t *starts = rf_alloc((size_t)job->unit_count + 2, sizeof *starts);
    *out = (rf_arrangement){rf_alloc(job->count + 1, sizeof(rf_piece)), starts, job->unit_count};
    if (!starts || !out->pieces)
        return rf_out_of_memory(error);
    /* A counting sort. Each count starts two places on, and ends as the start of the next unit. */
    for (size_t i = 0; i < job->count; i++)
        starts[job->items[i].unit + 2]++;
    for (int64_t unit = 0; unit < job->unit_count; unit++)
        starts[unit + 2] += starts[unit + 1];
    for (size_t i = 0; i < job->count; i++)
        out->pieces[starts[job->items[i].unit + 1]++] = job->items[i].piece;
    return RF_OK;
}

static rf_status arrange(arranging *job, int64_t cluster, rf_error *error)
{
    const rf_clusters *clusters = job->clusters;
    if (clusters->batching.kind == RF_GROUPS)
        return group(job, error);
    if (clusters->batching.kind == RF_ROWS) {
        for (uint32_t row = 0; row < job->rows->count; row++)
            RF_TRY(add_item(job, (rf_piece){row, 0, 1}, job->unit_count++, error));
        return RF_OK;
    }
    if (clusters->batching.kind == RF_PACK_CONCATENATE)
        return concatenate(job, clusters->unit_starts[cluster + 1] - clusters->unit_starts[cluster],
                           error);
    RF_TRY(clusters->batching.kind == RF_PACK_FIT ? fit(job, error) : fill_budgets(job, error));
    return job->shuffled ? shuffle_units(job, error) : RF_OK;
}

rf_status rf_arrange(const rf_clusters *clusters, int64_t cluster, const rf_cluster_rows *rows,
                     uint64_t key, rf_arrangement *arrangement, rf_error *error)
{
    arranging job = {clusters, rows, key != 0, .random = rf_derive(key, (uint64_t)rows->first)};
    if (clusters->batching.kind == RF_PACK_CONCATENATE)
        job.random = rf_derive(key, (uint64_t)cluster);
    *arrangement = (rf_arrangement){0};
    rf_status status = arrange(&job, cluster, error);
    if (status == RF_OK)
        status = collect(&job, arrangement, error);
    rf_free(job.items);
    return status;
}

void rf_arrangement_free(rf_arrangement *arrangement)
{
    rf_free(arrangement->pieces);
    rf_free(arrangement->unit_starts);
    *arrangement = (rf_arrangement){0};
}
