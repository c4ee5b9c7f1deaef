// Left-looking on tiles of 64 x 64. A thread block owns one tile of the unknowns. It subtracts the
// products of earlier tiles as they are published, substitutes with the diagonal tile, and
// publishes its own. Later tiles add up their products meanwhile, which is a look-ahead as deep as
// the GPU has room for. Blocks take their tiles from a counter, so those that one waits for have
// always started.
//
// A row of a Cholesky factor is the solution for that row of the matrix, with the conjugate of the
// factor above it. So a factorisation is the same solve, but for its diagonal tiles.
//
// A warp holds 16 right-hand sides as the rows of its fragments, and their unknowns as the columns,
// in 8 strips of 8. A solved strip is then already laid out as the left factor of a product.
#include "tile_solves.h"

#include "grid.h"
#include "tiles.cuh"

#include <cuda_pipeline_primitives.h>

namespace {

constexpr int TILE = SOLVE_TILE, THREADS = 128, STRIP = 8, STRIPS = TILE / STRIP, STAGES = 3;

template <class T>
using Wide = std::conditional_t<is_complex<T>, Complex<double>, double>;

// Terms of a product, for each of a tile's rows or columns. The padding avoids bank conflicts in
// reading fragments, and in writing along either axis.
template <class T>
struct Slab {
    static constexpr int terms = sizeof(T) > 8 ? 8 : 16, pitch = TILE + 32 / sizeof(T);
    T entries[terms * pitch];

    __device__ T &at(int index, int term) { return entries[term * pitch + term / 4 + index]; }
};

template <class T>
struct Shared {
    Slab<T> slabs[STAGES][2];
    T squares[STRIPS * (STRIPS + 1) / 2][STRIP][STRIP]; // the diagonal tile's lower triangle
    union {
        Divisor<Wide<T>> diagonal[TILE];
        Wide<T> corner[STRIP][STRIP]; // the next square to be factored
    };
    unsigned announced;

    __device__ auto &square(int down, int across) {
        return squares[down * (down + 1) / 2 + across];
    }
};

// Copies slabs asynchronously, with the lanes along the axis that is contiguous in memory.
template <class T>
struct SlabReader {
    static constexpr int terms = Slab<T>::terms;
    const T *first;
    int64_t index_stride, term_stride;
    int count;

    __device__ __forceinline__ void read(Slab<T> &slab, int64_t first_term) const {
        const T *from = first + first_term * term_stride;
        if (index_stride == 1 || index_stride == -1) {
            constexpr int together = THREADS / TILE;
            int index = threadIdx.x % TILE, term = threadIdx.x / TILE;
            from += min(index, count - 1) * index_stride + term * term_stride;
            T *to = &slab.at(index, term);
#pragma unroll
            for (int i = 0; i < terms; i += together, from += together * term_stride)
                __pipeline_memcpy_async(to + (&slab.at(0, i) - slab.entries), from, sizeof(T));
        } else {
            constexpr int together = THREADS / terms;
            int index = threadIdx.x / terms, term = threadIdx.x % terms;
            from += index * index_stride + term * term_stride;
#pragma unroll
            for (int i = 0; i < TILE; i += together, from += together * index_stride)
                if (index + i < count)
                    __pipeline_memcpy_async(&slab.at(index + i, term), from, sizeof(T));
        }
    }
};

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

template <class T>
struct Tile {
    using W = Wide<T>;
    const LowerSystems &solve;
    Shared<T> &shared;
    int64_t top, left; // the first unknown and the first right-hand side
    int unknowns, sides;
    // Entry i of a strip is of right-hand side `side(i)` and of unknown `2 * place + i % 2`.
    int group = threadIdx.x % WARP / 4, place = threadIdx.x % 4, first_side = 16 * warp_number();
    W strips[STRIPS][4];

    __device__ int side(int i) const { return first_side + i / 2 * 8 + group; }
    __device__ int unknown(int strip, int i) const { return strip * STRIP + 2 * place + i % 2; }
    __device__ T oriented(T entry) const { return solve.conjugated ? op_conj(entry) : entry; }

