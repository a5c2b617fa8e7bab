#include "expr/fitting/estimator.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>

#include "column/cast.h"
#include "column/take.h"
#include "expr/bind_context.h"
#include "expr/fitting/moments.h"
#include "expr/fitting/sketch.h"
#include "expr/fitting/spelling.h"
#include "expr/fitting/value_counts.h"

/* One of these is set: for all of x, or for one column of a matrix. */
typedef struct statistic {
    rf_moments *moments;
    rf_sketch *sketch;
    rf_value_counts *counter;
} statistic;

struct rf_estimator {
    rf_fit_request request;
    const rf_type *leaf;
    statistic *statistics;
    int32_t count;
    pthread_mutex_t lock; /* Guards the moments. */
};

static int64_t most_values(rf_form form)
{
    return form == RF_ONE_HOT ? RF_MAX_ONE_HOT : RF_MAX_VOCABULARY;
}

static rf_status open_statistic(const rf_fit_request *request, const rf_type *type, statistic *made,
                                rf_error *error)
{
    const rf_form form = request->form;
    switch (form) {
    case RF_ROBUST:
    case RF_IMPUTE_MEDIAN:
    case RF_QUANTILE_BINS:
        return rf_sketch_open(&made->sketch, error);
    case RF_IMPUTE_MOST_FREQUENT:
    case RF_ENCODE:
    case RF_ONE_HOT:
        if (request->min_count > 1 || request->max_size > 0)
            return rf_value_counts_open(type, RF_MAX_CANDIDATES, 4 * RF_GIB, true, &made->counter,
                                        error);
        return rf_value_counts_open(type, most_values(form), RF_MAX_VOCABULARY_BYTES,
                                    form == RF_IMPUTE_MOST_FREQUENT, &made->counter, error);
    default:
        made->moments = rf_alloc(1, sizeof *made->moments);
        return made->moments ? RF_OK : rf_out_of_memory(error);
    }
}

rf_status rf_estimator_open(const rf_fit_request *request, const rf_type *leaf,
                            rf_estimator **estimator, rf_error *error)
{
    rf_estimator *made = rf_alloc(1, sizeof *made);
    if (!made)
        return rf_out_of_memory(error);
    made->request = *request;
    made->leaf = leaf;
    pthread_mutex_init(&made->lock, NULL);
    const int32_t count = (int32_t)rf_max(request->matrix_columns, 1);
    made->statistics = rf_alloc((size_t)count, sizeof *made->statistics);
    rf_status status = made->statistics ? RF_OK : rf_out_of_memory(error);
    for (; status == RF_OK && made->count < count; made->count++)
        status = open_statistic(request, leaf, &made->statistics[made->count], error);
    if (status == RF_OK)
        *estimator = made;
    else
        rf_estimator_close(made);
    return status;
}

void rf_estimator_close(rf_estimator *estimator)
{
    if (!estimator)
        return;
    for (int32_t i = 0; estimator->statistics && i < estimator->count; i++) {
        rf_free(estimator->statistics[i].moments);
        rf_sketch_close(estimator->statistics[i].sketch);
        rf_value_counts_close(estimator->statistics[i].counter);
    }
    rf_free(estimator->statistics);
    pthread_mutex_destroy(&estimator->lock);
    rf_free(estimator);
}

/* ---- Adding rows ---- */

/* The columns that share a vocabulary may differ in type. */
static rf_status count_values(const rf_estimator *estimator, rf_value_counts *counter,
                              const rf_column *values, rf_error *error)
{
    rf_column converted;
    rf_status status = rf_cast(values, estimator->leaf, &converted, error);
    if (status == RF_OK)
        status = rf_value_counts_add(counter, &converted, error);
    rf_column_free(&converted);
    if (status != RF_UNSUPPORTED)
        return status;
    const rf_fit_request *request = &estimator->request;
    if (request->form == RF_IMPUTE_MOST_FREQUENT)
        return rf_error_append(error, " Use 'median' or fill_null.");
    return rf_error_append(error, " Use hash(x, buckets)%s.",
                           request->min_count > 1 || request->max_size ? ""
                                                                       : ", min_count or max_size");
}

static rf_status add_values(rf_estimator *estimator, const statistic *to, int64_t first,
                            const rf_column *column, rf_error *error)
{
    const rf_form form = estimator->request.form;
    if (to->sketch)
        return rf_sketch_add(to->sketch, first, column, error);
    if (to->counter)
        return count_values(estimator, to->counter, rf_leaf_column(column), error);
    rf_moments moments = {0};
    rf_moments_add(&moments, rf_leaf_column(column), form != RF_MIN_MAX && form != RF_MAX_ABS);
    pthread_mutex_lock(&estimator->lock);
    rf_moments_merge(to->moments, &moments);
    pthread_mutex_unlock(&estimator->lock);
    return RF_OK;
}

static rf_status add_matrix(rf_estimator *estimator, int64_t first, const rf_column *matrix,
                            uint32_t *cells, rf_column *picked, rf_error *error)
{
    if (matrix->children->length > UINT32_MAX)
        return rf_fail(error, RF_UNSUPPORTED, "too many values were decoded at once.");
    RF_TRY(rf_column_init(picked, matrix->children->type, error));
    for (int32_t column = 0; column < estimator->count; column++) {
        for (int64_t row = 0; row < matrix->length; row++)
            cells[row] = (uint32_t)(row * estimator->count + column);
        rf_column_clear(picked);
        RF_TRY(rf_take(picked, matrix->children, cells, matrix->length, error));
        RF_TRY(add_values(estimator, &estimator->statistics[column], first, picked, error));
    }
    return RF_OK;
}

