// Products and reductions of a sparse matrix, cut as the CsrTiling of src/ir/sparse.h says. M has
// that tiling's constants, the type T, the unsigned type Position of the starts, and:
//
//   Row            a RowProduct or a RowReduction
//   has_weights    whether it also gives the weighted sums
//   each           the elements in a pack, which is what a lane loads of X at once
//   packs          in a row of X
//   depth          the packs that a lane has of a panel
//   column_parts   0 if the result is stored by rows; else how many T make one of its elements
#pragma once

#include "accumulators.cuh"
#include "matrices.cuh"
#include "program_launch.h"

// This and RowReduction give the Sums that a lane keeps for a row, with `start` and `join`.
template <class M>
struct RowProduct {
    using T = typename M::T;
    struct alignas(sizeof(T) * M::each) Pack {
        T at[M::each];
    };
    struct Sums {
        Pack packs[M::depth];

        __device__ void start() { *this = {}; }
        __device__ void join(const Sums &other) {
#pragma unroll
            for (int i = 0; i < M::depth * M::each; i++) {
                T &sum = packs[i / M::each].at[i % M::each];
                sum = op_add(sum, other.packs[i / M::each].at[i % M::each]);
            }
        }
    };
    static constexpr unsigned panel_packs = M::across * M::depth;
    unsigned first_pack;

    __device__ explicit RowProduct(unsigned panel)
        : first_pack(panel * panel_packs + threadIdx.x % M::across) {}

    __device__ bool has(int n) const {
        return M::packs % panel_packs == 0 || first_pack + n * M::across < M::packs;
    }
    __device__ Sums load(const void *matrix, unsigned long long row) const {
        const Pack *own = static_cast<const Pack *>(matrix) + row * M::packs + first_pack;
        Sums sums;
#pragma unroll
        for (int n = 0; n < M::depth; n++)
            sums.packs[n] = has(n) ? own[n * M::across] : Pack{};
        return sums;
    }
    __device__ void store_by_columns(T *matrix, unsigned long long row, long long rows,
                                     const Sums &sums) const {
        constexpr unsigned parts = M::column_parts;
#pragma unroll
        for (int i = 0; i < M::depth * M::each; i++) {
            unsigned at = (first_pack + i / M::each * M::across) * M::each + i % M::each;
            if (has(i / M::each))
                matrix[(at / parts * rows + row) * parts + at % parts] =
                    sums.packs[i / M::each].at[i % M::each];
        }
    }
    __device__ void store(void *matrix, unsigned long long row, long long rows, const Sums &sums,
                          bool) const {
        if constexpr (M::column_parts > 0)
            return store_by_columns(static_cast<T *>(matrix), row, rows, sums);
        Pack *own = static_cast<Pack *>(matrix) + row * M::packs + first_pack;
#pragma unroll
        for (int n = 0; n < M::depth; n++)
            if (has(n))
                own[n * M::across] = sums.packs[n];
    }

    // Adds the entries from `first` on in steps, up to M::unroll of them and at least one.
    template <int step, class Position>
    __device__ void add(Sums &sums, const CsrLaunch &a, Position first, Position end) const {
        unsigned indices[M::unroll];
        T values[M::unroll];
        Sums x[M::unroll];
        auto exists = [&](int n) { return n == 0 || first + n * step < end; };
#pragma unroll
        for (int n = 0; n < M::unroll; n++) {
            indices[n] = exists(n) ? (a.indices + first)[n * step] : 0;
            values[n] = exists(n) ? (static_cast<const T *>(a.values) + first)[n * step] : T{};
        }
#pragma unroll
        for (int n = 0; n < M::unroll; n++)
            x[n] = exists(n) ? load(a.x, indices[n]) : Sums{};
#pragma unroll
        for (int n = 0; n < M::unroll; n++)
#pragma unroll
            for (int i = 0; i < M::depth * M::each; i++) {
                T &sum = sums.packs[i / M::each].at[i % M::each];
                sum = plus_product(sum, values[n], x[n].packs[i / M::each].at[i % M::each]);
            }
    }
};

template <class M, class Accumulator>
struct RowReduction {
    using T = typename M::T;
    using Sums = Accumulator;

    __device__ explicit RowReduction(unsigned) {}

