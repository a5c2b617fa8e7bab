/* From the outputs of a job's parts to its batches. */
#include <string.h>

#include "batcher/batcher.h"
#include "column/dense.h"

/* Runs shorter than this, on average, are faster picked row by row. */
enum { LEAST_COPIED_RUN = 8 };

/* Consecutive units of the job, all of one source, that each have rows. */
typedef struct unit_run {
    int64_t first, count, source;
} unit_run;

typedef struct cutter {
    rf_job *job;
    const rf_batch_format *format;
    rf_scratch *scratch;
    rf_column *rows;       /* The parts' outputs, end to end. */
    int64_t *range_starts; /* Each range's first unit. */
    /* Unless each unit is one row: its first row, and the bad rows that were left out before it. */
    int64_t *unit_starts, *skipped_before;
    unit_run *runs; /* Of the current batch. */
    size_t run_count, run_capacity;
    int64_t units; /* In those. */
} cutter;

static int64_t first_row(const cutter *self, int64_t unit)
{
    return self->unit_starts ? self->unit_starts[unit] : unit;
}

static int64_t rows_of(const cutter *self, const unit_run *run)
{
    return first_row(self, run->first + run->count) - first_row(self, run->first);
}

/* ---- The job's units ---- */

static void place_units(const rf_gathered *part, int64_t *starts, int64_t *skipped)
{
    for (int64_t unit = 0, row = 0; unit < part->units; unit++) {
        starts[unit + 1] = starts[unit];
        skipped[unit + 1] = skipped[unit];
        for (const int64_t end = part->unit_ends.data ? part->unit_ends.int64s[unit] : unit + 1;
             row < end; row++) {
            const uint8_t why = part->lost.data ? part->lost.data[row] : 0;
            starts[unit + 1] += why == 0;
            skipped[unit + 1] += why == RF_ROW_SKIPPED;
        }
    }
}

static rf_status index_units(cutter *self, rf_error *error)
{
    const rf_job *job = self->job;
    const rf_sample *sample = &job->sample;
    if (!(self->range_starts = rf_alloc(sample->range_count + 1, sizeof(int64_t))))
        return rf_out_of_memory(error);
    for (size_t i = 0; i < sample->range_count; i++)
        self->range_starts[i + 1] = self->range_starts[i] + sample->ranges[i].count;
    bool plain = true;
    for (size_t i = 0; i < job->part_count; i++)
        plain &= !job->parts[i].rows.lost.data && !job->parts[i].rows.unit_ends.data;
    if (plain)
        return RF_OK;
    const size_t size = (size_t)self->range_starts[sample->range_count] + 1;
    if (!(self->unit_starts = rf_alloc(2 * size, sizeof(int64_t))))
        return rf_out_of_memory(error);
    self->skipped_before = self->unit_starts + size;
    for (int64_t i = 0, unit = 0; i < (int64_t)job->part_count; unit += job->parts[i++].rows.units)
        place_units(&job->parts[i].rows, self->unit_starts + unit, self->skipped_before + unit);
    return RF_OK;
}

static rf_status join_parts(cutter *self, rf_error *error)
{
    rf_job *job = self->job;
    self->rows = &job->parts->rows.table;
    if (job->part_count == 1)
        return RF_OK;
    rf_span *spans;
    RF_TRY(rf_scratch_spans(self->scratch, (int64_t)job->part_count, &spans, error));
    for (size_t i = 0; i < job->part_count; i++)
        spans[i] = (rf_span){&job->parts[i].rows.table, 0, job->parts[i].rows.table.length};
    rf_column joined;
    rf_status status = rf_column_init(&joined, self->rows->type, error);
    if (status == RF_OK)
        status = rf_gather(&joined, spans, (int64_t)job->part_count, error);
    rf_column_free(self->rows);
    *self->rows = joined;
    return status;
}

/* ---- One batch's units ---- */

