// How an algorithm is expanded into nodes. Its functions are called in this order:
//
//   expand   builds the nodes, and sets `values` and `subject`.
//   guard    gives a bool for each member, or one for all: true where those values stand.
//   (the fallback's expand, which finds the first one's values and state, and replaces the values)
//   finish   turns the values that stand into the primitive's results. Without it, they are those.
//
// The fallback's nodes are in a body that runs only if the guard is false somewhere. A fallback
// that is a leaf is the plain call of the primitive.
#pragma once

#include "ir/graph/faults.h"
#include "planner/algorithms/algorithm.h"

typedef struct Expansion {
    Graph *graph;
    const Conditions *conditions;
    const PrimitiveCall *call; // what is to be computed; no operand is empty
    const Solve *solve;        // the check of its accuracy that the solution is to get, or NULL
    const Value *passed;       // in a fallback, what the guard gave

    const Value *values[PRIMITIVE_MAX_RESULTS]; // up to the first NULL
    const Value *subject; // of the call's checks: what all the results come from
    void *state;          // the algorithm's own, in the graph's arena
    Rewrite rewrite;      // what `plan` lists among the rewrites, if it has a rule
    // If the expansion of a solve factors the matrix itself, GESV_FAULTS for the pivots' checks.
    const Value *pivot_faults;
} Expansion;

// Builds the nodes by that algorithm. The values then have the types and shapes of the call's
// specs.
void expansion_run(const Algorithm *algorithm, Expansion *expansion);

// For a whole operation within an expansion: chooses its algorithm, expands it and sets its
// results. Gives its subject.
const Value *expansion_build(const Expansion *outer, PrimitiveCall *call);

// The guard of an algorithm whose `expand` has left it as the state.
const Value *expansion_guard_of_state(Expansion *expansion);

// The call as an algorithm is chosen for it, in the type of its first operand.
Operation operation_of_call(const PrimitiveCall *call);
