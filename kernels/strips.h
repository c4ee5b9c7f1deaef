// Substitution with a triangle of 64 x 64, in double precision, by one warp for 16 right-hand
// sides.
//
// The warp holds the right-hand sides as the rows of the tensor cores' fragments, and their
// unknowns as the columns, in 8 strips of 8. A solved strip is then already laid out as the left
// factor of the product that subtracts it from the others.
#pragma once

#include "shared_memory.h"
#include "strided.h"
#include "tiles.cuh"

#include <type_traits>

constexpr int TILE = 64, STRIP = 8, STRIPS = TILE / STRIP, TILE_THREADS = 128;

template <class T>
using Wide = std::conditional_t<is_complex<T>, Complex<double>, double>;

// Of a fragment's four entries, entry i is in row `fragment_row(i)` and column
// `fragment_column(i)`.
__device__ __forceinline__ int fragment_row(int i) {
    return i / 2 * STRIP + threadIdx.x % WARP / 4;
}

__device__ __forceinline__ int fragment_column(int i) {
    return 2 * (threadIdx.x % 4) + i % 2;
}

__device__ __forceinline__ void subtract_fragments(double (&sums)[4], double top, double bottom,
                                                   double term) {
    multiply_fragments(sums, -top, -bottom, term);
}

__device__ __forceinline__ void subtract_fragments(Complex<double> (&sums)[4], Complex<double> top,
                                                   Complex<double> bottom, Complex<double> term) {
    double re[] = {sums[0].re, sums[1].re, sums[2].re, sums[3].re};
    double im[] = {sums[0].im, sums[1].im, sums[2].im, sums[3].im};
    subtract_fragments(re, top.re, bottom.re, term.re);
    subtract_fragments(im, top.re, bottom.re, term.im);
    multiply_fragments(re, top.im, bottom.im, term.im);
    subtract_fragments(im, top.im, bottom.im, term.re);
#pragma unroll
    for (int i = 0; i < 4; i++)
        sums[i] = {re[i], im[i]};
}

// Both values are computed beforehand. A plain condition may become a branch, at which a warp
// waits.
__device__ __forceinline__ double choose(bool condition, double chosen, double otherwise) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.f64 %0, %1, %0, p; }"
        : "+d"(otherwise)
        : "d"(chosen), "r"(int(condition)));
    return otherwise;
}

__device__ __forceinline__ Complex<double> choose(bool condition, Complex<double> chosen,
                                                  Complex<double> otherwise) {
    return {choose(condition, chosen.re, otherwise.re), choose(condition, chosen.im, otherwise.im)};
}

// The squares of 8 x 8 on and below a tile's diagonal.
template <class T>
struct alignas(16) LowerSquares {
    T squares[STRIPS * (STRIPS + 1) / 2][STRIP][STRIP];

    __device__ auto &operator()(int down, int across) {
        return squares[down * (down + 1) / 2 + across];
    }
};

template <class T>
struct TileTriangle {
    LowerSquares<T> square;
    Divisor<Wide<T>> diagonal[TILE];

    // By the whole block, which then waits for it. Rows past the end, and a unit diagonal, are
    // those of the identity.
    __device__ __forceinline__ void load(const LowerSystems &systems, int64_t member, int64_t top) {
        Strided<T> a(systems.a, member);
        a.data = &a(top, top);
        int rows = int(min(int64_t(TILE), systems.order - top));
        auto oriented = [&](T entry) { return systems.conjugated ? op_conj(entry) : entry; };
        // The threads cover two squares at a time, one above the other.
        int row = threadIdx.x % (2 * STRIP), column = threadIdx.x / (2 * STRIP);
        auto each_pair = [&](auto visit) {
#pragma unroll
            for (int down = 0; down < STRIPS; down += 2)
#pragma unroll
                for (int across = 0; across <= down + 1; across++)
                    visit(down, across);
        };
        int own = threadIdx.x % TILE;
        T pivot = own < rows && !systems.unit ? a(own, own) : op_cast<T>(1);
        T entries[STRIPS / 2][STRIPS];
        const T *from = nullptr;
        each_pair([&](int down, int across) {
            from = across == 0 ? &a(down * STRIP + row, column) : from + STRIP * a.column_stride;
            int below = across < down ? 1 : (down - across) * STRIP + row - column;
            entries[down / 2][across] =
                down * STRIP + row < rows && below >= systems.unit ? *from : op_cast<T>(below == 0);
        });
        if (threadIdx.x < TILE)
            diagonal[own].set(widened(oriented(pivot)));
        each_pair([&](int down, int across) {
            if (across <= down || row >= STRIP)
                (&square(down + row / STRIP, 0))[across][row % STRIP][column] =
                    oriented(entries[down / 2][across]);
        });
        __syncthreads();
    }
};

