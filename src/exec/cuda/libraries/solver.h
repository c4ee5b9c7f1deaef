// What the calls of cuSOLVER's 64-bit interface share.
#pragma once

#include "exec/cuda/libraries/calls.h"

static inline cudaDataType solver_type(DType dtype) {
    return dtype == DTYPE_FLOAT32     ? CUDA_R_32F
           : dtype == DTYPE_FLOAT64   ? CUDA_R_64F
           : dtype == DTYPE_COMPLEX64 ? CUDA_C_32F
                                      : CUDA_C_64F;
}

// The two workspaces of a call of the 64-bit interface.
typedef struct Scratch {
    void *device, *host;
    size_t device_bytes, host_bytes;
} Scratch;

#define SCRATCH_SIZES(scratch) &(scratch).device_bytes, &(scratch).host_bytes
#define SCRATCH(scratch)                                                                           \
    (scratch).device, (scratch).device_bytes, (scratch).host, (scratch).host_bytes

static inline Status solver_take_scratch(Enqueue *call, Scratch *scratch, Error *error) {
    TRY(calls_take(call, (int64_t)scratch->device_bytes, &scratch->device, error));
    return calls_take_host(call, scratch->host_bytes, &scratch->host, error);
}
