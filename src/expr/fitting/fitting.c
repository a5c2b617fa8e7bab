#include "expr/fitting/fitting.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/threads.h"
#include "expr/fitting/estimator.h"
#include "expr/fitting/preprocessor.h"
#include "expr/schedule.h"

/* A form that this round learns. */
typedef struct fit_job {
    rf_fit_request request;
    size_t output;
    bool ready;            /* It has no unfitted form within it. */
    struct fit_job *owner; /* The first job of its vocabulary, or itself. It has what follows. */
    bool repeats;          /* An earlier job of its vocabulary has the same x, which counts once. */
    rf_estimator *estimator;
    rf_builder arguments;
} fit_job;

struct rf_fitting {
    rf_scope scope;
    const rf_output *given;
    rf_output *outputs; /* With what has been learned so far. Owns the expressions. */
    size_t count;
    rf_map vocabularies; /* The names of those that are learned. */

    fit_job *jobs; /* By output, and by place in its text. */
    size_t job_count;
    rf_program *subjects; /* Has an output for each job. */
};

static void clear_round(rf_fitting *fitting)
{
    for (size_t i = 0; i < fitting->job_count; i++) {
        rf_estimator_close(fitting->jobs[i].estimator);
        rf_builder_free(&fitting->jobs[i].arguments);
    }
    rf_free(fitting->jobs);
    rf_program_release(fitting->subjects);
    fitting->jobs = NULL;
    fitting->job_count = 0;
    fitting->subjects = NULL;
}

void rf_fitting_close(rf_fitting *fitting)
{
    if (!fitting)
        return;
    clear_round(fitting);
    for (size_t i = 0; i < fitting->count; i++)
        rf_free(fitting->outputs[i].expression);
    rf_free(fitting->outputs);
    rf_map_free(&fitting->vocabularies);
    rf_free(fitting);
}

static rf_status copy_outputs(rf_fitting *fitting, const rf_output *outputs, size_t count,
                              rf_error *error)
{
    fitting->outputs = rf_alloc(count + 1, sizeof *outputs);
    if (!fitting->outputs)
        return rf_out_of_memory(error);
    fitting->count = count;
    for (size_t i = 0; i < count; i++) {
        if (!outputs[i].expression)
            return rf_fail(error, RF_INVALID, "column \"%.200s\" has no expression.",
                           outputs[i].name);
        for (size_t before = 0; before < i; before++)
            if (strcmp(outputs[before].name, outputs[i].name) == 0)
                return rf_fail(error, RF_INVALID, "column \"%.200s\" is given twice.",
                               outputs[i].name);
        fitting->outputs[i] = (rf_output){outputs[i].name, rf_copy_text(outputs[i].expression)};
        if (!fitting->outputs[i].expression)
            return rf_out_of_memory(error);
    }
    return RF_OK;
}

rf_status rf_fitting_open(const rf_scope *scope, const rf_output *outputs, size_t count,
                          rf_fitting **fitting, rf_error *error)
{
    rf_fitting *made = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    made->scope = *scope;
    made->given = outputs;
    const rf_status status = copy_outputs(made, outputs, count, error);
    if (status == RF_OK)
        *fitting = made;
    else
        rf_fitting_close(made);
    return status;
}

rf_status rf_fitting_save(const rf_fitting *fitting, rf_bytes *json, rf_error *error)
{
    const rf_preprocessor preprocessor = {fitting->given, fitting->outputs,
                                          .count = fitting->count};
    return rf_preprocessor_write(&preprocessor, json, error);
}

/* ---- Starting a round ---- */

static int compare_jobs(const void *left, const void *right)
{
    const fit_job *a = left, *b = right;
    if (a->output != b->output)
        return a->output < b->output ? -1 : 1;
    return a->request.insert_at - b->request.insert_at;
}

static bool share_vocabulary(const fit_job *a, const fit_job *b)
{
    return a->request.vocabulary[0] && strcmp(a->request.vocabulary, b->request.vocabulary) == 0;
}

/* A vocabulary is learned when all its columns can be. */
static bool must_wait(const fit_job *job, const fit_job *jobs, size_t count)
{
    for (const fit_job *other = jobs; job->request.vocabulary[0] && other < jobs + count; other++)
        if (!other->ready && share_vocabulary(job, other))
            return true;
    return !job->ready;
}

