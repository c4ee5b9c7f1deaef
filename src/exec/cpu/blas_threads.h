// Who keeps the cores busy in a task that calls OpenBLAS: its own threads within each call, or the
// backend's with a call each. One such task runs at a time.
#pragma once

#include "exec/cpu/threads.h"
#include "exec/operands.h"

// After this, OpenBLAS maps no more as long as one thread at a time calls it.
Status cpu_reserve_buffers(int ordinal, Error *error);

// What the work on a member asks of OpenBLAS. Most of its routines take a buffer under one lock.
typedef enum BlasCalls { CALLS_NONE, CALLS_UNLOCKED, CALLS_LOCKED } BlasCalls;

// On one core, roughly.
double cpu_task_nanoseconds(const Task *task);

// Covers the members of a batch with ranges. The context of `work` is the Bound.
Status cpu_each_member(const Bound *bound, BlasCalls calls, CpuRange *work, Error *error);

// How many threads may call OpenBLAS at once.
int cpu_most_callers(void);

// As cpu_parallel, for work that calls OpenBLAS, if more than one may.
Status cpu_share_calls(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                       Error *error);
