// From a job's path to its checked points, and on to its plans.
#pragma once

#include "driver/options.h"
#include "driver/sweep/plan_set.h"
#include "io/output/result.h"

typedef struct LoadedJob {
    Source source;
    Diagnostics diagnostics;
    const Job *job; // NULL if it could not be parsed
    ReplacePolicy policy;
    SweepAnalysis *analysis; // may be planned if there are no errors
    ResultDatasets datasets; // if there are none either
} LoadedJob;

// Parses and checks a job. Its faults go to its diagnostics, unreported, and are no failure.
Status load_job(Arena *arena, const char *path, const DriverOptions *options, LoadedJob **made,
                Error *error);

// How many devices the steps' `device:` keys need; at least 1.
int load_devices_needed(const Steps *steps);

// Adds an error for each `device:` that is not below `count`.
void load_check_devices(const Steps *steps, int count, Diagnostics *diagnostics);

// The target on the machine that `options->machine` names. Reports the faults in its file.
Status load_machine(Arena *arena, const DriverOptions *options, Target *target, Error *error);

static inline PlanOptions load_plan_options(const DriverOptions *options) {
    return (PlanOptions){options->dump, options->no_rewrite, options->checkpoint != NULL};
}

// Loads a job, reports its diagnostics, chooses the target and plans. Collective over the ranks.
Status load_and_plan(Arena *arena, const char *path, const DriverOptions *options, LoadedJob **made,
                     Target *target, PlanSet **plans, Error *error);
