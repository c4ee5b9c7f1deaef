// LU factors of batches of matrices of up to 32 rows. A team of lanes has the rows of one member in
// its registers, and a warp is one or more teams. Warps never meet.
//
// S describes the job; src/exec/cuda/compiler/small.c writes it.
#pragma once

#include "bundle_solvers.cuh"

// The members that fall to this warp.
template <class S>
struct Share {
    static constexpr int teams = WARP / S::lanes;
    long long first;
    int count, warp, thread, team, lane;

    __device__ __forceinline__ explicit Share(long long members)
        : warp(threadIdx.x / WARP), thread(threadIdx.x % WARP), team(thread / S::lanes),
          lane(thread % S::lanes) {
        first = ((long long)blockIdx.x * (SMALL_THREADS / WARP) + warp) * teams;
        count = members - first < teams ? int(members - first) : teams;
    }

    // With the warp's first member as member 0.
    template <class T, auto stride, auto row_stride, auto column_stride, bool conjugated>
    __device__ __forceinline__ auto
    of(Matrices<T, stride, row_stride, column_stride, conjugated> all) const {
        all.data += first * stride;
        return all;
    }
};

// One member in shared memory: first the matrix, and then its factors. Rows never move. The one
// that is pivot k has its part of U at its start, and its part of L backwards from its end.
template <class S>
struct alignas(16) Slate {
    using T = typename S::T;
    static constexpr int order = S::order, pitch = S::pitch;
    struct alignas(16) Row {
        T entries[pitch];
    };

    Row rows[order];
    unsigned char row_of[order]; // by pivot

    __device__ __forceinline__ T factor(int row, int pivot, int column) const {
        return rows[row].entries[column < pivot ? pitch - 1 - column : column - pivot];
    }
    static __device__ __forceinline__ Slate &of(const Share<S> &share, int member) {
        static_assert(sizeof(Slate) <= S::slate_bytes && pitch >= order + S::steps - 1);
        return *shared_at<Slate>((share.warp * share.teams + member) * S::slate_bytes);
    }
};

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
__device__ __forceinline__ T largest_in_team(T value) {
    return across_team<lanes>(value, [](T a, T b) { return a > b ? a : b; });
}

template <int lanes, class T>
__device__ __forceinline__ T smallest_in_team(T value) {
    return across_team<lanes>(value, [](T a, T b) { return a < b ? a : b; });
}

// The warp reads its members along memory, with many loads in flight. A team without a member gets
// an identity.
template <class S, class A>
__device__ __forceinline__ void fill_slates(const Share<S> &share, A a) {
    using T = typename S::T;
    constexpr unsigned order = S::order, total = share.teams * order * order;
    constexpr unsigned rounds = (total + WARP - 1) / WARP;
    constexpr unsigned batches = (rounds + 15) / 16, batch = (rounds + batches - 1) / batches;
#pragma unroll 1
    for (unsigned start = 0; start < batches * batch * WARP; start += batch * WARP) {
        auto each = [&](auto visit) {
#pragma unroll
            for (unsigned i = 0; i < batch; i++) {
                unsigned at = start + i * WARP + share.thread;
                unsigned major = at / order % order, minor = at % order;
                if (total == batches * batch * WARP || at < total)
                    visit(i, at / (order * order), S::by_rows ? major : minor,
                          S::by_rows ? minor : major);
            }
        };
        T entries[batch];
        each([&](unsigned i, int member, int row, int column) {
            entries[i] = member < share.count ? a(member, row, column) : op_cast<T>(row == column);
        });
        each([&](unsigned i, int member, int row, int column) {
            Slate<S>::of(share, member).rows[row].entries[column] = entries[i];
        });
    }
    __syncwarp();
}

// Sizes are in the same order as these bits.
template <class R>
__device__ __forceinline__ unsigned long long size_bits(R size) {
    if constexpr (sizeof size == 8) {
        return __double_as_longlong(size) & (~0ULL >> 1);
    } else {
        unsigned bits;
        memcpy(&bits, &size, sizeof bits);
        return (unsigned long long)(bits & (~0U >> 1)) << 32;
    }
}

template <int lanes>
__device__ __noinline__ int first_of_largest(unsigned long long size, int position) {
    return smallest_in_team<lanes>(size == largest_in_team<lanes>(size) ? position : int(WARP));
}

// The rows of a lane. Each step drops the first column, so the loop over steps need not be unrolled
// to keep them in registers.
template <class S>
struct Elimination {
    using T = typename S::T;
    static constexpr int order = S::order, lanes = S::lanes, depth = (order + lanes - 1) / lanes;