static rf_status choose_jobs(rf_fitting *fitting, const rf_fit_requests *requests, rf_error *error)
{
    fit_job *jobs = fitting->jobs = rf_alloc(requests->count, sizeof *jobs);
    if (!jobs)
        return rf_out_of_memory(error);
    for (size_t i = 0, output = 0; i < requests->count; i++) {
        while (fitting->outputs[output].expression != requests->items[i].source)
            output++;
        jobs[i] = (fit_job){requests->items[i], output, .estimator = NULL};
    }
    /* In this order, a form has another within it if the one before ends after its x begins. */
    qsort(jobs, requests->count, sizeof *jobs, compare_jobs);
    for (size_t i = 0; i < requests->count; i++)
        jobs[i].ready = i == 0 || jobs[i - 1].output != jobs[i].output ||
                        jobs[i - 1].request.insert_at < jobs[i].request.subject_start;
    for (size_t i = 0; i < requests->count; i++)
        jobs[i].owner = must_wait(&jobs[i], jobs, requests->count) ? NULL : &jobs[i];
    for (size_t i = 0; i < requests->count; i++)
        if (jobs[i].owner)
            jobs[fitting->job_count++] = jobs[i];
    if (fitting->job_count > 0)
        return RF_OK;
    return rf_fail(error, RF_INVALID,
                   "vocabulary '%s' is learned from a result that needs it. Give one of its uses "
                   "another name.",
                   jobs->request.vocabulary);
}

static rf_status compile_subjects(rf_fitting *fitting, rf_fit_requests *requests, rf_arena *scratch,
                                  rf_error *error)
{
    rf_output *subjects = rf_arena_alloc(scratch, fitting->job_count, sizeof *subjects);
    if (!subjects)
        return rf_out_of_memory(error);
    for (size_t i = 0; i < fitting->job_count; i++) {
        const rf_fit_request *request = &fitting->jobs[i].request;
        const size_t size = (size_t)(request->subject_end - request->subject_start);
        subjects[i].name = fitting->outputs[fitting->jobs[i].output].name;
        subjects[i].expression =
            rf_arena_text(scratch, request->source + request->subject_start, size);
        if (!subjects[i].expression)
            return rf_out_of_memory(error);
    }
    return rf_program_compile_unfitted(&fitting->scope, subjects, fitting->job_count, requests,
                                       &fitting->subjects, error);
}

static rf_status agree(const fit_job *job, const char *option, int64_t given, int64_t *shared,
                       rf_error *error)
{
    if (given && *shared && given != *shared)
        return rf_fail(error, RF_INVALID,
                       "vocabulary '%s' has both %s=%" PRId64 " and %s=%" PRId64
                       ". Give it once: it holds for all of the vocabulary's columns.",
                       job->request.vocabulary, option, *shared, option, given);
    *shared = given ? given : *shared;
    return RF_OK;
}

/* Opens the estimator of a job and of the later ones that share its vocabulary. */
static rf_status open_estimator(rf_fitting *fitting, size_t first, rf_error *error)
{
    const rf_expr_node *const *subjects = fitting->subjects->output_nodes;
    fit_job *owner = &fitting->jobs[first];
    rf_fit_request request = owner->request;
    const rf_type *leaf = rf_leaf_type(subjects[first]->type);
    const size_t name_size = strlen(request.vocabulary);
    /* A one_hot of unknown width may have ended the check of an expression before this use. */
    if (name_size && rf_map_find(&fitting->vocabularies, request.vocabulary, name_size) >= 0)
        return rf_fail(error, RF_INVALID,
                       "column \"%.200s\" uses vocabulary '%s' after a one_hot whose width is not "
                       "yet known. Give that use a column of its own.",
                       fitting->outputs[owner->output].name, request.vocabulary);
    RF_TRY(rf_map_add(&fitting->vocabularies, request.vocabulary, name_size, 0, NULL, error));
    for (size_t i = first + 1; request.vocabulary[0] && i < fitting->job_count; i++) {
        fit_job *job = &fitting->jobs[i];
        if (!share_vocabulary(owner, job))
            continue;
        const rf_type *own = rf_leaf_type(subjects[i]->type), *both = rf_promote(leaf, own);
        if (!both || (rf_is_float(both) && !rf_is_float(leaf) && !rf_is_float(own)))
            return rf_fail(error, RF_INVALID,
                           "vocabulary '%s' has %s values in column \"%.200s\" and %s in column "
                           "\"%.200s\". Cast one to the other's type.",
                           request.vocabulary, rf_type_name(leaf).text,
                           fitting->outputs[owner->output].name, rf_type_name(own).text,
                           fitting->outputs[job->output].name);
        leaf = both;
        RF_TRY(agree(job, "min_count", job->request.min_count, &request.min_count, error));
        RF_TRY(agree(job, "max_size", job->request.max_size, &request.max_size, error));
        request.form = job->request.form == RF_ONE_HOT ? RF_ONE_HOT : request.form;
        job->owner = owner;
        for (size_t before = first; before < i; before++)
            job->repeats |= fitting->jobs[before].owner == owner && subjects[before] == subjects[i];
    }
    return rf_estimator_open(&request, leaf, &owner->estimator, error);
}

