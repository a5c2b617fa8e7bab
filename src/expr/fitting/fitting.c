#include "expr/fitting/fitting.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"
#include "expr/fitting/estimator.h"
#include "expr/fitting/preprocessor.h"

/* A form that this round learns. */
typedef struct fit_job {
    rf_fit_request request;
    size_t output;
    rf_estimator *estimator;
    rf_builder arguments;
} fit_job;

struct rf_fitting {
    rf_scope scope;
    const rf_output *given;
    rf_output *outputs; /* With what has been learned so far. Owns the expressions. */
    size_t count;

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
    const rf_preprocessor preprocessor = {fitting->given, fitting->outputs, fitting->count};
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
    rf_fit_request before = {0};
    for (size_t i = 0; i < requests->count; i++) {
        const fit_job next = jobs[i];
        if (before.source != next.request.source || before.insert_at < next.request.subject_start)
            jobs[fitting->job_count++] = next;
        before = next.request;
    }
    return RF_OK;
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
    const rf_field *fields = rf_program_output_type(fitting->subjects)->fields;
    for (size_t i = 0; i < fitting->job_count; i++) {
        fit_job *item = &fitting->jobs[i];
        RF_TRY(rf_estimator_open(&item->request, fields[i].type, &item->estimator, error));
    }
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
    for (size_t i = 0; i < fitting->job_count; i++)
        if (rf_estimator_add(fitting->jobs[i].estimator, first, &table->children[i], error) !=
            RF_OK)
            return blame(fitting, &fitting->jobs[i], error);
    return RF_OK;
}

static rf_status write_arguments(void *context, int64_t index, int worker, rf_error *error)
{
    (void)worker;
    const rf_fitting *fitting = context;
    fit_job *item = &fitting->jobs[index];
    if (rf_estimator_write(item->estimator, &item->arguments, error) != RF_OK)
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
            rf_builder_add(&text, item->arguments.data, item->arguments.size);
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
