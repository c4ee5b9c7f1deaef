// Products of matrices, summed in double precision on the tensor cores, in tiles. With sums of its
// own, each thread would load the factors so often that shared memory could not keep up.
#pragma once

#include "bundle_products.cuh"
#include "tiles.cuh"

constexpr int TILE_HEIGHT = 16, TILE_WIDTH = 8, TILE_DEPTH = 4, HALF_TILE = TILE_HEIGHT / 2;

// A lane's share of a tile: two sums in the upper half, then two in the lower.
template <class T>
struct TileSums {
    double sums[4];

    __device__ __forceinline__ void add(double upper, double lower, double b) {
        multiply_fragments(sums, upper, lower, b);
    }
    __device__ double operator[](int n) const { return sums[n]; }
};

template <>
struct TileSums<complex128_> {
    TileSums<double> re, im;

    __device__ __forceinline__ void add(complex128_ upper, complex128_ lower, complex128_ b) {
        re.add(upper.re, lower.re, b.re);
        im.add(upper.re, lower.re, b.im);
        re.add(-upper.im, -lower.im, b.im);
        im.add(upper.im, lower.im, b.re);
    }
    __device__ complex128_ operator[](int n) const { return {re[n], im[n]}; }
};

// A tile that overhangs the matrix repeats its last line.
template <int lines, int tile_lines>
__device__ __forceinline__ int line_within(int line) {
    return lines % tile_lines == 0 ? line : min(line, lines - 1);
}

// A lane's place in a unit of work, which is S::tile_columns tiles side by side.
template <class S>
struct TileUnit {
    static constexpr int tiles = S::tile_columns, width = tiles * TILE_WIDTH;
    static constexpr unsigned down = (S::rows + TILE_HEIGHT - 1) / TILE_HEIGHT;
    static constexpr unsigned across = (S::columns + width - 1) / width;
    static constexpr unsigned count = S::members * down * across;
    int member;
    unsigned line, place, row, left;

    __device__ __forceinline__ TileUnit(unsigned unit, unsigned lane)
        : member(S::members > 1 ? unit / (down * across) : 0), line(lane / TILE_DEPTH),
          place(lane % TILE_DEPTH), row(unit % down * TILE_HEIGHT + line),
          left(unit / down % across * width) {}

    // Of `parts` that take turns with the terms.
    template <int parts, class Work, class T>
    __device__ __forceinline__ void sum_part(const Work &work, int part,
                                             TileSums<T> (&sums)[tiles]) const {
        constexpr int turn = parts * TILE_DEPTH, whole = S::inner / turn * turn;
        auto add_term = [&](int term, bool exists) {
            auto a = [&](int at) {
                return exists ? work.a(member, line_within<S::rows, TILE_HEIGHT>(at), term) : T{};
            };
            auto b = [&](int at) {
                return exists ? work.b(member, term, line_within<S::columns, width>(at)) : T{};
            };
#pragma unroll
            for (int n = 0; n < tiles; n++)
                sums[n].add(a(row), a(row + HALF_TILE), b(left + n * TILE_WIDTH + line));
        };
        int own = part * TILE_DEPTH + place;
#pragma unroll(sizeof sums <= 64 ? 8 : 4)
        for (int first = 0; first < whole; first += turn)
            add_term(first + own, true);
        if (whole < S::inner)
            add_term(whole + own, whole + own < S::inner);
    }

    // The lane's nth sum.
    template <class Work>
    __device__ __forceinline__ void put(const Work &work, int n, typename Work::T sum) const {
        work.put(member, row + n / 2 % 2 * HALF_TILE, left + n / 4 * TILE_WIDTH + 2 * place + n % 2,
                 sum);
    }
};

// A warp takes a unit.
template <class C, class S, class A, class B, class R>
__device__ __forceinline__ void multiply_in_tiles(C warps, const ProductWork<S, A, B, R> &work) {
    using Unit = TileUnit<S>;
#pragma unroll 1
    for (unsigned number = warps.index; number < Unit::count; number += C::count) {
        Unit unit(number, warps.rank);
        TileSums<typename R::Value> sums[Unit::tiles] = {};
        unit.template sum_part<1>(work, 0, sums);
#pragma unroll
        for (int n = 0; n < 4 * Unit::tiles; n++)
            unit.put(work, n, sums[n / 4][n % 4]);
    }
}

// `parts` warps of a block share the terms of one real tile.
template <int parts, class C, class S, class A, class B, class R>
__device__ __forceinline__ void multiply_in_shared_tiles(C blocks, unsigned warp,
                                                         const ProductWork<S, A, B, R> &work) {
    using Unit = TileUnit<S>;
    using T = typename R::Value;
    constexpr unsigned teams = BLOCK / WARP / parts;
    double *scratch = shared_at<double>(0) + blocks.rank;
    int part = warp % parts;
#pragma unroll 1
    for (unsigned first = blocks.index * teams; first < Unit::count; first += C::count * teams) {
        bool has_unit = first + warp / parts < Unit::count;
        Unit unit(first + warp / parts, blocks.rank % WARP);
        TileSums<T> sums[1] = {};
        if (has_unit)
            unit.template sum_part<parts>(work, part, sums);
        EACH(n, 4) scratch[n * BLOCK] = sums[0][n];
        __syncthreads();
#pragma unroll 1
        for (int n = part; has_unit && n < 4; n += parts) {
            double sum = 0;
            EACH(other, parts) sum += scratch[n * int(BLOCK) + (other - part) * int(WARP)];
            unit.put(work, n, T(sum));
        }
        __syncthreads();
    }
}
