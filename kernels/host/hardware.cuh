// Lets a host compiler build a bundle's kernel, so that the tests can run it without a GPU. Its
// threads are coroutines: tests/unit/emulator.c switches between them at each barrier.
#pragma once

#include "emulator.h"

#include <algorithm>
#include <climits>
#include <math.h>
#include <string.h>

#define __device__
#define __host__
#define __global__
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __cudart_builtin__
#define __launch_bounds__(...)

using std::max;
using std::min;

// All else is hidden, or the loader would share the constants of one kernel with the next.
#define EXPORTED extern "C" __attribute__((visibility("default")))

EXPORTED const Emulator *emulator;
const Emulator *emulator;

struct Coordinates {
    unsigned x;
};
#define threadIdx (Coordinates{emulator->thread})
#define blockIdx (Coordinates{emulator->block})

inline bool __syncthreads_or(bool vote) {
    return emulator->sync_block(vote);
}
inline void __syncthreads() {
    emulator->sync_block(false);
}
inline unsigned __shfl_sync(unsigned, unsigned word, int lane, int width) {
    return emulator->exchange(word, threadIdx.x % 32 / width * width + lane % width);
}
inline unsigned __shfl_down_sync(unsigned, unsigned word, unsigned distance) {
    unsigned lane = threadIdx.x % 32;
    return emulator->exchange(word, lane + distance < 32 ? lane + distance : lane);
}
inline unsigned __shfl_xor_sync(unsigned, unsigned word, unsigned mask) {
    return emulator->exchange(word, threadIdx.x % 32 ^ mask);
}
inline unsigned __ballot_sync(unsigned, bool vote) {
    unsigned votes = unsigned(vote) << threadIdx.x % 32;
    for (unsigned half = 16; half > 0; half /= 2)
        votes |= __shfl_xor_sync(~0U, votes, half);
    return votes;
}

template <class R>
R rsqrt(R value) {
    return 1 / sqrt(value);
}

inline int __popc(unsigned bits) {
    return __builtin_popcount(bits);
}
inline int __ffs(unsigned bits) {
    return __builtin_ffs(int(bits));
}

inline bool __any_sync(unsigned mask, bool vote) {
    return __ballot_sync(mask, vote) != 0;
}
inline void __syncwarp() {
    emulator->exchange(0, 0);
}

inline double __longlong_as_double(long long bits) {
    return __builtin_bit_cast(double, bits);
}
inline float __int_as_float(int bits) {
    return __builtin_bit_cast(float, bits);
}
inline int __float_as_int(float real) {
    return __builtin_bit_cast(int, real);
}
inline long long __double_as_longlong(double real) {
    return __builtin_bit_cast(long long, real);
}
inline int __double2int_rz(double real) {
    return int(std::clamp<double>(real, INT_MIN, INT_MAX));
}
inline long long __double2ll_rz(double real) {
    return real >= 0x1p63 ? LLONG_MAX : (long long)max(real, -0x1p63);
}
inline void atomicAdd(unsigned long long *word, unsigned long long amount) {
    *word += amount;
}
extern "C" void cudaGraphSetConditional(unsigned long long handle, unsigned value) {
    *reinterpret_cast<unsigned *>(handle) = value;
}

template <class T>
T *shared_at(unsigned offset) {
    return reinterpret_cast<T *>(emulator->shared + offset);
}
inline unsigned thread_number() {
    return threadIdx.x;
}
inline void await_earlier_kernels() {}
inline unsigned largest_in_warp(unsigned own) {
    for (unsigned half = 16; half > 0; half /= 2)
        own = max(own, emulator->exchange(own, threadIdx.x % 32 ^ half));
    return own;
}
template <class R>
R rough_reciprocal(R value) {
    return R(1 + 0x1p-20) / value;
}
template <class R>
R rough_inverse_root(R value) {
    return R(1 + 0x1p-20) / sqrt(value);
}
inline void add_and_release(unsigned *word, unsigned amount) {
    *word += amount;
}
inline unsigned load_and_acquire(const unsigned *word) {
    emulator->let_other_blocks_run();
    return *word;
}
using CachePolicy = int;
inline CachePolicy cache_policy(int kept) {
    return kept;
}
template <class T>
T load_with(CachePolicy, const T *address) {
    return *address;
}
template <class T>
void copy_async(T *to, const T *from, bool exists) {
    *to = exists ? *from : T{};
}
inline void end_copy_group() {}
template <int later_groups>
void await_copies_but() {}