    Slate<S> &slate;
    int lane;
    T rows[depth][order];
    int positions[depth]; // where LAPACK's swaps would have put them; -1 for no row

    // Whether all that this lane reads is finite. A definite matrix is its lower triangle.
    __device__ __forceinline__ bool load() {
        bool finite = true;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            int row = min(level * lanes + lane, order - 1);
            positions[level] = level * lanes + lane < order ? row : -1;
#pragma unroll
            for (int column = 0; column < order; column++) {
                T entry = slate.rows[row].entries[column];
                if (S::definite && column > row)
                    entry = op_conj(slate.rows[column].entries[row]);
                finite &= op_isfinite(entry);
                rows[level][column] = entry;
            }
        }
        __syncwarp();
        return finite;
    }

    // The position of the first of the largest. One word with the leading bits of the size decides
    // nearly always.
    __device__ __forceinline__ int find_pivot(int step) const {
        constexpr unsigned last = WARP - 1;
        unsigned keys[depth], best = 0;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            unsigned leading = size_bits(pivot_size(rows[level][0])) >> 32 | 1U << 31;
            keys[level] = positions[level] >= step ? (leading | last) - positions[level] : 0;
            best = max(best, keys[level]);
        }
        best = largest_in_team<lanes>(best);
        bool is_close = false;
#pragma unroll
        for (int level = 0; level < depth; level++)
            is_close |= (keys[level] ^ best) - 1 < last;
        if (!__any_sync(WHOLE_WARP, is_close))
            return last - (best & last);
        unsigned long long largest = 0;
        int first = WARP;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            unsigned long long size = size_bits(pivot_size(rows[level][0]));
            if (positions[level] >= step &&
                (size > largest || (size == largest && positions[level] < first))) {
                largest = size;
                first = positions[level];
            }
        }
        return first_of_largest<lanes>(largest, first);
    }

    // The row at `position` becomes a row of U.
    template <int width>
    __device__ __forceinline__ void publish(int step, int position) {
        int held = -1;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            bool is_pivot = positions[level] == position;
            held = is_pivot ? level : held;
            positions[level] = is_pivot ? step : positions[level] == step ? position : positions[level];
        }
        if (held >= 0) {
            slate.row_of[step] = held * lanes + lane;
#pragma unroll
            for (int column = 0; column < width; column++) {
                T entry = rows[0][column];
#pragma unroll
                for (int level = 1; level < depth; level++)
                    entry = held == level ? rows[level][column] : entry;
                slate.rows[held * lanes + lane].entries[column] =
                    S::definite && column == 0 ? op_cast<T>(op_real(entry)) : entry;
            }
        }
        __syncwarp();
    }

    // Rows that have been pivots take part too, and what becomes of them is never read.
    template <int width>
    __device__ __forceinline__ void eliminate(int step) {
        const T *upper = slate.rows[S::definite ? step : slate.row_of[step]].entries;
        Divisor<T> pivot;
        pivot.set(upper[0]);
        T factors[depth];
#pragma unroll
        for (int level = 0; level < depth; level++) {
            // The correction makes a quotient exact if it can be, so that equal rows leave zeros.
            T entry = rows[level][0], rough = entry * pivot.reciprocal;
            factors[level] =
                plus_product(rough, plus_product(entry, -rough, pivot.value), pivot.reciprocal);
            if (!pivot.is_ordinary)
                factors[level] = pivot.value == T{} ? entry : pivot.quotient(entry, pivot.value);
            if (positions[level] > step)
                slate.rows[level * lanes + lane].entries[S::pitch - 1 - step] = factors[level];
        }
#pragma unroll
        for (int column = 1; column < width; column++) {
            T above = upper[column];
#pragma unroll
            for (int level = 0; level < depth; level++)
                rows[level][column - 1] = plus_product(rows[level][column], -factors[level], above);
        }
    }

    // Tells `swapped` each step and the position of its pivot. S::steps steps share their code.
    template <int first = 0, class Swapped>
    __device__ __forceinline__ void run(Swapped swapped) {
        constexpr int width = order - first, end = width < S::steps ? order : first + S::steps;
#pragma unroll 1
        for (int step = first; step < end; step++) {
            int position = S::definite || width == 1 ? step : find_pivot(step);
            swapped(step, position);
            publish<width>(step, position);
            if constexpr (width > 1)
                eliminate<width>(step);
        }
        if constexpr (end < order)
            run<end>(swapped);
        else
            __syncwarp();
    }
};
