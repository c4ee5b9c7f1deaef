// A stage is pinned memory with a stream of its own.
#include "exec/cuda/session.h"

#include <stdlib.h>

typedef struct CudaStage {
    Stage stage;
    const Device *device;
    cudaStream_t stream;
} CudaStage;

Status stages_open(Session *session, int device, int64_t bytes, Stage **stage, Error *error) {
    CudaStage *own = calloc(1, sizeof *own);
    if (!own)
        return error_out_of_memory(error);
    own->device = &session->devices[device];
    *stage = &own->stage;
    CUDA_TRY(cudaSetDevice(own->device->ordinal));
    CUDA_TRY(cudaStreamCreateWithFlags(&own->stream, cudaStreamNonBlocking));
    CUDA_TRY(cudaHostAlloc(&own->stage.bytes, (size_t)bytes, cudaHostAllocDefault));
    return STATUS_OK;
}

void stages_close(Stage *stage) {
    CudaStage *own = (CudaStage *)stage;
    cudaSetDevice(own->device->ordinal);
    if (own->stream) {
        cudaStreamSynchronize(own->stream);
        cudaStreamDestroy(own->stream);
    }
    cudaFreeHost(stage->bytes);
    free(own);
}

Status stages_copy(Stage *stage, Direction direction, Region region, Error *error) {
    const CudaStage *own = (CudaStage *)stage;
    char *device = own->device->memory + region.offset;
    bool up = direction == TO_DEVICE;
    enum cudaMemcpyKind kind = up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    char *to = up ? device : stage->bytes;
    char *from = up ? stage->bytes : device;
    size_t width = (size_t)region.width;
    size_t to_pitch = up ? (size_t)region.pitch : width;
    size_t from_pitch = up ? width : (size_t)region.pitch;
    // A pitch has to fit in 31 bits; rows further apart than that are few.
    if (region.height > 1 && region.pitch <= INT32_MAX)
        CUDA_TRY(cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, (size_t)region.height,
                                   kind, own->stream));
    else
        for (size_t row = 0; row < (size_t)region.height; row++)
            CUDA_TRY(cudaMemcpyAsync(to + row * to_pitch, from + row * from_pitch, width, kind,
                                     own->stream));
    return STATUS_OK;
}

Status stages_copy_within(Stage *stage, int64_t to, int64_t from, int64_t bytes, Error *error) {
    const CudaStage *own = (CudaStage *)stage;
    char *memory = own->device->memory;
    CUDA_TRY(cudaMemcpyAsync(memory + to, memory + from, (size_t)bytes, cudaMemcpyDeviceToDevice,
                             own->stream));
    return STATUS_OK;
}

// Every use of a stage starts with a wait, so this is where a new thread gets its device.
Status stages_wait(Stage *stage, Error *error) {
    const CudaStage *own = (CudaStage *)stage;
    CUDA_TRY(cudaSetDevice(own->device->ordinal));
    CUDA_TRY(cudaStreamSynchronize(own->stream));
    return STATUS_OK;
}
