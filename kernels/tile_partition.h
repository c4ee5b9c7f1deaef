// A block's stable partition of a tile by a digit of 8 bits.
#pragma once

#include "warp.cuh"

// The lanes that agree with this one in the low bits of a number. A sort is a fifth faster with
// this than with __match_any_sync, or with what the compiler makes of the same votes in C++.
__device__ __forceinline__ unsigned matching_lanes(unsigned number, int bits) {
    unsigned lanes = WHOLE_WARP;
#pragma unroll
    for (int bit = 0; bit < bits; bit++) {
        unsigned alike;
        asm volatile("{ .reg .pred is_set;"
                     "  and.b32 %0, %1, %2;"
                     "  setp.ne.u32 is_set, %0, 0;"
                     "  vote.sync.ballot.b32 %0, is_set, 0xffffffff;"
                     "  @!is_set not.b32 %0, %0; }"
                     : "=r"(alike)
                     : "r"(number), "r"(1U << bit));
        lanes &= alike;
    }
    return lanes;
}

__device__ __forceinline__ unsigned lanes_below() {
    return (1U << threadIdx.x % WARP) - 1;
}

namespace partition {

constexpr int digit_bits = 8, radix = 1 << digit_bits;
constexpr int threads = radix, warps = threads / WARP;

// The sum of the numbers of the warp's lanes up to and with this one.
template <class Number>
__device__ Number sum_through_lane(Number sum) {
    for (unsigned distance = 1; distance < WARP; distance *= 2) {
        Number earlier = from_below(sum, distance);
        sum += distance <= threadIdx.x % WARP ? earlier : 0;
    }
    return sum;
}

// The sum of the numbers of the block's threads before this one.
template <int block_threads = threads, class Number>
__device__ Number sum_before(Number own) {
    constexpr int warps = block_threads / WARP;
    __shared__ Number of_warp[warps];
    Number sum = sum_through_lane(own);
    if (threadIdx.x % WARP == WARP - 1)
        of_warp[threadIdx.x / WARP] = sum;
    __syncthreads();
    for (unsigned warp = 0; warp < warps - 1; warp++)
        sum += warp < threadIdx.x / WARP ? of_warp[warp] : 0;
    return sum - own;
}

template <int per_thread>
struct TilePartition {
    static constexpr int length = threads * per_thread;
    unsigned (*places)[radix]; // by warp, in shared memory
    unsigned warp = warp_number();
    unsigned packed[per_thread / 4] = {};

    // Where in the tile a thread's item is from.
    __device__ int origin(int item) const {
        return (warp * per_thread + item) * WARP + threadIdx.x % WARP;
    }

    // Takes the digit of each item. Those past `count` go last. Gives the number of items whose
    // digit is this thread's number, with those among them.
    template <class Digit>
    __device__ unsigned count_digits(int count, Digit digit_of) {
        for (int digit = threadIdx.x % WARP; digit < radix; digit += WARP)
            places[warp][digit] = 0;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < per_thread; i++) {
            unsigned digit = origin(i) < count ? digit_of(i) : radix - 1;
            atomicAdd(&places[warp][digit], 1);
            packed[i / 4] |= digit << i % 4 * digit_bits;
        }
        __syncthreads();
        unsigned total = 0;
        for (int other = 0; other < warps; other++)
            total += places[other][threadIdx.x];
        return total;
    }

    // Takes that number, tells `put` each item's place, and gives the first place of the digit.
    template <class Put>
    __device__ unsigned place_items(unsigned total, Put put) {
        unsigned first = sum_before(total);
        for (unsigned other = 0, place = first; other < warps; other++) {
            unsigned own = places[other][threadIdx.x];
            places[other][threadIdx.x] = place;
            place += own;
        }
        __syncthreads();
#pragma unroll
        for (int i = 0; i < per_thread; i++) {
            unsigned digit = packed[i / 4] >> i % 4 * digit_bits & (radix - 1);
            unsigned peers = matching_lanes(digit, digit_bits);
            unsigned place = places[warp][digit] + __popc(peers & lanes_below());
            __syncwarp();
            if (peers >> threadIdx.x % WARP == 1)
                places[warp][digit] = place + 1;
            __syncwarp();
            put(i, place);
        }
        return first;
    }
};

} // namespace partition