static rf_status add_run(cutter *self, unit_run run, rf_error *error)
{
    if (self->run_count == self->run_capacity)
        RF_TRY(rf_grow((void *)&self->runs, &self->run_capacity, self->run_count + 1, sizeof run,
                       error));
    self->runs[self->run_count++] = run;
    self->units += run.count;
    return RF_OK;
}

/* Leaves out the units that lost all their rows, and counts those that are gone for good. */
static rf_status add_slice(cutter *self, const rf_range_slice *slice, rf_cut_batch *batch,
                           int64_t *gone, rf_error *error)
{
    const int64_t source = self->job->sample.ranges[slice->range].source;
    const int64_t start = self->range_starts[slice->range] + slice->offset;
    const int64_t stop = start + slice->count;
    if (!self->unit_starts)
        return add_run(self, (unit_run){start, slice->count, source}, error);
    batch->skipped_rows += self->skipped_before[stop] - self->skipped_before[start];
    for (int64_t first = start, end; first < stop; first = end + 1) {
        for (end = first; end < stop && self->unit_starts[end] < self->unit_starts[end + 1];)
            end++;
        if (end > first)
            RF_TRY(add_run(self, (unit_run){first, end - first, source}, error));
        *gone += end < stop && self->skipped_before[end] == self->skipped_before[end + 1];
    }
    return RF_OK;
}

static rf_status choose_units(cutter *self, size_t index, rf_cut_batch *batch, rf_error *error)
{
    const rf_sample *sample = &self->job->sample;
    const rf_batch_end *end = &sample->batches[index];
    int64_t gone = 0;
    self->run_count = 0;
    self->units = 0;
    for (size_t i = index > 0 ? end[-1].slice : 0; i < end->slice; i++)
        RF_TRY(add_slice(self, &sample->slices[i], batch, &gone, error));
    for (size_t i = 0; end->valid > 0 && i < self->run_count; i++)
        batch->valid_rows += rows_of(self, &self->runs[i]);
    batch->skipped_rows *= end->valid > 0;
    const rf_shape *shape = &self->format->shape;
    const int64_t size = shape->remainder == RF_REMAINDER_KEEP
                             ? rf_max(end->size - gone, shape->min_batch_size)
                             : end->size;
    if (self->units == 0)
        batch->lacking = size;
    for (size_t i = 0; self->units > 0 && self->units < size; i++) {
        unit_run repeat = self->runs[i];
        repeat.count = rf_min(repeat.count, size - self->units);
        RF_TRY(add_run(self, repeat, error));
    }
    return RF_OK;
}

/* ---- Its rows and members ---- */

static rf_status pick_rows(const cutter *self, int64_t count, rf_column *table, rf_error *error)
{
    RF_TRY(rf_buffer_reserve(&self->scratch->indices, (size_t)count * sizeof(uint32_t), 0, error));
    uint32_t *picks = (uint32_t *)self->scratch->indices.data, *next = picks;
    for (const unit_run *run = self->runs; run < self->runs + self->run_count; run++)
        for (int64_t row = first_row(self, run->first), end = row + rows_of(self, run); row < end;)
            *next++ = (uint32_t)row++;
    return rf_take(table, self->rows, picks, count, error);
}

static rf_status copy_rows(const cutter *self, int64_t count, rf_column *table, rf_error *error)
{
    bool in_order = self->job->sample.batch_count == 1 && count == self->rows->length;
    for (int64_t i = 0, row = 0; in_order && i < (int64_t)self->run_count; i++) {
        in_order = first_row(self, self->runs[i].first) == row;
        row += rows_of(self, &self->runs[i]);
    }
    if (in_order) {
        *table = *self->rows;
        *self->rows = (rf_column){0};
        return RF_OK;
    }
    RF_TRY(rf_column_init(table, self->rows->type, error));
    if (count < LEAST_COPIED_RUN * (int64_t)self->run_count && self->rows->length <= UINT32_MAX)
        return pick_rows(self, count, table, error);
    rf_span *spans;
    RF_TRY(rf_scratch_spans(self->scratch, (int64_t)self->run_count + 1, &spans, error));
    for (size_t i = 0; i < self->run_count; i++)
        spans[i] = (rf_span){self->rows, first_row(self, self->runs[i].first),
                             rows_of(self, &self->runs[i])};
    return rf_gather(table, spans, (int64_t)self->run_count, error);
}

