// Estimates of the error in the solution of a linear system, from its triangular factors. Each is
// relative, and 1.4 to 10 times the true error. Its last axis runs over the right-hand sides, or
// has size 1 if it is the same for all.
#pragma once

#include "ir/graph/faults.h"

// The square roots of the diagonal of a Hermitian matrix, and of L @ L.H.
const Value *accuracy_scales_of_matrix(Graph *graph, const Value *matrix);
const Value *accuracy_scales_of_factor(Graph *graph, const Value *lower);

// For any solution with L @ L.H, each unknown weighted by its scale.
const Value *accuracy_of_cholesky(Graph *graph, const Value *lower, const Value *scales);

// For the solution X of a triangular solve with these settings. If `is_lu`, a solve with the other
// triangle of the matrix came before it.
const Value *accuracy_of_solution(Graph *graph, const Value *matrix, Settings settings, bool is_lu,
                                  const Value *solution);

// A cheap screen: for each member, whether that estimate is sure to be far under the limit.
const Value *accuracy_passes_screen(Graph *graph, const Value *matrix, Settings settings,
                                    bool is_lu, const Solve *solve);

// Whether the estimates would pass if they were so many times larger.
const Value *accuracy_has_margin(Graph *graph, const Value *errors, int growth);

// Checks the estimates, and gives Factors.failed.
const Value *accuracy_check(Graph *graph, const CallSite *site, const Value *errors,
                            const Value *solution);
