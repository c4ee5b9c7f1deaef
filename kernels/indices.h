// Launchers of the small kernels that serve library calls. Each enqueues on the stream.
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// pointers[i] = first + i * stride_bytes, for batched calls that take no stride.
cudaError_t launch_member_pointers(void **pointers, void *first, int64_t stride_bytes,
                                   int64_t count, cudaStream_t stream);

enum { POINTER_LIST_LENGTH = 128 };

// Travels as a kernel's argument, so a graph keeps no reference to host memory.
typedef struct PointerList {
    void *items[POINTER_LIST_LENGTH];
    int count;
} PointerList;

cudaError_t launch_listed_pointers(void **pointers, const PointerList *list, cudaStream_t stream);

cudaError_t launch_narrow_pivots(int32_t *narrow, const int64_t *wide, int64_t count,
                                 cudaStream_t stream);

// For each of `size` rows of each member, the row that its swaps bring there. Pivots count from 0.
cudaError_t launch_permutation(int32_t *rows, const int32_t *pivots, int64_t size, int64_t members,
                               cudaStream_t stream);

// Within a graph: sets the condition of the first node if `*index` is 0, and else of the second.
cudaError_t launch_choose_branch(const int32_t *index, cudaGraphConditionalHandle first,
                                 cudaGraphConditionalHandle second, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