    __device__ __forceinline__ void load() {
        Strided<T> b(solve.b, 0);
#pragma unroll
        for (int at = 0; at < STRIPS * 4; at++)
            strips[at / 4][at % 4] = widened(b(top + min(unknown(at / 4, at % 4), unknowns - 1),
                                               left + min(side(at % 4), sides - 1)));
    }

    // Rows past the end, and a unit diagonal, are those of the identity.
    __device__ __forceinline__ void load_triangle() {
        Strided<T> a(solve.a, 0);
        int row = threadIdx.x % STRIP, column = threadIdx.x / STRIP;
        auto each_entry = [&](auto visit) {
#pragma unroll
            for (int down = 0; down < STRIPS; down++)
#pragma unroll
                for (int pair = 0; pair <= down / 2; pair++)
                    visit(down, pair, down * STRIP + row, 2 * pair * STRIP + column);
        };
        T entries[STRIPS][STRIPS / 2];
        each_entry([&](int down, int pair, int i, int j) {
            entries[down][pair] = j < i && i < unknowns ? a(top + i, top + j) : T{};
        });
        if (int i = threadIdx.x; i < TILE)
            shared.diagonal[i].set(i < unknowns && !solve.unit
                                       ? widened(oriented(a(top + i, top + i)))
                                       : op_cast<W>(1));
        each_entry([&](int down, int pair, int, int j) {
            if (j / STRIP <= down)
                shared.square(down, j / STRIP)[row][j % STRIP] = oriented(entries[down][pair]);
        });
        __syncthreads();
    }

    // For the terms of the tiles from `begin` to before `end`.
    __device__ __forceinline__ void subtract_products(int begin, int end) {
        constexpr int terms = Slab<T>::terms;
        Strided<T> a(solve.a, 0), b(solve.b, 0);
        SlabReader<T> known = {&b(0, left), b.column_stride, b.row_stride, sides};
        SlabReader<T> factors = {&a(top, 0), a.row_stride, a.column_stride, unknowns};
        int count = (end - begin) * (TILE / terms);
#pragma unroll 1
        for (int slab = 1 - STAGES; slab < count; slab++) {
            __pipeline_wait_prior(STAGES - 2);
            __syncthreads();
            if (int ahead = slab + STAGES - 1; ahead < count) {
                known.read(shared.slabs[ahead % STAGES][0], begin * TILE + ahead * terms);
                factors.read(shared.slabs[ahead % STAGES][1], begin * TILE + ahead * terms);
            }
            __pipeline_commit();
            if (slab < 0 || first_side >= sides)
                continue;
            Slab<T> *slabs = shared.slabs[slab % STAGES];
            const T *rows = &slabs[0].at(side(0), place), *columns = &slabs[1].at(group, place);
#pragma unroll
            for (int term = 0; term < terms; term += 4) {
                auto offset = &slabs->at(0, term) - slabs->entries;
                W upper = widened(rows[offset]), lower = widened(rows[offset + 8]);
#pragma unroll
                for (int strip = 0; strip < STRIPS; strip++)
                    subtract_fragments(strips[strip], upper, lower,
                                       widened(oriented(columns[offset + strip * STRIP])));
            }
        }
    }

