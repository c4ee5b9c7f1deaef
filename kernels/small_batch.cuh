// The frames of the kernels for batches of small matrices. A team of lanes has one member.
//
// S describes the task; src/exec/cuda/compiler/small.c writes it.
#pragma once

#include "team.cuh"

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

    __device__ __forceinline__ bool has_work() const { return count > 0; }

    // The matrices at `address`, with the warp's first member as member 0.
    template <class M>
    __device__ __forceinline__ M matrices(void *address) const {
        return {static_cast<typename S::T *>(address) + first * stride_of(M{})};
    }

    template <class V, class Join>
    static __device__ __forceinline__ V across(V value, Join join) {
        return across_team<S::lanes>(value, join);
    }

    // That of this lane's team, or -1 if it has none.
    __device__ __forceinline__ long long member() const { return team < count ? first + team : -1; }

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

// Alpha is the first, and beta the second.
template <class S>
__device__ __forceinline__ typename S::T scalar_of(const SmallLaunch &launch, int which) {
    using T = typename S::T;
    if (launch.computed[which])
        return *static_cast<const T *>(launch.computed[which]);
    return op_cast<T>(complex128_{launch.constants[which][0], launch.constants[which][1]});
}

// c = alpha sum + beta c
template <class S, class T>
__device__ __forceinline__ void store_product(T &c, T alpha, T sum, T beta) {
    if constexpr (S::scales) {
        sum = scaled(alpha, sum);
        if (!(beta == T{}))
            sum = sum + scaled(beta, c);
    }
    c = sum;
}

// Counting<n> is the Indices from 0 up to n, for a fold.
template <int... indices>
struct Indices {};
template <int count, int... indices>
struct Counting : Counting<count - 1, count - 1, indices...> {};
template <int... indices>
struct Counting<0, indices...> : Indices<indices...> {};
