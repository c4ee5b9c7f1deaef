// The front end as the commands use it: from a job's path to its checked graph, and on to a plan.
#pragma once

#include "cli/options.h"
#include "exec/execution.h"
#include "io/result.h"
#include "planner/planner.h"

typedef struct Loaded {
    Source source;
    Diagnostics diagnostics;
    const Job *job;
    InputHeader *headers; // by input, as are `sources`
    InputSource *sources;
    ReplacePolicy policy;
    Graph *graph; // may be planned if there are no errors
} Loaded;

// What is wrong with the job goes to its diagnostics, and the status is then still STATUS_OK.
Status load_job(Arena *arena, const char *path, const Options *options, Loaded **made,
                Error *error);

// Loads the one job, prints its diagnostics, chooses the target and plans.
Status load_and_plan(Arena *arena, const Options *options, Loaded **made, Target *target,
                     Plan **plan, Error *error);

// Prints "lapipe: LABEL: text" on standard error; no label if it is NULL.
void say(const char *label, const char *format, ...) PRINTF_LIKE(2);

// For a failure that has been printed already: gives the status with no message.
#define error_already_reported(error, status) error_set(error, status, "%s", "")
