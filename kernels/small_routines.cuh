// Routines of BLAS and LAPACK for batches of small matrices.
//
// They are written for throughput: each warp copies whole members to shared memory. The routines in
// bundle_*.cuh are for latency, and spread one member, which is on the chip already, over many
// threads.
#pragma once

#include "small_accuracy.cuh"
#include "small_pivots.cuh"

template <class S>
__device__ __forceinline__ void report(const WarpBatch<S> &batch, void *results, int value) {
    if (batch.lane == 0 && batch.member() >= 0)
        static_cast<int *>(results)[batch.member()] = value;
}

// In the order of the result's memory.
template <class S, class Visit>
__device__ __forceinline__ void each_entry(const WarpBatch<S> &batch, Visit visit) {
    constexpr unsigned order = S::order;
    constexpr bool by_rows = is_by_rows(typename S::X{});
#pragma unroll 4
    for (unsigned at = batch.thread; at < batch.count * order * order; at += WARP) {
        unsigned major = at / order % order, minor = at % order;
        visit(at / (order * order), by_rows ? major : minor, by_rows ? minor : major);
    }
}

template <class S>
__device__ __forceinline__ void store_lu(const WarpBatch<S> &batch, void *factors, void *swaps) {
    auto x = batch.template matrices<typename S::X>(factors);
    int *pivots = static_cast<int *>(swaps) + batch.first * S::order;
    for (int at = batch.thread; at < batch.count * S::order; at += WARP)
        pivots[at] = shared_matrix(batch, at / S::order).swaps[at % S::order] + 1;
    each_entry(batch, [&](int member, int row, int column) {
        const SharedMatrix<S> &matrix = shared_matrix(batch, member);
        x.at(member, row, column) = matrix.factor(matrix.row_of[row], row, column);
    });
}

// Row k of D L' becomes column k of the Cholesky factor.
template <bool clears_upper, class S>
__device__ __forceinline__ void store_cholesky(const WarpBatch<S> &batch, void *factors) {
    using T = typename S::T;
    auto x = batch.template matrices<typename S::X>(factors);
    __syncwarp();
    each_pivot<S>(batch, [&](int pivot) {
        T *entries = shared_matrix(batch, batch.team).rows[pivot].entries;
        typename S::Real reciprocal, root = root_and_reciprocal(op_real(entries[0]), reciprocal);
        entries[0] = op_cast<T>(root);
#pragma unroll
        for (int i = 1; i < S::order; i++)
            entries[i] = divided_by_ordinary(op_conj(entries[i]), root, reciprocal);
    });
    __syncwarp();
    each_entry(batch, [&](int member, int row, int column) {
        if (clears_upper || row >= column)
            x.at(member, row, column) =
                row >= column ? shared_matrix(batch, member).rows[column].entries[row - column]
                              : T{};
    });
}

template <class S>
__device__ __forceinline__ void factor_in_place(const WarpBatch<S> &batch, void *matrices,
                                                void *infos) {
    load_matrices(batch, batch.template matrices<typename S::A>(matrices));
    factor_matrices(batch);
    report(batch, infos, find_info<S>(batch, shared_matrix(batch, batch.team).pivots()));
}

template <class S>
__device__ __forceinline__ void small_getrf(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    factor_in_place(batch, launch.results[0], launch.results[2]);
    store_lu(batch, launch.results[0], launch.results[1]);
}

template <class S>
__device__ __forceinline__ void small_potrf(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    factor_in_place(batch, launch.results[0], launch.results[1]);
    store_cholesky<false>(batch, launch.results[0]);
}

template <class S>
__device__ __forceinline__ void small_factor(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    bool is_symmetric = true;
    unsigned largest = load_and_factor(
        batch, batch.template matrices<typename S::A>(launch.operands[0]), is_symmetric);
    auto pivots = shared_matrix(batch, batch.team).pivots();
    report(batch, launch.results[1], find_info<S>(batch, pivots));
    report(batch, launch.results[2], find_fault<S>(batch, pivots, is_symmetric, largest));
    if constexpr (S::definite)
        store_cholesky<true>(batch, launch.results[0]);
    else
        store_lu(batch, launch.results[0], launch.results[3]);
}

