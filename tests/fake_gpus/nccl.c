// An NCCL whose messages are files in the working directory, to go after the layer in LD_PRELOAD.
// The real one would see that the layer's GPUs are one card. Its copies pass through the layer,
// which so checks that each pointer and stream belongs to the communicator's GPU.
#include <nccl.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// NCCL's header gives these no prototypes.
typedef ncclResult_t GroupCall(void);
GroupCall ncclGroupStart, ncclGroupEnd; // NOLINT(readability-redundant-declaration)

enum { MAX_MEMBERS = 16, MAX_RECEIVES = 256 };

struct ncclComm {
    int gpu, index, size;
    int sent[MAX_MEMBERS], received[MAX_MEMBERS]; // by peer
};

typedef struct Copy {
    ncclComm_t own;
    int peer;
    void *memory;
    size_t bytes;
    cudaStream_t stream;
} Copy;

// A group's sends take place at once, and its receives when it ends.
static Copy receives[MAX_RECEIVES];
static int receive_count;

static bool stage(Copy copy, void *to, const void *from, enum cudaMemcpyKind kind) {
    return cudaSetDevice(copy.own->gpu) == cudaSuccess &&
           cudaMemcpyAsync(to, from, copy.bytes, kind, copy.stream) == cudaSuccess &&
           cudaStreamSynchronize(copy.stream) == cudaSuccess;
}

static ncclResult_t send_file(Copy copy) {
    char name[64];
    char unfinished[64];
    snprintf(name, sizeof name, "nccl-%d-%d-%d", copy.own->index, copy.peer,
             copy.own->sent[copy.peer]++);
    snprintf(unfinished, sizeof unfinished, "nccl-%d", copy.own->index);
    char *bytes = malloc(copy.bytes + 1);
    FILE *file = fopen(unfinished, "w");
    bool is_sent = bytes && file && stage(copy, bytes, copy.memory, cudaMemcpyDeviceToHost) &&
                   fwrite(bytes, 1, copy.bytes, file) == copy.bytes;
    free(bytes);
    return file && fclose(file) == 0 && is_sent && rename(unfinished, name) == 0 ? ncclSuccess
                                                                                 : ncclSystemError;
}

static bool receive_file(Copy copy) {
    char name[64];
    snprintf(name, sizeof name, "nccl-%d-%d-%d", copy.peer, copy.own->index,
             copy.own->received[copy.peer]++);
    FILE *file = NULL;
    while (!(file = fopen(name, "r")))
        usleep(1000);
    char *bytes = malloc(copy.bytes + 1);
    bool fits = bytes && fread(bytes, 1, copy.bytes + 1, file) == copy.bytes &&
                stage(copy, copy.memory, bytes, cudaMemcpyHostToDevice);
    free(bytes);
    return fclose(file) == 0 && remove(name) == 0 && fits;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    return send_file((Copy){comm, peer, (void *)sendbuff, count, stream});
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    if (receive_count == MAX_RECEIVES)
        return ncclInternalError;
    receives[receive_count++] = (Copy){comm, peer, recvbuff, count, stream};
    return ncclSuccess;
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    if (comm->index != root)
        return ncclRecv(recvbuff, count, datatype, root, comm, stream);
    for (int peer = 0; peer < comm->size; peer++)
        if (peer != root && ncclSend(sendbuff, count, datatype, peer, comm, stream) != ncclSuccess)
            return ncclSystemError;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void) {
    receive_count = 0;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    for (int i = 0; i < receive_count; i++)
        if (!receive_file(receives[i]))
            return ncclSystemError;
    return ncclSuccess;
}

// $MOCK_NCCL_FAILS makes every transfer fail once it has been started.
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError) {
    *asyncError = getenv("MOCK_NCCL_FAILS") ? ncclRemoteError : ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId) {
    *uniqueId = (ncclUniqueId){"mock"};
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank) {
    *comm = nranks <= MAX_MEMBERS && commId.internal[0] ? calloc(1, sizeof **comm) : NULL;
    if (!*comm)
        return ncclInvalidArgument;
    **comm = (struct ncclComm){.index = rank, .size = nranks};
    return cudaGetDevice(&(*comm)->gpu) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    free(comm);
    return ncclSuccess;
}
