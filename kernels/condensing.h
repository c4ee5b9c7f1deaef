// What the reductions to condensed forms share: kernels whose blocks wait for one another.
#pragma once

#include "shared_memory.h"
#include "warp.cuh"

// One thread's wait until a count, which may wrap around, has reached `goal`.
__device__ __forceinline__ void await_count(const unsigned *count, unsigned goal) {
    while (int(load_and_acquire(count) - goal) < 0) {
    }
}

// The barrier of that number, from 1 on, among those that `arrivals` counts.
__device__ __forceinline__ void wait_for_grid(unsigned *arrivals, unsigned number) {
    __syncthreads();
    if (threadIdx.x == 0) {
        add_and_release(arrivals, 1);
        await_count(arrivals, number * gridDim.x);
    }
    __syncthreads();
}

// The most blocks that the current device runs at once, if each has all that shared memory.
struct CooperativeLimits {
    int blocks, shared_bytes;
};

inline cudaError_t cooperative_limits(CooperativeLimits *limits) {
    int device = 0;
    GRID_TRY(cudaGetDevice(&device));
    GRID_TRY(cudaDeviceGetAttribute(&limits->blocks, cudaDevAttrMultiProcessorCount, device));
    return cudaDeviceGetAttribute(&limits->shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                                  device);
}

// The driver starts all the blocks together, whatever else runs on the card.
template <class... Arguments>
cudaError_t launch_cooperative(void (*kernel)(Arguments...), int blocks, int threads,
                               size_t shared_bytes, cudaStream_t stream,
                               const Arguments &...arguments) {
    int most = 0;
    GRID_TRY(allow_all_shared_memory(kernel, &most));
    cudaLaunchAttribute cooperative = {};
    cooperative.id = cudaLaunchAttributeCooperative;
    cooperative.val.cooperative = 1;
    cudaLaunchConfig_t launch = {dim3(blocks), dim3(threads), shared_bytes,
                                 stream,       &cooperative,  1};
    return cudaLaunchKernelEx(&launch, kernel, arguments...);
}
