#include "writer/commits.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/random.h"
#include "base/warning.h"
#include "loader/loader.h"

enum { RECORD_VERSION = 1, HASH_TEXT_SIZE = 17 };

/* ---- The loader ---- */

static rf_progress progress_of(const rf_commits *commits)
{
    const rf_bookmark at = rf_loader_bookmark(commits->loader);
    const rf_progress progress = {
        commits->loader->stats.batches, at.current.epoch,
        rf_plan_batches_left(at.plan, &at.current),
        .between_steps = at.current.batch % at.plan->config->shape.accumulation == 0,
        .at_end = at.current.epoch >= commits->end_epoch || rf_plan_batches(at.plan) == 0 ||
                  rf_plan_next_batch(at.plan, at.current, at.current.epoch + 1).epoch >=
                      commits->end_epoch};
    rf_plan_release(at.plan);
    return progress;
}

/* So that the next iteration is empty. */
static void move_to_end(const rf_commits *commits)
{
    rf_plan *plan = rf_loader_bookmark(commits->loader).plan;
    rf_position end =
        rf_plan_start(plan, commits->end_epoch - 1, (int64_t)plan->config->link_count - 1);
    rf_position_advance(&rf_plan_at(plan, &end)->sampling, &end, INT64_MAX);
    end.epochs_done = plan->config->options.epochs - 1;
    rf_loader_move(commits->loader, plan, end, RF_MOVE_RESET);
}

/* A state covers one link of a chain at most, and not where the iteration ends. */
static uint64_t hash_rows(const rf_config *config, const rf_loader_info *info)
{
    const int64_t numbers[] = {info->epoch, info->end_epoch, config->options.shuffle,
                               config->options.remainder == RF_REMAINDER_DROP};
    uint64_t key = rf_hash_bytes(config->options.seed, numbers, sizeof numbers);
    key = rf_derive(rf_derive(key, config->batching_hash), config->weights_hash);
    for (size_t i = 0; i < config->link_count; i++)
        key = rf_derive(key, (uint64_t)config->links[i].units);
    for (size_t i = 0; i < config->source_count; i++) {
        const rf_link_source *source = &config->sources[i];
        key = rf_derive(key, (uint64_t)source->weight);
        if (config->options.on_change != RF_ON_CHANGE_CONTINUE || config->shape.world_size > 1)
            key = rf_derive(key, rf_dataset_identity(source->dataset)->rows_hash);
    }
    return key;
}

/* A lone rank's state fits any batch size and window. Several ranks must deal rows as before. */
static rf_status name_run(const rf_commits *commits, const rf_loader_info *info, rf_error *error)
{
    const rf_config *config = &commits->loader->config;
    uint64_t key = 0;
    if (config->shape.world_size > 1) {
        const int64_t numbers[] = {info->batch_size,
                                   info->accumulation,
                                   info->shards,
                                   info->steps,
                                   info->steps_left,
                                   config->options.remainder,
                                   config->options.min_batch_size};
        key = rf_hash_bytes(commits->rows_key, numbers, sizeof numbers);
        for (size_t i = 0; i < config->source_count; i++) {
            int64_t window[2];
            RF_TRY(rf_loader_window(commits->loader, i, &window[0], &window[1], error));
            key = rf_hash_bytes(key, window, config->options.shuffle ? sizeof window : 0);
        }
    }
    char name[HASH_TEXT_SIZE];
    (void)snprintf(name, sizeof name, "%016" PRIx64, key);
    rf_folder_name_run(commits->folder, name);
    return RF_OK;
}

/* ---- Records ---- */

/* Without a state, the loader is at its start or, if `finished`, at its end. */
static rf_status write_record(rf_commits *commits, const char *state, bool finished,
                              rf_error *error)
{
    rf_json_writer json = {0};
    rf_json_open(&json, NULL, '{');
    rf_json_integer(&json, "version", RECORD_VERSION);
    rf_json_hash(&json, "rows", commits->rows_key);
    rf_json_integer(&json, "parts", commits->parts);
    rf_json_bool(&json, "finished", finished);
    rf_json_string(&json, "state", state);
    rf_json_close(&json, '}');
    rf_bytes record;
    RF_TRY(rf_builder_finish(&json.text, &record, error));
    commits->is_fresh = !state && !finished;
    const rf_status status = rf_folder_write_record(commits->folder, &record, error);
    rf_bytes_free(&record);
    return status;
}

