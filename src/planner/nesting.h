// The parts of pass_nest.
#pragma once

#include "planner/body.h"

// placing.c: sets each node's body and each body's parent, from the uses. The graph is sorted.
// Checks that have a subject count as uses only if `with_checks`.
void placing_assign_bodies(Graph *graph, bool with_checks);

// lifting.c: carries the verdict of every check out of the bodies, to where the host can read it.
// The nodes have been placed.
void lifting_raise_checks(Graph *graph);

// Whether `inner` is `outer` or lies in it. NULL, for the job, holds them all.
static inline bool body_is_within(const Body *inner, const Body *outer) {
    while (inner && inner != outer)
        inner = inner->parent;
    return inner == outer;
}
