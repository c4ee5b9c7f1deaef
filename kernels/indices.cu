#include "indices.h"

#include "grid.h"
#include "row_swaps.cuh"

cudaError_t launch_member_pointers(void **pointers, void *first, int64_t stride_bytes,
                                   int64_t count, cudaStream_t stream) {
    return grid_each(count, stream, [=] __device__(int64_t member) {
        pointers[member] = static_cast<char *>(first) + member * stride_bytes;
    });
}

cudaError_t launch_listed_pointers(void **pointers, const PointerList *list, cudaStream_t stream) {
    PointerList copy = *list;
    return grid_each(copy.count, stream,
                     [=] __device__(int64_t i) { pointers[i] = copy.items[i]; });
}

cudaError_t launch_narrow_pivots(int32_t *narrow, const int64_t *wide, int64_t count,
                                 cudaStream_t stream) {
    return grid_each(count, stream,
                     [=] __device__(int64_t row) { narrow[row] = int32_t(wide[row]); });
}

cudaError_t launch_permutation(int32_t *rows, const int32_t *pivots, int64_t size, int64_t members,
                               cudaStream_t stream) {
    return grid_each(size * members, stream, [=] __device__(int64_t index) {
        const int32_t *own = pivots + (index - index % size);
        rows[index] =
            row_before_swaps<8>(int(index % size), int(size), [&](int swap) { return own[swap]; });
    });
}

cudaError_t launch_choose_branch(const int32_t *index, cudaGraphConditionalHandle first,
                                 cudaGraphConditionalHandle second, cudaStream_t stream) {
    return grid_each(1, stream, [=] __device__(int64_t) {
        cudaGraphSetConditional(first, *index == 0);
        cudaGraphSetConditional(second, *index != 0);
    });
}
