// A kernel whose pointer lies inside a later argument, as those of lapipe's kernels do.
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct Slot {
    long long index;
    double *array;
} Slot;

// The kernel takes an int and a Slot, and stores the one in the other.
const void *store_kernel(void);
cudaError_t launch_store(int value, Slot slot, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
