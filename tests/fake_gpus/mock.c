// A CUDA that copies memory and computes nothing, to go after the layer in LD_PRELOAD. With it the
// layer, and the calls that the backend makes, are tested on a machine without a GPU.
//
//   MOCK_CUDA_ARGUMENTS=4,16   the sizes of every kernel's arguments; by default one word
//   MOCK_CUDA_CARD=L40S        the card whose attributes it reports; see mock_card
#include <cuda_runtime_api.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// lapipe loads its CUDA backend only where it sees a device file.
int access(const char *path, int mode) {
    return strcmp(path, "/dev/dxg") == 0 ? 0 : faccessat(AT_FDCWD, path, mode, 0);
}

#define TEXT_OF(symbol) #symbol

#define SUCCEEDS(symbol)                                                                           \
    int mock_##symbol(void) __asm__(TEXT_OF(symbol));                                              \
    int mock_##symbol(void) {                                                                      \
        return 0;                                                                                  \
    }

// A handle is a number of its own, which nothing follows as a pointer.
static int make_handle(void *handle) {
    static atomic_size_t made = 16;
    size_t number = made++;
    memcpy(handle, &number, sizeof number);
    return 0;
}

int mock_cufft_create(int *plan) __asm__("cufftCreate");
int mock_cufft_create(int *plan) {
    static atomic_int made = 1;
    *plan = made++;
    return 0;
}

// For a call whose first argument receives the handle.
#define MAKES(symbol)                                                                              \
    int mock_##symbol(void *handle) __asm__(TEXT_OF(symbol));                                      \
    int mock_##symbol(void *handle) {                                                              \
        return make_handle(handle);                                                                \
    }

// clang-format off
MAKES(cudaStreamCreateWithFlags) MAKES(cudaEventCreate) MAKES(cudaEventCreateWithFlags)
MAKES(cudaGraphInstantiate) MAKES(cudaGraphConditionalHandleCreate)
MAKES(cudaLibraryLoadData) MAKES(cudaLibraryGetKernel) MAKES(cudaGetKernel) MAKES(__cudaGetKernel)
MAKES(cublasCreate_v2) MAKES(cusolverDnCreate) MAKES(cusolverDnCreateParams)
MAKES(cusparseCreate)

SUCCEEDS(cudaSetDevice) SUCCEEDS(cudaGetLastError) SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaStreamDestroy) SUCCEEDS(cudaStreamSynchronize) SUCCEEDS(cudaStreamWaitEvent)
SUCCEEDS(cudaEventDestroy) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventRecordWithFlags)
SUCCEEDS(cudaEventQuery) SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cudaStreamBeginCapture) SUCCEEDS(cudaStreamBeginCaptureToGraph)
SUCCEEDS(cudaStreamUpdateCaptureDependencies)
SUCCEEDS(cudaGraphDestroy) SUCCEEDS(cudaGraphExecDestroy) SUCCEEDS(cudaGraphExecUpdate)
SUCCEEDS(cudaGraphUpload) SUCCEEDS(cudaGraphLaunch)
SUCCEEDS(cudaLibraryUnload) SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaLaunchKernel) SUCCEEDS(cudaLaunchKernelExC) SUCCEEDS(__cudaLaunchKernel)
SUCCEEDS(cublasDestroy_v2) SUCCEEDS(cublasSetStream_v2)
SUCCEEDS(cusolverDnDestroy) SUCCEEDS(cusolverDnDestroyParams) SUCCEEDS(cusolverDnSetStream)
SUCCEEDS(cufftDestroy) SUCCEEDS(cufftSetAutoAllocation) SUCCEEDS(cufftXtMakePlanMany)
SUCCEEDS(cufftSetStream) SUCCEEDS(cufftSetWorkArea) SUCCEEDS(cufftXtExec)
SUCCEEDS(cusparseDestroy) SUCCEEDS(cusparseSetStream) SUCCEEDS(cusparseSpMV_bufferSize)
SUCCEEDS(cusparseSpMV)
// clang-format on

#define ROUTINE(kind, name, ...) SUCCEEDS(name)
#include "routines.h"

    // So that a launch keeps its stream, which the real runtime would look into.
    typedef struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
} Configuration;

static _Thread_local Configuration pushed;

int push_configuration(dim3 grid, dim3 block, size_t shared_bytes,
                       cudaStream_t stream) __asm__("__cudaPushCallConfiguration");
int pop_configuration(dim3 *grid, dim3 *block, size_t *shared_bytes,
                      cudaStream_t *stream) __asm__("__cudaPopCallConfiguration");

