/* Threads belong to the call or iterator that starts them, so nothing runs at import, and a
 * forked child inherits no pool. */
#ifndef RF_BASE_THREADS_H
#define RF_BASE_THREADS_H

#include "base/error.h"
#include "base/os.h"

enum { RF_MAX_THREADS = 1024 };

/* `requested` if above 0; else the usable cores divided among this machine's ranks. */
int rf_thread_count(int requested);

/* One process-wide lock that is safe across fork(), for a few instructions on shared metadata.
 * It does not nest. Never read, decode or wait under it. */
void rf_lock(void);
void rf_unlock(void);

/* A number that differs in a forked child. Cheaper than getpid(). */
int64_t rf_fork_count(void);

/* Every thread has a current token, which rf_stopping() asks. Work that is nested in other work
 * inherits its token, also on other threads, so one cancellation reaches every wait below it. */
typedef struct rf_cancel_token {
    _Atomic bool cancelled;
    struct rf_cancel_token *outer;
    const rf_work *work; /* Its thread reports progress to this while it waits for nested work. */
    const char *stage;
    int64_t done, total;
} rf_cancel_token;

/* Until the leave, `work` can cancel what this thread calls, though that takes no rf_work. */
void rf_cancel_token_enter(rf_cancel_token *token, const rf_work *work, const char *stage,
                           int64_t total);
void rf_cancel_token_leave(const rf_cancel_token *token);

/* Ends early if the caller's work is cancelled, and reports to that work meanwhile. */
void rf_sleep_until(int64_t deadline);

/* A unit of work, embedded in its owner's struct. `worker` is below the pool's thread count. */
typedef struct rf_task {
    void (*run)(struct rf_task *task, int worker);
    struct rf_task *next;
} rf_task;

enum { RF_PRIORITIES = 5 };

typedef struct rf_pool rf_pool;

/* Threads start as tasks need them, up to `threads`. */
rf_status rf_pool_open(int threads, rf_pool **pool, rf_error *error);
/* The same for a pool that the caller closes before it returns, which inherits its token. */
rf_status rf_pool_open_nested(int threads, rf_pool **pool, rf_error *error);
/* Waits until no task is queued or running. False if the caller's work is cancelled first. */
bool rf_pool_wait(rf_pool *pool);
/* Priority 0 runs first; equal priorities run in the order given. */
void rf_pool_submit(rf_pool *pool, rf_task *task, int priority);
/* Queued and later tasks never run; their owners free them. Running ones see rf_stopping(). */
void rf_pool_cancel(rf_pool *pool);
/* Cancels, and waits for the running tasks. */
void rf_pool_stop(rf_pool *pool);
/* Stops the pool and frees it. */
void rf_pool_close(rf_pool *pool);

typedef rf_status (*rf_item_function)(void *context, int64_t item, int worker, rf_error *error);

/* Runs items 0 to count - 1, started in order, on rf_thread_count(work->threads) threads, and
 * reports progress as `stage`. The failure of the lowest item wins. `work` may be NULL. */
rf_status rf_parallel_for(int64_t count, rf_item_function function, void *context,
                          const rf_work *work, const char *stage, rf_error *error);

/* Reports progress from the caller's thread; RF_CANCELLED if the caller wants to stop. */
rf_status rf_report(const rf_work *work, const char *stage, int64_t done, int64_t total,
                    rf_error *error);

#endif
