// Products and solves with a tile of 64 x 64 and 8 real columns, by one thread block.
#pragma once

#include "strips.h"

constexpr int COLUMNS = 8;

// A lane's part of a tile's 64 x 8 real numbers. Those of complex right-hand sides alternate.
struct alignas(16) Part {
    double entries[4];

    static __device__ int row(int i) { return 2 * STRIP * (threadIdx.x / WARP) + fragment_row(i); }

    // The workspace starts with every bit set, which is a NaN that is never published.
    __device__ bool has_arrived() const {
        bool all = true;
#pragma unroll
        for (double entry : entries)
            all &= __double2hiint(entry) != -1;
        return all;
    }
    __device__ void publish(Part *to) const {
        auto sent = [&](int i) {
            return __double2hiint(entries[i]) == -1 ? double(NAN) : entries[i];
        };
#pragma unroll
        for (int i = 0; i < 4; i += 2)
            asm volatile("st.relaxed.gpu.global.v2.f64 [%0], {%1, %2};" ::"l"(to->entries + i),
                         "d"(sent(i)), "d"(sent(i + 1)));
    }
    __device__ void fetch(const Part *from) {
#pragma unroll
        for (int i = 0; i < 4; i += 2)
            asm volatile("ld.relaxed.gpu.global.v2.f64 {%0, %1}, [%2];"
                         : "=d"(entries[i]), "=d"(entries[i + 1])
                         : "l"(from->entries + i));
    }
};

// The same in shared memory, padded against bank conflicts.
struct alignas(16) Columns {
    double entries[TILE][COLUMNS + 2];

    __device__ void store(const Part &part) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            entries[Part::row(i)][fragment_column(i)] = part.entries[i];
    }
    __device__ Part load() const {
        Part part;
#pragma unroll
        for (int i = 0; i < 4; i++)
            part.entries[i] = entries[Part::row(i)][fragment_column(i)];
        return part;
    }
    template <class W>
    __device__ W &at(int row, int side) {
        return reinterpret_cast<W *>(entries[row])[side];
    }
};

// Adds up `multiply(sums, others, top, bottom, row)` over a tile, whose entries `entry(strip, i)`
// gives as fragments have them. `row` is the one of `x` that they multiply, and `others` are the
// sums for imaginary parts.
template <class Entry, class Multiply>
__device__ __forceinline__ Part sum_over_tile(Entry entry, const Columns &x, Multiply multiply) {
    double sums[4][4] = {}; // four, so that no product waits for the one before
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++)
#pragma unroll
        for (int i = 0; i < 2; i++)
            multiply(sums[2 * i + (is_complex<decltype(entry(0, 0))> ? 0 : strip % 2)],
                     sums[2 * i + 1], widened(entry(strip, i)), widened(entry(strip, i + 2)),
                     x.entries[strip * STRIP + fragment_column(i)]);
    Part total;
#pragma unroll
    for (int i = 0; i < 4; i++)
        total.entries[i] = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
    return total;
}

template <class Entry>
__device__ __forceinline__ Part product(Entry entry, const Columns &x, bool conjugated = false) {
    int column = fragment_row(0);
    return sum_over_tile(
        entry, x,
        [&](auto &sums, [[maybe_unused]] auto &others, auto top, auto bottom, const double *row) {
            multiply_fragments(sums, op_real(top), op_real(bottom), row[column]);
            if constexpr (is_complex<decltype(top)>)
                multiply_fragments(others, top.im, bottom.im,
                                   column % 2 == conjugated ? -row[column ^ 1] : row[column ^ 1]);
        });
}

template <class Entry>
__device__ __forceinline__ Part product_of_sizes(Entry entry, const Columns &x) {
    int column = fragment_row(0);
    return sum_over_tile(entry, x,
                         [&](auto &sums, auto &, auto top, auto bottom, const double *row) {
                             double size = fabs(row[column]);
                             if constexpr (is_complex<decltype(top)>)
                                 multiply_fragments(sums, pivot_size(top), pivot_size(bottom),
                                                    size + fabs(row[column ^ 1]));
                             else
                                 multiply_fragments(sums, fabs(top), fabs(bottom), size);
                         });
}

