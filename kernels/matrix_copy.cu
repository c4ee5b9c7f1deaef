#include "matrix_copy.h"

#include "grid.h"

constexpr int TILE = 64, THREADS = 256, STEP = THREADS / TILE;

template <class T>
static __global__ void __launch_bounds__(THREADS) copy_tiles(MatrixCopy copy) {
    int64_t down = pieces_of(copy.target_rows, TILE);
    int64_t row = blockIdx.x % unsigned(down) * int64_t(TILE) + threadIdx.x % TILE;
    int64_t first = blockIdx.x / unsigned(down) * int64_t(TILE) + threadIdx.x / TILE;
    T values[TILE / STEP];
#pragma unroll
    for (int i = 0; i < TILE / STEP; i++) {
        int64_t column = first + i * STEP;
        values[i] = row < copy.rows && column < copy.columns
                        ? static_cast<const T *>(copy.source)[row + column * copy.source_leading]
                        : T{};
    }
#pragma unroll
    for (int i = 0; i < TILE / STEP; i++) {
        int64_t column = first + i * STEP;
        if (row < copy.target_rows && column < copy.target_columns)
            static_cast<T *>(copy.target)[row + column * copy.target_leading] = values[i];
    }
}

cudaError_t launch_matrix_copy(const MatrixCopy *copy, cudaStream_t stream) {
    auto tiles =
        unsigned(pieces_of(copy->target_rows, TILE) * pieces_of(copy->target_columns, TILE));
    return with_element_type(copy->type, [&](auto zero) {
        copy_tiles<decltype(zero)><<<tiles, THREADS, 0, stream>>>(*copy);
        return cudaGetLastError();
    });
}
