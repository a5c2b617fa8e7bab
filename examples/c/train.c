/* Trains a logistic regression from Parquet files, with checkpoints.
 *
 *     train DATA CHECKPOINT [STEPS]
 *
 * DATA has the columns label and i0 to i3, as the click logs of `make demo` do. The program stops
 * after STEPS steps, or two epochs. Run it again, and it goes on with the very next batch. */
#include <math.h>
#include <rowfeed.h>
#include <stdio.h>
#include <stdlib.h>

enum { FEATURES = 4, EPOCHS = 2, MAX_STATE = 1 << 16 };

static const float LEARNING_RATE = 0.05F;

typedef struct model {
    float weights[FEATURES], bias;
} model;

static rf_error error;

static void require(bool ok, const char *message)
{
    if (ok)
        return;
    fprintf(stderr, "train: %s\n", message);
    exit(1);
}

static void check(rf_status status)
{
    require(status == RF_OK, error.message);
}

static rf_loader *open_loader(const char *path)
{
    const rf_output columns[] = {
        {"x", "cast(log1p(fill_null(stack(i0, i1, i2, i3), 0)) - 2 as float32)"},
        {"y", "cast(label as float32)"},
    };
    rf_dataset_options source;
    rf_dataset_defaults(&source);
    source.paths = &path;
    source.path_count = 1;
    source.query.columns = columns;
    source.query.column_count = 2;
    rf_dataset *dataset = NULL;
    check(rf_dataset_open(&source, &dataset, &error));

    rf_loader_options options;
    rf_loader_defaults(&options);
    options.global_batch_size = 256;
    options.shuffle = RF_SHUFFLE_WINDOW;
    options.epochs = EPOCHS;
    options.layout = RF_LAYOUT_DENSE;
    rf_loader *loader = NULL;
    check(rf_loader_open(dataset, &options, &loader, &error));
    rf_dataset_close(dataset); /* The loader keeps it alive. */
    return loader;
}

static const float *floats_of(const struct ArrowArray *array)
{
    return (const float *)array->buffers[1] + array->offset;
}

/* Takes one step of gradient descent, and returns the batch's mean loss. */
static double learn(model *m, const struct ArrowArray *batch)
{
    const float *x = floats_of(batch->children[0]->children[0]); /* [rows, FEATURES] */
    const float *y = floats_of(batch->children[1]);
    model gradient = {0};
    double loss = 0;
    for (int64_t row = 0; row < batch->length; row++, x += FEATURES) {
        float logit = m->bias;
        for (int k = 0; k < FEATURES; k++)
            logit += m->weights[k] * x[k];
        loss += log1pf(expf(y[row] > 0 ? -logit : logit));
        const float miss = 1 / (1 + expf(-logit)) - y[row];
        for (int k = 0; k < FEATURES; k++)
            gradient.weights[k] += miss * x[k];
        gradient.bias += miss;
    }
    const float rate = LEARNING_RATE / (float)batch->length;
    for (int k = 0; k < FEATURES; k++)
        m->weights[k] -= rate * gradient.weights[k];
    m->bias -= rate * gradient.bias;
    return loss / (double)batch->length;
}

/* A checkpoint is the model, then the loader's state as JSON. */
static void save(const char *path, const model *m, rf_loader *loader)
{
    rf_bytes state;
    check(rf_loader_save(loader, false, &state, &error));
    FILE *file = fopen(path, "wb");
    require(file && fwrite(m, sizeof *m, 1, file) && fwrite(state.data, state.size, 1, file) &&
                fclose(file) == 0,
            "cannot write the checkpoint.");
    rf_bytes_free(&state);
}

static void resume(const char *path, model *m, rf_loader *loader)
{
    static char state[MAX_STATE];
    FILE *file = fopen(path, "rb");
    if (!file)
        return;
    require(fread(m, sizeof *m, 1, file) && fread(state, 1, sizeof state - 1, file),
            "cannot read the checkpoint.");
    fclose(file);
    check(rf_loader_load(loader, state, &error));
}

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 4, "usage: train DATA CHECKPOINT [STEPS]");
    const int64_t steps = argc == 4 ? strtoll(argv[3], NULL, 10) : INT64_MAX;
    model m = {0};
    rf_loader *loader = open_loader(argv[1]);
    resume(argv[2], &m, loader);

    rf_iterator *iterator = NULL;
    check(rf_iterator_open(loader, &iterator, &error));
    for (int64_t done = 0; done < steps; done++) {
        rf_batch batch;
        const rf_status status = rf_iterator_next(iterator, -1, &batch, &error);
        if (status == RF_END)
            break;
        check(status);
        const double loss = learn(&m, &batch.array);
        batch.array.release(&batch.array);
        if (batch.step % 50 == 0)
            printf("epoch %d step %d loss %.4f\n", (int)batch.epoch, (int)batch.step, loss);
    }
    save(argv[2], &m, loader);
    rf_iterator_close(iterator);
    rf_loader_close(loader);
    return 0;
}
