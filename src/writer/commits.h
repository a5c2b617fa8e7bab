/* A writer that follows a loader, and can be killed at any moment.
 *
 * A commit shows one numbered part, and then replaces the rank's record, which holds the number of
 * its parts and the loader's state. The record alone decides: the next run removes any part beyond
 * it and loads the state. Ranks commit at different steps, so their states fit together only while
 * the rows are dealt as before, which the run's name sees to. */
#ifndef RF_WRITER_COMMITS_H
#define RF_WRITER_COMMITS_H

#include "writer/folder.h"
#include "writer/part.h"

/* How far a loader has come. */
typedef struct rf_progress {
    int64_t batches; /* Handed out, in all iterations. */
    int64_t epoch, batches_left;
    bool between_steps, at_end;
} rf_progress;

typedef struct rf_commits {
    rf_loader *loader; /* NULL if the writer follows none. */
    rf_folder *folder;
    rf_part *part;
    uint64_t rows_key; /* Of what decides which rows the loader gives. */
    int64_t end_epoch, ends_before;
    double interval;

    int64_t parts;       /* Committed. */
    bool is_fresh;       /* This rank's record exists, and holds no work. */
    bool has_resumed;    /* From work of an earlier run. */
    bool was_finished;   /* By an earlier run. */
    bool has_written;    /* In this run. */
    rf_progress written; /* At the last write, or else at opening. */
    rf_bytes state;      /* The loader's at the last write, if a commit is due. */
    int64_t saved_at;
} rf_commits;

/* Enters the folder, and moves the loader to the last commit. `commits` is all zeros; free it also
 * after a failure. */
rf_status rf_commits_open(rf_commits *commits, const rf_writer_options *options, rf_folder *folder,
                          rf_part *part, rf_error *error);
/* rf_part_write, after any commit that is due. */
rf_status rf_commits_write(rf_commits *commits, const rf_column *table, const uint8_t *valid,
                           rf_error *error);
/* Commits the rest, and tells the other ranks if the loader has ended. */
rf_status rf_commits_finish(rf_commits *commits, rf_error *error);
void rf_commits_free(rf_commits *commits);

#endif
