// Shuffles of any type, and reductions over a team: a power of two of consecutive lanes.
#pragma once

#include <hardware.cuh>

constexpr unsigned WARP = 32, WHOLE_WARP = ~0U;

// From the shuffle the compiler knows that a warp's lanes agree on it. Otherwise it allows for
// their divergence at each shuffle after a branch on it, and moves no instruction past one.
__device__ __forceinline__ unsigned warp_number() {
    return __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0, WARP);
}

template <class T, class Move>
__device__ __forceinline__ T shuffle_words(T value, Move move) {
    constexpr int count = (sizeof(T) + 3) / 4;
    unsigned words[count] = {};
    memcpy(words, &value, sizeof value);
    // Under a range-based loop nvcc leaves the words of a complex128 in local memory.
#pragma unroll
    for (int i = 0; i < count; i++)
        words[i] = move(words[i]);
    memcpy(&value, words, sizeof value);
    return value;
}

// The value of a lane within the same group of `width`.
template <class T>
__device__ __forceinline__ T from_lane(T value, unsigned lane, unsigned width = WARP) {
    return shuffle_words(
        value, [=](unsigned word) { return __shfl_sync(WHOLE_WARP, word, int(lane), int(width)); });
}

template <class T>
__device__ __forceinline__ T from_above(T value, unsigned distance) {
    return shuffle_words(
        value, [=](unsigned word) { return __shfl_down_sync(WHOLE_WARP, word, distance); });
}

template <class T>
__device__ __forceinline__ T from_below(T value, unsigned distance) {
    return from_lane(value, (threadIdx.x - distance) % WARP);
}

template <int lanes, class T, class Join>
__device__ __forceinline__ T across_team(T value, Join join) {
#pragma unroll
    for (int half = lanes / 2; half > 0; half /= 2)
        value = join(value, shuffle_words(value, [=](unsigned word) {
                         return __shfl_xor_sync(WHOLE_WARP, word, half);
                     }));
    return value;
}

template <int lanes, class T>
__device__ __forceinline__ T sum_in_team(T value) {
    return across_team<lanes>(value, [](T a, T b) { return a + b; });
}

// Adds up each of the sums over the warp, and overwrites them. The lanes exchange halves, so that
// sum i takes few shuffles to reach the lanes from 32 i / count on.
template <int count, class T>
__device__ __forceinline__ T sums_in_warp(T (&sums)[count]) {
#pragma unroll
    for (int half = count / 2; half > 0; half /= 2) {
        unsigned distance = half * WARP / count;
        bool is_upper = threadIdx.x & distance;
#pragma unroll
        for (int i = 0; i < half; i++)
            sums[i] = (is_upper ? sums[i + half] : sums[i]) +
                      from_lane(is_upper ? sums[i] : sums[i + half], threadIdx.x % WARP ^ distance);
    }
    return sum_in_team<WARP / count>(sums[0]);
}

template <int lanes, class T>
__device__ __forceinline__ T largest_in_team(T value) {
    return across_team<lanes>(value, [](T a, T b) { return a > b ? a : b; });
}

template <int lanes, class T>
__device__ __forceinline__ T smallest_in_team(T value) {
    return across_team<lanes>(value, [](T a, T b) { return a < b ? a : b; });
}
