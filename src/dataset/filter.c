/* A filter is evaluated in two parallel rounds. The first asks the source what statistics leave of
 * each block. The second cuts what is still in doubt into pieces, so that one huge row group keeps
 * every thread busy too, and runs the predicate over a scan of its own columns. */
#include "dataset/filter.h"
#include "dataset/compute.h"

#include <string.h>

#include "base/random.h"
#include "io/storage.h"

enum {
    PIECES_PER_THREAD = 4,
    MIN_PIECE_ROWS = 1 << 17,
    MAX_PIECE_ROWS = 1 << 22, /* Progress and cancellation come between pieces. */
    MAX_STEP_ROWS = 8192,
    MAX_UNSIZED_STEP_ROWS = 2048, /* Where the next rows may be far larger than the last. */
    FIRST_STEP_ROWS = 32,
    STEP_BYTES = 1 << 20,
    FETCH_BYTES = 2 << 20 /* Decoded. Each of a store's many threads fetches about this much. */
};

typedef struct workspace {
    rf_scan *scan;
    rf_column inputs;
    int64_t step_rows;
    int64_t row_bytes; /* In the last step, or 0 before the first. */
} workspace;

typedef struct evaluation {
    const rf_dataset *dataset;
    rf_mask *masks;
    rf_io *io;
    int64_t *blocks; /* Those to evaluate. */
    int64_t block_count;
    rf_candidates *candidates; /* For each of `blocks`, in the block's own row numbers. */
    rf_rows *pieces;
    size_t piece_count, piece_capacity;
    workspace *testers;
    int64_t max_step_rows;
    rf_work work;
} evaluation;

static void set_bits(uint64_t *bits, int64_t first, int64_t count)
{
    while (count > 0) {
        const int64_t some = rf_min(count, 64 - first % 64);
        bits[first / 64] |= UINT64_MAX >> (64 - some) << first % 64;
        first += some;
        count -= some;
    }
}

/* Settles a block's mask, or leaves it with the bits that are sure and the runs that are not. */
static rf_status prune_block(void *context, int64_t item, int worker, rf_error *error)
{
    (void)worker;
    const evaluation *job = context;
    const rf_source *source = job->dataset->source;
    const rf_selection *selection = job->dataset->selection;
    const int64_t block = job->blocks[item];
    const rf_row_bitmap *kept = &selection->kept[block];
    const int64_t size = rf_block_size(selection, block);
    rf_candidates *candidates = &job->candidates[item];
    rf_mask *mask = &job->masks[block];
    if (source->functions->prune)
        RF_TRY(source->functions->prune(source, job->dataset->program, selection->groups[block],
                                        job->io, candidates, error));
    else
        RF_TRY(rf_candidates_add(candidates, 0, kept->size, RF_MATCH_SOME, error));

    if (candidates->count == 0)
        return RF_OK;
    if (candidates->runs[0].match == RF_MATCH_ALL && candidates->runs[0].count == kept->size) {
        mask->kept = size;
        candidates->count = 0;
        return RF_OK;
    }
    mask->bits = rf_alloc((size_t)rf_bit_words(size), sizeof(uint64_t));
    if (!mask->bits)
        return rf_out_of_memory(error);
    size_t doubt_count = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct rf_candidate run = candidates->runs[i];
        const int64_t first = rf_row_bitmap_rank(kept, run.first);
        const int64_t count = rf_row_bitmap_rank(kept, run.first + run.count) - first;
        if (run.match == RF_MATCH_ALL)
            set_bits(mask->bits, first, count);
        else
            candidates->runs[doubt_count++] = (struct rf_candidate){first, count, run.match};
    }
    candidates->count = doubt_count;
    return RF_OK;
}

