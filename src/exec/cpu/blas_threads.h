// Who keeps the cores busy in a task that calls OpenBLAS: its own threads within each call, or the
// backend's with a call each. One such task runs at a time, unless OpenBLAS may have only one
// thread.
#pragma once

#include "exec/cpu/threads.h"
#include "exec/operands.h"

// After this, OpenBLAS maps no more as long as one thread at a time calls it.
Status cpu_reserve_buffers(int ordinal, Error *error);

// Whether each call stays on its caller's thread, so that the tasks of several devices may overlap.
bool cpu_calls_are_independent(void);

// What the work on a member asks of OpenBLAS. Most of its routines take a buffer under one lock.
typedef enum BlasCalls { CALLS_NONE, CALLS_UNLOCKED, CALLS_LOCKED } BlasCalls;

// On one core, roughly.
double cpu_task_nanoseconds(const Task *task);

// Covers the members of a batch with ranges.
Status cpu_each_member_with(const Task *task, BlasCalls calls, CpuRange *work, void *context,
                            Error *error);

static inline Status cpu_each_member(const Bound *bound, BlasCalls calls, CpuRange *work,
                                     Error *error) {
    return cpu_each_member_with(bound->task, calls, work, (void *)bound, error);
}

// Whether a task is one matrix that the pool should take in pieces, given the size that
// limits how well OpenBLAS would share it. The functions below are only for such a task.
bool cpu_prefers_pool(const Task *task, int64_t size);

// How many threads may call OpenBLAS at once, and into how many calls so much work is best cut.
int cpu_most_callers(void);
int64_t cpu_count_calls(double nanoseconds);

// Keeps OpenBLAS from using its own threads.
void cpu_keep_calls_serial(void);

// As cpu_parallel, after that.
Status cpu_share_calls(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                       Error *error);
