// What the large triangular solve, Cholesky and LU with lapipe's own panels have in common.
#pragma once

#include "planner/algorithms/counts.h"

// The kernels work in double precision on the tensor cores, which only some GPUs do quickly.
static inline bool panels_apply(const Algorithm *algorithm, const Conditions *conditions) {
    const Machine *machine = conditions->machine;
    return conditions->forced == algorithm ||
           (has_generated_kernels(conditions) && !conditions->as_written &&
            has_full_rate_doubles(machine));
}

// A counter for each 64 rows or right-hand sides, a panel's row swaps, and cuBLAS's.
static inline int64_t panels_workspace(const Operation *operation) {
    return blas_workspace(operation) + 2 * KIB +
           larger(shape_rows(operation->result), shape_columns(operation->result)) / 16;
}
