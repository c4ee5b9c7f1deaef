// Householder reductions of one large matrix: a Hermitian one to a real tridiagonal matrix, and a
// general one that is not wide to a real bidiagonal matrix. Its largest element must be about 1.
//
// They go by panels of CONDENSED_PANEL columns, as LAPACK's latrd and labrd do. After each panel
// the caller subtracts left @ right.H from the rows and columns that remain.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { CONDENSED_PANEL = 32, CONDENSED_TERMS = 2 * CONDENSED_PANEL };

// The arrays are column-major, with columns that are `leading` apart.
typedef struct CondensedForm {
    InexactType type;
    int rows, columns;
    bool hermitian;

    // The rest is set by condensed_lay_out.
    int64_t leading, bytes;
    // Of a Hermitian matrix only the lower triangle counts. It ends with the reflectors below its
    // diagonal, each with its leading 1, and with their scales in `taus`.
    void *matrix, *taus;
    void *left, *right; // of CONDENSED_TERMS columns
    // The tridiagonal result. For a bidiagonal one it has twice the order, and the diagonal is
    // zero: its eigenvalues are the singular values and their negatives.
    double *diagonal, *beside;
    void *vectors, *sums, *dots, *quadratic_forms; // the kernel's own
    unsigned *arrivals;
} CondensedForm;

// Cuts the arrays from scratch memory. From NULL it only finds their `bytes`.
void condensed_lay_out(CondensedForm *form, void *scratch);

// Copies the matrix in, and prepares the first panel.
cudaError_t launch_condensed_start(const CondensedForm *form, const void *matrix, int64_t leading,
                                   cudaStream_t stream);

// Reduces the panel that begins at that column, by a cooperative launch.
cudaError_t launch_condensed_panel(const CondensedForm *form, int origin, cudaStream_t stream);

// After the last panel of a Hermitian matrix: leaves zeros above the reflectors.
cudaError_t launch_condensed_clear(const CondensedForm *form, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
