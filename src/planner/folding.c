#include "planner/folding.h"

// What is not a step is an assertion or a saved value.
static bool origin_is_needed(const Scope *scope) {
    for (int i = 0; i < scope->job->steps.count; i++)
        if (scope->job->steps.items[i].key.text == scope->graph->origin->step)
            return scope->step_is_needed[i];
    return true;
}

void folding_keep_checks(Scope *scope, int first, const Value *result) {
    Graph *graph = scope->graph;
    Scalar constant;
    if (first == graph->checks.count ||
        !(value_is_empty(result) || value_constant(result, &constant)) || !origin_is_needed(scope))
        return;
    for (int i = first; i < graph->checks.count; i++)
        graph->checks.items[i].subject = NULL;
}
