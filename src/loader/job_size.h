/* How a link's batches are grouped into jobs, and how many of those are ahead. No order depends on
 * it. */
#ifndef RF_LOADER_JOB_SIZE_H
#define RF_LOADER_JOB_SIZE_H

#include "loader/plan.h"

typedef struct rf_job_size {
    int64_t batches, jobs_ahead;
    int64_t part_units; /* INT64_MAX unless a job is worth several threads. */
    int64_t budget;     /* The bytes that the link's windows stand for. */
} rf_job_size;

rf_job_size rf_choose_job_size(const rf_link_plan *link, int threads);

#endif
