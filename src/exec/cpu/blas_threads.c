#include "exec/cpu/blas_threads.h"

#include "base/rlimits.h"
#include "exec/memory_budget.h"

#include <cblas.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// OpenBLAS exports its pool of buffers, and declares it in no installed header.
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

// OpenBLAS is loaded with one thread, and memory_budget.h says where the number that it may have
// is. Its build limits that, and the number of callers for which it has buffers.
static int most_threads(void) {
    static atomic_int most;
    if (most == 0) {
        const char *wanted = getenv("OMP_NUM_THREADS");
        const char *built = strstr(openblas_get_config(), "MAX_THREADS=");
        int64_t limit = built ? strtoll(strchr(built, '=') + 1, NULL, 10) : 1;
        most = (int)clamp(wanted ? strtoll(wanted, NULL, 10) : limit, 1,
                          smaller(limit, cpu_thread_count()));
    }
    return most;
}

// Starts threads that each wait for the next, until it has counted down to 0 or one cannot start.
static void *start_chain(void *left) {
    pthread_t next;
    if (*(int *)left == 0)
        return NULL;
    --*(int *)left;
    if (pthread_create(&next, NULL, start_chain, left) == 0)
        pthread_join(next, NULL);
    else
        ++*(int *)left;
    return NULL;
}

// Older versions of OpenBLAS lack it.
// NOLINTNEXTLINE(readability-redundant-declaration)
__attribute__((weak)) int openblas_setaffinity(int thread_idx, size_t cpusetsize,
                                               cpu_set_t *cpu_set);

// Linux may start several threads on one core, and take a tenth of a second to part them.
// OpenBLAS's spin while they wait for one another, so each is moved to a core of its own and then
// let go.
static void spread_threads(int first, int end) {
    cpu_set_t allowed;
    if (!openblas_setaffinity || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return;
    size_t core = (size_t)larger(sched_getcpu(), 0);
    for (int thread = 0; thread < end; thread++) {
        do
            core = (core + 1) % CPU_SETSIZE;
        while (!CPU_ISSET(core, &allowed));
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(core, &one);
        // A failure only leaves the thread where it is.
        if (thread >= first && openblas_setaffinity(thread, sizeof one, &one) == 0)
            openblas_setaffinity(thread, sizeof allowed, &allowed);
    }
}

// OpenBLAS starts those that it lacks, and would wait for ever for one that failed to start. The
// caller counts as the last.
static void use_threads(int threads) {
    static int started = 1;
    if (threads > 1)
        cpu_threads_rest();
    int left = (int)larger(threads - started, 0);
    start_chain(&left);
    threads -= left;
    openblas_set_num_threads(threads);
    if (threads > started) {
        spread_threads(started - 1, threads - 1);
        started = threads;
    }
}

// The pool keeps a buffer that is given back, so holding several at once makes it that large.
static Status fill_pool(int buffers, Error *error) {
    if (buffers == 0)
        return STATUS_OK;
    TRY(rlimits_require(OPENBLAS_BUFFER_BYTES, "for a buffer of OpenBLAS", error));
    void *buffer = blas_memory_alloc(0);
    if (!buffer)
        return error_out_of_memory(error);
    Status status = fill_pool(buffers - 1, error);
    blas_memory_free(buffer);
    return status;
}

// OpenBLAS maps a buffer when a thread first needs one, and if that fails it tries for ever.
Status cpu_reserve_buffers(int ordinal, Error *error) {
    (void)ordinal;
    static bool is_reserved;
    if (is_reserved)
        return STATUS_OK;
    int running = openblas_get_num_threads();
    int threads = (int)larger(most_threads(), running);
    // One is for the thread that calls.
    TRY(fill_pool(1 + threads - running, error));
    openblas_set_num_threads(threads);
    is_reserved = true;
    return STATUS_OK;
}

enum {
    // Each of OpenBLAS's threads must have so much of a call to repay their synchronisation.
    BLAS_NANOSECONDS_PER_THREAD = 100000,
    LAPACK_NANOSECONDS_PER_THREAD = 700000,
    // Members that take its lock more often than this, over all threads, only queue for it.
    NANOSECONDS_PER_LOCK = 400,
    // A piece of a matrix takes long enough to outweigh a wait for that lock.
    NANOSECONDS_PER_CALL = 15000,
    // Up to this size, handing the cores to OpenBLAS's threads and back costs more than it saves.
    MOST_POOLED_SIZE = 1024,
    // A call that is shorter than this gains little from OpenBLAS's threads.
    SHORT_CALL_NANOSECONDS = 5000000,
};

// On OpenMP each caller would start a team of its own, and under `ulimit -v` there is a buffer for
// one caller.
static bool can_share_calls(void) {
    static atomic_int can = -1;
    if (can < 0)
        can = openblas_get_parallel() == OPENBLAS_THREAD && !rlimits_are_set();
    return can;
}

bool cpu_calls_are_independent(void) {
    return can_share_calls() && most_threads() == 1;
}

int cpu_most_callers(void) {
    return can_share_calls() ? most_threads() : 1;
}

double cpu_task_nanoseconds(const Task *task) {
    return 30 * (double)task_members(task) + task->flops / 20 + task->bytes / 20;
}

bool cpu_prefers_pool(const Task *task, int64_t size) {
    return task_members(task) == 1 && size <= MOST_POOLED_SIZE && cpu_most_callers() > 1 &&
           cpu_task_nanoseconds(task) >= 2 * CPU_RANGE_NANOSECONDS;
}

int64_t cpu_count_calls(double nanoseconds) {
    return clamp((int64_t)(nanoseconds / NANOSECONDS_PER_CALL), 1, cpu_most_callers());
}

void cpu_keep_calls_serial(void) {
    openblas_set_num_threads(1);
}

static Status share_within(int64_t threads, int64_t count, double item_nanoseconds, CpuRange *work,
                           void *context, Error *error) {
    threads = smaller(threads, most_threads());
    cpu_keep_calls_serial();
    return cpu_parallel_within((int)threads, count, item_nanoseconds, work, context, error);
}

Status cpu_share_calls(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                       Error *error) {
    return share_within(count, count, item_nanoseconds, work, context, error);
}

Status cpu_each_member_with(const Task *task, BlasCalls calls, CpuRange *work, void *context,
                            Error *error) {
    int64_t members = task_members(task);
    double nanoseconds = cpu_task_nanoseconds(task) / (double)members;
    if (calls == CALLS_NONE)
        return cpu_parallel(members, nanoseconds, work, context, error);
    if (!can_share_calls())
        return work(context, 0, members, error);
    if (members == 1 || (2 * members < most_threads() && nanoseconds > SHORT_CALL_NANOSECONDS)) {
        double share = task->primitive >= PRIMITIVE_POTRF ? LAPACK_NANOSECONDS_PER_THREAD
                                                          : BLAS_NANOSECONDS_PER_THREAD;
        use_threads((int)clamp((int64_t)(nanoseconds / share), 1, most_threads()));
        return work(context, 0, members, error);
    }
    // Small factorisations run far below the rate of a product.
    if (task->primitive >= PRIMITIVE_GEQRF)
        nanoseconds = 500 + 8 * nanoseconds;
    int64_t threads =
        calls == CALLS_LOCKED ? 1 + (int64_t)(nanoseconds / NANOSECONDS_PER_LOCK) : members;
    return share_within(threads, members, nanoseconds, work, context, error);
}