static rf_status cut_pieces(evaluation *job, rf_error *error)
{
    int64_t total = 0;
    for (int64_t i = 0; i < job->block_count; i++) {
        for (size_t k = 0; k < job->candidates[i].count; k++)
            total += job->candidates[i].runs[k].count;
    }
    const int64_t share = total / job->work.threads / PIECES_PER_THREAD;
    /* In a store, a start in mid-chunk may have to fetch all that lies before it. */
    const bool remote = job->dataset->source->kind == RF_SOURCE_STORE;
    int64_t piece_rows = remote ? MAX_PIECE_ROWS : rf_clamp(share, MIN_PIECE_ROWS, MAX_PIECE_ROWS);
    if (rf_program_is_expensive(job->dataset->program))
        piece_rows = rf_clamp(share, 1, MIN_PIECE_ROWS);
    for (int64_t i = 0; i < job->block_count; i++) {
        const int64_t block = job->blocks[i];
        for (size_t k = 0; k < job->candidates[i].count; k++) {
            const struct rf_candidate run = job->candidates[i].runs[k];
            const int64_t first = job->dataset->selection->starts[block] + run.first;
            for (int64_t done = 0; done < run.count; done += piece_rows) {
                RF_TRY(rf_grow(&job->pieces, &job->piece_capacity, job->piece_count + 1,
                               sizeof(rf_rows), error));
                job->pieces[job->piece_count++] =
                    (rf_rows){block, first + done, rf_min(piece_rows, run.count - done)};
            }
        }
    }
    return RF_OK;
}

/* Neighbouring pieces share a word, hence the atomic. */
static void merge_bits(uint64_t *bits, int64_t first, const uint8_t *keep, int64_t count)
{
    while (count > 0) {
        const int64_t some = rf_min(count, 64 - first % 64);
        uint64_t word = 0;
        int64_t i = 0;
        for (uint64_t eight; i + 8 <= some; i += 8) {
            memcpy(&eight, keep + i, sizeof eight);
            word |= eight * UINT64_C(0x0102040810204080) >> 56 << i;
        }
        for (; i < some; i++)
            word |= (uint64_t)keep[i] << i;
        __atomic_fetch_or(&bits[first / 64], word << first % 64, __ATOMIC_RELAXED);
        first += some;
        keep += some;
        count -= some;
    }
}

static rf_status test_rows(const evaluation *job, workspace *tester, rf_rows rows, rf_error *error)
{
    rf_column *inputs = &tester->inputs;
    rf_column_clear(inputs);
    for (int32_t i = 0; i < inputs->type->field_count; i++)
        RF_TRY(rf_scan_read(tester->scan, i, rows, &inputs->children[i], error));
    inputs->length = rows.count;

    uint8_t keep[MAX_STEP_ROWS];
    RF_TRY(rf_dataset_test(job->dataset, inputs, rows.first, keep, error));
    const int64_t first = rows.first - job->dataset->selection->starts[rows.block];
    merge_bits(job->masks[rows.block].bits, first, keep, rows.count);

    tester->row_bytes = rf_max(rf_column_bytes(inputs) / rows.count, 1);
    const int64_t fitting = rf_min(STEP_BYTES / tester->row_bytes,
                                   rf_program_fitting_rows(job->dataset->program, STEP_BYTES));
    tester->step_rows = rf_clamp(fitting, 1, rf_min(job->max_step_rows, 4 * tester->step_rows));
    return RF_OK;
}

/* Fetches the first of the rows that are left from a store, and tells where those end. */
static int64_t fetch_ahead(workspace *tester, rf_rows left)
{
    const int64_t fitting = tester->row_bytes > 0 ? FETCH_BYTES / tester->row_bytes : 0;
    left.count = rf_min(left.count, rf_max(fitting, tester->step_rows));
    rf_scan_fetch(tester->scan, &left, 1);
    return left.first + left.count;
}

static rf_status test_piece(void *context, int64_t item, int worker, rf_error *error)
{
    const evaluation *job = context;
    workspace *tester = &job->testers[worker];
    if (!tester->scan) {
        rf_column_free(&tester->inputs);
        RF_TRY(rf_column_init(&tester->inputs, rf_dataset_source_type(job->dataset), error));
        RF_TRY(rf_scan_open(job->dataset, job->io, &tester->scan, error));
    }
    tester->step_rows = FIRST_STEP_ROWS;
    rf_rows left = job->pieces[item];
    const bool remote = job->dataset->source->kind == RF_SOURCE_STORE;
    for (int64_t at_hand = left.first + (remote ? 0 : left.count); left.count > 0;) {
        if (left.first == at_hand)
            at_hand = fetch_ahead(tester, left);
        const rf_rows step = {left.block, left.first,
                              rf_min(at_hand - left.first, tester->step_rows)};
        RF_TRY(test_rows(job, tester, step, error));
        left.first += step.count;
        left.count -= step.count;
    }
    return RF_OK;
}

