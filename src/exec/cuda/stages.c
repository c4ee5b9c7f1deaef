// A stage is portable pinned memory, with a stream on each device that it has served.
#include "exec/cuda/session.h"

#include <stdlib.h>

typedef struct CudaStage {
    Stage stage;
    const Session *session;
    int copying;            // the device of a copy that has not been waited for, or NOT_COPYING
    cudaStream_t streams[]; // by device
} CudaStage;

enum { NOT_COPYING = -1 };

Status stages_open(Session *session, int device, int64_t bytes, Stage **stage, Error *error) {
    CudaStage *own =
        calloc(1, sizeof *own + (size_t)session->room->device_count * sizeof(cudaStream_t));
    if (!own)
        return error_out_of_memory(error);
    own->session = session;
    own->copying = NOT_COPYING;
    *stage = &own->stage;
    CUDA_TRY(cudaSetDevice(session->devices[device].ordinal));
    CUDA_TRY(cudaStreamCreateWithFlags(&own->streams[device], cudaStreamNonBlocking));
    return pinned_take(session, device, bytes, &own->stage.bytes, error);
}

void stages_close(Stage *stage) {
    CudaStage *own = (CudaStage *)stage;
    for (int device = 0; device < own->session->room->device_count; device++) {
        if (!own->streams[device])
            continue;
        cudaSetDevice(own->session->devices[device].ordinal);
        cudaStreamSynchronize(own->streams[device]);
        cudaStreamDestroy(own->streams[device]);
    }
    free(own);
}

Status stages_copy(Stage *stage, Direction direction, int device, Region region, Error *error) {
    CudaStage *own = (CudaStage *)stage;
    CUDA_TRY(cudaSetDevice(own->session->devices[device].ordinal));
    if (!own->streams[device])
        CUDA_TRY(cudaStreamCreateWithFlags(&own->streams[device], cudaStreamNonBlocking));
    own->copying = device;
    cudaStream_t stream = own->streams[device];
    char *memory = own->session->devices[device].memory + region.offset;
    bool up = direction == TO_DEVICE;
    enum cudaMemcpyKind kind = up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    char *to = up ? memory : stage->bytes;
    char *from = up ? stage->bytes : memory;
    size_t width = (size_t)region.width;
    size_t to_pitch = up ? (size_t)region.pitch : width;
    size_t from_pitch = up ? width : (size_t)region.pitch;
    // A pitch has to fit in 31 bits; rows further apart than that are few.
    if (region.height > 1 && region.pitch <= INT32_MAX)
        CUDA_TRY(cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, (size_t)region.height,
                                   kind, stream));
    else
        for (size_t row = 0; row < (size_t)region.height; row++)
            CUDA_TRY(
                cudaMemcpyAsync(to + row * to_pitch, from + row * from_pitch, width, kind, stream));
    return STATUS_OK;
}

Status stages_wait(Stage *stage, Error *error) {
    CudaStage *own = (CudaStage *)stage;
    if (own->copying == NOT_COPYING)
        return STATUS_OK;
    CUDA_TRY(cudaSetDevice(own->session->devices[own->copying].ordinal));
    CUDA_TRY(cudaStreamSynchronize(own->streams[own->copying]));
    own->copying = NOT_COPYING;
    return STATUS_OK;
}
