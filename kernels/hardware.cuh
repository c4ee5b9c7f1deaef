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

// The first call of a kernel that may start before those it depends on have ended. It lets those
// that depend on it do the same.
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
    asm volatile("griddepcontrol.wait;" : : : "memory");
#endif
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

// Has the L2 cache keep so many sixteenths of what is read, the same each time, and drop the rest
// first.
using CachePolicy = unsigned long long;

__device__ __forceinline__ CachePolicy cache_policy(int kept) {
    CachePolicy policy = 0;
#if __CUDA_ARCH__ >= 800
    asm("createpolicy.fractional.L2::evict_normal.L2::evict_first.b64 %0, %1;"
        : "=l"(policy)
        : "f"(kept / 16.0F));
#endif
    return policy;
}

template <class T>
__device__ __forceinline__ T load_with(CachePolicy policy, const T *address) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) >= 4) {
        unsigned words[4];
        if constexpr (sizeof(T) == 4)
            asm volatile("ld.global.L2::cache_hint.b32 %0, [%1], %2;"
                         : "=r"(words[0])
                         : "l"(address), "l"(policy));
        else if constexpr (sizeof(T) == 8)
            asm volatile("ld.global.L2::cache_hint.v2.b32 {%0, %1}, [%2], %3;"
                         : "=r"(words[0]), "=r"(words[1])
                         : "l"(address), "l"(policy));
        else
            asm volatile("ld.global.L2::cache_hint.v4.b32 {%0, %1, %2, %3}, [%4], %5;"
                         : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                         : "l"(address), "l"(policy));
        T value;
        memcpy(&value, words, sizeof value);
        return value;
    }
#endif
    return *address;
}

// Begins to copy an element from the device's memory to shared memory, or a zero if it does not
// exist. A thread's copies form groups, which it awaits in their order.
template <class T>
__device__ __forceinline__ void copy_async(T *to, const T *from, bool exists) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(unsigned(__cvta_generic_to_shared(to))), "l"(from), "n"(sizeof(T)),
                   "r"(exists ? int(sizeof(T)) : 0)
                 : "memory");
#else
    *to = exists ? *from : T{};
#endif
}

__device__ __forceinline__ void end_copy_group() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" : : : "memory");
#endif
}

template <int later_groups>
__device__ __forceinline__ void await_copies_but() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(later_groups) : "memory");
#endif
}
