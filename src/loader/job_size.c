#include "loader/job_size.h"

#include "reader/defaults.h"
#include "reader/reader.h"

/* Large enough that waking a thread is cheap beside it, small enough for the L2 cache. */
#define JOB_BYTES RF_MIB
/* From here on, a batch that is a job of its own saves more by not being copied. */
#define OWN_JOB_BYTES (128 * RF_KIB)

enum {
    LEAST_JOBS_AHEAD = 3,
    MOST_JOB_BATCHES = 128,
    READERS_PER_JOB = 16, /* With more, jobs grow, so that each reader gives a run of rows. */
    MOST_JOB_GROWTH = 8,
    BUDGET_PART = 16,
    LEAST_PART_UNITS = 2
};

rf_job_size rf_choose_job_size(const rf_link_plan *link, int threads)
{
    const rf_sampling *sampling = &link->sampling;
    int64_t budget = 0, window = 0, readers = 0;
    double bytes = 0, weight = 0;
    bool expensive = false;
    for (size_t i = 0; i < sampling->source_count; i++) {
        const rf_input *input = link->sources[i].input;
        if (sampling->weights[i] == 0)
            continue;
        budget += rf_input_budget(input);
        window += input->settings.window_size;
        readers += rf_ceil_div(input->order.shard_count, sampling->shape.world_size);
        bytes += (double)sampling->weights[i] * (double)input->unit_bytes;
        weight += (double)sampling->weights[i];
        expensive |=
            !rf_gathers_outputs(input) && rf_program_is_expensive(input->computation.program);
    }
    const int64_t units = sampling->shape.batch_size;
    const int64_t batch_bytes = rf_clamp((int64_t)(bytes / weight), 1, RF_GIB) * units;
    const int64_t growth = rf_clamp(readers / READERS_PER_JOB, 1, MOST_JOB_GROWTH);
    const int64_t job_bytes = rf_min(JOB_BYTES * growth, budget / BUDGET_PART);
    int64_t batches = rf_min(job_bytes / batch_bytes, window / BUDGET_PART / units);
    if (expensive || batch_bytes >= OWN_JOB_BYTES * growth)
        batches = 1;
    batches = rf_clamp(batches, 1, MOST_JOB_BATCHES * growth);
    const int64_t fit = rf_min(budget / 2 / batch_bytes, window / units) / batches;
    return (rf_job_size){
        batches, rf_clamp(fit, LEAST_JOBS_AHEAD, 2 * (int64_t)threads + 4),
        expensive ? rf_max(LEAST_PART_UNITS, rf_ceil_div(units, threads)) : INT64_MAX, budget};
}
