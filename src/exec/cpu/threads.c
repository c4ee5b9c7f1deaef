#include "exec/cpu/threads.h"

#include "base/numbers.h"
#include "base/scalar_block.h"
#include "base/system.h"

#include <sched.h>
#include <stdatomic.h>

enum {
    MAX_THREADS = 256,
    WAKING_NANOSECONDS = 100000,
    RANGES_PER_THREAD = 4, // so that the others can take over from one that is held up
};

// How long a thread looks for more work before it sleeps.
static const double AWAKE_SECONDS = 2e-3;

// How many of a thread's own ranges have been taken, by it or by others.
typedef struct ThreadShare {
    _Alignas(CACHE_LINE) atomic_int taken;
} ThreadShare;

typedef struct PoolJob {
    CpuRange *work;
    void *context;
    int64_t count;
    int threads, ranges_each;
    _Atomic Status status; // the first failure
    Error *error;
    ThreadShare shares[MAX_THREADS];
} PoolJob;

static struct {
    pthread_mutex_t in_use; // by the thread that gives the jobs, which is number 0
    int size;               // with that thread; 0 until the others are started
    pthread_t threads[MAX_THREADS];
    char numbers[MAX_THREADS]; // a thread is told its number as a place here
    double unhelped_nanoseconds;
    PoolJob job;
    _Alignas(CACHE_LINE) atomic_uint turn; // odd while threads may join the job
    atomic_bool resting, stopping;
    _Alignas(CACHE_LINE) atomic_int joined;
    atomic_int sleeping;
    pthread_mutex_t lock; // for sleeping
    pthread_cond_t wake;
} pool = {PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER,
          .wake = PTHREAD_COND_INITIALIZER};

static atomic_int running_tasks;

void cpu_threads_count_tasks(int change) {
    running_tasks += change;
}

static void run_range(PoolJob *job, int range) {
    int ranges = job->threads * job->ranges_each;
    Error error;
    Status status = job->work(job->context, job->count * range / ranges,
                              job->count * (range + 1) / ranges, &error);
    if (status != STATUS_OK &&
        atomic_compare_exchange_strong(&job->status, &(Status){STATUS_OK}, status))
        *job->error = error;
}

// Each thread begins with its own share, which its cache may still hold from the task before.
static bool take_ranges(PoolJob *job, int thread) {
    bool took_any = false;
    for (int i = 0; thread < job->threads && i < job->threads; i++) {
        int owner = (thread + i) % job->threads;
        atomic_int *taken = &job->shares[owner].taken;
        for (int range = 0; *taken < job->ranges_each && (range = (*taken)++) < job->ranges_each;) {
            run_range(job, owner * job->ranges_each + range);
            took_any = true;
        }
    }
    return took_any;
}

// Yields while it is awake, since OpenBLAS's threads may want the core.
static void await_turn_after(unsigned seen, double awake_until) {
    while (pool.turn == seen && !pool.resting && system_seconds() < awake_until)
        sched_yield();
    if (pool.turn != seen)
        return;
    pthread_mutex_lock(&pool.lock);
    pool.sleeping++;
    while (pool.turn == seen)
        pthread_cond_wait(&pool.wake, &pool.lock);
    pool.sleeping--;
    pthread_mutex_unlock(&pool.lock);
}

static void *serve(void *place) {
    int thread = (int)((char *)place - pool.numbers);
    double awake_until = system_seconds() + AWAKE_SECONDS;
    for (unsigned turn = pool.turn; !pool.stopping; turn = pool.turn) {
        if (turn % 2) {
            pool.joined++;
            bool worked = pool.turn == turn && take_ranges(&pool.job, thread);
            pool.joined--;
            if (worked)
                awake_until = system_seconds() + AWAKE_SECONDS;
        }
        await_turn_after(turn, awake_until);
    }
    return NULL;
}

static void wake_all(void) {
    pthread_mutex_lock(&pool.lock);
    pthread_cond_broadcast(&pool.wake);
    pthread_mutex_unlock(&pool.lock);
}

int cpu_thread_count(void) {
    static atomic_int count;
    if (count == 0)
        count = (int)smaller(system_core_count(), MAX_THREADS);
    return count;
}

// If a thread cannot start, the pool is smaller.
static void start_threads(void) {
    for (pool.size = 1; pool.size < cpu_thread_count(); pool.size++)
        if (pthread_create(&pool.threads[pool.size], NULL, serve, &pool.numbers[pool.size]) != 0)
            break;
}

// Starting or waking threads takes longer than a short job does, so that waits until so much work
// has gone without them. Gives whether any is there to help.
static bool find_helpers(double nanoseconds) {
    pool.unhelped_nanoseconds += nanoseconds;
    if (pool.size == 0 && pool.unhelped_nanoseconds > WAKING_NANOSECONDS)
        start_threads();
    return pool.size - pool.sleeping > 1 ||
           (pool.size > 1 && pool.unhelped_nanoseconds > WAKING_NANOSECONDS);
}

// Waits only for the threads that joined, and not for those that are still waking.
static Status run_job(PoolJob *job) {
    for (int thread = 0; thread < job->threads; thread++)
        atomic_store_explicit(&job->shares[thread].taken, 0, memory_order_relaxed);
    job->status = STATUS_OK;
    if (pool.resting)
        pool.resting = false;
    pool.turn++;
    bool lacks_threads = pool.size - pool.sleeping < job->threads;
    if (lacks_threads && pool.unhelped_nanoseconds > WAKING_NANOSECONDS)
        wake_all();
    if (!lacks_threads || pool.unhelped_nanoseconds > WAKING_NANOSECONDS)
        pool.unhelped_nanoseconds = 0;
    take_ranges(job, 0);
    pool.turn++;
    while (pool.joined > 0)
        sched_yield();
    return job->status;
}

Status cpu_parallel_within(int threads, int64_t count, double item_nanoseconds, CpuRange *work,
                           void *context, Error *error) {
    int64_t ranges =
        smaller(count, (int64_t)((double)count * item_nanoseconds / CPU_RANGE_NANOSECONDS));
    threads = (int)smaller(threads, cpu_thread_count() + 1 - running_tasks);
    if (ranges < 2 || threads < 2 || pthread_mutex_trylock(&pool.in_use) != 0)
        return work(context, 0, count, error);
    if (!find_helpers((double)count * item_nanoseconds)) {
        pthread_mutex_unlock(&pool.in_use);
        return work(context, 0, count, error);
    }
    PoolJob *job = &pool.job;
    job->work = work;
    job->context = context;
    job->count = count;
    job->error = error;
    job->threads = (int)clamp(smaller(threads, ranges), 1, pool.size);
    job->ranges_each = (int)clamp(ranges / job->threads / RANGES_PER_THREAD, 1, RANGES_PER_THREAD);
    Status status = run_job(job);
    pthread_mutex_unlock(&pool.in_use);
    return status;
}

Status cpu_parallel(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                    Error *error) {
    return cpu_parallel_within(MAX_THREADS, count, item_nanoseconds, work, context, error);
}

void cpu_threads_rest(void) {
    pool.resting = true;
}

void cpu_threads_stop(void) {
    pthread_mutex_lock(&pool.in_use);
    pool.stopping = true;
    pool.turn += 2;
    wake_all();
    for (; pool.size > 1; pool.size--)
        pthread_join(pool.threads[pool.size - 1], NULL);
    pool.size = 0;
    pool.stopping = false;
    pthread_mutex_unlock(&pool.in_use);
}