rf_status rf_estimator_add(rf_estimator *estimator, int64_t first, const rf_column *column,
                           rf_error *error)
{
    if (estimator->request.matrix_columns == 0)
        return add_values(estimator, estimator->statistics, first, column, error);
    rf_column picked = {0};
    uint32_t *cells = rf_alloc((size_t)column->length + 1, sizeof *cells);
    const rf_status status = cells ? add_matrix(estimator, first, column, cells, &picked, error)
                                   : rf_out_of_memory(error);
    rf_column_free(&picked);
    rf_free(cells);
    return status;
}

/* ---- Writing what was learned ---- */

typedef rf_status (*spell_function)(rf_form form, const statistic *of, rf_builder *out,
                                    rf_error *error);

static rf_status spell_finite(rf_builder *out, double real, rf_error *error)
{
    if (!isfinite(real))
        return rf_fail(error, RF_INVALID,
                       "some values are infinite, or their range is. Bound them with clip(x, lo, "
                       "hi), or leave them out with where.");
    rf_spell_real(out, real);
    return RF_OK;
}

/* A scaler's center, or the value that is imputed. */
static rf_status spell_center(rf_form form, const statistic *of, rf_builder *out, rf_error *error)
{
    if (of->counter) {
        const rf_column *values = rf_value_counts_values(of->counter);
        uint32_t *row;
        int64_t found;
        RF_TRY(rf_value_counts_pick(of->counter, 1, 1, &row, &found, error));
        const rf_status status = found ? rf_spell_value(out, values, *row, error)
                                       : rf_spell_zero(out, values->type, error);
        rf_free(row);
        return status;
    }
    const double center = of->sketch           ? rf_sketch_quantile(of->sketch, 1, 2)
                          : form == RF_MIN_MAX ? of->moments->least
                          : form == RF_MAX_ABS ? 0
                                               : rf_moments_mean(of->moments);
    return spell_finite(out, center, error);
}

static double scale_of(rf_form form, const statistic *of)
{
    switch (form) {
    case RF_ROBUST:
        return rf_sketch_quantile(of->sketch, 3, 4) - rf_sketch_quantile(of->sketch, 1, 4);
    case RF_MIN_MAX:
        return of->moments->greatest - of->moments->least;
    case RF_MAX_ABS:
        return fmax(fabs(of->moments->least), fabs(of->moments->greatest));
    default:
        return rf_moments_deviation(of->moments);
    }
}

static rf_status spell_scale(rf_form form, const statistic *of, rf_builder *out, rf_error *error)
{
    const double scale = scale_of(form, of);
    return spell_finite(out, scale == 0 ? 1 : scale, error);
}

/* One value, or a list with one for each column of a matrix. */
static rf_status write_each(const rf_estimator *estimator, const char *name, spell_function spell,
                            rf_builder *out, rf_error *error)
{
    const bool listed = estimator->request.matrix_columns > 0;
    rf_builder_print(out, ", %s=%s", name, listed ? "[" : "");
    for (int32_t i = 0; i < estimator->count; i++) {
        rf_builder_add(out, ", ", i ? 2 : 0);
        RF_TRY(spell(estimator->request.form, &estimator->statistics[i], out, error));
    }
    rf_builder_add(out, "]", listed);
    return RF_OK;
}

static rf_status write_vocabulary(const rf_fit_request *request, const rf_value_counts *counter,
                                  rf_builder *out, rf_error *error)
{
    const rf_column *values = rf_value_counts_values(counter);
    uint32_t *rows;
    int64_t size;
    RF_TRY(rf_value_counts_pick(counter, rf_max(request->min_count, 1),
                                request->max_size ? request->max_size : INT64_MAX, &rows, &size,
                                error));
    rf_builder_print(out, ", values=[");
    rf_status status = RF_OK;
    if (size > most_values(request->form))
        status = rf_fail(error, RF_UNSUPPORTED,
                         "%" PRId64 " values reach min_count, past the vocabulary limit of %" PRId64
                         ". Raise it, or give max_size.",
                         size, most_values(request->form));
    for (int64_t i = 0; status == RF_OK && i < size; i++) {
        rf_builder_add(out, ", ", i ? 2 : 0);
        status = rf_spell_value(out, values, rows[i], error);
    }
    rf_builder_print(out, "]");
    rf_free(rows);
    return status;
}

static void write_edges(const rf_sketch *sketch, int64_t bins, rf_builder *out)
{
    rf_builder_print(out, ", edges=[");
    double edge = -INFINITY;
    for (int64_t bin = 1; bin < bins; bin++) {
        edge = fmax(edge, rf_sketch_quantile(sketch, bin, bins)); /* Whatever the rounding. */
        rf_builder_add(out, ", ", bin > 1 ? 2 : 0);
        rf_spell_real(out, edge);
    }
    rf_builder_print(out, "]");
}

rf_status rf_estimator_write(rf_estimator *estimator, rf_builder *out, rf_error *error)
{
    const rf_fit_request *request = &estimator->request;
    for (int32_t i = 0; i < estimator->count && estimator->statistics[i].sketch; i++)
        RF_TRY(rf_sketch_finish(estimator->statistics[i].sketch, error));
    switch (request->form) {
    case RF_IMPUTE_MEAN:
    case RF_IMPUTE_MEDIAN:
    case RF_IMPUTE_MOST_FREQUENT:
        return write_each(estimator, "value", spell_center, out, error);
    case RF_ENCODE:
    case RF_ONE_HOT:
        return write_vocabulary(request, estimator->statistics->counter, out, error);
    case RF_QUANTILE_BINS:
        write_edges(estimator->statistics->sketch, request->bins, out);
        return RF_OK;
    default:
        if (!request->has_center)
            RF_TRY(write_each(estimator, "center", spell_center, out, error));
        return request->has_scale ? RF_OK : write_each(estimator, "scale", spell_scale, out, error);
    }
}
