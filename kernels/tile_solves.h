// Triangular solves with many right-hand sides, and Cholesky factorisations, each as one kernel
// whose sums run in double precision on the tensor cores.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SOLVE_TILE = 64 };

// The first columns of a Hermitian matrix become those of its lower Cholesky factor. They are all
// of them, or a multiple of SOLVE_TILE. Nothing above the diagonal is written.
typedef struct TileCholesky {
    InexactType type;
    StridedMatrices a;
    int64_t rows, columns;
    int32_t *info;      // if it is 0, it gets the first pivot that is not positive, from 1
    int64_t earlier;    // pivots, which `info` counts too
    unsigned *counters; // tile_counter_bytes(rows) of workspace
} TileCholesky;

static inline int64_t tile_counter_bytes(int64_t length) {
    return (length / SOLVE_TILE + 2) * (int64_t)sizeof(unsigned);
}

// For one system, with tile_counter_bytes(columns) of workspace.
cudaError_t launch_tile_solve(const LowerSystems *solve, cudaStream_t stream);
cudaError_t launch_tile_cholesky(const TileCholesky *cholesky, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
