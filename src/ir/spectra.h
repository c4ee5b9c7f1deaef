// What the planner and the code generator both know of the kernels for gesvd, syevd and geev.
#pragma once

#include "ir/operation.h"

// Tolerances, in the units of LAPACK's test ratios. The first is tight, as it costs only time.
enum { FIRST_RATIO = 10, LAST_RATIO = 30 };

// The `info` of a call that `verifies`. One that is positive means that both attempts failed.
enum { INFO_MATRIX_NOT_FINITE = -1, INFO_RESULT_NOT_FINITE = -2 };

// Every GPU has shared memory for matrices of this size. Larger ones have room in the workspace.
enum { SPECTRA_SHARED_BYTES = 32 * 1024, SPECTRA_MAX_GAP = 32 };

// The reflectors that LEAF_CONDENSED applies to the eigenvectors at once.
enum { SPECTRA_REFLECTOR_BLOCK = 256 };

// The columns of a panel in the first stage of a two-stage reduction.
enum { SPECTRA_BAND_WIDTH = 32 };

// Whether a gesvd or syevd tries bisection before the QR iteration. That takes at least a warp for
// each member, and a second copy of the vectors.
static inline bool spectra_bisects(const Operation *operation) {
    int64_t n = shape_columns(operation->result);
    return operation->primitive != PRIMITIVE_GEEV &&
           shape_rows(operation->result) <= smaller(4 * n, 512) &&
           n >= (operation_members(operation) > 2048 ? 14 : 7);
}

// The matrices that a kernel keeps for one member.
typedef struct SpectraColumns {
    int64_t long_ones, short_ones; // with the member's rows, and with as many as it has columns
} SpectraColumns;

static inline SpectraColumns spectra_columns(const Operation *operation) {
    int64_t n = shape_columns(operation->result);
    int64_t of_vectors = operation->settings->vectors ? n : 0;
    if (operation->primitive == PRIMITIVE_GEEV)
        return (SpectraColumns){n + larger(2 * of_vectors, 1), 0};
    int64_t copies = spectra_bisects(operation) ? of_vectors : 0;
    return (SpectraColumns){n + 1 + copies, operation->primitive == PRIMITIVE_GESVD
                                                ? larger(of_vectors + copies, 1)
                                                : 0};
}

// Their bytes, if each column is followed by a gap of so many elements.
static inline int64_t spectra_matrix_bytes(const Operation *operation, int64_t gap) {
    SpectraColumns columns = spectra_columns(operation);
    return (columns.long_ones * (shape_rows(operation->result) + gap) +
            columns.short_ones * (shape_columns(operation->result) + gap)) *
           dtype_size(operation->dtype);
}

// The workspace for each member.
static inline int64_t spectra_workspace_bytes(const Operation *operation) {
    return spectra_matrix_bytes(operation, 0) > SPECTRA_SHARED_BYTES
               ? spectra_matrix_bytes(operation, SPECTRA_MAX_GAP)
               : 0;
}