    __device__ Sums load(const void *vector, unsigned row) const {
        Sums sums;
        sums.start();
        sums.add(static_cast<const T *>(vector)[row], 0);
        return sums;
    }
    __device__ void store(void *vector, unsigned row, long long, const Sums &sums,
                          bool is_empty) const {
        static_cast<T *>(vector)[row] = is_empty ? T{} : sums.result(0);
    }

    template <int step, class Position>
    __device__ void add(Sums &sums, const CsrLaunch &a, Position first, Position end) const {
        T values[M::unroll];
#pragma unroll
        for (int n = 0; n < M::unroll; n++)
            values[n] = static_cast<const T *>(a.values)[min(first + n * step, end - 1)];
#pragma unroll
        for (int n = 0; n < M::unroll; n++)
            if (first + n * step < end)
                sums.add(values[n], 0);
    }
};

template <class M>
__device__ __forceinline__ typename M::Position row_start(const CsrLaunch &a, unsigned row) {
    auto starts = static_cast<const typename M::Position *>(a.starts);
    return starts[row] - starts[0];
}

template <int across, int along, class Sums>
__device__ __forceinline__ Sums join_along(Sums sums) {
#pragma unroll
    for (int distance = across * along / 2; distance >= across; distance /= 2)
        sums.join(from_lane(sums, threadIdx.x % WARP ^ distance));
    return sums;
}

template <class M, int along, class Position>
__device__ __forceinline__ auto sum_entries(const CsrLaunch &a, const typename M::Row &work,
                                            Position first, Position end) {
    typename M::Row::Sums sums;
    sums.start();
#pragma unroll 1
    for (first += threadIdx.x / M::across % along; first < end; first += along * M::unroll)
        work.template add<along>(sums, a, first, end);
    return join_along<M::across, along>(sums);
}

// The work of a warp. A balanced piece may begin and end within a row, and finishes the rows before
// `end_row`. Any other has whole rows, and needs no range of entries.
template <class Position>
struct Piece {
    unsigned number, first_row, end_row;
    Position first, end;
};

// The path through the entries and the ends of rows is cut into equal lengths, as in Merrill and
// Garland, "Merge-based parallel sparse matrix-vector multiplication" (2016). Each half of the warp
// searches for one end of the piece.
template <class M, class Position = typename M::Position>
__device__ __forceinline__ Piece<Position> find_balanced_piece(const CsrLaunch &a,
                                                               unsigned number) {
    constexpr unsigned HALF = WARP / 2;
    unsigned side = threadIdx.x % WARP / HALF, probe = threadIdx.x % HALF + 1, low = 0;
    Position steps =
        min((number + side) * a.piece_length, a.rows + (long long)row_start<M>(a, a.rows));
    for (unsigned span = a.rows + 1; span > 1;) {
        span = (span + HALF - 1) / HALF;
        unsigned row = low + probe * span;
        bool is_before = row <= a.rows && row_start<M>(a, row) + row <= steps;
        low += span * __popc(__ballot_sync(WHOLE_WARP, is_before) >> side * HALF & 0xFFFF);
    }
    Position entry = steps - low;
    return {number, from_lane(low, 0), from_lane(low, HALF), from_lane(entry, 0),
            from_lane(entry, HALF)};
}

// Each team takes a row at a time, but a long row would keep the other teams waiting, so the whole
// warp takes those.
template <class M, class Position>
__device__ __forceinline__ void do_piece(const CsrLaunch &a, Piece<Position> piece,
                                         unsigned panel) {
    constexpr unsigned team = M::across * M::along, teams = WARP / team;
    typename M::Row work(panel);
    unsigned lane = threadIdx.x % WARP;
    unsigned end_row = min(piece.end_row + M::is_balanced, unsigned(a.rows));
    typename M::T weight = {};
    double weighted_sum = 0;
#pragma unroll 1
    for (unsigned top = piece.first_row; top < end_row; top += teams) {
        unsigned row = top + lane / team;
        Position first = row_start<M>(a, min(row, end_row));
        Position end = row_start<M>(a, min(row + 1, end_row));
        bool is_empty = first == end, stores = row < end_row && lane % team < M::across;
        if (M::has_weights && stores)
            weight = static_cast<const typename M::T *>(a.weights)[row];
        if constexpr (M::is_balanced) {
            first = min(max(first, piece.first), piece.end);
            end = min(end, piece.end);
        }
        bool is_long = M::long_row > 0 && end - first > M::long_row;
        auto sums = sum_entries<M, M::along>(a, work, first, is_long ? first : end);
        if constexpr (M::long_row > 0) {
            for (unsigned left = __ballot_sync(WHOLE_WARP, is_long && lane % team == 0); left;
                 left &= left - 1) {
                unsigned owner = __ffs(left) - 1;
                auto total = sum_entries<M, WARP / M::across>(a, work, from_lane(first, owner),
                                                              from_lane(end, owner));
                sums = lane / team == owner / team ? total : sums;
            }
        }
        bool is_open = M::is_balanced && row == piece.end_row;
        if (stores)
            work.store(is_open ? a.open_sums : a.result, is_open ? piece.number : row, a.rows, sums,
                       is_empty);
        if constexpr (M::has_weights)
            weighted_sum += stores ? weight * sums.packs[0].at[0] : 0;
    }
    if constexpr (M::has_weights) {
        weighted_sum = sum_in_team<WARP>(weighted_sum);
        if (lane == 0)
            static_cast<typename M::T *>(a.weighted_sums)[piece.number] = weighted_sum;
    }
}

