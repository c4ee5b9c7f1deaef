// Factors a batch of matrices of up to 32 rows: by LU with partial pivoting or, if S::definite, as
// L D L' from the lower triangle, with D L' for U. A team has the rows of its member in registers.
//
// This is written for throughput: as few lanes as possible take a member, so that a warp factors
// several at once, and pivot rows pass through shared memory. bundle_factors.cuh is the form for
// latency. What the two share is in matrices.cuh and row_swaps.cuh.
#pragma once

#include "row_swaps.cuh"
#include "small_batch.cuh"

// One member in shared memory: first the matrix, and then its factors. Rows never move. The one
// that is pivot k has its part of U at its start, and its part of L backwards from its end.
template <class S>
struct alignas(16) SharedMatrix {
    using T = typename S::T;
    static constexpr int order = S::order, pitch = S::pitch;
    static_assert(pitch >= order + S::steps - 1);
    struct alignas(16) Row {
        T entries[pitch];
    };

    Row rows[order];
    unsigned char row_of[order], swaps[order]; // by pivot: its row, and where LAPACK finds it

    __device__ __forceinline__ const T *row(int pivot) const { return rows[row_of[pivot]].entries; }
    static __device__ __forceinline__ int place(int pivot, int column) {
        return column < pivot ? pitch - 1 - column : column - pivot;
    }
    __device__ __forceinline__ T factor(int row, int pivot, int column) const {
        return rows[row].entries[place(pivot, column)];
    }
    __device__ __forceinline__ auto pivots() const {
        return [this](int pivot) { return *row(pivot); };
    }
};

template <class S>
__device__ __forceinline__ SharedMatrix<S> &shared_matrix(const WarpBatch<S> &batch, int member) {
    return batch.template shared<SharedMatrix<S>>(member);
}

template <class S>
__device__ __forceinline__ void load_matrices(const WarpBatch<S> &batch, typename S::A a) {
    batch.template fetch<S::order, S::order>(
        a, [&](int member, int row, int column, typename S::T entry) {
            shared_matrix(batch, member).rows[row].entries[column] = entry;
        });
    __syncwarp();
}

template <int lanes>
__device__ __noinline__ int first_largest_in_team(unsigned long long size, int place) {
    return smallest_in_team<lanes>(size == largest_in_team<lanes>(size) ? place : int(WARP * WARP));
}

// The rows of a lane. Each step drops the first column, so the loop over steps need not be unrolled
// to keep them in registers.
template <class S>
struct Elimination {
    using T = typename S::T;
    static constexpr int order = S::order, lanes = S::lanes, depth = (order + lanes - 1) / lanes;

    SharedMatrix<S> &matrix;
    int lane;
    T rows[depth][order];
    int positions[depth]; // where LAPACK's swaps would have put them; -1 for no row

    // Gives the leading bits of the largest part of any element that this lane reads.
    __device__ __forceinline__ unsigned load() {
        unsigned largest = 0;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            int row = min(level * lanes + lane, order - 1);
            positions[level] = level * lanes + lane < order ? row : -1;
#pragma unroll
            for (int column = 0; column < order; column++) {
                rows[level][column] = matrix.rows[row].entries[column];
                if (!S::definite || column <= row)
                    largest = max(largest, leading_bits(rows[level][column]));
            }
        }
        __syncwarp();
        return largest;
    }

    // Orders rows by their positions, and tells which they are.
    __device__ __forceinline__ int place_of(int level) const {
        return positions[level] * WARP + level * lanes + lane;
    }

    // The place of the first of the largest. One word with the leading bits of the size decides
    // nearly always.
    __device__ __forceinline__ int find_pivot(int step) const {
        constexpr unsigned last = WARP * WARP - 1;
        unsigned keys[depth], best = 0;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            unsigned leading = size_bits(pivot_size(rows[level][0])) >> 32 | 1U << 31;
            keys[level] = positions[level] >= step ? (leading | last) - place_of(level) : 0;
            best = max(best, keys[level]);
        }
        best = largest_in_team<lanes>(best);
        bool is_close = false;
