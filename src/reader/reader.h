/* Where a batch's rows come from. A reader serves one shard of one input: request a range of its
 * positions, wait until that is ready, gather its rows, and release it.
 *
 * It holds the windows that ranges lie in, and reads the next one ahead. How a window is filled is
 * up to the reader's kind:
 *   window_reader.c    decodes rows and shuffles them;
 *   memory_reader.c    picks rows from memory;
 *   remote_reader.c    has them sent, already shuffled, by another machine;
 *   cluster_reader.c   decodes the clusters that sequences, groups and budgets are made from.
 *
 * One thread at a time plans: it opens, requests, prefetches and closes. "Locked" functions run
 * under the executor's lock. */
#ifndef RF_READER_READER_H
#define RF_READER_READER_H

#include "reader/executor.h"
#include "reader/input.h"
#include "sampler/sampler.h"
#include "shuffle/shuffler.h"

typedef struct rf_reader rf_reader;

/* Embedded first in each kind's struct. */
typedef struct rf_held_window {
    rf_window order;
    rf_reader *reader;
    int64_t first, stop; /* The positions that it serves... */
    int64_t run_stop;    /* ...and where the rank's use of their epoch ends. */
    rf_cut_points cuts;  /* Where requests will probably end. */
    /* Locked. */
    struct rf_held_window *next;
    int64_t floor;    /* Positions before it can no longer be had. */
    int64_t released; /* Nor are those before this one likely to be asked for. */
    int64_t users;    /* Leases and tasks. */
} rf_held_window;

/* Positions of one window, which is held until the lease is released. */
typedef struct rf_lease {
    rf_held_window *window;
    int64_t start, count;
} rf_lease;

typedef enum rf_readiness {
    RF_READY,
    RF_BUSY,
    RF_AWAITS_DELIVERY,
    RF_OUTGROWN /* Its rows were too long. Asked for again, they come from a smaller window. */
} rf_readiness;

/* Rows from any number of leases. All zeros is empty but for `table`, which needs its type. */
typedef struct rf_gathered {
    rf_column table;
    rf_buffer lost;      /* As in rf_provenance, but perhaps shorter than the table... */
    int64_t lost_length; /* ...as this says. */
    rf_buffer unit_ends; /* Of int64. It has no data where each unit is one row. */
    int64_t units;
    int64_t skipped; /* Bad rows that are not in the table at all. */
} rf_gathered;

typedef struct rf_reader_kind {
    size_t reader_size, window_size; /* Of its structs, which start as zeros. */
    /* Locked. Starts to fill a window. */
    void (*start)(rf_held_window *window);
    /* Locked. Starts what else the lease needs. */
    rf_status (*poll)(const rf_lease *lease, rf_readiness *readiness, rf_error *error);
    /* With `once`, nobody asks for these rows again, and they are all that `out` will get. */
    rf_status (*gather)(const rf_lease *lease, bool once, rf_scratch *scratch, rf_gathered *out,
                        rf_error *error);

    /* The rest may be NULL. */
    rf_status (*open)(rf_reader *reader, rf_error *error);
    void (*close)(rf_reader *reader);
    /* Works out, before its start, how to fill a window. */
    rf_status (*plan)(rf_held_window *window, rf_error *error);
    void (*free)(rf_held_window *window);
    /* Writes the input's number for each row that `gather` gave. By default they are its units. */
    void (*number_rows)(const rf_lease *lease, int64_t *rows);
    /* Locked. Frees what only positions before `end` need, and returns the new floor. */
    int64_t (*release)(rf_held_window *window, int64_t end);
    /* Locked. The dataset's row that filling the window waits for, or -1. */
    int64_t (*awaited_row)(const rf_held_window *window);
} rf_reader_kind;

extern const rf_reader_kind rf_window_reader, rf_memory_reader, rf_remote_reader, rf_cluster_reader;

/* Embedded first in each kind's struct. */
struct rf_reader {
    const rf_reader_kind *kind;
    rf_executor *executor;
    rf_input *input;
    rf_shard shard;
    int64_t run_size;            /* Of a window that is not shuffled. */
    _Atomic int64_t most_served; /* Positions by one window. It is lowered where rows are long. */
    rf_range last;               /* What was requested last. */
    bool was_alone;
    /* Locked. Requests have moved past the windows before `current`; those after it are ahead. */
    rf_held_window *windows, *current, *last_window;
    rf_reader *next; /* In its owner's list. */
};

rf_status rf_reader_open(rf_executor *executor, const rf_input *input, int64_t shard,
                         rf_reader **reader, rf_error *error);
/* No task of it may run. */
void rf_reader_close(rf_reader *reader);

/* Whether its readers shuffle windows, and so gain from a pushdown. */
bool rf_shuffles_windows(const rf_input *input);
/* The type of the rows that readers of this input gather. */
const rf_type *rf_gathered_type(const rf_input *input);
/* Whether those are outputs already, and not source columns. */
static inline bool rf_gathers_outputs(const rf_input *input)
{
    return input->options.packed != NULL;
}

/* Leases as much of the start of `range` as one window has. Any range may be asked for; the next is
 * cheapest. `alone` says that no other range is gathered with it. */
rf_status rf_reader_request(rf_reader *reader, const rf_range *range, bool alone, rf_lease *lease,
                            rf_error *error);
rf_status rf_lease_gather(const rf_lease *lease, bool alone, rf_scratch *scratch, rf_gathered *out,
                          rf_error *error);
/* The dataset's number for each of the `count` rows that were gathered; -1 for one that is gone. */
void rf_lease_rows(const rf_lease *lease, int64_t count, int64_t *rows);
/* Locked. Leases that were `used` are released in the order of their requests. */
void rf_lease_release(const rf_lease *lease, bool used);

/* Starts the window after the last, unless that lies past `last_epoch`, or is unknown. */
rf_status rf_reader_prefetch(rf_reader *reader, int64_t last_epoch, bool *started, rf_error *error);
/* Locked. Whether no lease or task holds a window, so that the reader may be closed. */
bool rf_reader_is_idle(const rf_reader *reader);
/* Locked. Moves the windows that nothing needs any more to a list. */
void rf_reader_reap(rf_reader *reader, rf_held_window **spent);
void rf_held_windows_free(rf_held_window *list);

/* For the kinds. Marks a row of `out` as lost. */
rf_status rf_gathered_lose(rf_gathered *out, int64_t row, uint8_t why, rf_error *error);
/* Makes `lost`, if there is one, as long as the table. */
rf_status rf_gathered_finish(rf_gathered *out, rf_error *error);
void rf_gathered_free(rf_gathered *gathered);

#endif
