// A built-in job that goes through the ordinary planner and executor, and whose results stay in
// memory. It has no inputs, and saves only float64.
#pragma once

#include "exec/execution.h"

typedef struct BuiltinJob {
    Arena *arena;
    Target target;
    Plan *plan;
    Execution *execution; // from the first run on
    Outcome outcome;      // of the latest run
    double **results;     // by output
} BuiltinJob;

// Plans the job in `text`, without rewrites. Releasing the arena frees the job and its devices.
Status builtin_job_plan(Arena *arena, const Target *target, const char *text, BuiltinJob **made,
                        Error *error);

// A run after the first finds the devices and the kernels ready, so it is the one to time.
Status builtin_job_run(BuiltinJob *job, Error *error);

static inline int64_t builtin_job_result_count(const BuiltinJob *job, int output) {
    return shape_count(&job->plan->outputs.items[output].shape);
}

// A copy of the target with only these devices, all of which a plan must use.
Target builtin_job_narrow(const Target *target, const int *devices, int count);
