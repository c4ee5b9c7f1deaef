// Factorisations with their checks. None of these can fail before the run.
#pragma once

#include "planner/ops/ops.h"

typedef enum OnFail { ON_FAIL_ERROR, ON_FAIL_NAN } OnFail;

typedef struct Factors {
    const Value *matrix; // L in its lower triangle, or L and U together
    const Value *pivots; // from 0; NULL if no rows were swapped
    const Value *failed; // a bool for each member, under on_fail=nan
} Factors;

Factors ops_factor_lu(const Call *call, const Value *matrix);
Factors ops_factor_cholesky(const Call *call, const Value *matrix);

// Checks a triangular matrix that `subject` was solved with, and gives Factors.failed.
const Value *ops_check_triangle(const Call *call, const Value *matrix, bool upper,
                                const Value *subject);

// NaN in the members that failed; the value's last `rank` axes are a member's own.
const Value *ops_blank_failed(Graph *graph, const Value *value, const Value *failed, int rank);

// inv(triangle) @ right, with the batch axes of `right`.
const Value *ops_solve_triangle(Graph *graph, const Value *triangle, const Value *right,
                                Settings settings);