static rf_status evaluate(evaluation *job, int part, int parts, rf_error *error)
{
    const rf_selection *selection = job->dataset->selection;
    job->blocks = rf_alloc((size_t)selection->block_count + 1, sizeof *job->blocks);
    job->candidates = rf_alloc((size_t)selection->block_count + 1, sizeof *job->candidates);
    job->testers = rf_alloc((size_t)job->work.threads, sizeof *job->testers);
    if (!job->blocks || !job->candidates || !job->testers)
        return rf_out_of_memory(error);
    for (int64_t block = part; block < selection->block_count; block += parts) {
        if (!job->masks[block].known)
            job->blocks[job->block_count++] = block;
    }
    RF_TRY(rf_parallel_for(job->block_count, prune_block, job, &job->work, "statistics", error));
    RF_TRY(cut_pieces(job, error));
    RF_TRY(
        rf_parallel_for((int64_t)job->piece_count, test_piece, job, &job->work, "filter", error));
    for (int64_t i = 0; i < job->block_count; i++)
        rf_mask_settle(&job->masks[job->blocks[i]], rf_block_size(selection, job->blocks[i]));
    return RF_OK;
}

static bool is_flat_table(const rf_type *table)
{
    for (int32_t i = 0; i < table->field_count; i++) {
        if (!rf_is_flat(table->fields[i].type))
            return false;
    }
    return true;
}

rf_status rf_filter_evaluate(rf_filter *filter, int part, int parts, const rf_work *work,
                             rf_error *error)
{
    evaluation job = {.dataset = filter->tested, .masks = filter->masks, .io = &filter->io};
    if (work)
        job.work = *work;
    const bool waits = job.work.threads == 0 && job.dataset->source->kind == RF_SOURCE_STORE;
    job.work.threads = waits ? RF_STORE_THREADS : rf_thread_count(job.work.threads);
    const bool sized = is_flat_table(rf_dataset_source_type(job.dataset));
    job.max_step_rows = sized ? MAX_STEP_ROWS : MAX_UNSIZED_STEP_ROWS;

    const rf_status status = evaluate(&job, part, parts, error);
    for (int i = 0; job.testers && i < job.work.threads; i++) {
        rf_scan_close(job.testers[i].scan);
        rf_column_free(&job.testers[i].inputs);
    }
    for (int64_t i = 0; i < job.block_count; i++)
        rf_free(job.candidates[i].runs);
    rf_free(job.testers);
    rf_free(job.pieces);
    rf_free(job.candidates);
    rf_free(job.blocks);
    return status;
}

rf_status rf_filter_init(rf_filter *filter, const rf_source *source, const rf_selection *rows,
                         const rf_scope *scope, const char *where, rf_error *error)
{
    *filter = (rf_filter){0};
    rf_program *predicate = NULL;
    RF_TRY(rf_predicate_compile(scope, where, &predicate, error));
    RF_TRY(rf_dataset_assemble(source, rows, predicate, &filter->tested, error));
    filter->masks = rf_alloc((size_t)rows->block_count + 1, sizeof(rf_mask));
    if (!filter->masks)
        return rf_out_of_memory(error);
    rf_builder text = {0};
    if (rf_expression_canonical(where, &text, error) != RF_OK) {
        rf_builder_free(&text);
        return error->status;
    }
    RF_TRY(rf_builder_finish(&text, &filter->text, error));
    filter->key = rf_hash_bytes(rf_derive(rows->key, rf_program_fingerprint(predicate)),
                                filter->text.data, filter->text.size);
    return RF_OK;
}

void rf_filter_free(rf_filter *filter)
{
    if (filter->tested)
        rf_masks_free(filter->masks, rf_dataset_block_count(filter->tested));
    rf_dataset_close(filter->tested);
    rf_bytes_free(&filter->text);
    *filter = (rf_filter){0};
}

rf_status rf_filter_finish(rf_filter *filter, const rf_work *work, rf_selection **selection,
                           rf_error *error)
{
    RF_TRY(rf_filter_evaluate(filter, 0, 1, work, error));
    return rf_selection_narrow(filter->tested->selection, filter->masks, filter->text.data,
                               filter->key, selection, error);
}
