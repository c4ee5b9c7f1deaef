#include "exec/cpu/blas_threads.h"

#include "base/rlimits.h"
#include "base/system.h"
#include "exec/memory_budget.h"

#include <cblas.h>
#include <stdlib.h>

// OpenBLAS exports its pool of buffers, and declares it in no installed header.
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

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
    const char *wanted = getenv("OMP_NUM_THREADS");
    int running = openblas_get_num_threads();
    int threads = (int)clamp(wanted ? strtoll(wanted, NULL, 10) : 1, running, system_core_count());
    // One is for the thread that calls.
    TRY(fill_pool(1 + threads - running, error));
    openblas_set_num_threads(threads);
    is_reserved = true;
    return STATUS_OK;
}

enum {
    // Each of OpenBLAS's threads must have so much of a call to repay their synchronisation.
    NANOSECONDS_PER_THREAD = 30000,
    // Members that take its lock more often than this, over all threads, only queue for it.
    NANOSECONDS_PER_LOCK = 400,
    // A call that is shorter than this gains little from OpenBLAS's threads.
    SHORT_CALL_NANOSECONDS = 5000000,
};

// What OpenBLAS had before any task lowered it.
static int most_threads(void) {
    static int most;
    if (most == 0)
        most = openblas_get_num_threads();
    return most;
}

// On OpenMP each caller would start a team of its own, and under `ulimit -v` there is a buffer for
// one caller.
bool cpu_can_share_calls(void) {
    static int can = -1;
    if (can < 0)
        can = openblas_get_parallel() == OPENBLAS_THREAD && !rlimits_are_set();
    return can;
}

double cpu_task_nanoseconds(const Task *task) {
    return 30 * (double)task_members(task) + task->flops / 20 + task->bytes / 20;
}

static Status share_within(int64_t threads, int64_t count, double item_nanoseconds, CpuRange *work,
                           void *context, Error *error) {
    threads = smaller(threads, most_threads());
    openblas_set_num_threads(1);
    return cpu_parallel_within((int)threads, count, item_nanoseconds, work, context, error);
}

Status cpu_share_calls(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                       Error *error) {
    return share_within(count, count, item_nanoseconds, work, context, error);
}

Status cpu_each_member(const Bound *bound, BlasCalls calls, CpuRange *work, Error *error) {
    void *context = (void *)bound;
    int64_t members = task_members(bound->task);
    double nanoseconds = cpu_task_nanoseconds(bound->task) / (double)members;
    if (calls == CALLS_NONE)
        return cpu_parallel(members, nanoseconds, work, context, error);
    if (!cpu_can_share_calls())
        return work(context, 0, members, error);
    if (members == 1 || (2 * members < most_threads() && nanoseconds > SHORT_CALL_NANOSECONDS)) {
        openblas_set_num_threads(
            (int)clamp((int64_t)(nanoseconds / NANOSECONDS_PER_THREAD), 1, most_threads()));
        return work(context, 0, members, error);
    }
    // Small factorisations run far below the rate of a product.
    if (bound->task->primitive >= PRIMITIVE_GEQRF)
        nanoseconds = 500 + 8 * nanoseconds;
    int64_t threads =
        calls == CALLS_LOCKED ? 1 + (int64_t)(nanoseconds / NANOSECONDS_PER_LOCK) : members;
    return share_within(threads, members, nanoseconds, work, context, error);
}
