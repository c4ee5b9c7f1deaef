// What planner.c, which runs the passes, gives to search.c, which chooses among plans.
#pragma once

#include "planner/passes/passes.h"
#include "planner/planner.h"

// One run of the passes.
typedef struct PlanAttempt {
    Status status;
    Plan *plan;
    Shortfall shortfall; // if it failed because it does not fit; any other failure is in the Error
    const double *least_seconds; // as in Planning
    int64_t block_bytes;         // as in its Strategy
    bool has_groups;             // as in Planning
} PlanAttempt;

// Consumes the graph, in whose arena the plan lives.
PlanAttempt attempt_plan(Graph *graph, const Machine *machine, PlanOptions options,
                         Strategy strategy, Error *error);
