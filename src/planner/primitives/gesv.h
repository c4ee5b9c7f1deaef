// The primitive gesv, for batches of small matrices: A, B -> inv(A) B, and for each member what the
// checks of a factorisation need. It factors by LU with partial pivoting or, if `definite`, from
// the lower triangle without; the factors are never stored.
//
// A member's fault is the first of these that applies: what was read of it is not finite; its first
// pivot that is zero, or not positive; its first that is not finite. The sizes of pivots are those
// on the diagonal of U, or of the Cholesky factor, and mean nothing in a member with a fault.
#pragma once

#include "planner/plan.h"

enum {
    GESV_MAX_ORDER = 32,
    GESV_MIN_MEMBERS = 129, // a smaller batch fits in a bundle, with the work around it
    GESV_SOUND = -1,
};

typedef enum GesvResult {
    GESV_SOLUTION, // row-major
    GESV_FAULTS,   // int32: pivot * PIVOT_FAULT_COUNT + fault, or GESV_SOUND
    GESV_SMALLEST,
    GESV_LARGEST,
    GESV_RESULT_COUNT,
} GesvResult;

static inline PivotFault gesv_small_pivot_fault(const Task *task) {
    return task->settings.definite ? PIVOT_NOT_POSITIVE : PIVOT_ZERO;
}