static rf_status follow_record(rf_commits *commits, const char *text, rf_arena *arena,
                               rf_error *error)
{
    const rf_json *root = NULL;
    if (rf_json_parse(text, arena, &root, error) == RF_NO_MEMORY)
        return RF_NO_MEMORY;
    const rf_json *version = rf_json_get(root, "version", RF_JSON_INTEGER);
    const rf_json *rows = rf_json_get(root, "rows", RF_JSON_STRING);
    const rf_json *parts = rf_json_get(root, "parts", RF_JSON_INTEGER);
    const rf_json *finished = rf_json_get(root, "finished", RF_JSON_BOOL);
    const rf_json *state = rf_json_get(root, "state", RF_JSON_STRING);
    if (!version || version->integer != RECORD_VERSION || !rows || !parts || parts->integer < 0 ||
        !finished)
        return rf_fail(error, RF_DAMAGED,
                       "the record of its commits is damaged, or from a later rowfeed.");
    if (!state && !finished->integer)
        return RF_OK;
    if (state)
        RF_TRY(rf_loader_load(commits->loader, state->text, error));
    char expected[HASH_TEXT_SIZE];
    (void)snprintf(expected, sizeof expected, "%016" PRIx64, commits->rows_key);
    if (strcmp(rows->text, expected) != 0)
        return rf_fail(error, RF_EXISTS,
                       "it holds the output of a loader with other data, or another filter, "
                       "shuffle, seed or epoch. Restore those, or choose another folder.");
    commits->parts = parts->integer;
    commits->has_resumed = true;
    commits->was_finished = finished->integer;
    if (commits->was_finished)
        move_to_end(commits);
    return RF_OK;
}

static rf_status resume(rf_commits *commits, rf_error *error)
{
    rf_bytes record;
    RF_TRY(rf_folder_read_record(commits->folder, &record, error));
    rf_arena arena = {0};
    const rf_status status =
        record.data ? follow_record(commits, record.data, &arena, error) : RF_OK;
    rf_arena_free(&arena);
    rf_bytes_free(&record);
    if (status != RF_OK)
        return rf_error_prefix(error, "%s: cannot resume", commits->folder->shown);
    return rf_folder_roll_back(commits->folder, commits->parts, commits->was_finished, error);
}

static rf_status check_loader(const rf_writer_options *options, rf_error *error)
{
    const rf_loader_options *loader = &options->resume->config.options;
    if (!(options->commit_every >= 0))
        return rf_fail(error, RF_INVALID, "commit_every must be 0 or more seconds, not %g.",
                       options->commit_every);
    if (options->overwrite)
        return rf_fail(error, RF_INVALID,
                       "resume goes on with the output that overwrite would remove. Give one of "
                       "them; to start again, remove the folder or choose another.");
    if (options->rank != loader->rank || options->world_size != loader->world_size)
        return rf_fail(error, RF_INVALID,
                       "the writer is rank %" PRId64 " of %" PRId64 ", but the loader to resume is "
                       "rank %" PRId64 " of %" PRId64 ". Give both the same.",
                       options->rank, options->world_size, loader->rank, loader->world_size);
    return RF_OK;
}

rf_status rf_commits_open(rf_commits *commits, const rf_writer_options *options, rf_folder *folder,
                          rf_part *part, rf_error *error)
{
    RF_TRY(check_loader(options, error));
    RF_TRY(rf_loader_prepare(options->resume, NULL, error));
    rf_loader_info info;
    rf_loader_describe(options->resume, &info);
    *commits = (rf_commits){rf_loader_retain(options->resume),
                            folder,
                            part,
                            hash_rows(&options->resume->config, &info),
                            info.end_epoch,
                            options->resume->iterations_ended,
                            options->commit_every,
                            .saved_at = rf_now()};
    RF_TRY(name_run(commits, &info, error));
    RF_TRY(resume(commits, error));
    commits->written = progress_of(commits);
    if (!commits->has_resumed)
        RF_TRY(write_record(commits, NULL, false, error));
    return commits->was_finished
               ? RF_OK
               : rf_folder_create_part(folder, commits->parts, &part->output, error);
}

