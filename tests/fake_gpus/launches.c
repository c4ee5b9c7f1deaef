// Kernel launches. The types of the arguments are unknown, so any word of them that lies in another
// GPU's memory is taken for a pointer.
#include "layer.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What a kernel may have without asking.
enum { DEFAULT_SHARED_BYTES = 48 * 1024 };

// A kernel's limit on dynamic shared memory holds on the GPU that was current when it was set.
typedef struct SharedLimit {
    const void *kernel;
    int gpu;
    size_t bytes;
    struct SharedLimit *next;
} SharedLimit;

static SharedLimit *shared_limits;
static pthread_mutex_t lists_lock = PTHREAD_MUTEX_INITIALIZER;

// Under the lock.
static SharedLimit *find_limit(const void *kernel) {
    SharedLimit *limit = shared_limits;
    while (limit && (limit->kernel != kernel || limit->gpu != current_gpu))
        limit = limit->next;
    return limit;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value) {
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed)
        return REAL(cudaFuncSetAttribute)(kernel, attribute, value);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize)
        layer_fault(__func__, "the layer can check only the limit on shared memory");
    pthread_mutex_lock(&lists_lock);
    SharedLimit *limit = find_limit(kernel);
    if (!limit) {
        limit = malloc(sizeof *limit);
        if (!limit)
            layer_fault("the layer", "out of memory");
        *limit = (SharedLimit){kernel, current_gpu, .next = shared_limits};
        shared_limits = limit;
    }
    limit->bytes = (size_t)value;
    pthread_mutex_unlock(&lists_lock);
    return REAL(cudaFuncSetAttribute)(kernel, attribute, value);
}

static void check_shared_memory(const char *call, const void *kernel, size_t bytes) {
    pthread_mutex_lock(&lists_lock);
    const SharedLimit *limit = find_limit(kernel);
    size_t most = limit ? limit->bytes : DEFAULT_SHARED_BYTES;
    pthread_mutex_unlock(&lists_lock);
    if (bytes > most)
        layer_fault(call, "the kernel takes %zu bytes of shared memory, but on GPU %d may have %zu",
                    bytes, current_gpu, most);
}

static void check_arguments(const char *call, const void *kernel, void **arguments) {
    size_t index = 0;
    size_t offset = 0;
    size_t size = 0;
    cudaError_t ended = cudaSuccess;
    for (; (ended = REAL(cudaFuncGetParamInfo)(kernel, index, &offset, &size)) == cudaSuccess;
         index++) {
        for (size_t at = 0; at + sizeof(void *) <= size; at += sizeof(void *)) {
            const void *word = NULL;
            char what[80];
            memcpy(&word, (const char *)arguments[index] + at, sizeof word);
            snprintf(what, sizeof what, "the word at byte %zu of argument %zu", at, index);
            memory_require_usable(call, what, word, current_gpu);
        }
    }
    // The list ends with an error, which must not be left for the program to find. A kernel without
    // arguments would look like one whose arguments cannot be listed, and lapipe has none.
    (void)REAL(cudaGetLastError)();
    if (index == 0 || ended != cudaErrorInvalidValue)
        layer_fault(call, "the layer cannot list the kernel's arguments: number %zu gives '%s'",
                    index, REAL(cudaGetErrorString)(ended));
}

static void check_launch(const char *call, const void *kernel, void **arguments,
                         size_t shared_bytes, cudaStream_t stream) {
    layer_require_current(call, KIND_STREAM, stream);
    check_shared_memory(call, kernel, shared_bytes);
    check_arguments(call, kernel, arguments);
    layer_count_work();
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    check_launch(__func__, kernel, arguments, shared_bytes, stream);
    return REAL(cudaLaunchKernel)(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *configuration, const void *kernel,
                                void **arguments) {
    check_launch(__func__, kernel, arguments, configuration->dynamicSmemBytes,
                 configuration->stream);
    for (unsigned i = 0; layer_settings.has_mps && open_bodies > 0 && i < configuration->numAttrs;
         i++)
        if (configuration->attrs[i].id == cudaLaunchAttributeCooperative &&
            configuration->attrs[i].val.cooperative)
            layer_fault(__func__, "under MPS a conditional node may hold no cooperative launch");
    return REAL(cudaLaunchKernelExC)(configuration, kernel, arguments);
}

// From CUDA 13 on, nvcc makes two calls of <<<...>>>: one finds a handle for the kernel's host
// function, and the other launches that. All other calls know the kernel by its host function.
#define COMPILED_LOOKUP "__cudaGetKernel"
#define COMPILED_LAUNCH "__cudaLaunchKernel"
__typeof__(cudaGetKernel) look_up_compiled __asm__(COMPILED_LOOKUP);
__typeof__(cudaLaunchKernel) launch_compiled __asm__(COMPILED_LAUNCH);

typedef struct Compiled {
    const void *handle, *function;
    struct Compiled *next;
} Compiled;

static Compiled *compiled_kernels;

cudaError_t look_up_compiled(cudaKernel_t *handle, const void *function) {
    cudaError_t result = (__extension__(__typeof__(&cudaGetKernel))
                              layer_find_real(COMPILED_LOOKUP))(handle, function);
    if (result != cudaSuccess)
        return result;
    Compiled *kernel = malloc(sizeof *kernel);
    if (!kernel)
        layer_fault("the layer", "out of memory");
    pthread_mutex_lock(&lists_lock);
    *kernel = (Compiled){*handle, function, compiled_kernels};
    compiled_kernels = kernel;
    pthread_mutex_unlock(&lists_lock);
    return cudaSuccess;
}

cudaError_t launch_compiled(const void *handle, dim3 grid, dim3 block, void **arguments,
                            size_t shared_bytes, cudaStream_t stream) {
    const char *call = "a <<<>>> launch";
    pthread_mutex_lock(&lists_lock);
    const Compiled *kernel = compiled_kernels;
    while (kernel && kernel->handle != handle)
        kernel = kernel->next;
    pthread_mutex_unlock(&lists_lock);
    if (!kernel)
        layer_fault(call, "the kernel was never found");
    check_launch(call, kernel->function, arguments, shared_bytes, stream);
    return (__extension__(__typeof__(&cudaLaunchKernel)) layer_find_real(COMPILED_LAUNCH))(
        handle, grid, block, arguments, shared_bytes, stream);
}
