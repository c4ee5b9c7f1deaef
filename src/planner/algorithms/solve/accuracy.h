// Estimates of the error in the solution of a linear system, from its triangular factors. Each is
// relative, and 1.4 to 10 times the true error. Its last axis runs over the right-hand sides, or
// has size 1 if it is the same for all.
#pragma once

#include "ir/graph/faults.h"

// The square roots of the diagonal of a Hermitian matrix, and of L @ L.H.
const Value *accuracy_scales_of_matrix(Graph *graph, const Value *matrix);
const Value *accuracy_scales_of_factor(Graph *graph, const Value *lower);

// For any solution with L @ L.H, each unknown weighted by its scale. `solved` is NULL, or the
// solution for the probes, if the caller has that already.
const Value *accuracy_cholesky_probes(Graph *graph, const Value *lower, const Value *scales);
const Value *accuracy_of_cholesky(Graph *graph, const Value *lower, const Value *scales,
                                  const Value *solved);

// The rest are for a triangular solve with these settings. If `is_lu`, a solve with the other
// triangle of the matrix came before it. This is how far a rounding in each equation moves any
// solution.
const Value *accuracy_by_equation(Graph *graph, const Value *matrix, Settings settings, bool is_lu);

const Value *accuracy_of_solution(Graph *graph, const Value *matrix, Settings settings, bool is_lu,
                                  const Value *by_equation, const Value *solution);

// Two cheaper tests, which are true throughout only if that estimate is sure to pass. The first
// takes one plain pass over the factors in the place of two masked ones. The second has few steps
// that must wait for the solve.
const Value *accuracy_passes_bound(Graph *graph, const Value *lu, const Value *by_equation,
                                   const Solve *solve);
const Value *accuracy_passes_screen(Graph *graph, const Value *matrix, Settings settings,
                                    bool is_lu, const Solve *solve);

// Whether the estimates would pass if they were so many times larger.
const Value *accuracy_has_margin(Graph *graph, const Value *errors, int growth);

// Estimates that are needed only if a cheaper test fails.
typedef struct ErrorEstimate {
    const Value *errors;
    const Value *passes; // that test, or NULL
} ErrorEstimate;

// The errors, or 0 if the test passes.
const Value *accuracy_errors_unless_passed(Graph *graph, ErrorEstimate estimate);

// Checks the estimates, and gives Factors.failed.
const Value *accuracy_check(Graph *graph, const CallSite *site, ErrorEstimate estimate,
                            const Value *solution);
