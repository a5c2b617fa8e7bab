/* What adapters need to fit rowfeed to a framework or a network. A training program needs none of
 * it. rowfeed.h includes this file, and its rules hold here too. */
#ifndef ROWFEED_ADAPTERS_H
#define ROWFEED_ADAPTERS_H

#include "rowfeed.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sharing work among ranks ---- */

/* One of `parts` shares of the work of opening: footers first, then the filter once
 * `options->surveys` has every footer. Exchange the results after each round, then open. */
RF_API rf_status rf_dataset_survey(const rf_dataset_options *options, int part, int parts,
                                   rf_bytes *survey, rf_error *error);
/* What rf_dataset_open learned, so that another process can open the very same files, and what the
 * filters of later queries kept, so that repeating those queries there reads nothing. */
RF_API rf_status rf_dataset_snapshot(const rf_dataset *dataset, rf_bytes *snapshot,
                                     rf_error *error);
/* One dataset of rf_dataset_split, for a process that needs no other. */
RF_API rf_status rf_dataset_split_part(const rf_dataset *dataset, const double *fractions,
                                       size_t count, size_t index, const char *by, uint64_t seed,
                                       const rf_work *work, rf_dataset **part, rf_error *error);

/* One of `parts` shares of a deferred loader's counting pass over a source. Exchange the results,
 * and give them all to rf_loader_adopt_sizes. For a source on readers, `values` has the batching's
 * size or key for each row as its one column; otherwise it is NULL. */
RF_API rf_status rf_loader_measure(rf_loader *loader, size_t source, const rf_dataset *values,
                                   int part, int parts, const rf_work *work, rf_bytes *sizes,
                                   rf_error *error);
RF_API rf_status rf_loader_adopt_sizes(rf_loader *loader, size_t source, const rf_bytes *sizes,
                                       size_t parts, rf_error *error);

/* ---- Showing images ---- */

/* "JPEG", "PNG" or "WebP", and the size when upright, from an encoded image's header. NULL if the
 * bytes are none of these. It works without the image libraries. */
RF_API const char *rf_image_describe(const void *data, size_t size, int32_t *width,
                                     int32_t *height);

/* ---- Moving a loader ---- */

/* For a program that learns its rank late. Gives what leads a new loader, of any rank and world
 * size, to this one's mark: a state to load, or no bytes, and then an epoch to set, or -1. */
RF_API rf_status rf_loader_moves(rf_loader *loader, rf_bytes *state, int64_t *epoch,
                                 rf_error *error);
/* JSON: for each source, null or the earlier version of its table that a state would go on with. */
RF_API rf_status rf_loader_earlier_versions(const rf_loader *loader, const char *json,
                                            rf_bytes *versions, rf_error *error);
/* rf_loader_load for tables that have changed. `earlier` has, for each source, NULL or the dataset
 * at that version. */
RF_API rf_status rf_loader_load_over(rf_loader *loader, const char *json,
                                     const rf_dataset *const *earlier, rf_error *error);
/* Moves the mark to the step that a loader over another shard of the data saved. Both are rank 0
 * of 1, and take equal steps of one batch size. Their data and seeds are not compared. */
RF_API rf_status rf_loader_follow(rf_loader *loader, const char *json, rf_error *error);
/* From now on yields only the `part`-th of `parts` shares of this rank's batches in each epoch, for
 * worker processes that share a rank. Its states then fit only the same part and shape. With shards
 * the parts take batches in turn; without, each takes a run. */
RF_API rf_status rf_loader_split(rf_loader *loader, int64_t part, int64_t parts, rf_error *error);

/* rf_iterator_next in two halves, for callers that hold batches ahead. Fetching does not move the
 * loader. Commit once for each fetched batch as it is handed out, and once more for RF_END.
 * One thread may fetch while another commits. After rf_loader_skip or rf_loader_set_weights, drop
 * the batches that are not committed: the next fetch goes on from the new position. */
RF_API rf_status rf_iterator_fetch(rf_iterator *iterator, double timeout, rf_batch *batch,
                                   rf_error *error);
RF_API rf_status rf_iterator_commit(rf_iterator *iterator, rf_error *error);

/* ---- Looking ahead. These read no rows, and are not for a mix. ---- */

/* The dataset's row numbers that are valid in a step of the mark's epoch. `rows` has room for a
 * batch, and there is no batching. */
RF_API rf_status rf_loader_step_rows(rf_loader *loader, int64_t step, int64_t *rows, int64_t *count,
                                     rf_error *error);
/* The rows that this rank decodes from the mark to the end of its epoch. */
RF_API rf_status rf_loader_decoded_rows(rf_loader *loader, int64_t *count, rf_error *error);
/* JSON: the "units" that batch sizes count in the mark's epoch, over all ranks. Under a pack or a
 * budget, also the rows' total "size", the share of the lengths or limits that they "fill", and the
 * share of the padded batches that is "padding". */
RF_API rf_status rf_loader_fill(rf_loader *loader, rf_bytes *json, rf_error *error);

/* ---- Decoding on other machines ----
 *
 * A reader opens the dataset and sends its outline. The trainer opens a loader over the outline,
 * asks its iterator which stretches it will need, has readers stream them, and supplies the rows.
 */

/* A run of positions in one epoch's order, within one window. */
typedef struct rf_stretch {
    rf_shuffle shuffle;
    uint64_t seed;
    int64_t window_rows, spread;
    const char *weights_column; /* Or NULL. */
    int64_t epoch, start, stop;
    int64_t first_rows, batch_rows; /* The first array's length, and the later ones'. */
    bool packed; /* Int64 columns travel narrowed, in a last column, for rf_iterator_supply. */
    uint64_t draw_seed;    /* For expressions. */
    int32_t shard, shards; /* The positions are this shard's. With no `shards` there is one. */
    bool aligned;          /* Streams start at the edges of row groups. */
    int64_t table_version; /* Of a table: the version that the epoch is over. Readers ignore it. */
} rf_stretch;

/* All that a loader needs to know of a dataset, without its rows. */
RF_API rf_status rf_dataset_outline(const rf_dataset *dataset, rf_bytes *outline, rf_error *error);
RF_API rf_status rf_dataset_from_outline(const rf_bytes *outline, const struct ArrowSchema *schema,
                                         rf_dataset **dataset, rf_error *error);
/* An estimate of the memory that a row takes, before or after its expressions, whichever is more.
 */
RF_API rf_status rf_dataset_row_bytes(const rf_dataset *dataset, int64_t *bytes, rf_error *error);
/* Refuses a stretch whose window or arrays would take more than `byte_limit` (0: no limit). So
 * that it can be passed on, the stream's last error starts with its rf_status and a space. */
RF_API rf_status rf_dataset_stretch(const rf_dataset *dataset, const rf_stretch *stretch,
                                    int64_t byte_limit, int threads,
                                    struct ArrowArrayStream *stream, rf_error *error);
/* The next stretch that an outlined source will need, or RF_END if none is known yet. The sources
 * of a chain are numbered through its links. */
RF_API rf_status rf_iterator_stretch(rf_iterator *iterator, size_t source, rf_stretch *stretch,
                                     rf_error *error);
/* After RF_NEEDS_ROWS, the source that lacks rows. */
RF_API size_t rf_iterator_starved(const rf_iterator *iterator);
/* Takes `array`: the source's next rows, as the streams of its stretches gave them. */
RF_API rf_status rf_iterator_supply(rf_iterator *iterator, size_t source, struct ArrowArray *array,
                                    rf_error *error);

#ifdef __cplusplus
}
#endif
#endif