    // The lanes that share a right-hand side take turns, with two unknowns each.
    __device__ __forceinline__ void substitute_strip(int strip, W (&x)[4]) {
        auto &square = shared.square(strip, strip);
        Divisor<W> first = shared.diagonal[unknown(strip, 0)];
        Divisor<W> second = shared.diagonal[unknown(strip, 1)];
        W between = widened(square[2 * place + 1][2 * place]);
        auto take_turns = [&](int turn, auto divide) {
#pragma unroll
            for (int half = 0; half < 4; half += 2) {
                W own[2] = {divide(first, x[half])};
                own[1] = divide(second, plus_product(x[half + 1], -between, own[0]));
                W solved[] = {from_lane(own[0], turn, 4), from_lane(own[1], turn, 4)};
#pragma unroll
                for (int i = 0; i < 2; i++) {
                    const T *row = &square[2 * place + i][2 * turn];
                    W rest = plus_product(x[half + i], -widened(row[0]), solved[0]);
                    rest = plus_product(rest, -widened(row[1]), solved[1]);
                    x[half + i] = place > turn ? rest : place == turn ? own[i] : x[half + i];
                }
            }
        };
        if (__any_sync(WHOLE_WARP, !first.is_ordinary || !second.is_ordinary)) {
#pragma unroll 1
            for (int turn = 0; turn < 4; turn++)
                take_turns(turn, [](const Divisor<W> &by, W value) { return by.divide(value); });
            return;
        }
#pragma unroll
        for (int turn = 0; turn < 4; turn++)
            take_turns(turn, [](const Divisor<W> &by, W value) { return value * by.reciprocal; });
    }

    // Every warp factors the square on the diagonal for itself, as a third row of each lane.
    // Returns the first column whose pivot is not positive, or STRIP.
    __device__ __forceinline__ int factor_strip(int strip, W (&x)[4]) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (side(i) / STRIP == strip)
                shared.corner[group][2 * place + i % 2] = x[i];
        __syncthreads();
        W corner[] = {shared.corner[group][2 * place], shared.corner[group][2 * place + 1]};
        W *rows[] = {corner, x, x + 2};
        int failed = STRIP;
#pragma unroll
        for (int k = 0; k < STRIP; k++) {
            double pivot = from_lane(op_real(corner[k % 2]), 4 * k + k / 2), reciprocal;
            W across[2], down[3];
#pragma unroll
            for (int i = 0; i < 2; i++)
                across[i] = op_conj(from_lane(corner[k % 2], 4 * (2 * place + i) + k / 2));
#pragma unroll
            for (int r = 0; r < 3; r++)
                down[r] = from_lane(rows[r][k % 2], k / 2, 4);
            failed = pivot > 0 ? failed : min(failed, k);
            double root = root_and_reciprocal(pivot, reciprocal);
#pragma unroll
            for (int r = 0; r < 3; r++) {
                W entry = times_real(down[r], reciprocal);
#pragma unroll
                for (int i = 0; i < 2; i++)
                    if (2 * place + i > k)
                        rows[r][i] =
                            plus_product(rows[r][i], -entry, times_real(across[i], reciprocal));
                if (r > 0 && place == k / 2)
                    rows[r][k % 2] =
                        side(2 * r - 2) == strip * STRIP + k ? op_cast<W>(root) : entry;
            }
        }
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (side(i) / STRIP > strip)
                shared.square(side(i) / STRIP, strip)[group][2 * place + i % 2] =
                    op_cast<T>(op_conj(x[i]));
        __syncthreads();
        return failed;
    }

    // Stores the first strip, subtracts it from the others, and moves those up, so that one short
    // loop serves for all the strips.
    __device__ __forceinline__ void retire_strip(int strip, bool is_diagonal) {
        Strided<T> b(solve.b, 0);
        W x[] = {strips[0][0], strips[0][1], strips[0][2], strips[0][3]};
#pragma unroll
        for (int later = 1; later < STRIPS; later++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                strips[later - 1][i] = strips[later][i];
        }
#pragma unroll
        for (int i = 0; i < 2; i++)
#pragma unroll
            for (int later = 1; later < STRIPS; later++) {
                T term = shared.square(min(strip + later, STRIPS - 1), strip)[group][2 * place + i];
                if (later < STRIPS / 2 || strip < STRIPS / 2)
                    subtract_fragments(strips[later - 1], x[i], x[i + 2], widened(term));
            }
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (int own = unknown(strip, i);
                own < unknowns && side(i) < sides && !(is_diagonal && own > side(i)))
                b(top + own, left + side(i)) = op_cast<T>(x[i]);
    }
};

