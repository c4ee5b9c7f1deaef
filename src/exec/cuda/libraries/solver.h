// What the calls of cuSOLVER's 64-bit interface share.
#pragma once

#include "exec/cuda/libraries/calls.h"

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
