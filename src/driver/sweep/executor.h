// Runs points of a job one after another, in one execution. At each it does only what differs
// from the point before.
#pragma once

#include "driver/sweep/plan_set.h"
#include "exec/execution.h"

typedef struct SweepExecutor {
    Arena *arena;
    const PlanSet *plans;
    const Target *target;
    Execution *execution;
    // These describe the latest point.
    int point, variant;
    int level;       // the lowest that ran
    bool is_skipped; // it depends on a level that failed, and keeps that outcome
    const Plan *plan;
    Outcome outcome; // its checks include those of the levels that did not run again
    // Private to executor.c.
    Arena *plan_arena, *spare_arena;    // the old plan must live while the next is made
    InputSource *sources;               // by input, then by param
    Wide *param_values;                 // by param, as stored elements
    PrefetchRequest *prefetch_requests; // by prefetch buffer
} SweepExecutor;

// Starts nothing yet, and copies nothing. Releasing the arena ends the execution.
SweepExecutor *executor_new(Arena *arena, const PlanSet *plans, const Target *target);

// Runs a point, and meanwhile loads the files of `next`, which may be NO_POINT. Going back to an
// earlier point, or the same, does all its arithmetic again. A numerical failure at a point of a
// sweep is no error: it is the outcome's `failed_check`. The caller gives the request its sink, its
// progress and its checkpoint hook.
Status executor_run(SweepExecutor *executor, int point, int next, RunRequest request, Error *error);