template <class M>
__device__ __forceinline__ void do_whole_rows(const CsrLaunch &a, unsigned number, unsigned panel) {
    unsigned first = number * unsigned(a.piece_length);
    unsigned end = min(first + unsigned(a.piece_length), unsigned(a.rows));
    do_piece<M>(a, Piece<typename M::Position>{number, first, end}, panel);
}

// The blocks go through all the pieces of one panel first, whose part of X may then stay in the
// cache.
template <class M>
struct WarpPlace {
    unsigned panel, number;

    __device__ explicit WarpPlace(const CsrLaunch &a) {
        unsigned blocks = (unsigned(a.pieces) + CSR_WARPS - 1) / CSR_WARPS;
        panel = M::panels > 1 ? blockIdx.x / blocks : 0;
        number = (blockIdx.x - panel * blocks) * CSR_WARPS + warp_number();
    }
};

template <class M>
__device__ __forceinline__ void csr_run(const CsrLaunch &a) {
    WarpPlace<M> place(a);
    await_earlier_kernels();
    if (place.number >= a.pieces)
        return;
    if constexpr (M::is_balanced) {
        auto piece = find_balanced_piece<M>(a, place.number);
        if (place.panel == 0 && threadIdx.x % WARP == 0)
            a.open_rows[place.number] = piece.end_row;
        do_piece<M>(a, piece, place.panel);
    } else {
        do_whole_rows<M>(a, place.number, place.panel);
    }
}

// The warp of the first piece that left a row open adds what all those pieces have for it.
template <class M>
__device__ __forceinline__ void csr_finish(const CsrLaunch &a) {
    constexpr unsigned along = WARP / M::across, batch = 8;
    WarpPlace<M> place(a);
    await_earlier_kernels();
    if (place.number >= a.pieces)
        return;
    unsigned row = a.open_rows[place.number], lane = threadIdx.x % WARP;
    if (row == a.rows || (place.number > 0 && a.open_rows[place.number - 1] == row))
        return;
    unsigned end = (row_start<M>(a, row + 1) + row) / typename M::Position(a.piece_length);
    typename M::Row work(place.panel);
    typename M::Row::Sums sums, terms[batch];
    sums.start();
#pragma unroll 1
    for (unsigned at = place.number + lane / M::across; at < end; at += batch * along) {
#pragma unroll
        for (unsigned n = 0; n < batch; n++)
            terms[n] = work.load(a.open_sums, min(at + n * along, end - 1));
#pragma unroll
        for (unsigned n = 0; n < batch; n++)
            if (at + n * along < end)
                sums.join(terms[n]);
    }
    sums = join_along<M::across, along>(sums);
    if (lane < M::across) {
        sums.join(work.load(a.result, row));
        work.store(a.result, row, a.rows, sums, false);
    }
}

// As a stage of a bundle, whose tiling is not balanced.
template <class M, class C>
__device__ __forceinline__ void csr_in_bundle(C group, const CsrLaunch &a) {
    constexpr unsigned warps = C::size / WARP;
    unsigned pieces = a.pieces;
    unsigned first = (unsigned long long)pieces * M::panels * group.index / C::count;
    unsigned end = (unsigned long long)pieces * M::panels * (group.index + 1) / C::count;
#pragma unroll 1
    for (unsigned at = first + warp_number(); at < end; at += warps)
        do_whole_rows<M>(a, at % pieces, M::panels > 1 ? at / pieces : 0);
}