int push_configuration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
    pushed = (Configuration){grid, block, shared_bytes, stream};
    return 0;
}

int pop_configuration(dim3 *grid, dim3 *block, size_t *shared_bytes, cudaStream_t *stream) {
    *grid = pushed.grid;
    *block = pushed.block;
    *shared_bytes = pushed.shared_bytes;
    *stream = pushed.stream;
    return 0;
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 1;
    return cudaSuccess;
}

typedef struct MockCard {
    const char *name;
    int major, minor, multiprocessors, kilohertz, single_to_double, memory_kilohertz, bus_bits;
} MockCard;

static const MockCard *mock_card(void) {
    static const MockCard cards[] = {
        {"silent", 9, 0, 132}, // the default, which reports no clocks
        {"H100", 9, 0, 132, 1980000, 2, 2619000, 5120},
        {"A100", 8, 0, 108, 1410000, 2, 1593000, 5120},
        {"B200", 10, 0, 148, 1965000, 2, 3996000, 7680},
        {"L40S", 8, 9, 142, 2520000, 64, 9001000, 384},
    };
    const char *name = getenv("MOCK_CUDA_CARD");
    for (size_t i = 0; name && i < sizeof cards / sizeof *cards; i++)
        if (strcmp(cards[i].name, name) == 0)
            return &cards[i];
    return cards;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int gpu) {
    const MockCard *card = mock_card();
    *properties = (struct cudaDeviceProp){.name = "Mock GPU",
                                          .totalGlobalMem = (size_t)80 << 30,
                                          .major = card->major,
                                          .minor = card->minor,
                                          .multiProcessorCount = card->multiprocessors,
                                          .cooperativeLaunch = 1,
                                          .sharedMemPerBlockOptin = (size_t)227 << 10};
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    *free = *total = (size_t)80 << 30;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int gpu) {
    const MockCard *card = mock_card();
    *value = attribute == cudaDevAttrComputeCapabilityMajor             ? card->major
             : attribute == cudaDevAttrComputeCapabilityMinor           ? card->minor
             : attribute == cudaDevAttrClockRate                        ? card->kilohertz
             : attribute == cudaDevAttrSingleToDoublePrecisionPerfRatio ? card->single_to_double
             : attribute == cudaDevAttrMemoryClockRate                  ? card->memory_kilohertz
             : attribute == cudaDevAttrMultiProcessorCount              ? card->multiprocessors
             : attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin     ? 227 << 10
             : attribute == cudaDevAttrGlobalMemoryBusWidth             ? card->bus_bits
                                                                        : 0;
    return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    *attributes = (struct cudaFuncAttributes){.ptxVersion = 10 * mock_card()->major};
    return cudaSuccess;
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *blocks, const void *kernel,
                                                 const cudaLaunchConfig_t *config) {
    *blocks = 16;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    *memory = calloc(1, bytes);
    return *memory ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    *memory = malloc(bytes);
    return *memory ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void *memory) {
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    memset(memory, value, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    memcpy(to, from, bytes);
    return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    for (size_t row = 0; row < height; row++)
        memcpy((char *)to + row * to_pitch, (const char *)from + row * from_pitch, width);
    return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = 0.01F;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return (cudaError_t)make_handle(graph);
}

#if CUDART_VERSION >= 13000
#define EDGES(parameter) parameter,
#else
#define EDGES(parameter)
#endif

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **nodes,
                                     EDGES(const cudaGraphEdgeData **edges) size_t *count) {
    *status = cudaStreamCaptureStatusActive;
    *count = 0;
    return graph ? (cudaError_t)make_handle(graph) : cudaSuccess;
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t *node, cudaGraph_t graph,
                             const cudaGraphNode_t *earlier,
                             EDGES(const cudaGraphEdgeData *edges) size_t count,
                             struct cudaGraphNodeParams *parameters) {
    static _Thread_local cudaGraph_t body;
    make_handle(&body);
    parameters->conditional.phGraph_out = &body;
    return (cudaError_t)make_handle(node);
}

cudaError_t cudaFuncGetParamInfo(const void *kernel, size_t index, size_t *offset, size_t *size) {
    const char *sizes = getenv("MOCK_CUDA_ARGUMENTS");
    sizes = sizes ? sizes : "8";
    for (; sizes && index > 0; index--)
        sizes = strchr(sizes + 1, ',');
    if (!sizes)
        return cudaErrorInvalidValue;
    *size = strtoul(sizes + (*sizes == ','), NULL, 10);
    return cudaSuccess;
}
