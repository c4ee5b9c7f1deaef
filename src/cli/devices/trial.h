// A built-in job that goes through the ordinary planner and executor, and whose results stay in
// memory. It has no inputs, and saves only float64.
#pragma once

#include "exec/execution.h"

typedef struct Trial {
    Arena *arena;
    Target target;
    const Plan *plan;
    Execution *execution; // from the first run on
    Outcome outcome;      // of the latest run
    double **results;     // by output
} Trial;

// Plans the job as it is written. The arena's release ends the trial.
Status trial_plan(Arena *arena, const Target *target, const char *job, Trial **made, Error *error);

// A run after the first finds the devices and the kernels ready, so it is the one to time.
Status trial_run(Trial *trial, Error *error);

static inline int64_t trial_result_count(const Trial *trial, int output) {
    return shape_count(&trial->plan->outputs.items[output].shape);
}

// The target with just some of its devices, all of which a plan is to use.
Target trial_narrow(const Target *target, const int *devices, int count);