#pragma unroll
        for (int level = 0; level < depth; level++)
            is_close |= (keys[level] ^ best) - 1 < last;
        if (!__any_sync(WHOLE_WARP, is_close))
            return ~best & last;
        unsigned long long largest = 0;
        int first = last + 1;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            unsigned long long size = size_bits(pivot_size(rows[level][0]));
            if (positions[level] >= step &&
                (size > largest || (size == largest && place_of(level) < first))) {
                largest = size;
                first = place_of(level);
            }
        }
        return first_largest_in_team<lanes>(largest, first);
    }

    // The first column becomes a row of U, so the factors are each other's mirror to one rounding.
    __device__ __forceinline__ void publish_column(int step) {
        if (lane == 0)
            matrix.row_of[step] = step;
#pragma unroll
        for (int level = 0; level < depth; level++)
            if (positions[level] >= step)
                matrix.rows[step].entries[positions[level] - step] =
                    positions[level] == step ? op_cast<T>(op_real(rows[level][0]))
                                             : op_conj(rows[level][0]);
        __syncwarp();
    }

    // The row at `position` becomes a row of U.
    template <int width>
    __device__ __forceinline__ void publish_row(int step, int position) {
        int held = -1;
#pragma unroll
        for (int level = 0; level < depth; level++) {
            held = positions[level] == position ? level : held;
            positions[level] = after_swap(positions[level], position, step);
        }
        if (held >= 0) {
            matrix.row_of[step] = held * lanes + lane;
            matrix.swaps[step] = position;
#pragma unroll
            for (int column = 0; column < width; column++) {
                T entry = rows[0][column];
#pragma unroll
                for (int level = 1; level < depth; level++)
                    entry = held == level ? rows[level][column] : entry;
                matrix.rows[held * lanes + lane].entries[column] = entry;
            }
        }
        __syncwarp();
    }

    // Rows that have been pivots take part too, and what becomes of them is never read.
    template <int width>
    __device__ __forceinline__ void eliminate(int step, int pivot_row) {
        const T *upper = matrix.rows[pivot_row].entries;
        Divisor<T> pivot;
        pivot.set(upper[0]);
        T factors[depth];
#pragma unroll
        for (int level = 0; level < depth; level++) {
            factors[level] = multiplier(rows[level][0], pivot);
            if (positions[level] > step)
                matrix.rows[level * lanes + lane].entries[S::pitch - 1 - step] = factors[level];
        }
#pragma unroll
        for (int column = 1; column < width; column++) {
            T above = upper[column];
#pragma unroll
            for (int level = 0; level < depth; level++)
                rows[level][column - 1] = plus_product(rows[level][column], -factors[level], above);
        }
    }

    // S::steps steps share their code.
    template <int first>
    __device__ __forceinline__ void run_round() {
        constexpr int width = order - first, end = width < S::steps ? order : first + S::steps;
#pragma unroll 1
        for (int step = first; step < end; step++) {
            unsigned place = step * WARP + step;
            if constexpr (!S::definite && width > 1)
                place = find_pivot(step);
            if constexpr (S::definite)
                publish_column(step);
            else
                publish_row<width>(step, place / WARP);
            if constexpr (width > 1)
                eliminate<width>(step, place % WARP);
        }
    }

    template <int... rounds>
    __device__ __forceinline__ void run(Indices<rounds...>) {
        (run_round<rounds * S::steps>(), ...);
    }
};

// Turns the matrices in shared memory into their factors, and gives what Elimination::load does.
template <class S>
__device__ __forceinline__ unsigned factor_matrices(const WarpBatch<S> &batch) {
    Elimination<S> elimination = {shared_matrix(batch, batch.team), batch.lane};
    unsigned largest = elimination.load();
    elimination.run(Counting<(S::order + S::steps - 1) / S::steps>{});
    __syncwarp();
    return largest;
}
