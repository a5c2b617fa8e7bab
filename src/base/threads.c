#include "base/threads.h"

#include <signal.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/math.h"
#include "base/memory.h"

enum { STACK_BYTES = 8 << 20, REPORT_NANOSECONDS = 100000000 };

static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t fork_count;

static void take_process_lock(void)
{
    pthread_mutex_lock(&process_lock);
}

static void enter_child(void)
{
    fork_count++;
    rf_unlock();
}

static void register_fork_handlers(void)
{
    pthread_atfork(take_process_lock, rf_unlock, enter_child);
}

static void guard_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handlers);
}

int64_t rf_fork_count(void)
{
    guard_forks();
    return fork_count;
}

void rf_lock(void)
{
    guard_forks();
    take_process_lock();
}

void rf_unlock(void)
{
    pthread_mutex_unlock(&process_lock);
}

/* ---- Cancelling ---- */

static _Thread_local rf_cancel_token *current_token;

bool rf_stopping(void)
{
    const rf_cancel_token *token = current_token;
    while (token && !token->cancelled)
        token = token->outer;
    return token != NULL;
}

void rf_cancel_token_enter(rf_cancel_token *token, const rf_work *work, const char *stage,
                           int64_t total)
{
    *token =
        (rf_cancel_token){.outer = current_token, .work = work, .stage = stage, .total = total};
    current_token = token;
}

void rf_cancel_token_leave(const rf_cancel_token *token)
{
    current_token = token->outer;
}

/* Reports to the nearest work on this thread that listens. A pool's token, which has no stage, is
 * where another thread's begin. */
static bool may_go_on(void)
{
    rf_cancel_token *token = current_token;
    while (token && token->stage && !(token->work && token->work->progress))
        token = token->outer;
    if (token && token->stage && !rf_stopping() &&
        !token->work->progress(token->work->context, token->stage, token->done, token->total))
        token->cancelled = true;
    return !rf_stopping();
}

rf_status rf_report(const rf_work *work, const char *stage, int64_t done, int64_t total,
                    rf_error *error)
{
    rf_cancel_token token;
    rf_cancel_token_enter(&token, work, stage, total);
    token.done = done;
    const bool goes_on = may_go_on();
    rf_cancel_token_leave(&token);
    return goes_on ? RF_OK : rf_fail(error, RF_CANCELLED, "cancelled while %s.", stage);
}

void rf_sleep_until(int64_t deadline)
{
    const int64_t nap = 20000000;
    for (int64_t now = rf_now(); now < deadline && may_go_on(); now = rf_now())
        nanosleep(&(struct timespec){.tv_nsec = rf_min(nap, deadline - now)}, NULL);
}

/* ---- Pools ---- */

typedef struct worker {
    rf_pool *pool;
    pthread_t thread;
} worker;

struct rf_pool {
    pthread_mutex_t lock; /* Guards all but `limit`. */
    pthread_cond_t work_came, work_ended;
    rf_task *heads[RF_PRIORITIES], *tails[RF_PRIORITIES];
    int limit, started, idle;
    int64_t queued;
    rf_cancel_token token;
    worker workers[];
};

static rf_task *pop_task(rf_pool *pool)
{
    for (int priority = 0; priority < RF_PRIORITIES; priority++) {
        rf_task *task = pool->heads[priority];
        if (task) {
            pool->heads[priority] = task->next;
            pool->queued--;
            return task;
        }
    }
    return NULL;
}

static void *run_worker(void *argument)
{
    const worker *self = argument;
    rf_pool *pool = self->pool;
    current_token = &pool->token;
    rf_os_become_worker();
    pthread_mutex_lock(&pool->lock);
    while (!pool->token.cancelled) {
        rf_task *task = pop_task(pool);
        if (!task) {
            if (pool->idle == pool->started)
                pthread_cond_signal(&pool->work_ended);
            pthread_cond_wait(&pool->work_came, &pool->lock);
            continue;
        }
        pool->idle--;
        pthread_mutex_unlock(&pool->lock);
        task->run(task, (int)(self - pool->workers));
        pthread_mutex_lock(&pool->lock);
        pool->idle++;
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* Workers block signals, so that Ctrl-C reaches the program's own threads. */
static bool start_worker(rf_pool *pool)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGPROF);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    worker *fresh = &pool->workers[pool->started];
    fresh->pool = pool;
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    const bool started = pthread_create(&fresh->thread, &attributes, run_worker, fresh) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    pool->started += started;
    pool->idle += started;
    return started;
}

static rf_status open_pool(int threads, rf_cancel_token *outer, rf_pool **pool, rf_error *error)
{
    rf_pool *fresh = rf_alloc(1, sizeof *fresh + (size_t)threads * sizeof(worker));
    if (!fresh)
        return rf_out_of_memory(error);
    pthread_mutex_init(&fresh->lock, NULL);
    pthread_cond_init(&fresh->work_came, NULL);
    rf_signal_init(&fresh->work_ended);
    fresh->limit = threads;
    fresh->token.outer = outer;
    /* With one thread every task will run, so submitting cannot fail. */
    pthread_mutex_lock(&fresh->lock);
    const bool started = start_worker(fresh);
    pthread_mutex_unlock(&fresh->lock);
    if (!started) {
        rf_pool_close(fresh);
        return rf_fail(error, RF_NO_MEMORY,
                       "cannot start a thread. Raise the limit on processes or on memory.");
    }
    *pool = fresh;
    return RF_OK;
}