template <class S>
__device__ __forceinline__ void small_gedet(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    load_matrices(batch, batch.template matrices<typename S::A>(launch.operands[0]));
    unsigned largest = factor_matrices(batch);
    const SharedMatrix<S> &matrix = shared_matrix(batch, batch.team);
    report_determinant<S>(
        batch, matrix.pivots(), [&](int k) { return matrix.swaps[k]; }, largest, launch,
        batch.member());
}

template <class S>
__device__ __forceinline__ void small_permutation(const WarpBatch<S> &batch,
                                                  const SmallLaunch &launch) {
    const int *pivots = static_cast<const int *>(launch.operands[0]) + batch.first * S::order;
    int *rows = static_cast<int *>(launch.results[0]) + batch.first * S::order;
    for (int at = batch.thread; at < batch.count * S::order; at += WARP)
        rows[at] = row_before_swaps<S::order>(at % S::order, S::order, [&](int swap) {
            return min(max(pivots[at / S::order * S::order + swap], 0), S::order - 1);
        });
}

// B becomes alpha inv(A) B, for the lower triangle of A. A lane takes one column of B.
template <class S>
__device__ __forceinline__ void small_trsm(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    using T = typename S::T;
    auto b = batch.template matrices<typename S::X>(launch.results[0]);
    T alpha = scalar_of<S>(launch, 0);
    load_matrices(batch, batch.template matrices<typename S::A>(launch.operands[0]));
#pragma unroll 1
    for (int unit = batch.thread; unit < batch.count * S::columns; unit += WARP) {
        int member = unit / S::columns, column = unit % S::columns;
        T values[S::order];
#pragma unroll
        for (int row = 0; row < S::order; row++)
            values[row] =
                S::scales ? scaled(alpha, b(member, row, column)) : b(member, row, column);
#pragma unroll
        for (int row = 0; row < S::order; row++) {
            const T *entries = shared_matrix(batch, member).rows[row].entries;
#pragma unroll
            for (int left = 0; left < row; left++)
                values[row] = plus_product(values[row], entries[left], -values[left]);
            if constexpr (!S::unit)
                values[row] = over_pivot(values[row], entries[row]);
            b.at(member, row, column) = S::scales && alpha == T{} ? T{} : values[row];
        }
    }
}

// The factors of one product in shared memory. Odd pitches keep rows in different banks.
template <class S>
struct SharedFactors {
    typename S::T a[S::inner][S::rows | 1], b[S::inner][S::columns | 1];
};

// A lane takes a tile of C whose rows and columns interleave with its neighbours'.
template <class S>
__device__ __forceinline__ void small_gemm(const WarpBatch<S> &batch, const SmallLaunch &launch) {
    using T = typename S::T;
    constexpr int height = S::tile_rows, width = S::tile_columns;
    constexpr unsigned down = (S::rows + height - 1) / height,
                       across = (S::columns + width - 1) / width;
    auto c = batch.template matrices<typename S::C>(launch.results[0]);
    T alpha = scalar_of<S>(launch, 0), beta = scalar_of<S>(launch, 1);
    batch.template fetch<S::rows, S::inner>(
        batch.template matrices<typename S::A>(launch.operands[0]),
        [&](int member, int row, int term, T entry) {
            batch.template shared<SharedFactors<S>>(member).a[term][row] = entry;
        });
    batch.template fetch<S::inner, S::columns>(
        batch.template matrices<typename S::B>(launch.operands[1]),
        [&](int member, int term, int column, T entry) {
            batch.template shared<SharedFactors<S>>(member).b[term][column] = entry;
        });
    __syncwarp();
#pragma unroll 1
    for (unsigned unit = batch.thread; unit < batch.count * down * across; unit += WARP) {
        int member = unit / (down * across), top = unit % down, left = unit / down % across;
        const SharedFactors<S> &factors = batch.template shared<SharedFactors<S>>(member);
        T sums[height][width] = {};
#pragma unroll 8
        for (int term = 0; term < S::inner; term++)
#pragma unroll
            for (int i = 0; i < height * width; i++)
                sums[i % height][i / height] = plus_product(
                    sums[i % height][i / height],
                    factors.a[term][min(int(top + i % height * down), S::rows - 1)],
                    factors.b[term][min(int(left + i / height * across), S::columns - 1)]);
#pragma unroll
        for (int i = 0; i < height * width; i++) {
            int row = top + i % height * down, column = left + i / height * across;
            if (row >= S::rows || column >= S::columns)
                continue;
            store_product<S>(c.at(member, row, column), alpha, sums[i % height][i / height], beta);
        }
    }
}
