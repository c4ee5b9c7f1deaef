// The primitives that factor each member of a batch in one pass, and give what the checks of a
// factorisation need. They use LU with partial pivoting or, if `definite`, Cholesky from the lower
// triangle, or from the filled one if `any_triangle`. Only a GPU has them all: up to
// GESV_MAX_CPU_ORDER rows, the CPU has the gesv that is not `triangular` and the `definite` factor.
// Both have the gesv of one larger triangle.
//
//   gesv     A, B -> inv(A) B, faults, errors. If `triangular`, A is its own factor.
//   factor   A -> the factors, with zeros above a Cholesky factor; info; faults; pivots from 1.
//   gedet    A -> the first three results of PRIMITIVE_DET, with the sign in A's type; whether
//            they hold, which is if A's largest element and its pivots have moderate exponents.
//
// A member's fault is the first of these that applies: what was read of it is not finite; its
// triangles differ; its first pivot that is zero, or not positive; its first that is not finite.
//
// Its error is the largest that planner/algorithms/solve/accuracy.h defines for its right-hand
// sides; small members have the whole inverse in place of random columns. That costs more than the
// solve, so probes are solved for first: random numbers from 1 to 2 times the largest element or
// pivot. If sqrt(n) times their solutions stay under a limit, the error is given as 0, as is that
// of a member with a fault. If `error_growth` is 0, there are no probes and all errors are 0. The
// gesv of one triangle only screens, and gives Inf where an estimate is needed.
#pragma once

#include "ir/plan.h"

#include <float.h>

enum { GESV_SOUND = -1 };

enum { GESV_MAX_CPU_ORDER = 96 }; // a GPU takes up to SMALL_MAX_ORDER

typedef enum GesvResult {
    GESV_SOLUTION, // row-major
    GESV_FAULTS,   // int32: pivot * PIVOT_FAULT_COUNT + fault, or GESV_SOUND
    GESV_ERRORS,
    GESV_RESULT_COUNT,
} GesvResult;

enum { FACTOR_FACTORS, FACTOR_INFO, FACTOR_FAULTS, FACTOR_PIVOTS };
enum { GEDET_MODERATE = DET_FINITE };

// Numbers whose exponents are smaller than this in size need no scaling for a determinant.
static inline int det_moderate_exponent(DType dtype) {
    return (dtype_real_part(dtype) == DTYPE_FLOAT32 ? FLT_MAX_EXP : DBL_MAX_EXP) / 4;
}

// A singular matrix gives a probe's solution of about 1 / epsilon. The chance that it stays under
// the limit is about the limit times epsilon, to the power of the number of probes.
static inline int gesv_probe_count(const Task *task) {
    if (task->settings.error_growth == 0)
        return 0;
    return dtype_real_part(task->operands[0].view.dtype) == DTYPE_FLOAT32 ? 2 : 1;
}

static inline int64_t gesv_probe_limit(const Task *task) {
    bool is_single = dtype_real_part(task->operands[0].view.dtype) == DTYPE_FLOAT32;
    return (is_single ? 1 << 18 : 1 << 26) / larger(task->settings.error_growth, 1);
}

// The same for one triangle, which is only screened.
static inline double gesv_triangle_limit(const Task *task) {
    return 2 * (double)gesv_probe_limit(task) / (double)shape_rows(&task->operands[0].view.shape);
}

static inline PivotFault gesv_small_pivot_fault(const Task *task) {
    return task->settings.definite ? PIVOT_NOT_POSITIVE : PIVOT_ZERO;
}
