// What the files of the select passes share. They replace nodes with the rewriter's sweeps.
#pragma once

#include "planner/algorithms/expansion.h"
#include "planner/passes/rewrite/rewriter.h"

typedef struct Selector {
    Rewriter rewriter;
    Conditions conditions;
} Selector;

// select.c

// Fails only if LAPIPE_ALGORITHM names no algorithm.
Status selector_open(Planning *planning, Selector *selector);

// The call that would build the NODE_PRIMITIVE again.
PrimitiveCall selector_call_of(const Node *node);

// The algorithm that selector_expand would take.
const Algorithm *selector_choose(const Selector *selector, const Node *node);

// Within a sweep: replaces the call by the algorithm that is chosen for it, unless that is a leaf.
// Gives Expansion.pivot_faults, or NULL.
const Value *selector_expand(Selector *selector, Node *node);

// subsets.c

// Replaces each eigh and svd of which only one end is used by a call for that part, if it pays.
void select_subsets(Selector *selector);

// accuracy_checks.c

// The Cholesky factorisation whose factor a triangular solve reads, or NULL.
const Node *select_find_cholesky(const Node *solve);

// Adds the check of each solution that is marked with a Solve.
void select_add_accuracy_checks(Rewriter *rewriter);

// Before the solves are expanded: tells the checks of those whose matrix holds a long product.
void select_note_long_products(Graph *graph);
