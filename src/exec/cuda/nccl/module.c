#include "exec/cuda/nccl/module.h"

#include <nccl.h>

_Static_assert(sizeof(ncclUniqueId) == sizeof(NetworkId), "an id must hold NCCL's");

static Status checked(ncclResult_t result, const char *call, Error *error) {
    if (result == ncclSuccess)
        return STATUS_OK;
    const char *detail = ncclGetLastError(NULL);
    const char *reason = detail[0] ? detail : ncclGetErrorString(result);
    return error_set(error, STATUS_MACHINE, "%s failed: %.*s", call, (int)strcspn(reason, "\n"),
                     reason);
}

#define NCCL_TRY(function, ...) TRY(checked(function(__VA_ARGS__), #function, error))

// A group has to be ended even if a call within it has failed.
static Status end_group(Status status, const char *what, Error *error) {
    ncclResult_t ended = ncclGroupEnd();
    return status != STATUS_OK ? status : checked(ended, what, error);
}

static Label describe(void) {
    int version = 0;
    if (ncclGetVersion(&version) != ncclSuccess)
        return label_format("NCCL");
    return label_format("NCCL %d.%d.%d", version / 10000, version / 100 % 100, version % 100);
}

static Status make_id(NetworkId *id, Error *error) {
    ncclUniqueId made;
    NCCL_TRY(ncclGetUniqueId, &made);
    memcpy(id, &made, sizeof made);
    return STATUS_OK;
}

static Status join_one(NcclMember *member, const NetworkId *id, int size, Error *error) {
    ncclUniqueId own;
    memcpy(&own, id, sizeof own);
    CUDA_TRY(cudaSetDevice(member->ordinal));
    NCCL_TRY(ncclCommInitRank, &member->communicator, size, own, member->index);
    return STATUS_OK;
}

static Status join(NcclMember *const *members, int count, const NetworkId *id, int size,
                   Error *error) {
    TRY(checked(ncclGroupStart(), "ncclGroupStart", error));
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < count; i++)
        status = join_one(members[i], id, size, error);
    status = end_group(status, "starting NCCL", error);
    // NCCL may have freed them already.
    for (int i = 0; status != STATUS_OK && i < count; i++)
        members[i]->communicator = NULL;
    return status;
}

// ncclCommDestroy would wait for ranks that may have failed.
static void leave(const NcclMember *member) {
    (void)ncclCommAbort(member->communicator);
}

static Status enqueue_one(const NcclOperation *operation, Error *error) {
    ncclComm_t communicator = operation->member->communicator;
    cudaStream_t stream = operation->member->stream;
    if (operation->to && operation->from)
        NCCL_TRY(ncclBroadcast, operation->from, operation->to, operation->bytes, ncclUint8,
                 operation->peer, communicator, stream);
    else if (operation->from)
        NCCL_TRY(ncclSend, operation->from, operation->bytes, ncclUint8, operation->peer,
                 communicator, stream);
    else
        NCCL_TRY(ncclRecv, operation->to, operation->bytes, ncclUint8, operation->peer,
                 communicator, stream);
    return STATUS_OK;
}

static Status enqueue(const NcclOperation *operations, int count, Error *error) {
    TRY(checked(ncclGroupStart(), "ncclGroupStart", error));
    Status status = STATUS_OK;
    for (int i = 0; status == STATUS_OK && i < count; i++)
        status = enqueue_one(&operations[i], error);
    return end_group(status, "starting a transfer by NCCL", error);
}

static Status check(const NcclMember *member, Error *error) {
    ncclResult_t state = ncclSuccess;
    NCCL_TRY(ncclCommGetAsyncError, member->communicator, &state);
    return checked(state, "a transfer by NCCL", error);
}

MODULE_EXPORT const NcclCalls lapipe_nccl = {
    .version = LAPIPE_VERSION,
    .describe = describe,
    .make_id = make_id,
    .join = join,
    .leave = leave,
    .enqueue = enqueue,
    .check = check,
};
