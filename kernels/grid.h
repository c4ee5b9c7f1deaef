// Spreading any amount of work over a grid, for the kernels that nvcc compiles.
#pragma once

#include <algorithm>
#include <cstdint>

#define GRID_TRY(...)                                                                              \
    do {                                                                                           \
        cudaError_t tried = (__VA_ARGS__);                                                         \
        if (tried != cudaSuccess)                                                                  \
            return tried;                                                                          \
    } while (0)

#define GRID_LAUNCH(...)                                                                           \
    do {                                                                                           \
        __VA_ARGS__;                                                                               \
        GRID_TRY(cudaGetLastError());                                                              \
    } while (0)

__host__ __device__ inline int64_t pieces_of(int64_t count, int64_t piece) {
    return (count + piece - 1) / piece;
}

// Cuts arrays from scratch memory. From a null start it only measures them.
struct ScratchArrays {
    void *start;
    int64_t used = 0;

    template <class T>
    T *take(int64_t count) {
        uintptr_t address = reinterpret_cast<uintptr_t>(start) + uintptr_t(used);
        used += pieces_of(count * int64_t(sizeof(T)), 256) * 256;
        return reinterpret_cast<T *>(address);
    }
};

// Kernels that have more blocks' worth of work than this step through it.
inline unsigned grid_blocks(int64_t wanted) {
    return unsigned(std::min<int64_t>(wanted, 1 << 20));
}

template <class Work>
__global__ void grid_each_kernel(int64_t count, Work work) {
    int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t index = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; index < count;
         index += step)
        work(index);
}

// Calls `work` on the device with each index below `count`, which is not 0.
template <class Work>
cudaError_t grid_each(int64_t count, cudaStream_t stream, Work work) {
    constexpr int threads = 256;
    grid_each_kernel<<<grid_blocks((count + threads - 1) / threads), threads, 0, stream>>>(count,
                                                                                           work);
    return cudaGetLastError();
}
