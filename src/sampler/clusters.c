/* Cutting rows into clusters, and counting the units of each. */
#include <math.h>
#include <string.h>

#include "base/math.h"
#include "base/threads.h"
#include "sampler/batching.h"

enum { MOST_CLUSTER_ROWS = 1 << 20 };

typedef struct cutting {
    rf_clusters *clusters;
    int64_t *totals;
    int64_t *row_starts;
    size_t count, capacity;
} cutting;

static rf_status add_start(cutting *job, int64_t row, rf_error *error)
{
    RF_TRY(rf_grow((void *)&job->row_starts, &job->capacity, job->count + 1, sizeof row, error));
    job->row_starts[job->count++] = row;
    return RF_OK;
}

static int64_t block_of(const rf_block_list *blocks, int64_t row)
{
    return rf_find_run(blocks->starts, blocks->count, row);
}

static int64_t tokens_of(const rf_clusters *clusters, int64_t row)
{
    return clusters->sizes[row] == RF_SIZE_LOST ? 0 : clusters->sizes[row];
}

/* ---- Concatenating: a cluster is so many tokens, wherever its rows end ---- */

static rf_status find_first_rows(rf_clusters *clusters, rf_arena *arena, rf_error *error)
{
    clusters->row_starts = rf_arena_alloc(arena, (size_t)clusters->count + 1, sizeof(int64_t));
    clusters->skipped = rf_arena_alloc(arena, (size_t)clusters->count + 1, sizeof(int64_t));
    if (!clusters->row_starts || !clusters->skipped)
        return rf_out_of_memory(error);
    for (int64_t cluster = 1, row = 0, before = 0; cluster < clusters->count; cluster++) {
        const int64_t token = clusters->unit_starts[cluster] * clusters->batching.length;
        while (before + tokens_of(clusters, row) <= token)
            before += tokens_of(clusters, row++);
        clusters->row_starts[cluster] = row;
        clusters->skipped[cluster] = token - before;
    }
    clusters->row_starts[clusters->count] = clusters->blocks.starts[clusters->blocks.count];
    return RF_OK;
}

static rf_status cut_tokens(cutting *job, rf_arena *arena, rf_error *error)
{
    rf_clusters *clusters = job->clusters;
    const rf_block_list *blocks = &clusters->blocks;
    int64_t *starts = rf_arena_alloc(arena, (size_t)blocks->count + 1, sizeof *starts);
    if (!(clusters->token_starts = starts))
        return rf_out_of_memory(error);
    for (int64_t block = 0; block < blocks->count; block++) {
        job->totals[block] = clusters->sizes ? 0 : blocks->totals[block];
        for (int64_t row = blocks->starts[block];
             clusters->sizes && row < blocks->starts[block + 1]; row++)
            job->totals[block] += tokens_of(clusters, row);
        starts[block + 1] = starts[block] + job->totals[block];
    }
    const int64_t units = rf_ceil_div(starts[blocks->count], clusters->batching.length);
    clusters->count = rf_ceil_div(units, clusters->cluster_size);
    clusters->unit_starts = rf_arena_alloc(arena, (size_t)clusters->count + 1, sizeof(int64_t));
    if (!clusters->unit_starts)
        return rf_out_of_memory(error);
    for (int64_t i = 0; i <= clusters->count; i++)
        clusters->unit_starts[i] = rf_min(units, i * clusters->cluster_size);
    return clusters->sizes ? find_first_rows(clusters, arena, error) : RF_OK;
}

/* ---- The others: a cluster is whole rows ---- */

/* How much of a cluster's size a row takes. */
static double load_of(const rf_clusters *clusters, int64_t row)
{
    const rf_batching *batching = &clusters->batching;
    if (batching->kind == RF_GROUPS)
        return 1;
    if (clusters->sizes[row] == RF_SIZE_LOST)
        return 0;
    return batching->kind == RF_BUDGET ? rf_size_to_number(clusters->sizes[row]) / batching->limit
                                       : (double)clusters->sizes[row] / (double)batching->length;
}

double rf_clusters_load(const rf_clusters *clusters)
{
    const rf_block_list *blocks = &clusters->blocks;
    const bool by_tokens = clusters->batching.kind == RF_PACK_CONCATENATE;
    double load = 0;
    for (int64_t block = 0; !clusters->sizes && block < blocks->count; block++)
        load += (double)blocks->totals[block];
    for (int64_t row = 0; clusters->sizes && row < blocks->starts[blocks->count]; row++)
        load += by_tokens ? (double)tokens_of(clusters, row) : load_of(clusters, row);
    return by_tokens ? load / (double)clusters->batching.length : load;
}

