/* The order's arithmetic on made-up footers: 10^12 rows in a million row groups, on 4,096 ranks.
 * Prints a JSON result a line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "sampler/order.h"
#include "sampler/sampler.h"

enum { BLOCKS = 1000000, BLOCKS_A_FILE = 10, RANKS = 4096, BATCH = 8192, RESHAPES = 8 };

static rf_error error;

static void check(rf_status status)
{
    if (status == RF_OK)
        return;
    fprintf(stderr, "%s\n", error.message);
    exit(1);
}

static rf_order make_order(void)
{
    static int64_t blocks[BLOCKS + 1], files[BLOCKS / BLOCKS_A_FILE + 1];
    uint64_t random = 0;
    for (int64_t i = 1; i <= BLOCKS; i++) {
        blocks[i] = blocks[i - 1] + 500001 + (int64_t)rf_below(rf_random_next(&random), 1000000);
        if (i % BLOCKS_A_FILE == 0)
            files[i / BLOCKS_A_FILE] = blocks[i];
    }
    static int64_t shards[2];
    shards[1] = blocks[BLOCKS];
    return (rf_order){blocks,
                      BLOCKS,
                      files,
                      BLOCKS / BLOCKS_A_FILE,
                      shards,
                      1,
                      RF_SHUFFLE_WINDOW,
                      .window_size = 1000000,
                      .spread = 256};
}

/* From nothing to the row numbers of a rank's next batch, in milliseconds. */
static double find_place(const rf_order *order, const rf_sampling *sampling,
                         const rf_position *position)
{
    static int64_t rows[BATCH];
    const int64_t start = rf_now();
    rf_sampler *sampler;
    rf_sample sample = {0};
    rf_shard shard;
    rf_window window = {0};
    check(rf_sampler_open(sampling, &sampler, &error));
    check(rf_sampler_add(sampler, position, &sample, &error));
    const rf_range *range = sample.ranges;
    check(rf_shard_init(&shard, order, 0, &error));
    check(rf_shard_window(&shard, range->epoch, range->start, range->count, &window, &error));
    rf_window_units(&window, range->start,
                    rf_min(range->count, window.start + window.size - range->start), rows);
    rf_window_free(&window);
    rf_shard_free(&shard);
    rf_sample_free(&sample);
    rf_sampler_close(sampler);
    return (double)(rf_now() - start) / 1e6;
}

static double slowest_rank(const rf_order *order, rf_sampling sampling, const rf_position *position)
{
    double slowest = 0;
    for (sampling.rank = 0; sampling.rank < sampling.shape.world_size; sampling.rank += 455) {
        const double took = find_place(order, &sampling, position);
        slowest = took > slowest ? took : slowest;
    }
    return slowest;
}

/* This process's own; getrusage would count its parent's too. */
static double peak_mib(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    if (!status)
        exit(1);
    double kib = 0;
    for (char line[256]; kib == 0 && fgets(line, sizeof line, status);)
        kib = strncmp(line, "VmHWM:", 6) == 0 ? strtod(line + 6, NULL) : 0;
    (void)fclose(status);
    return kib / 1024;
}

static void report(const char *what, double value, const char *unit, double at_most)
{
    printf("{\"what\": \"10^12 rows: %s\", \"value\": %f, \"unit\": \"%s\", \"at_most\": %g}\n",
           what, value, unit, at_most);
}

int main(void)
{
    const rf_order order = make_order();
    const rf_epoch_size size = {.units = rf_order_size(&order)};
    rf_cut cuts[RESHAPES];
    rf_sampling sampling = {{RANKS, BATCH, 1, RF_REMAINDER_KEEP, 1},
                            .parts = 1,
                            .epochs = {size, .first_size = size, .cuts = cuts},
                            .source_count = 1,
                            .sources = &sampling.epochs,
                            .weights = &(int64_t){1}};
    rf_position position = rf_epoch_start(&sampling, 3);
    report("a rank of 4,096 finds its place", slowest_rank(&order, sampling, &position), "ms", 100);
    for (int64_t i = 1; i <= RESHAPES; i++) {
        rf_shape shape = sampling.shape;
        shape.world_size = RANKS - 97 * (RESHAPES - i);
        position.batch = rf_batches_left(&sampling, &position) / 4;
        rf_position_reshape(&sampling, &position, shape);
    }
    report("the same after 8 changes of shape", slowest_rank(&order, sampling, &position), "ms",
           100);
    report("peak memory", peak_mib(), "MiB", 64);
    return 0;
}
