// The threads that have one member of a batch: a part of a warp, or a whole thread block.
#pragma once

#include "matrices.cuh"
#include "program_launch.h"

template <class T, auto stride, auto down, auto across, bool conjugated>
__device__ constexpr long long stride_of(MatrixBatch<T, stride, down, across, conjugated>) {
    return stride;
}

template <class S>
struct Team {
    static constexpr int per_block = S::lanes > WARP ? 1 : SMALL_THREADS / S::lanes;
    long long member;
    int lane;
    bool is_spare; // it repeats the last member, to keep its warp whole, and must store nothing
    bool is_in_spare_warp;

    __device__ __forceinline__ explicit Team(long long members)
        : member((long long)blockIdx.x * per_block + place()),
          lane(per_block > 1 ? threadIdx.x % S::lanes : threadIdx.x),
          is_spare(per_block > 1 && member >= members),
          is_in_spare_warp(per_block > 1 && member - threadIdx.x % WARP / S::lanes >= members) {
        member -= is_spare ? member - (members - 1) : 0;
    }

    __device__ __forceinline__ bool has_work() const { return !is_in_spare_warp; }

    static __device__ __forceinline__ int place() {
        return per_block > 1 ? threadIdx.x / S::lanes : 0;
    }

    static __device__ __forceinline__ void sync() {
        if constexpr (S::lanes > WARP)
            __syncthreads();
        else
            __syncwarp();
    }

    static __device__ __forceinline__ bool any(bool vote) {
        if constexpr (S::lanes > WARP)
            return __syncthreads_or(vote);
        else
            return largest_in_team<S::lanes>(unsigned(vote));
    }

    // The matrices at `address`, with the team's member as member 0.
    template <class M>
    __device__ __forceinline__ M matrices(void *address) const {
        return {static_cast<typename S::T *>(address) + member * stride_of(M{})};
    }

    template <class Storage>
    static __device__ __forceinline__ Storage &shared() {
        static_assert(sizeof(Storage) <= S::member_bytes);
        return *shared_at<Storage>(place() * S::member_bytes);
    }
};
