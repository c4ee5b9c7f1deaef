// The small steps that turn a panel into Householder reflectors; see
// src/planner/algorithms/qr/reconstructed.c. All matrices are column-major.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

// The factors of a square matrix, each followed by an inverse. The inverses begin at the order
// rounded up to a multiple of ELIMINATION_TILE.
typedef struct TriangularFactors {
    void *upper; // U, and on its right -inv(L) S if there are signs
    void *lower; // L, and below it inv(U)
} TriangularFactors;

enum { ELIMINATION_TILE = 32 };

typedef struct ReflectorPanel {
    InexactType type;
    void *matrix; // from the panel's diagonal down
    int64_t rows, width;
    int64_t rows_above, leading;
    void *reflectors; // V, with its ones and zeros
    int64_t reflector_leading;

    // The factors and `work` are squares of twice the widest panel.
    int64_t small_leading;
    void *work;
    int8_t *signs;
    int32_t *info; // becomes 1 where the results are not to be used
} ReflectorPanel;

// The Cholesky factors of the Gram matrix in `work`. It fails if that should be near the identity,
// and is not.
cudaError_t launch_factor_gram(const ReflectorPanel *panel, bool is_near_identity,
                               TriangularFactors factors, cudaStream_t stream);

// L U = Q - S R for the top square Q of the panel, without pivoting. Each sign is chosen when its
// pivot is reached, as LAPACK would. It fails where LAPACK might not reflect at all.
cudaError_t launch_factor_with_signs(const ReflectorPanel *panel, const void *r,
                                     TriangularFactors factors, cudaStream_t stream);

// Completes V with its top square `lower`. The panel gets S R and the reflectors, as from geqrf.
cudaError_t launch_store_reflectors(const ReflectorPanel *panel, const void *lower, const void *r,
                                    cudaStream_t stream);

// Takes V from the panel, and leaves columns of the identity in its place and above it.
cudaError_t launch_load_reflectors(const ReflectorPanel *panel, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
