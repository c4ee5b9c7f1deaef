#include "planted_kernel.h"

__global__ void store(int value, Slot slot) {
    slot.array[slot.index] = value;
}

const void *store_kernel(void) {
    return reinterpret_cast<const void *>(store);
}

cudaError_t launch_store(int value, Slot slot, cudaStream_t stream) {
    store<<<1, 1, 0, stream>>>(value, slot);
    return cudaGetLastError();
}
