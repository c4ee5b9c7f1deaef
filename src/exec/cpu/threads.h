// The CPU backend's pool of threads. They stay awake between tasks that follow closely, so that
// sharing even a few microseconds of work pays.
#pragma once

#include "base/error.h"

#include <stdint.h>

// Does the items from `first` to before `end`. What it gives must not depend on where the ranges
// are cut, since that follows from the number of threads.
typedef Status CpuRange(void *context, int64_t first, int64_t end, Error *error);

// Less work than this is not worth another thread.
enum { CPU_RANGE_NANOSECONDS = 2500 };

// With the one that gives the work.
int cpu_thread_count(void);

// Covers `count` items with ranges, given roughly how long an item takes. If the pool is in use, as
// by another logical device, the caller does them all.
Status cpu_parallel(int64_t count, double item_nanoseconds, CpuRange *work, void *context,
                    Error *error);

// The same on no more than so many threads.
Status cpu_parallel_within(int threads, int64_t count, double item_nanoseconds, CpuRange *work,
                           void *context, Error *error);

// Lets them sleep at once, since other threads need the cores.
void cpu_threads_rest(void);

// Ends the threads. They start again when they are next needed.
void cpu_threads_stop(void);

// With 1 before a task and -1 after it. The pool leaves a core to each other device's task.
void cpu_threads_count_tasks(int change);