static rf_status begin(rf_fitting *fitting, rf_fit_requests *requests, rf_arena *scratch,
                       rf_error *error)
{
    rf_program *checked;
    RF_TRY(rf_program_compile_unfitted(&fitting->scope, fitting->outputs, fitting->count, requests,
                                       &checked, error));
    rf_program_release(checked);
    if (requests->count == 0)
        return RF_OK;
    RF_TRY(choose_jobs(fitting, requests, error));
    RF_TRY(compile_subjects(fitting, requests, scratch, error));
    for (size_t i = 0; i < fitting->job_count; i++)
        fitting->jobs[i].owner = &fitting->jobs[i];
    for (size_t i = 0; i < fitting->job_count; i++)
        if (fitting->jobs[i].owner == &fitting->jobs[i])
            RF_TRY(open_estimator(fitting, i, error));
    return RF_OK;
}

rf_status rf_fitting_begin(rf_fitting *fitting, const rf_program **program, rf_error *error)
{
    rf_fit_requests requests = {0};
    rf_arena scratch = {0};
    const rf_status status = begin(fitting, &requests, &scratch, error);
    rf_arena_free(&scratch);
    rf_free(requests.items);
    *program = fitting->subjects;
    return status;
}

/* ---- Learning ---- */

static rf_status blame(const rf_fitting *fitting, const fit_job *failed, rf_error *error)
{
    return rf_error_prefix(error, "column \"%.200s\": cannot fit %s",
                           fitting->outputs[failed->output].name, failed->request.function);
}

rf_status rf_fitting_add(rf_fitting *fitting, int64_t first, const rf_column *table,
                         rf_error *error)
{
    for (size_t i = 0; i < fitting->job_count; i++) {
        const fit_job *job = &fitting->jobs[i];
        if (!job->repeats &&
            rf_estimator_add(job->owner->estimator, first, &table->children[i], error) != RF_OK)
            return blame(fitting, job, error);
    }
    return RF_OK;
}

static rf_status write_arguments(void *context, int64_t index, int worker, rf_error *error)
{
    (void)worker;
    const rf_fitting *fitting = context;
    fit_job *item = &fitting->jobs[index];
    if (item->estimator && rf_estimator_write(item->estimator, &item->arguments, error) != RF_OK)
        return blame(fitting, item, error);
    rf_estimator_close(item->estimator);
    item->estimator = NULL;
    return item->arguments.failed ? rf_out_of_memory(error) : RF_OK;
}

rf_status rf_fitting_end(rf_fitting *fitting, const rf_work *work, rf_error *error)
{
    RF_TRY(rf_parallel_for((int64_t)fitting->job_count, write_arguments, fitting, work,
                           "finishing the fit", error));
    for (const fit_job *item = fitting->jobs, *end = item + fitting->job_count; item < end;) {
        const size_t index = item->output;
        const char *source = fitting->outputs[index].expression;
        rf_builder text = {0};
        int32_t copied = 0;
        for (; item < end && item->output == index; copied = item++->request.insert_at) {
            rf_builder_add(&text, source + copied, (size_t)(item->request.insert_at - copied));
            rf_builder_add(&text, item->owner->arguments.data, item->owner->arguments.size);
        }
        rf_builder_add(&text, source + copied, strlen(source + copied));
        rf_bytes written;
        RF_TRY(rf_builder_finish(&text, &written, error));
        rf_free(source);
        fitting->outputs[index].expression = written.data;
    }
    clear_round(fitting);
    return RF_OK;
}
