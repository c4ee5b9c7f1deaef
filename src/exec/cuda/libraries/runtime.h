// Checked calls of the CUDA runtime, and the few that differ between CUDA 12 and 13.
#pragma once

#include "base/error.h"

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <string.h>

// `call` is the text of the call, of which the message keeps the function's name.
static inline Status cuda_status(cudaError_t result, const char *call, Error *error) {
    if (result == cudaSuccess)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "%.*s failed: %s", (int)strcspn(call, "("), call,
                     cudaGetErrorString(result));
}

// Needs an `error` in scope.
#define CUDA_TRY(call) TRY(cuda_status(call, #call, error))

static inline cudaError_t capture_set_tail(cudaStream_t stream, cudaGraphNode_t *nodes,
                                           size_t count) {
#if CUDART_VERSION >= 13000
    return cudaStreamUpdateCaptureDependencies(stream, nodes, NULL, count,
                                               cudaStreamSetCaptureDependencies);
#else
    return cudaStreamUpdateCaptureDependencies(stream, nodes, count,
                                               cudaStreamSetCaptureDependencies);
#endif
}

static inline cudaError_t graph_add_after(cudaGraphNode_t *node, cudaGraph_t graph,
                                          const cudaGraphNode_t *earlier, size_t count,
                                          struct cudaGraphNodeParams *parameters) {
#if CUDART_VERSION >= 13000
    return cudaGraphAddNode(node, graph, earlier, NULL, count, parameters);
#else
    return cudaGraphAddNode(node, graph, earlier, count, parameters);
#endif
}

// The nodes belong to the stream, and last until its next operation. `graph` may be NULL.
static inline cudaError_t capture_get_tail(cudaStream_t stream, cudaGraph_t *graph,
                                           const cudaGraphNode_t **nodes, size_t *count) {
    enum cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
#if CUDART_VERSION >= 13000
    const cudaGraphEdgeData *edges = NULL;
    cudaError_t result =
        cudaStreamGetCaptureInfo(stream, &status, NULL, graph, nodes, &edges, count);
#else
    cudaError_t result = cudaStreamGetCaptureInfo(stream, &status, NULL, graph, nodes, count);
#endif
    return result == cudaSuccess && status != cudaStreamCaptureStatusActive
               ? cudaErrorStreamCaptureInvalidated
               : result;
}

// Adds a conditional node after what the stream has captured, and gives the graph of its body.
static inline Status capture_add_conditional(cudaStream_t stream, cudaGraphConditionalHandle handle,
                                             bool repeats, cudaGraph_t *body, Error *error) {
    cudaGraph_t graph = NULL;
    const cudaGraphNode_t *earlier = NULL;
    size_t count = 0;
    CUDA_TRY(capture_get_tail(stream, &graph, &earlier, &count));
    struct cudaGraphNodeParams parameters;
    memset(&parameters, 0, sizeof parameters);
    parameters.type = cudaGraphNodeTypeConditional;
    parameters.conditional.handle = handle;
    parameters.conditional.type = repeats ? cudaGraphCondTypeWhile : cudaGraphCondTypeIf;
    parameters.conditional.size = 1;
    cudaGraphNode_t node = NULL;
    CUDA_TRY(graph_add_after(&node, graph, earlier, count, &parameters));
    *body = parameters.conditional.phGraph_out[0];
    return cuda_status(capture_set_tail(stream, &node, 1), "capture_set_tail", error);
}
