// The calls of NCCL that lapipe makes. They are a module, so that nothing else needs its library.
#pragma once

#include "base/text.h"
#include "exec/cuda/libraries/runtime.h"
#include "exec/network.h"

#define NCCL_CALLS_MODULE "nccl"
#define NCCL_CALLS_SYMBOL "lapipe_nccl"

// A GPU of this process, in a communicator of the GPUs of all ranks.
typedef struct NcclMember {
    int ordinal;
    int index;                     // its rank in the communicator
    struct ncclComm *communicator; // an ncclComm_t, whose calls block
    cudaStream_t stream;
} NcclMember;

// A send has no `to`, a receive no `from`, and a broadcast has both.
typedef struct NcclOperation {
    const NcclMember *member;
    void *to;
    const void *from;
    size_t bytes;
    int peer; // the index of the other end, or of a broadcast's sender
} NcclOperation;

typedef struct NcclCalls {
    const char *version; // of the lapipe that it was built for

    Label (*describe)(void);
    Status (*make_id)(NetworkId *id, Error *error);
    // Gives the members their communicators, and returns when all `size` have joined.
    Status (*join)(NcclMember *const *members, int count, const NetworkId *id, int size,
                   Error *error);
    // Waits for no other member, and ends whatever is under way.
    void (*leave)(const NcclMember *member);
    // As one group.
    Status (*enqueue)(const NcclOperation *operations, int count, Error *error);
    // Fails if something that was enqueued has failed, and will never end.
    Status (*check)(const NcclMember *member, Error *error);
} NcclCalls;
