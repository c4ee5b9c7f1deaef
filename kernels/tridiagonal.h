// The eigenvalues and vectors of one large real tridiagonal matrix, whose norm is not far from 1 or
// is 0. The matrix is in double precision, and the results in that of `real_bytes`.
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TridiagonalMatrix {
    int order, real_bytes;
    const double *diagonal, *beside;
} TridiagonalMatrix;

// sturm.cu

// All the eigenvalues, ascending; or else the sizes of the upper half, descending.
cudaError_t launch_bisection(const TridiagonalMatrix *matrix, bool singular, void *values,
                             cudaStream_t stream);

// divide_and_conquer.cu

// The matrix is torn into blocks of order 1. Each level merges pairs of blocks of order `half`,
// from 1 on; the last pair may be short. The caller then multiplies each block of `vectors` by its
// rows of the pair's block of `factors`, and makes the products the new `vectors`.
typedef struct DivideAndConquer {
    TridiagonalMatrix matrix;
    int64_t leading;
    void *vectors, *factors; // column-major; only the blocks on the diagonal are set
    void *scratch;           // of divide_and_conquer_bytes
} DivideAndConquer;

int64_t divide_and_conquer_bytes(int order);

cudaError_t launch_tear(const DivideAndConquer *problem, cudaStream_t stream);
cudaError_t launch_merge_level(const DivideAndConquer *problem, int half, cudaStream_t stream);

// After the last level: the values in ascending order, and their vectors.
cudaError_t launch_sorted_pairs(const DivideAndConquer *problem, void *values, void *vectors,
                                int64_t leading, bool is_complex, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