template <class T>
struct Strips {
    using W = Wide<T>;
    W strips[STRIPS][4];

    // Calls `visit` with each entry, its right-hand side within the warp, and its unknown.
    template <class Visit>
    __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
        for (int at = 0; at < STRIPS * 4; at++)
            visit(strips[at / 4][at % 4], fragment_row(at % 4),
                  at / 4 * STRIP + fragment_column(at));
    }

    // The four lanes that share a right-hand side take turns, with two unknowns each. A lane's
    // entries stay as they were at its turn, so the last turn gives every lane its own unknowns.
    template <int unrolled, class Divide>
    __device__ __forceinline__ void take_turns(const T (*rows)[STRIP], Divide divide) {
        W(&x)[4] = strips[0], own[4];
        W between = widened(rows[1][fragment_column(0)]);
        auto solve_own = [&] {
#pragma unroll
            for (int i = 0; i < 4; i += 2) {
                own[i] = divide(0, x[i]);
                own[i + 1] = divide(1, plus_product(x[i + 1], -between, own[i]));
            }
        };
#pragma unroll unrolled
        for (int turn = 0; turn < 3; turn++) {
            solve_own();
#pragma unroll
            for (int i = 0; i < 4; i++)
                own[i] = from_lane(own[i], turn, 4);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const T *row = &rows[i % 2][2 * turn];
                W rest = plus_product(x[i], -widened(row[0]), own[i / 2 * 2]);
                rest = plus_product(rest, -widened(row[1]), own[i / 2 * 2 + 1]);
                x[i] = choose(int(threadIdx.x % 4) > turn, rest, x[i]);
            }
        }
        solve_own();
#pragma unroll
        for (int i = 0; i < 4; i++)
            x[i] = own[i];
    }

    // Solves the first strip, which is that one of the triangle.
    __device__ __forceinline__ void substitute(TileTriangle<T> &triangle, int strip) {
        const T(*rows)[STRIP] = &triangle.square(strip, strip)[fragment_column(0)];
        const Divisor<W> *by = &triangle.diagonal[strip * STRIP + fragment_column(0)];
        W reciprocals[] = {by[0].reciprocal, by[1].reciprocal};
        if (__all_sync(WHOLE_WARP, by[0].is_ordinary & by[1].is_ordinary))
            take_turns<3>(rows, [&](int i, W value) { return value * reciprocals[i]; });
        else
            take_turns<1>(rows, [&](int i, W value) { return by[i].divide(value); });
    }

    // Subtracts the first strip from the others and moves those up, so that one short loop serves
    // for all the strips. `keep` gets each of its entries, the strip, and the entry's number.
    template <class Keep>
    __device__ __forceinline__ void retire(LowerSquares<T> &square, int strip, Keep keep) {
        W x[] = {strips[0][0], strips[0][1], strips[0][2], strips[0][3]};
#pragma unroll
        for (int i = 0; i < 4; i++)
            keep(x[i], strip, i);
        auto subtract = [&](int begin, int end) {
#pragma unroll
            for (int at = 4 * begin; at < 4 * end; at++)
                strips[at / 4][at % 4] = strips[at / 4 + 1][at % 4];
#pragma unroll
            for (int i = 0; i < 2; i++)
#pragma unroll
                for (int later = begin; later < end; later++) {
                    auto &factors = square(min(strip + 1 + later, STRIPS - 1), strip);
                    subtract_fragments(strips[later], x[i], x[i + 2],
                                       widened(factors[fragment_row(0)][fragment_column(i)]));
                }
        };
        if (strip < STRIPS / 2)
            subtract(0, STRIPS - 1);
        else
            subtract(0, STRIPS / 2 - 1);
    }

    template <class Keep>
    __device__ __forceinline__ void solve(TileTriangle<T> &triangle, int unknowns, Keep keep) {
#pragma unroll 1
        for (int strip = 0; strip * STRIP < unknowns; strip++) {
            substitute(triangle, strip);
            retire(triangle.square, strip, keep);
        }
    }
};
