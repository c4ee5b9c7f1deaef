// The distributed calls of the CUDA backend. They are a module, so that nothing else needs
// cuSOLVERMp.
#pragma once

#include "exec/cuda/nccl/module.h"
#include "exec/operands.h"

#define CUSOLVERMP_MODULE "cusolvermp"
#define CUSOLVERMP_SYMBOL "lapipe_cusolvermp"

// The library's handle, and its grid of all ranks. It is one allocation, for `free`. What it names
// is left to the end of the process, since destroying that waits for ranks that may have failed.
typedef struct SolverGrid SolverGrid;

typedef struct CusolverMpCalls {
    const char *version; // of the lapipe that it was built for

    // All ranks call it together, each for its member, with its device current and always the same
    // stream. The first call makes the grid. It returns when the work is done.
    Status (*run)(SolverGrid **grid, const NcclMember *nccl, const Bound *bound,
                  cudaStream_t stream, Error *error);
    Label (*describe)(const SolverGrid *grid);
} CusolverMpCalls;
