// Copies between the GPUs of different ranks, by NCCL.
#include "base/module.h"
#include "exec/cuda/session.h"

#include <stdlib.h>

static const NcclCalls *nccl;

static Status load(Error *error) {
    if (!module_exists(NCCL_CALLS_MODULE))
        return error_set(error, STATUS_MACHINE, "this lapipe was built without NCCL");
    return module_load(NCCL_CALLS_MODULE, NCCL_CALLS_SYMBOL, (const void **)&nccl, error);
}

static Status make_id(NetworkId *id, Error *error) {
    return nccl->make_id(id, error);
}

// NCCL allocates and loads kernels when it joins and connects. Launching on several GPUs must not
// stop halfway either, behind a call that waits for the first. So these hold the locks of all the
// rank's GPUs, which are distinct, in the order of their ordinals.
typedef struct LockedCall {
    Status (*run)(Session *session, const struct LockedCall *call, Error *error);
    GpuLock lock;
    const NetworkId *id;
    int size;
    RankCopies copies;
    bool is_trial; // a byte of the probes is copied instead
} LockedCall;

static Status run_locked(Session *session, const LockedCall *call, int least, Error *error) {
    const Device *next = NULL;
    for (int index = 0; index < session->reservation->device_count; index++) {
        const Device *device = &session->devices[index];
        if (session->reservation->is_used[index] && device->ordinal >= least &&
            (!next || device->ordinal < next->ordinal))
            next = device;
    }
    if (!next)
        return call->run(session, call, error);
    TRY(gpu_lock(next, call->lock, error));
    return gpu_unlock(next, call->lock, run_locked(session, call, next->ordinal + 1, error));
}

static Status make_communicators(Session *session, const LockedCall *call, Error *error) {
    NcclMember *members[MACHINE_MAX_DEVICES];
    int count = 0;
    for (int index = 0; index < session->reservation->device_count; index++) {
        Device *device = &session->devices[index];
        if (!session->reservation->is_used[index])
            continue;
        members[count++] = &device->nccl;
        CUDA_TRY(cudaSetDevice(device->ordinal));
        CUDA_TRY(cudaStreamCreateWithFlags(&device->nccl.stream, cudaStreamNonBlocking));
        CUDA_TRY(cudaEventCreateWithFlags(&device->copied, cudaEventDisableTiming));
    }
    return nccl->join(members, count, call->id, call->size, error);
}

static Status join(Session *session, const NetworkId *id, const bool *is_member, Error *error) {
    int size = 0;
    for (int index = 0; index < session->reservation->device_count; index++) {
        Device *device = &session->devices[index];
        device->nccl = (NcclMember){device->ordinal, size};
        size += is_member[index];
    }
    session->has_nccl = true;
    return run_locked(session, &(LockedCall){make_communicators, GPU_LOCK_EXCLUSIVE, id, size}, 0,
                      error);
}

static NcclOperation operation_of(const Session *session, RankCopy copy, bool is_trial) {
    bool receives = session->reservation->is_used[copy.to.device];
    const Device *own = &session->devices[receives ? copy.to.device : copy.from.device];
    char *memory =
        is_trial ? own->probe : own->memory + (receives ? copy.to.offset : copy.from.offset);
    return (NcclOperation){
        &own->nccl, receives ? memory : NULL, !receives || copy.is_broadcast ? memory : NULL,
        is_trial ? 1 : (size_t)copy.bytes,
        session->devices[receives ? copy.from.device : copy.to.device].nccl.index};
}

static Status enqueue(Session *session, const LockedCall *call, Error *error) {
    NcclOperation *operations = calloc((size_t)call->copies.count + 1, sizeof *operations);
    if (!operations)
        return error_out_of_memory(error);
    for (int i = 0; i < call->copies.count; i++)
        operations[i] = operation_of(session, call->copies.items[i], call->is_trial);
    Status status = nccl->enqueue(operations, call->copies.count, error);
    free(operations);
    TRY(status);
    for (int index = 0; index < session->reservation->device_count; index++) {
        const Device *device = &session->devices[index];
        if (!device->copied)
            continue;
        CUDA_TRY(cudaSetDevice(device->ordinal));
        CUDA_TRY(cudaEventRecord(device->copied, device->nccl.stream));
        if (call->is_trial)
            CUDA_TRY(cudaEventSynchronize(device->copied));
    }
    return STATUS_OK;
}

// NCCL connects two GPUs when they first copy.
static Status connect_pairs(Session *session, RankCopies copies, Error *error) {
    return run_locked(
        session, &(LockedCall){enqueue, GPU_LOCK_EXCLUSIVE, .copies = copies, .is_trial = true}, 0,
        error);
}

static Status start(Session *session, RankCopies copies, Error *error) {
    int own = 0;
    for (int index = 0; index < session->reservation->device_count; index++)
        own += session->reservation->is_used[index];
    GpuLock lock = own > 1 && copies.count > 1 ? GPU_LOCK_SHARED : GPU_LOCK_NONE;
    return run_locked(session, &(LockedCall){enqueue, lock, .copies = copies}, 0, error);
}

static Status test(Session *session, bool *have_ended, Error *error) {
    *have_ended = true;
    for (int index = 0; index < session->reservation->device_count; index++) {
        const Device *device = &session->devices[index];
        if (!device->copied)
            continue;
        CUDA_TRY(cudaSetDevice(device->ordinal));
        cudaError_t state = cudaEventQuery(device->copied);
        if (state != cudaErrorNotReady)
            TRY(cuda_status(state, "a transfer by NCCL", error));
        TRY(nccl->check(&device->nccl, error));
        *have_ended &= state == cudaSuccess;
    }
    return STATUS_OK;
}

void network_release(Session *session) {
    for (int index = 0; session->has_nccl && index < session->reservation->device_count; index++) {
        const Device *device = &session->devices[index];
        if (!device->nccl.stream)
            continue;
        cudaSetDevice(device->ordinal);
        if (device->nccl.communicator)
            nccl->leave(&device->nccl);
        if (device->copied)
            cudaEventDestroy(device->copied);
        cudaStreamDestroy(device->nccl.stream);
    }
}

Label network_describe(void) {
    return nccl->describe();
}

const DeviceNetwork network_by_nccl = {
    .name = "NCCL",
    .reserved_bytes = GIB,
    .load = load,
    .make_id = make_id,
    .join = join,
    .connect = connect_pairs,
    .start = start,
    .test = test,
};