// Returns how many tiles both counters have reached, once that is more than `seen`.
__device__ int wait_for_more(const unsigned *one, const unsigned *other, int seen,
                             unsigned &announced) {
    __syncthreads();
    if (threadIdx.x < WARP) {
        unsigned ready;
        do
            ready = smallest_in_team<2>(load_and_acquire(threadIdx.x % 2 ? one : other));
        while (__any_sync(WHOLE_WARP, int(ready) <= seen));
        if (threadIdx.x == 0)
            announced = ready;
    }
    __syncthreads();
    return int(announced);
}

// With `info`, it is a factorisation, and B is the transpose of A.
template <class T>
__global__ void __launch_bounds__(THREADS, is_complex<T> ? 2 : 3)
    solve_tiles(const __grid_constant__ LowerSystems solve, int32_t *info, int earlier) {
    Shared<T> &shared = *shared_at<Shared<T>>(0);
    auto *counters = static_cast<unsigned *>(solve.workspace);
    if (threadIdx.x == 0)
        shared.announced = atomicAdd(counters, 1);
    __syncthreads();
    unsigned bands = unsigned(pieces_of(solve.columns, TILE));
    int step = int(shared.announced / bands), band = int(shared.announced % bands);
    if (info && band < step)
        return;
    // For each band of right-hand sides, its finished tiles.
    unsigned *finished = counters + 1 + band;
    const unsigned *factored = info ? counters + 1 + step : finished;
    int64_t top = int64_t(step) * TILE, left = int64_t(band) * TILE;
    Tile<T> tile = {solve,
                    shared,
                    top,
                    left,
                    int(min(int64_t(TILE), solve.order - top)),
                    int(min(int64_t(TILE), solve.columns - left))};
    if (!info)
        tile.load_triangle();
    tile.load();
    for (int done = 0; done < step;) {
        int ready = min(step, wait_for_more(finished, factored, done, shared.announced));
        tile.subtract_products(done, ready);
        done = ready;
    }
    bool is_diagonal = info && band == step;
    if (info && !is_diagonal) {
        wait_for_more(factored, factored, step, shared.announced);
        tile.load_triangle();
    }
#pragma unroll 1
    for (int strip = 0; strip * STRIP < tile.unknowns; strip++) {
        if (is_diagonal) {
            int failed = tile.factor_strip(strip, tile.strips[0]), column = strip * STRIP + failed;
            if (threadIdx.x == 0 && failed < STRIP && column < tile.unknowns)
                atomicCAS(info, 0, earlier + int(top) + column + 1);
        } else {
            tile.substitute_strip(strip, tile.strips[0]);
        }
        tile.retire_strip(strip, is_diagonal);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        add_and_release(finished, 1);
}

cudaError_t launch(const LowerSystems &solve, int32_t *info, int earlier, cudaStream_t stream) {
    GRID_TRY(cudaMemsetAsync(solve.workspace, 0, tile_counter_bytes(solve.columns), stream));
    return with_element_type(solve.type, [&](auto zero) {
        using T = decltype(zero);
        GRID_TRY(cudaFuncSetAttribute(solve_tiles<T>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      sizeof(Shared<T>)));
        auto blocks = unsigned(pieces_of(solve.order, TILE) * pieces_of(solve.columns, TILE));
        solve_tiles<T><<<blocks, THREADS, sizeof(Shared<T>), stream>>>(solve, info, earlier);
        return cudaGetLastError();
    });
}

} // namespace

cudaError_t launch_tile_solve(const LowerSystems *solve, cudaStream_t stream) {
    return launch(*solve, nullptr, 0, stream);
}

cudaError_t launch_tile_cholesky(const TileCholesky *cholesky, cudaStream_t stream) {
    StridedMatrices a = cholesky->a, transposed = {a.data, 0, a.column_stride, a.row_stride};
    return launch({cholesky->type, a, transposed, 1, cholesky->columns, cholesky->rows, true, false,
                   cholesky->counters},
                  cholesky->info, int(cholesky->earlier), stream);
}