static rf_status list_sources(const cutter *self, int64_t count, rf_cut_batch *batch,
                              rf_error *error)
{
    const size_t size = (size_t)(count + batch->lacking) * sizeof(int64_t);
    RF_TRY(rf_buffer_reserve(&batch->source, size, 0, error));
    int64_t *next = batch->source.int64s;
    memset(next, 0, (size_t)batch->lacking * sizeof *next);
    for (size_t i = 0; i < self->run_count; i++)
        for (int64_t left = rows_of(self, &self->runs[i]); left > 0; left--)
            *next++ = self->format->places[self->runs[i].source];
    return RF_OK;
}

static rf_status list_groups(const cutter *self, rf_cut_batch *batch, rf_error *error)
{
    batch->group_count = self->units + batch->lacking;
    RF_TRY(rf_buffer_reserve(&batch->offsets, (size_t)(batch->group_count + 1) * sizeof(int64_t), 0,
                             error));
    int64_t *last = batch->offsets.int64s;
    for (int64_t i = 0; i <= batch->lacking; i++)
        last[i] = i;
    for (size_t i = 0; i < self->run_count; i++) {
        const unit_run *run = &self->runs[i];
        for (int64_t unit = run->first; unit < run->first + run->count; unit++, last++)
            last[1] = *last + first_row(self, unit + 1) - first_row(self, unit);
    }
    return RF_OK;
}

static rf_status run_batch_stage(const rf_batch_format *format, rf_column *table, rf_error *error)
{
    rf_column inputs = *table;
    const rf_status status = rf_program_run(format->batch_stage, &inputs, NULL, table, error);
    rf_column_free(&inputs);
    return status == RF_OK && format->dense ? rf_densify(table, format->dense, error) : status;
}

static rf_status cut_batch(cutter *self, size_t index, rf_error *error)
{
    const rf_batch_format *format = self->format;
    rf_cut_batch *batch = &self->job->batches[index];
    RF_TRY(choose_units(self, index, batch, error));
    int64_t count = 0;
    for (size_t i = 0; i < self->run_count; i++)
        count += rows_of(self, &self->runs[i]);
    if (format->places)
        RF_TRY(list_sources(self, count, batch, error));
    if (format->batching && format->batching->kind == RF_GROUPS)
        RF_TRY(list_groups(self, batch, error));
    RF_TRY(copy_rows(self, count, &batch->table, error));
    return format->batch_stage ? run_batch_stage(format, &batch->table, error) : RF_OK;
}

static rf_status cut(cutter *self, rf_error *error)
{
    rf_job *job = self->job;
    if (!(job->batches = rf_alloc(job->sample.batch_count, sizeof *job->batches)))
        return rf_out_of_memory(error);
    RF_TRY(index_units(self, error));
    RF_TRY(join_parts(self, error));
    for (size_t i = 0; i < job->sample.batch_count; i++)
        RF_TRY(cut_batch(self, i, error));
    return RF_OK;
}

rf_status rf_job_cut(rf_job *job, const rf_batch_format *format, rf_scratch *scratch,
                     rf_error *error)
{
    cutter self = {job, format, .scratch = scratch};
    const rf_status status = cut(&self, error);
    for (size_t i = 0; i < job->part_count; i++) {
        if (status == RF_OK)
            job->batches->skipped_rows += job->parts[i].rows.skipped;
        rf_gathered_free(&job->parts[i].rows);
    }
    rf_free(self.runs);
    rf_free(self.unit_starts);
    rf_free(self.range_starts);
    return status;
}
