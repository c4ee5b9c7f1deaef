// The frames of the kernels for batches of small matrices. A team of lanes has one member.
//
// S describes the task; src/exec/cuda/compiler/small.c writes it.
#pragma once

#include "matrices.cuh"
#include "program_launch.h"

template <class T, auto stride, auto down, auto across, bool conjugated>
__device__ constexpr long long stride_of(MatrixBatch<T, stride, down, across, conjugated>) {
    return stride;
}

template <class T, auto stride, auto down, auto across, bool conjugated>
__device__ constexpr bool is_by_rows(MatrixBatch<T, stride, down, across, conjugated>) {
    return across == 1 || across == -1;
}

// The members that fall to this warp, which is one or more teams and never waits for another.
template <class S>
struct WarpBatch {
    static constexpr int teams = WARP / S::lanes;
    long long first;
    int count, warp, thread, team, lane;

    __device__ __forceinline__ explicit WarpBatch(long long members)
        : warp(threadIdx.x / WARP), thread(threadIdx.x % WARP), team(thread / S::lanes),
          lane(thread % S::lanes) {
        first = ((long long)blockIdx.x * (SMALL_THREADS / WARP) + warp) * teams;
        count = members - first < teams ? int(members - first) : teams;
    }

    // The matrices at `address`, with the warp's first member as member 0.
    template <class M>
    __device__ __forceinline__ M matrices(void *address) const {
        return {static_cast<typename S::T *>(address) + first * stride_of(M{})};
    }

    // The shared memory of one of the warp's members.
    template <class Storage>
    __device__ __forceinline__ Storage &shared(int member) const {
        static_assert(sizeof(Storage) <= S::member_bytes);
        return *shared_at<Storage>((warp * teams + member) * S::member_bytes);
    }

    // Reads the warp's members along memory, with many loads in flight, and calls `keep` with each
    // member, row, column and entry. A team without a member gets an identity.
    template <unsigned rows, unsigned columns, class M, class Keep>
    __device__ __forceinline__ void fetch(M matrices, Keep keep) const {
        using T = typename S::T;
        constexpr bool by_rows = is_by_rows(M{});
        constexpr unsigned run = by_rows ? columns : rows, total = teams * rows * columns;
        constexpr unsigned rounds = (total + WARP - 1) / WARP,
                           most = 256 / (sizeof(T) < 8 ? 8 : sizeof(T));
        constexpr unsigned flights = (rounds + most - 1) / most;
        constexpr unsigned in_flight = (rounds + flights - 1) / flights;
#pragma unroll 1
        for (unsigned start = 0; start < total; start += in_flight * WARP) {
            T entries[in_flight];
            // The first half of the steps load, and the second half call `keep`.
#pragma unroll
            for (unsigned step = 0; step < 2 * in_flight; step++) {
                unsigned at = start + step % in_flight * WARP + thread;
                int member = at / (rows * columns);
                int major = at % (rows * columns) / run, minor = at % run;
                int row = by_rows ? major : minor, column = by_rows ? minor : major;
                if (total < flights * in_flight * WARP && at >= total)
                    continue;
                if (step >= in_flight)
                    keep(member, row, column, entries[step % in_flight]);
                else
                    entries[step] =
                        member < count ? matrices(member, row, column) : op_cast<T>(row == column);
            }
        }
    }
};

// One member's team, which is a part of a warp or a whole thread block.
template <class S>
struct Team {
    static constexpr int per_block = S::lanes > WARP ? 1 : SMALL_THREADS / S::lanes;
    static constexpr int count = 1;
    long long member;
    int lane;
    bool is_spare; // it repeats the last member, to keep its warp whole, and must store nothing

    __device__ __forceinline__ explicit Team(long long members)
        : member((long long)blockIdx.x * per_block + place()),
          lane(per_block > 1 ? threadIdx.x % S::lanes : threadIdx.x),
          is_spare(per_block > 1 && member >= members) {
        member -= is_spare ? member - (members - 1) : 0;
    }

    static __device__ __forceinline__ int place() {
        return per_block > 1 ? threadIdx.x / S::lanes : 0;
    }

    static __device__ __forceinline__ void sync() {
        if constexpr (S::lanes > WARP)
            __syncthreads();
        else
            __syncwarp();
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

// Counting<n> is the Indices from 0 up to n, for a fold.
template <int... indices>
struct Indices {};
template <int count, int... indices>
struct Counting : Counting<count - 1, count - 1, indices...> {};
template <int... indices>
struct Counting<0, indices...> : Indices<indices...> {};
