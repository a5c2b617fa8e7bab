/* A job's leases, and the outputs of their rows. */
#include "base/random.h"
#include "batcher/batcher.h"

enum { LEAST_AWAITED_WINDOW = 64 };

static const rf_input *input_of(const rf_lease *lease)
{
    return lease->window->reader->input;
}

/* Either all of a part's leases say where their units end, or none does. */
static bool joins_last_part(const rf_job *job, const rf_reader *reader, int64_t part_limit)
{
    if (job->part_count == 0 || job->part_units >= part_limit)
        return false;
    const rf_reader *last = job->leases[job->lease_count - 1].window->reader;
    if ((last->kind == &rf_cluster_reader) != (reader->kind == &rf_cluster_reader))
        return false;
    return rf_gathers_outputs(reader->input) ||
           last->input->program_key == reader->input->program_key;
}

rf_status rf_job_lease(rf_job *job, rf_reader *reader, const rf_range *range, int64_t part_limit,
                       rf_error *error)
{
    const bool alone = job->sample.range_count == 1 && range->count <= part_limit;
    for (rf_range rest = *range; rest.start < range->start + range->count;) {
        RF_TRY(rf_grow((void *)&job->leases, &job->lease_capacity, job->lease_count + 1,
                       sizeof *job->leases, error));
        if (!joins_last_part(job, reader, part_limit)) {
            RF_TRY(rf_grow((void *)&job->parts, &job->part_capacity, job->part_count + 1,
                           sizeof *job->parts, error));
            job->parts[job->part_count++] = (rf_job_part){.first = job->lease_count};
            job->part_units = 0;
        }
        rest.count = rf_min(range->start + range->count - rest.start, part_limit - job->part_units);
        rf_lease *lease = &job->leases[job->lease_count];
        RF_TRY(rf_reader_request(reader, &rest, alone, lease, error));
        job->parts[job->part_count - 1].stop = ++job->lease_count;
        job->part_units += lease->count;
        rest.start += lease->count;
        if (lease->count < rest.count && lease->window->order.size > LEAST_AWAITED_WINDOW)
            job->part_units = INT64_MAX; /* The next window may be long in coming. */
    }
    return RF_OK;
}

void rf_job_free(rf_job *job)
{
    for (size_t i = 0; job->batches && i < job->sample.batch_count; i++)
        rf_cut_batch_free(&job->batches[i]);
    for (size_t i = 0; i < job->part_count; i++)
        rf_gathered_free(&job->parts[i].rows);
    rf_free(job->batches);
    rf_free(job->parts);
    rf_free(job->leases);
    rf_sample_free(&job->sample);
}

/* ---- Computing a part ---- */

typedef struct origins {
    const rf_lease *leases;
    int64_t count;
    int64_t *starts;  /* Each lease's first row among the gathered, then their number. */
    int64_t *numbers; /* Each row's in its dataset, once they are needed. */
} origins;

static bool number_rows(origins *self)
{
    if (self->numbers)
        return true;
    self->numbers = rf_alloc((size_t)self->starts[self->count] + 1, sizeof(int64_t));
    for (int64_t i = 0; self->numbers && i < self->count; i++)
        rf_lease_rows(&self->leases[i], self->starts[i + 1] - self->starts[i],
                      self->numbers + self->starts[i]);
    return self->numbers != NULL;
}

static int64_t locate(const void *context, int64_t row, const rf_dataset **dataset)
{
    origins *self = (origins *)context;
    *dataset = input_of(&self->leases[rf_find_run(self->starts, self->count, row)])->dataset;
    return number_rows(self) ? self->numbers[row] : -1;
}

static rf_status make_draw_keys(origins *self, uint64_t **keys, rf_error *error)
{
    *keys = rf_alloc((size_t)self->starts[self->count] + 1, sizeof **keys);
    if (!*keys || !number_rows(self))
        return rf_out_of_memory(error);
    for (int64_t i = 0; i < self->count; i++) {
        const rf_lease *lease = &self->leases[i];
        const rf_input *input = input_of(lease);
        const uint64_t seed = rf_input_draw_seed(input, lease->window->order.epoch);
        for (int64_t row = self->starts[i]; row < self->starts[i + 1]; row++) {
            uint64_t key = rf_derive(seed, (uint64_t)self->numbers[row]);
            if (input->options.weight_starts) /* A row may be drawn many times in an epoch. */
                key = rf_derive(key, (uint64_t)(lease->start + row - self->starts[i]));
            (*keys)[row] = key;
        }
    }
    return RF_OK;
}

static rf_status gather(origins *self, bool alone, rf_scratch *scratch, rf_gathered *rows,
                        rf_error *error)
{
    RF_TRY(rf_column_init(&rows->table, rf_gathered_type(input_of(self->leases)), error));
    int64_t units = 0;
    for (int64_t i = 0; i < self->count; i++)
        units += self->leases[i].count;
    const rf_input *input = input_of(self->leases);
    for (int32_t i = 0; !alone && i < rows->table.type->field_count; i++) {
        const int64_t bytes =
            input->options.loader->batching ? 0 : units * input->costs->column_bytes[i];
        RF_TRY(rf_column_expect(&rows->table.children[i], units, bytes, error));
    }
    for (int64_t i = 0; i < self->count; i++) {
        RF_TRY(rf_lease_gather(&self->leases[i], alone, scratch, rows, error));
        self->starts[i + 1] = rows->table.length;
    }
    return rf_gathered_finish(rows, error);
}

static rf_status compute(origins *self, rf_gathered *rows, rf_error *error)
{
    const rf_computation *computation = &input_of(self->leases)->computation;
    uint64_t *keys = NULL;
    rf_status status =
        rf_program_draws(computation->program) ? make_draw_keys(self, &keys, error) : RF_OK;
    if (status == RF_OK) {
        rf_column sources = rows->table;
        status = rf_compute(computation, &(rf_provenance){locate, self, keys, &rows->lost},
                            &sources, &rows->table, error);
    }
    rf_free(keys);
    return status;
}

rf_status rf_job_compute(rf_job *job, size_t part, rf_scratch *scratch, rf_stats *stats,
                         rf_error *error)
{
    rf_job_part *own = &job->parts[part];
    const size_t count = own->stop - own->first;
    origins from = {job->leases + own->first, (int64_t)count,
                    .starts = rf_alloc(count + 1, sizeof(int64_t))};
    if (!from.starts)
        return rf_out_of_memory(error);
    const int64_t started = rf_now();
    rf_status status = gather(&from, job->lease_count == 1, scratch, &own->rows, error);
    const int64_t gathered = rf_now();
    own->rows.lost_length = own->rows.table.length;
    if (status == RF_OK && !rf_gathers_outputs(input_of(from.leases)))
        status = compute(&from, &own->rows, error);
    stats->shuffle += gathered - started;
    stats->compute += rf_now() - gathered;
    rf_free(from.numbers);
    rf_free(from.starts);
    return status;
}
