// What a run gives its caller: saved values to a sink, and the rest in an outcome.
#pragma once

#include "base/sort.h"
#include "ir/plan.h"

#include <limits.h>

typedef struct Sink {
    // Optional. Runs while the devices start, before any arithmetic, and may use HDF5.
    Status (*open)(void *context, Error *error);
    // Takes whole elements of what a task writes, from several threads at once and in any order.
    // The offset counts the bytes of the task's box.
    Status (*accept)(void *context, const Task *write, int64_t offset, const void *bytes,
                     int64_t length, Error *error);
    // Reads back what it has accepted. Only checkpoints need it.
    Status (*recall)(void *context, const Task *write, int64_t offset, void *bytes, int64_t length,
                     Error *error);
    void *context;
    struct Collector *collector; // sinks.h, if it is one: with it other ranks can write too
} Sink;

typedef struct CheckValues {
    Scalar values[CHECK_MAX_VALUES];
} CheckValues;

enum { NO_CHECK = -1, NO_FAILED_LEVEL = INT_MAX };

// How often a guard within a task failed, and the first such task.
typedef struct TaskFallbacks {
    int64_t count;
    int task;
} TaskFallbacks;

static inline void task_fallbacks_add(TaskFallbacks *total, TaskFallbacks more) {
    *total = (TaskFallbacks){total->count + more.count, total->count > 0 ? total->task : more.task};
}

typedef struct Outcome {
    // What runs in several iterations has the start of the first and the seconds of all.
    Interval *tasks;     // by task: of reads, transfers, writes and timed tasks
    Interval *segments;  // by segment; all zeros for one that did not run
    int64_t *iterations; // by body
    TaskFallbacks fallbacks;
    CheckValues *checks;            // by check
    int fatal_check;                // the one that stopped the run, or NO_CHECK
    double seconds[TASK_WRITE + 1]; // by kind of task: the time during which any of them ran
    // Of a failure that the run survived; see RunRequest. All ranks get the level.
    int failed_check, failed_level;
} Outcome;

// For what runs again: keeps the first start, and adds the seconds.
static inline void interval_add(Interval *total, Interval part) {
    total->start = total->start == 0 ? part.start : total->start;
    total->seconds += part.seconds;
}

// Of a task that has a time of its own: false if its result came from a checkpoint.
static inline bool outcome_has(const Outcome *outcome, int task) {
    return outcome->tasks[task].start != 0;
}

// How often a task ran.
static inline double outcome_runs(const Outcome *outcome, const Task *task) {
    return task_runs_in(task) ? (double)outcome->iterations[task_runs_in(task)->index] : 1;
}
