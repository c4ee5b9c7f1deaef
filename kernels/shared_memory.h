#pragma once

#include "grid.h"

// Lets a kernel have all the dynamic shared memory that a block can, and says how much that is. The
// limit is the same for every launch, since other threads or a graph may hold launches of it too.
template <class Kernel>
cudaError_t allow_all_shared_memory(Kernel kernel, int *bytes) {
    int device = 0;
    cudaFuncAttributes compiled;
    GRID_TRY(cudaGetDevice(&device));
    GRID_TRY(cudaDeviceGetAttribute(bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    GRID_TRY(cudaFuncGetAttributes(&compiled, kernel));
    *bytes -= int(compiled.sharedSizeBytes);
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, *bytes);
}
