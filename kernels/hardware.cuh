// What a bundle's kernel needs of the GPU beyond CUDA C++. The tests, which run such kernels on the
// host, put host/hardware.cuh in its place.
#pragma once

template <class T>
__device__ __forceinline__ T *shared_at(unsigned offset) {
    extern __shared__ __align__(16) char shared_memory[];
    return reinterpret_cast<T *>(shared_memory + offset);
}

// Read anew each time. Otherwise the compiler works out the addresses of every task before the loop
// around them, and has no registers to keep them in.
__device__ __forceinline__ unsigned thread_number() {
    unsigned number;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(number));
    return number;
}

__device__ __forceinline__ unsigned largest_in_warp(unsigned own) {
#if __CUDA_ARCH__ >= 800
    return __reduce_max_sync(~0U, own);
#else
    for (int half = 16; half > 0; half /= 2)
        own = max(own, __shfl_xor_sync(~0U, own, half));
    return own;
#endif
}

// Right to about 20 bits.
__device__ __forceinline__ double rough_reciprocal(double value) {
    asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(value));
    return value;
}

__device__ __forceinline__ float rough_reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ __forceinline__ double rough_inverse_root(double value) {
    asm("rsqrt.approx.ftz.f64 %0, %0;" : "+d"(value));
    return value;
}

__device__ __forceinline__ float rough_inverse_root(float value) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

__device__ __forceinline__ void add_and_release(unsigned *word, unsigned amount) {
    asm volatile("red.release.gpu.add.u32 [%0], %1;" : : "l"(word), "r"(amount) : "memory");
}

__device__ __forceinline__ unsigned load_and_acquire(const unsigned *word) {
    unsigned value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}
