// The primitives for QR of small matrices in one kernel. Only a GPU has them.
//
//   geqr   A and optionally B, with equal batch axes -> the results of PRIMITIVE_QR, row-major.
//   gels   A, not wide, and B -> the least-squares solution, row-major; faults, as for qr; whether
//   A has
//          a fault, or full rank by the test of planner/algorithms/lstsq/qr.c. Q and R are never
//          stored.
#pragma once

#include "ir/operation.h"

#include <float.h>
#include <math.h>

enum { GELS_SOLUTION, GELS_FAULTS, GELS_SETTLED, GELS_RESULT_COUNT };

enum {
    GEQR_MAX_LANES = 256,
    GEQR_MAX_COLUMNS = 1024,
    GELS_MAX_COLUMNS = 32, // one lane has a whole solution in its registers
};

// How [A B] lies in the registers of a member's lanes. Rows and columns are dealt out cyclically.
typedef struct QrTiling {
    int row_lanes, column_lanes;
    int depth, width; // the rows and the columns that one lane has
    int chunks;       // groups of columns that take turns in the registers
    int64_t reflector_bytes;
    int64_t stored; // reflectors that are kept at a time
} QrTiling;

int64_t geqr_max_rows(DType dtype);

// For a call of qr, lstsq, geqr or gels whose A has at most so many rows.
QrTiling geqr_tiling(const Operation *operation);

// For each member: room for the reflectors, if they may be too many for shared memory.
int64_t geqr_workspace_bytes(QrTiling tiling);

// The singular value that rounding leaves to a dependent column of length 1, with a margin, is
// `absolute` and `relative` times the largest.
typedef struct RankNoise {
    double absolute, relative;
} RankNoise;

// NumPy's cutoff is rows times float64's epsilon, whatever the type.
static inline RankNoise rank_noise(DType dtype, int64_t rows, int64_t columns) {
    double epsilon = dtype_epsilon(dtype);
    return (RankNoise){epsilon * (10 + sqrt((double)rows)),
                       epsilon * sqrt((double)columns) + (double)rows * DBL_EPSILON};
}

// With columns of length 1, R has full rank if the norm of its inverse is under this.
static inline double rank_inverse_limit(RankNoise noise, int64_t columns) {
    return 0.5 / (noise.absolute + noise.relative * sqrt((double)columns));
}
