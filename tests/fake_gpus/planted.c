// Uses two GPUs in every way that the layer checks. `planted-faults NAME` makes the one mistake of
// that name on the way, and with no name it makes none. It prints what the GPUs computed.
#include "planted_kernel.h"

#include <cublas_v2.h>
#include <cusolverDn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ELEMENTS = 4096, BYTES = ELEMENTS * sizeof(double), LARGE_SHARED_BYTES = 64 * 1024 };

typedef struct Gpu {
    int ordinal;
    double *memory, *pinned;
    cudaStream_t stream;
    cudaEvent_t began, ended;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
} Gpu;

static Gpu own = {0}, other = {1};
static const char *fault = "";

static void require(int status, const char *call) {
    if (status == 0)
        return;
    fprintf(stderr, "%s failed with status %d\n", call, status);
    exit(1);
}

#define MUST(call) require((int)(call), #call)

static bool planted(const char *name) {
    return strcmp(fault, name) == 0;
}

// The GPU to take something from: the wrong one, if that is the planted fault.
static const Gpu *at(const char *name) {
    return planted(name) ? &other : &own;
}

static void start(Gpu *gpu) {
    MUST(cudaSetDevice(gpu->ordinal));
    MUST(cudaMalloc((void **)&gpu->memory, BYTES));
    MUST(cudaHostAlloc((void **)&gpu->pinned, BYTES, cudaHostAllocDefault));
    MUST(cudaStreamCreateWithFlags(&gpu->stream, cudaStreamNonBlocking));
    MUST(cudaEventCreate(&gpu->began));
    MUST(cudaEventCreate(&gpu->ended));
    MUST(cudaMemsetAsync(gpu->memory, 0, BYTES, gpu->stream));
    MUST(cudaEventRecord(gpu->began, gpu->stream));
    MUST(cudaStreamBeginCapture(gpu->stream, cudaStreamCaptureModeRelaxed));
    MUST(launch_store(2, (Slot){0, gpu->memory}, gpu->stream));
    MUST(cudaStreamEndCapture(gpu->stream, &gpu->graph));
    MUST(cudaGraphInstantiate(&gpu->executable, gpu->graph, 0));
    MUST(cudaStreamSynchronize(gpu->stream));
}

static void start_libraries(Gpu *gpu) {
    MUST(cudaSetDevice(gpu->ordinal));
    MUST(cublasCreate(&gpu->blas));
    MUST(cusolverDnCreate(&gpu->solver));
}

// Stores 2 in element 0.
static void use_graphs(void) {
    cudaGraphExec_t second = NULL;
    cudaGraphExecUpdateResultInfo outcome;
    MUST(cudaGraphInstantiate(&second, at("instantiate")->graph, 0));
    MUST(cudaGraphExecUpdate(second, at("update")->graph, &outcome));
    MUST(cudaGraphLaunch(at("graph")->executable, at("graph-stream")->stream));
}

// Stores 3, 5 and 7 in elements 1 to 3.
static void use_kernels(void) {
    MUST(launch_store(3, (Slot){1, at("compiled-pointer")->memory}, at("compiled-stream")->stream));
    cudaKernel_t kernel = NULL;
    MUST(cudaGetKernel(&kernel, store_kernel()));
    int value = 5;
    Slot slot = {0, at("kernel-pointer")->memory + 2};
    void *arguments[] = {&value, &slot};
    dim3 one = {1, 1, 1};
    MUST(cudaLaunchKernel(kernel, one, one, arguments, 0, at("kernel-stream")->stream));
    MUST(cudaSetDevice(at("shared-limit")->ordinal));
    MUST(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              LARGE_SHARED_BYTES));
    MUST(cudaSetDevice(own.ordinal));
    value = 7;
    slot = (Slot){3, at("configured-pointer")->memory};
    cudaLaunchConfig_t configuration = {one, one, LARGE_SHARED_BYTES, own.stream};
    MUST(cudaLaunchKernelExC(&configuration, kernel, arguments));
}

static void use_events(void) {
    float milliseconds = 0;
    MUST(cudaEventRecord(at("event")->ended, own.stream));
    MUST(cudaStreamWaitEvent(other.stream, own.ended, 0));
    MUST(cudaEventSynchronize(own.ended));
    MUST(cudaEventElapsedTime(&milliseconds, at("timing")->began, own.ended));
}

// Stores 3 * 3 in element 4, and then takes its root.
static void use_libraries(void) {
    const double one = 1;
    const double zero = 0;
    double *three = own.memory + 1;
    MUST(cublasSetStream(own.blas, at("blas-stream")->stream));
    MUST(cublasDgemm_64(at("blas")->blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, three, 1, three,
                        1, &zero, at("blas-pointer")->memory + 4, 1));
    cusolverDnParams_t params = NULL;
    size_t device_bytes = 0;
    size_t host_bytes = 0;
    void *workspace = NULL;
    MUST(cusolverDnCreateParams(&params));
    MUST(cusolverDnSetStream(own.solver, at("solver-stream")->stream));
    MUST(cusolverDnXpotrf_bufferSize(at("solver")->solver, params, CUBLAS_FILL_MODE_LOWER, 1,
                                     CUDA_R_64F, own.memory + 4, 1, CUDA_R_64F, &device_bytes,
                                     &host_bytes));
    MUST(cudaMalloc(&workspace, device_bytes + 1));
    void *host_workspace = malloc(host_bytes + 1);
    MUST(host_workspace == NULL);
    MUST(cusolverDnXpotrf(own.solver, params, CUBLAS_FILL_MODE_LOWER, 1, CUDA_R_64F, own.memory + 4,
                          1, CUDA_R_64F, workspace, device_bytes, host_workspace, host_bytes,
                          (int *)(void *)(at("solver-pointer")->memory + 5)));
    MUST(cudaStreamSynchronize(own.stream));
    free(host_workspace);
}

// Brings the results to the host, and then to the other GPU and from there to the host again.
static void use_copies(void) {
    MUST(cudaMemsetAsync(at("memset")->memory + 5, 0, sizeof(double), own.stream));
    MUST(cudaMemcpyAsync(at("pinned")->pinned, at("copy-pointer")->memory, BYTES,
                         cudaMemcpyDeviceToHost, own.stream));
    if (planted("peer-reversed")) {
        MUST(cudaSetDevice(other.ordinal));
        MUST(cudaDeviceEnablePeerAccess(own.ordinal, 0));
    } else if (!planted("peer")) {
        MUST(cudaDeviceEnablePeerAccess(other.ordinal, 0));
    }
    MUST(cudaMemcpyAsync(other.memory, own.memory, BYTES, cudaMemcpyDeviceToDevice, own.stream));
    MUST(cudaStreamSynchronize(own.stream));
    MUST(cudaMemcpyAsync(other.pinned, other.memory, BYTES, cudaMemcpyDeviceToHost, other.stream));
    MUST(cudaStreamSynchronize(other.stream));
}

int main(int argc, char **argv) {
    fault = argc > 1 ? argv[1] : fault;
    start(&other);
    start(&own);
    use_graphs();
    use_kernels();
    use_events();
    start_libraries(&other);
    start_libraries(&own);
    use_libraries();
    use_copies();
    bool whole = true;
    for (int i = 0; i < ELEMENTS; i++)
        whole &= own.pinned[i] == other.pinned[i];
    const double *x = own.pinned;
    printf("%g %g %g %g %g, copied %s\n", x[0], x[1], x[2], x[3], x[4],
           whole ? "whole" : "damaged");
    return 0;
}