rf_status rf_pool_open(int threads, rf_pool **pool, rf_error *error)
{
    return open_pool(threads, NULL, pool, error);
}

rf_status rf_pool_open_nested(int threads, rf_pool **pool, rf_error *error)
{
    return open_pool(threads, current_token, pool, error);
}

/* False if the time for a report comes first. */
static bool becomes_idle(rf_pool *pool)
{
    const int64_t deadline = rf_now() + REPORT_NANOSECONDS;
    bool in_time = true;
    pthread_mutex_lock(&pool->lock);
    while (in_time && (pool->queued > 0 || pool->idle < pool->started))
        in_time = rf_signal_wait(&pool->work_ended, &pool->lock, deadline);
    pthread_mutex_unlock(&pool->lock);
    return in_time;
}

bool rf_pool_wait(rf_pool *pool)
{
    while (!becomes_idle(pool))
        if (!may_go_on())
            return false;
    return true;
}

void rf_pool_submit(rf_pool *pool, rf_task *task, int priority)
{
    task->next = NULL;
    pthread_mutex_lock(&pool->lock);
    if (!pool->token.cancelled) {
        *(pool->heads[priority] ? &pool->tails[priority]->next : &pool->heads[priority]) = task;
        pool->tails[priority] = task;
        if (++pool->queued > pool->idle && pool->started < pool->limit)
            start_worker(pool);
        pthread_cond_signal(&pool->work_came);
    }
    pthread_mutex_unlock(&pool->lock);
}

void rf_pool_cancel(rf_pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->token.cancelled = true;
    pthread_cond_broadcast(&pool->work_came);
    pthread_mutex_unlock(&pool->lock);
}

void rf_pool_stop(rf_pool *pool)
{
    rf_pool_cancel(pool);
    for (; pool && pool->started > 0; pool->started--)
        pthread_join(pool->workers[pool->started - 1].thread, NULL);
}

void rf_pool_close(rf_pool *pool)
{
    if (!pool)
        return;
    rf_pool_stop(pool);
    pthread_cond_destroy(&pool->work_came);
    pthread_cond_destroy(&pool->work_ended);
    pthread_mutex_destroy(&pool->lock);
    rf_free(pool);
}

/* ---- Loops ---- */

typedef struct loop {
    rf_item_function function;
    void *context;
    int64_t count;
    _Atomic int64_t next, done;
    pthread_mutex_t lock; /* Guards what follows. */
    int64_t failed_item;  /* `count` while none has. */
    rf_error *error;
} loop;

typedef struct loop_task {
    rf_task task;
    loop *loop;
} loop_task;

static void fail_loop(loop *shared, int64_t item, const rf_error *error)
{
    shared->next = shared->count;
    pthread_mutex_lock(&shared->lock);
    if (item < shared->failed_item) {
        shared->failed_item = item;
        *shared->error = *error;
    }
    pthread_mutex_unlock(&shared->lock);
}

static void run_items(rf_task *task, int worker_index)
{
    loop *shared = ((loop_task *)task)->loop;
    rf_error error;
    for (int64_t item = shared->next++; item < shared->count; item = shared->next++) {
        if (shared->function(shared->context, item, worker_index, &error) != RF_OK)
            fail_loop(shared, item, &error);
        shared->done++;
    }
}

static rf_status run_on_caller(loop *shared, rf_cancel_token *token)
{
    for (int64_t reported = rf_now(); token->done < shared->count;) {
        RF_TRY(shared->function(shared->context, token->done, 0, shared->error));
        token->done++;
        if (rf_now() - reported > REPORT_NANOSECONDS) {
            if (!may_go_on())
                return RF_CANCELLED;
            reported = rf_now();
        }
    }
    return RF_OK;
}

static rf_status run_on_threads(loop *shared, int threads, rf_cancel_token *token)
{
    loop_task tasks[RF_MAX_THREADS];
    rf_pool *pool;
    RF_TRY(rf_pool_open_nested(threads, &pool, shared->error));
    pthread_mutex_init(&shared->lock, NULL);
    rf_buffers_hold();
    for (int i = 0; i < threads; i++) {
        tasks[i] = (loop_task){{run_items, NULL}, shared};
        rf_pool_submit(pool, &tasks[i].task, 0);
    }
    bool goes_on = true;
    while (goes_on && !becomes_idle(pool)) {
        token->done = shared->done;
        goes_on = may_go_on();
    }
    shared->next = shared->count;
    rf_pool_close(pool);
    rf_buffers_unhold();
    pthread_mutex_destroy(&shared->lock);
    if (!goes_on)
        return RF_CANCELLED;
    return shared->failed_item < shared->count ? shared->error->status : RF_OK;
}

rf_status rf_parallel_for(int64_t count, rf_item_function function, void *context,
                          const rf_work *work, const char *stage, rf_error *error)
{
    const int threads =
        count <= 1 ? 1 : (int)rf_min(count, rf_thread_count(work ? work->threads : 0));
    loop shared = {function, context, count, .failed_item = count, .error = error};
    rf_cancel_token token;
    rf_cancel_token_enter(&token, work, stage, count);
    const rf_status status =
        threads == 1 ? run_on_caller(&shared, &token) : run_on_threads(&shared, threads, &token);
    const bool cancelled = token.cancelled || (status != RF_OK && rf_stopping());
    rf_cancel_token_leave(&token);
    return cancelled ? rf_fail(error, RF_CANCELLED, "cancelled while %s.", stage) : status;
}
