// Allocations and copies. A copy is made by its stream's GPU, which need not be current.
#include "layer.h"

// Left unowned after each allocation, so that the end of one is not the start of another.
enum { GAP_BYTES = 512 };

enum { DAMAGED_BYTES = 8, DAMAGE = 0xa5 };

void memory_require_usable(const char *call, const char *what, const void *address, int gpu) {
    int owner = layer_find_owner(KIND_MEMORY, address);
    if (owner != ANY_GPU && owner != gpu)
        layer_fault(call, "%s points into the memory of GPU %d, but GPU %d is to use it", what,
                    owner, gpu);
    owner = layer_find_owner(KIND_PINNED, address);
    if (owner != ANY_GPU && owner != gpu)
        layer_fault(call, "%s is pinned for GPU %d and not portable, but GPU %d is to use it", what,
                    owner, gpu);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    cudaError_t result = REAL(cudaMalloc)(memory, bytes + GAP_BYTES);
    if (result == cudaSuccess)
        layer_note(KIND_MEMORY, *memory, bytes, current_gpu);
    return result;
}

cudaError_t cudaFree(void *memory) {
    layer_forget(KIND_MEMORY, memory);
    return REAL(cudaFree)(memory);
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    cudaError_t result = REAL(cudaHostAlloc)(memory, bytes, flags);
    if (result == cudaSuccess && !(flags & cudaHostAllocPortable))
        layer_note(KIND_PINNED, *memory, bytes, current_gpu);
    return result;
}

cudaError_t cudaFreeHost(void *memory) {
    layer_forget(KIND_PINNED, memory);
    return REAL(cudaFreeHost)(memory);
}

cudaError_t cudaHostRegister(void *memory, size_t bytes, unsigned flags) {
    cudaError_t result = REAL(cudaHostRegister)(memory, bytes, flags);
    if (result == cudaSuccess && !(flags & cudaHostRegisterPortable))
        layer_note(KIND_PINNED, memory, bytes, current_gpu);
    return result;
}

cudaError_t cudaHostUnregister(void *memory) {
    layer_forget(KIND_PINNED, memory);
    return REAL(cudaHostUnregister)(memory);
}

cudaError_t cudaMemsetAsync(void *memory, int value, size_t bytes, cudaStream_t stream) {
    layer_require_current(__func__, KIND_STREAM, stream);
    memory_require_usable(__func__, "the destination", memory, current_gpu);
    return REAL(cudaMemsetAsync)(memory, value, bytes, stream);
}

// Gives whether the copy is to arrive damaged.
static bool check_copy(const char *call, const void *to, const void *from, cudaStream_t stream) {
    int copier = layer_owner(call, KIND_STREAM, stream);
    int sender = layer_find_owner(KIND_MEMORY, from);
    int receiver = layer_find_owner(KIND_MEMORY, to);
    if (sender == ANY_GPU || receiver == ANY_GPU || sender == receiver) {
        memory_require_usable(call, "the source", from, copier);
        memory_require_usable(call, "the destination", to, copier);
        return false;
    }
    int beyond = devices_have_access(copier, sender) ? receiver : sender;
    if (!devices_have_access(copier, beyond))
        layer_fault(
            call, "GPU %d copies from GPU %d to GPU %d, but has not enabled peer access to GPU %d",
            copier, sender, receiver, beyond);
    layer_count_direct_copy();
    return sender == layer_settings.corrupt_from && receiver == layer_settings.corrupt_to;
}

static cudaError_t damage(void *to, size_t bytes, cudaStream_t stream) {
    size_t damaged = bytes < DAMAGED_BYTES ? bytes : DAMAGED_BYTES;
    size_t offset = (bytes - damaged) / 2 / DAMAGED_BYTES * DAMAGED_BYTES;
    return REAL(cudaMemsetAsync)((char *)to + offset, DAMAGE, damaged, stream);
}

static cudaError_t copy(const char *call, void *to, const void *from, size_t bytes,
                        enum cudaMemcpyKind kind, cudaStream_t stream) {
    bool corrupts = check_copy(call, to, from, stream);
    cudaError_t result = REAL(cudaMemcpyAsync)(to, from, bytes, kind, stream);
    return result == cudaSuccess && corrupts ? damage(to, bytes, stream) : result;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy(__func__, to, from, bytes, kind, stream);
}

cudaError_t cudaMemcpyPeerAsync(void *to, int receiver, const void *from, int sender, size_t bytes,
                                cudaStream_t stream) {
    memory_require_usable(__func__, "the source", from, sender);
    memory_require_usable(__func__, "the destination", to, receiver);
    return copy(__func__, to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}

cudaError_t cudaMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t width, size_t height, enum cudaMemcpyKind kind,
                              cudaStream_t stream) {
    bool corrupts = check_copy(__func__, to, from, stream);
    cudaError_t result =
        REAL(cudaMemcpy2DAsync)(to, to_pitch, from, from_pitch, width, height, kind, stream);
    return result == cudaSuccess && corrupts ? damage(to, width, stream) : result;
}