void rf_commits_free(rf_commits *commits)
{
    if (commits->is_fresh)
        rf_folder_withdraw(commits->folder);
    rf_loader_close(commits->loader);
    rf_bytes_free(&commits->state);
    *commits = (rf_commits){0};
}

/* ---- Committing ---- */

static rf_status commit(rf_commits *commits, bool finished, rf_error *error)
{
    rf_part *part = commits->part;
    const bool gives_schema = finished && commits->parts == 0 &&
                              rf_part_has_schema(part, commits->folder->world_size == 1);
    if (rf_part_has_rows(part) || gives_schema) {
        RF_TRY(rf_part_seal(part, error));
        RF_TRY(rf_output_finish(part->output, error));
        rf_part_close_file(part);
        commits->parts++;
    }
    RF_TRY(write_record(commits, finished ? NULL : commits->state.data, finished, error));
    rf_bytes_free(&commits->state);
    return RF_OK;
}

static rf_status check_progress(const rf_commits *commits, rf_progress now, rf_error *error)
{
    const rf_progress *last = &commits->written;
    const bool went_on = now.epoch > last->epoch ||
                         (now.epoch == last->epoch && now.batches_left < last->batches_left);
    if (now.batches == last->batches || (went_on && !last->at_end))
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "%s: the loader went back or began another iteration, but a writer that resumes "
                   "follows just one. For several epochs, give the loader epochs=n.",
                   commits->folder->shown);
}

/* A batch may be written in several calls, so its rows are known to be all there only once the
 * loader has moved on. Hence the state is saved at one write, and committed at a later one. */
static rf_status follow_loader(rf_commits *commits, rf_progress now, rf_error *error)
{
    if (commits->state.data)
        RF_TRY(commit(commits, false, error));
    if (!commits->part->output)
        RF_TRY(
            rf_folder_create_part(commits->folder, commits->parts, &commits->part->output, error));
    commits->written = now;
    commits->has_written = true;
    const int64_t time = rf_now();
    if (now.at_end || !now.between_steps ||
        (double)(time - commits->saved_at) / 1e9 < commits->interval)
        return RF_OK;
    commits->saved_at = time;
    return rf_loader_save(commits->loader, false, &commits->state, error);
}

rf_status rf_commits_write(rf_commits *commits, const rf_column *table, const uint8_t *valid,
                           rf_error *error)
{
    const rf_progress now = progress_of(commits);
    RF_TRY(check_progress(commits, now, error));
    if (commits->was_finished)
        return RF_OK;
    if (now.batches > commits->written.batches && follow_loader(commits, now, error) != RF_OK) {
        commits->part->failure = *error;
        return error->status;
    }
    if (!commits->has_written && table->length > 0)
        return rf_fail(error, RF_INVALID,
                       "%s: the loader to resume has given no batch since the writer was opened. "
                       "Open the writer first, and iterate over that very loader in this process, "
                       "without a DataLoader's workers.",
                       commits->folder->shown);
    return rf_part_write(commits->part, table, valid, error);
}

/* A batch that was handed out but not written was either left out on purpose, or met a `break`. */
rf_status rf_commits_finish(rf_commits *commits, rf_error *error)
{
    const rf_progress now = progress_of(commits);
    RF_TRY(check_progress(commits, now, error));
    const bool is_all_written = now.batches == commits->written.batches;
    if (now.at_end &&
        (is_all_written || commits->loader->iterations_ended > commits->ends_before)) {
        if (!commits->was_finished)
            RF_TRY(commit(commits, true, error));
        rf_part_close_file(commits->part);
        return rf_folder_publish(commits->folder, NULL, error);
    }
    if (commits->has_written && is_all_written && now.between_steps && !commits->state.data)
        RF_TRY(rf_loader_save(commits->loader, false, &commits->state, error));
    if (commits->state.data)
        RF_TRY(commit(commits, false, error));
    rf_warn("%s: the writer was closed before its loader ended, so the folder has no _SUCCESS. Run "
            "the job again to write the rest.",
            commits->folder->shown);
    return RF_OK;
}