/* A small rest joins the cluster before it, since small clusters pack badly. */
static rf_status cut_rows(cutting *job, int64_t first, int64_t end, rf_error *error)
{
    const rf_clusters *clusters = job->clusters;
    const double target = (double)clusters->cluster_size;
    const size_t before = job->count;
    double load = 0;
    RF_TRY(add_start(job, first, error));
    for (int64_t row = first; row < end; row++) {
        const bool full =
            load >= target || row - job->row_starts[job->count - 1] >= MOST_CLUSTER_ROWS;
        if (full && (clusters->batching.kind != RF_GROUPS || clusters->sizes[row] == 1)) {
            RF_TRY(add_start(job, row, error));
            load = 0;
        }
        load += load_of(clusters, row);
    }
    job->count -= job->count > before + 1 && load < target / 2;
    return RF_OK;
}

static rf_status count_units(void *context, int64_t cluster, int worker, rf_error *error)
{
    (void)worker;
    rf_clusters *clusters = context;
    const rf_cluster_rows rows = rf_cluster_rows_of(clusters, cluster);
    rf_arrangement arrangement;
    const rf_status status = rf_arrange(clusters, cluster, &rows, 0, &arrangement, error);
    clusters->unit_starts[cluster + 1] = arrangement.unit_count;
    rf_arrangement_free(&arrangement);
    return status;
}

static void add_up_units(cutting *job)
{
    rf_clusters *clusters = job->clusters;
    const rf_block_list *blocks = &clusters->blocks;
    const bool grouped = clusters->batching.kind == RF_GROUPS;
    for (int64_t block = 0; block < blocks->count; block++) {
        if (!grouped && rf_block_is_gone(blocks, block)) {
            const int64_t cluster =
                rf_find_run(clusters->row_starts, clusters->count, blocks->starts[block]);
            clusters->unit_starts[cluster + 1] += job->totals[block] = blocks->totals[block];
        }
        for (int64_t row = blocks->starts[block]; grouped && row < blocks->starts[block + 1]; row++)
            job->totals[block] += clusters->sizes[row] == 1;
    }
    for (int64_t i = 0; i < clusters->count; i++) {
        const int64_t block = block_of(blocks, clusters->row_starts[i]);
        if (!grouped && !rf_block_is_gone(blocks, block))
            job->totals[block] += clusters->unit_starts[i + 1];
        clusters->unit_starts[i + 1] += clusters->unit_starts[i];
    }
}

static rf_status cut_files(cutting *job, const rf_work *work, rf_arena *arena, rf_error *error)
{
    rf_clusters *clusters = job->clusters;
    const rf_block_list *blocks = &clusters->blocks;
    const bool by_file = clusters->by_file && clusters->batching.kind != RF_GROUPS;
    for (int64_t first = 0, end = 1; end <= blocks->count; end++) {
        if (end < blocks->count && !(by_file && blocks->starts_file[end]))
            continue;
        RF_TRY(cut_rows(job, blocks->starts[first], blocks->starts[end], error));
        first = end;
    }
    clusters->count = (int64_t)job->count;
    RF_TRY(add_start(job, blocks->starts[blocks->count], error));
    clusters->row_starts = rf_arena_alloc(arena, job->count, sizeof(int64_t));
    clusters->unit_starts = rf_arena_alloc(arena, job->count, sizeof(int64_t));
    if (!clusters->row_starts || !clusters->unit_starts)
        return rf_out_of_memory(error);
    memcpy(clusters->row_starts, job->row_starts, job->count * sizeof(int64_t));
    RF_TRY(rf_parallel_for(clusters->count, count_units, clusters, work, "packing", error));
    add_up_units(job);
    return RF_OK;
}

rf_status rf_clusters_find(rf_clusters *clusters, const rf_work *work, rf_arena *arena,
                           rf_error *error)
{
    cutting job = {clusters, .totals = rf_arena_alloc(arena, (size_t)clusters->blocks.count + 1,
                                                      sizeof(int64_t))};
    if (!job.totals)
        return rf_out_of_memory(error);
    const rf_status status = clusters->batching.kind == RF_PACK_CONCATENATE
                                 ? cut_tokens(&job, arena, error)
                                 : cut_files(&job, work, arena, error);
    clusters->blocks.totals = job.totals;
    rf_free(job.row_starts);
    return status;
}

rf_cluster_rows rf_cluster_rows_of(const rf_clusters *clusters, int64_t cluster)
{
    const int64_t first = clusters->row_starts[cluster], *skipped = clusters->skipped;
    const int64_t end = clusters->row_starts[cluster + 1] + (skipped && skipped[cluster + 1] > 0);
    return (rf_cluster_rows){first, end - first, skipped ? skipped[cluster] : 0,
                             clusters->sizes + first};
}
