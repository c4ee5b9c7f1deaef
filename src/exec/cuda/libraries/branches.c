// A choice on the device between two sequences of calls within one task.
#include "exec/cuda/libraries/calls.h"

#include "indices.h"

static Status use_stream(Enqueue *call, Error *error) {
    TRY(blas_status(cublasSetStream(call->handles->blas, call->stream), "SetStream", error));
    return calls_set_blas_workspace(call, error);
}

static Status enqueue_branch(Enqueue *call, Branch branch, void *context, Error *error) {
    TRY(use_stream(call, error));
    return branch(call, context, error);
}

static Status capture_branch(const Enqueue *call, cudaGraphConditionalHandle handle, Branch branch,
                             void *context, Error *error) {
    cudaGraph_t body = NULL;
    TRY(capture_add_conditional(call->stream, handle, false, &body, error));
    Enqueue inner = *call;
    CUDA_TRY(cudaStreamCreateWithFlags(&inner.stream, cudaStreamNonBlocking));
    Status status = cuda_status(cudaStreamBeginCaptureToGraph(inner.stream, body, NULL, NULL, 0,
                                                              cudaStreamCaptureModeRelaxed),
                                "cudaStreamBeginCaptureToGraph", error);
    if (status == STATUS_OK) {
        status = enqueue_branch(&inner, branch, context, error);
        cudaError_t ended = cudaStreamEndCapture(inner.stream, &body);
        status = status != STATUS_OK ? status : cuda_status(ended, "cudaStreamEndCapture", error);
    }
    cudaError_t destroyed = cudaStreamDestroy(inner.stream);
    return status != STATUS_OK ? status : cuda_status(destroyed, "cudaStreamDestroy", error);
}

Status calls_branch(Enqueue *call, const int32_t *index, const Branch branches[2], void *context,
                    Error *error) {
    enum cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    CUDA_TRY(cudaStreamIsCapturing(call->stream, &capture));
    if (capture == cudaStreamCaptureStatusNone) {
        int32_t chosen = 0;
        CUDA_TRY(
            cudaMemcpyAsync(&chosen, index, sizeof chosen, cudaMemcpyDeviceToHost, call->stream));
        CUDA_TRY(cudaStreamSynchronize(call->stream));
        return enqueue_branch(call, branches[chosen != 0], context, error);
    }
    cudaGraph_t graph = NULL;
    const cudaGraphNode_t *earlier = NULL;
    size_t count = 0;
    CUDA_TRY(capture_get_tail(call->stream, &graph, &earlier, &count));
    cudaGraphConditionalHandle handles[2] = {0};
    for (int i = 0; i < 2; i++)
        CUDA_TRY(cudaGraphConditionalHandleCreate(&handles[i], graph, 0, 0));
    CUDA_TRY(launch_choose_branch(index, handles[0], handles[1], call->stream));
    for (int i = 0; i < 2; i++)
        TRY(capture_branch(call, handles[i], branches[i], context, error));
    return use_stream(call, error);
}
