#include "loader/crew.h"

#include "io/storage.h"

rf_status rf_crew_open(int threads, bool remote, rf_stats *stats, rf_crew **crew, rf_error *error)
{
    rf_crew *fresh = rf_alloc(1, sizeof *fresh);
    if (!fresh)
        return rf_out_of_memory(error);
    rf_buffers_hold();
    pthread_mutex_init(&fresh->lock, NULL);
    rf_signal_init(&fresh->progress);
    fresh->threads = threads;
    fresh->stats = stats;
    fresh->scratch = rf_alloc((size_t)threads, sizeof(rf_scratch));
    rf_status status =
        fresh->scratch ? rf_pool_open(threads, &fresh->pool, error) : rf_out_of_memory(error);
    if (status == RF_OK && remote)
        status = rf_pool_open(RF_FETCH_THREADS, &fresh->io, error);
    if (status == RF_OK)
        *crew = fresh;
    else
        rf_crew_close(fresh);
    return status;
}

void rf_crew_stop(rf_crew *crew)
{
    if (!crew)
        return;
    rf_pool_cancel(crew->pool);
    rf_pool_stop(crew->io);
    rf_pool_stop(crew->pool);
}

void rf_crew_close(rf_crew *crew)
{
    if (!crew)
        return;
    rf_crew_stop(crew);
    rf_pool_close(crew->io);
    rf_pool_close(crew->pool);
    for (int i = 0; crew->scratch && i < crew->threads; i++) {
        for (int slot = 0; slot < RF_MOST_LINE_SLOTS; slot++)
            rf_buffer_release(&crew->scratch[i].values[slot]);
        rf_buffer_release(&crew->scratch[i].indices);
        rf_buffer_release(&crew->scratch[i].spans);
    }
    rf_free(crew->scratch);
    pthread_cond_destroy(&crew->progress);
    pthread_mutex_destroy(&crew->lock);
    rf_free(crew);
    rf_buffers_unhold();
}

static void swap_values(rf_buffer *scratch, rf_column *column)
{
    while (column->children)
        column = column->children;
    const rf_buffer values = column->values;
    column->values = *scratch;
    *scratch = values;
}

rf_status rf_scratch_lend(rf_buffer *scratch, const rf_type *type, rf_column *column,
                          rf_error *error)
{
    const rf_status status = rf_column_init(column, type, error);
    if (status == RF_OK)
        swap_values(scratch, column);
    else
        rf_column_free(column);
    return status;
}

void rf_scratch_return(rf_buffer *scratch, rf_column *column)
{
    swap_values(scratch, column);
    rf_column_free(column);
}
