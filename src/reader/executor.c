#include "reader/executor.h"

#include "io/storage.h"

rf_status rf_executor_init(rf_executor *executor, int threads, bool uses_store, size_t source_count,
                           rf_stats *stats, rf_error *error)
{
    *executor = (rf_executor){.threads = threads,
                              .stats = stats,
                              .scratch = rf_alloc((size_t)threads, sizeof(rf_scratch)),
                              .deliveries = rf_alloc(source_count, sizeof(rf_delivery_queue))};
    rf_buffers_hold();
    pthread_mutex_init(&executor->lock, NULL);
    rf_signal_init(&executor->progress);
    if (!executor->scratch || !executor->deliveries)
        return rf_out_of_memory(error);
    RF_TRY(rf_pool_open(threads, &executor->pool, error));
    return uses_store ? rf_pool_open(RF_FETCH_THREADS, &executor->io, error) : RF_OK;
}

void rf_executor_stop(rf_executor *executor)
{
    rf_pool_cancel(executor->pool);
    rf_pool_stop(executor->io);
    rf_pool_stop(executor->pool);
}

void rf_executor_free(rf_executor *executor)
{
    rf_pool_close(executor->io);
    rf_pool_close(executor->pool);
    for (int i = 0; executor->scratch && i < executor->threads; i++)
        rf_scratch_free(&executor->scratch[i]);
    rf_free(executor->scratch);
    rf_free(executor->deliveries);
    pthread_cond_destroy(&executor->progress);
    pthread_mutex_destroy(&executor->lock);
    rf_buffers_unhold();
}