template <class T>
struct DiagonalTile {
    using W = Wide<T>;
    static constexpr int width = COLUMNS * sizeof(double) / sizeof(W);
    static constexpr int ATTEMPTS = 3; // products with the inverse; all but the first refine
    static constexpr int FAR_FROM_OVERFLOW = 900; // an exponent
    static constexpr bool is_single = sizeof(RealOf<T>) == 4;
    TileTriangle<T> triangle;
    Columns known[2], rest;
    unsigned announced;
    LowerSquares<W> inverse; // last, since a single tile needs none

    // Only once the whole block has done with the other tiles' unknowns.
    __device__ Columns &unknowns() { return known[0]; }

    __device__ __forceinline__ void invert() {
        int first = 2 * STRIP * warp_number();
        Strips<T> strips;
        strips.each(
            [&](W &entry, int side, int unknown) { entry = op_cast<W>(first + side == unknown); });
        strips.solve(triangle, TILE, [&](W entry, int strip, int i) {
            if (int across = first / STRIP + i / 2; across <= strip)
                inverse(strip, across)[fragment_column(i)][fragment_row(0)] = entry;
        });
    }

    template <class V>
    static __device__ __forceinline__ auto entries_of(LowerSquares<V> &square) {
        return [&square, first = 2 * int(threadIdx.x / WARP)](int strip, int i) {
            return strip <= first + i / 2
                       ? square(first + i / 2, strip)[fragment_row(0)][fragment_column(i)]
                       : V{};
        };
    }

    // A product with the inverse leaves a residual of up to epsilon |D| |inv(D)| |B|. That matrix
    // must be small, as it is and with the rows scaled by their pivots.
    __device__ __forceinline__ bool is_well_conditioned() {
        constexpr double limit = is_single ? 0x1p16 : 8;
        Part weights;
        bool holds = true;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const Divisor<W> &pivot = triangle.diagonal[Part::row(i)];
            weights.entries[i] = threadIdx.x % 2 ? pivot_size(pivot.value) : 1;
            holds &= pivot.is_ordinary;
        }
        rest.store(weights);
        __syncthreads();
        unknowns().store(product_of_sizes(entries_of(inverse), rest));
        __syncthreads();
        Part bounds = product_of_sizes(entries_of(triangle.square), unknowns());
        // Each of the two products adds the parts of a complex weight.
#pragma unroll
        for (int i = 0; i < 4; i++)
            holds &= bounds.entries[i] <= (is_complex<T> ? 4 : 1) * limit * weights.entries[i];
        return __syncthreads_and(holds);
    }

    // Returns whether the unknowns stand, which they never do with NaN. Unless the tile is well
    // conditioned, every equation must hold to its own roundings.
    __device__ __forceinline__ bool solve_by_inverse(const Part &right, bool is_trusted, Part &x) {
        constexpr double tolerance = is_single ? 0x1p-26 : 0x1p-50;
        x = {};
        rest.store(right);
#pragma unroll
        for (double entry : right.entries)
            is_trusted &= exponent_of_leading_bits<double>(leading_bits(entry)) < FAR_FROM_OVERFLOW;
        if (__syncthreads_and(is_trusted)) {
            x = product(entries_of(inverse), rest);
            return true;
        }
#pragma unroll 1
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            Part change = product(entries_of(inverse), rest);
#pragma unroll
            for (int i = 0; i < 4; i++)
                x.entries[i] += change.entries[i];
            unknowns().store(x);
            __syncthreads();
            Part residual = product(entries_of(triangle.square), unknowns());
            Part terms = product_of_sizes(entries_of(triangle.square), unknowns());
            bool holds = true;
#pragma unroll
            for (int i = 0; i < 4; i++) {
                residual.entries[i] = right.entries[i] - residual.entries[i];
                holds &= fabs(residual.entries[i]) <= tolerance * terms.entries[i];
                holds &= isfinite(terms.entries[i]);
            }
            rest.store(residual);
            if (__syncthreads_and(holds))
                return true;
        }
        return false;
    }

    __device__ __forceinline__ Part substitute(const Part &right, int rows) {
        unknowns().store(right);
        __syncthreads();
        if (warp_number() == 0) {
            Strips<T> strips;
            strips.each([&](W &entry, int side, int unknown) {
                entry = side < width ? unknowns().template at<W>(unknown, side) : W{};
            });
            strips.solve(triangle, rows, [&](W entry, int strip, int i) {
                if (fragment_row(i) < width)
                    unknowns().template at<W>(strip * STRIP + fragment_column(i), fragment_row(i)) =
                        entry;
            });
        }
        __syncthreads();
        return unknowns().load();
    }
};
