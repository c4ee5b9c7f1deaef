// Left-looking on tiles of 64 x 64. A thread block owns one tile of the unknowns. It subtracts the
// products of earlier tiles as they are published, substitutes with the diagonal tile, and
// publishes its own. Later tiles add up their products meanwhile, which is a look-ahead as deep as
// the GPU has room for. Blocks take their tiles from a counter, so those that one waits for have
// always started.
//
// A row of a Cholesky factor is the solution for that row of the matrix, with the conjugate of the
// factor above it. So a factorisation is the same solve, but for its diagonal tiles.
#include "tile_solves.h"

#include "grid.h"
#include "strips.h"

namespace {

static_assert(TILE == SOLVE_TILE);
constexpr int STAGES = 4;
// Up to so many bands of 64 right-hand sides or rows, the time goes on the chain from one step to
// the next rather than on products.
constexpr int FEW_SOLVED = 16, FEW_FACTORED = 96;

// Terms of a product, for each of a tile's rows or columns. The padding avoids bank conflicts in
// reading fragments, and in writing along either axis.
template <class T>
struct TermSlab {
    static constexpr int terms = sizeof(T) > 8 ? 8 : 16, pitch = TILE + (sizeof(T) == 4 ? 2 : 1);
    T entries[terms][pitch];
};

template <class T>
struct Shared {
    TermSlab<T> slabs[STAGES][2];
    TileTriangle<T> triangle;
    Wide<T> corner[STRIP][STRIP]; // the next square to be factored
    unsigned announced;
};

// Copies one slab after another asynchronously, with the lanes along the axis that is contiguous in
// memory. It has no branch, so that its instructions go between those of the products.
template <class T>
struct SlabReader {
    static constexpr int terms = TermSlab<T>::terms, copies = terms * TILE / TILE_THREADS;
    const T *from;
    int64_t from_step, slab_step;
    int to, to_step, present;

    __device__ SlabReader(const T *first, int64_t index_stride, int64_t term_stride, int count) {
        bool along_terms = term_stride == 1 || term_stride == -1;
        int index = along_terms ? threadIdx.x / terms : threadIdx.x % TILE;
        int term = along_terms ? threadIdx.x % terms : threadIdx.x / TILE;
        int step = TILE_THREADS / (along_terms ? terms : TILE);
        from = first + index * index_stride + term * term_stride;
        from_step = step * (along_terms ? index_stride : term_stride);
        slab_step = terms * term_stride - copies * from_step;
        to = term * TermSlab<T>::pitch + index;
        to_step = step * (along_terms ? 1 : TermSlab<T>::pitch);
        present = index >= count ? 0 : along_terms ? (count - index + step - 1) / step : copies;
    }

    // What is absent or not wanted is not read, and becomes zeros.
    __device__ __forceinline__ void copy(TermSlab<T> &slab, int i, bool is_wanted) {
        copy_async(&slab.entries[0][0] + to + i * to_step, from, is_wanted && i < present);
        from += from_step + (i == copies - 1 ? slab_step : 0);
    }
};

template <class T>
struct Tile : Strips<T> {
    using W = Wide<T>;
    using Strips<T>::strips;
    const LowerSystems &system;
    Shared<T> &shared;
    int64_t top, left; // the first unknown and the first right-hand side
    int unknowns, sides;
    int first_side = 2 * STRIP * warp_number();

    __device__ Strided<T> own_part() const {
        Strided<T> b(system.b, 0);
        b.data = &b(top, left);
        return b;
    }

    __device__ __forceinline__ void add_right_hand_sides() {
        Strided<T> b = own_part();
        this->each([&](W &entry, int side, int unknown) {
            entry =
                entry + widened(b(min(unknown, unknowns - 1), min(first_side + side, sides - 1)));
        });
    }

    // The operands of a step of four terms.
    struct Fragments {
        T known[2], factors[STRIPS];
    };

    __device__ __forceinline__ Fragments read_fragments(int slab, int step) const {
        TermSlab<T> *slabs = shared.slabs[slab % STAGES];
        int term = threadIdx.x % 4 * (TermSlab<T>::terms / 4) + step;
        Fragments read;
#pragma unroll
        for (int i = 0; i < 2; i++)
            read.known[i] = slabs[0].entries[term][first_side + fragment_row(2 * i)];
#pragma unroll
        for (int strip = 0; strip < STRIPS; strip++)
            read.factors[strip] = slabs[1].entries[term][strip * STRIP + fragment_row(0)];
        return read;
    }

    // For the terms of the tiles from `begin` to before `end`. A step's fragments are read during
    // the step before.
    __device__ __forceinline__ void subtract_products(int begin, int end) {
        constexpr int steps = TermSlab<T>::terms / 4, copies = SlabReader<T>::copies;
        Strided<T> a(system.a, 0), b(system.b, 0);
        SlabReader<T> known(&b(begin * TILE, left), b.column_stride, b.row_stride, sides);
        SlabReader<T> factors(&a(top, begin * TILE), a.row_stride, a.column_stride, unknowns);
        int count = (end - begin) * (TILE / TermSlab<T>::terms);
        auto copy = [&](int slab, int first, int last) {
#pragma unroll
            for (int i = first; i < last; i++) {
                known.copy(shared.slabs[slab % STAGES][0], i, slab < count);
                factors.copy(shared.slabs[slab % STAGES][1], i, slab < count);
            }
            if (last == copies)
                end_copy_group();
        };
#pragma unroll 1
        for (int slab = 0; slab < STAGES - 1; slab++)
            copy(slab, 0, copies);
        await_copies_but<STAGES - 2>();
        __syncthreads();
        Fragments next = read_fragments(0, 0);
#pragma unroll 1
        for (int slab = 0; slab < count; slab++)
#pragma unroll
            for (int step = 0; step < steps; step++) {
                Fragments now = next;
                if (step == steps - 1) {
                    await_copies_but<STAGES - 3>();
                    __syncthreads();
                }
                next = read_fragments(slab + (step + 1) / steps, (step + 1) % steps);
                copy(slab + STAGES - 1, step * copies / steps, (step + 1) * copies / steps);
#pragma unroll
                for (int strip = 0; strip < STRIPS; strip++) {
                    W factor = widened(now.factors[strip]);
                    subtract_fragments(strips[strip], widened(now.known[0]), widened(now.known[1]),
                                       system.conjugated ? op_conj(factor) : factor);
                }
            }
        await_copies_but<0>();
    }

    // Every warp factors the square on the diagonal for itself, as a third row of each lane. The
    // columns are divided by their roots only at the end. Returns the first whose pivot is not
    // positive, or STRIP.
    __device__ __forceinline__ int factor_strip(int strip) {
        W(&x)[4] = strips[0];
        int group = fragment_row(0), first_square = first_side / STRIP;
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (first_square + i / 2 == strip)
                shared.corner[group][fragment_column(i)] = x[i];
        __syncthreads();
        W corner[] = {shared.corner[group][fragment_column(0)],
                      shared.corner[group][fragment_column(1)]};
        W *rows[] = {corner, x, x + 2};
#pragma unroll
        for (int k = 0; k < STRIP - 1; k++) {
            double pivot = from_lane(op_real(corner[k % 2]), 4 * k + k / 2);
            double scale = pivot < 0x1p-768 ? 0x1p256 : pivot > 0x1p768 ? 0x1p-256 : 1;
            double reciprocal = reciprocal_of_ordinary(pivot * scale);
            W down[3];
#pragma unroll
            for (int r = 0; r < 3; r++)
                down[r] = from_lane(rows[r][k % 2], k / 2, 4);
#pragma unroll
            for (int i = 0; i < 2; i++) {
                W across = from_lane(corner[k % 2], 4 * fragment_column(i) + k / 2);
                across = times_real(times_real(op_conj(across), scale), reciprocal);
#pragma unroll
                for (int r = 0; r < 3; r++)
                    rows[r][i] = choose(fragment_column(i) > k,
                                        plus_product(rows[r][i], -down[r], across), rows[r][i]);
            }
        }
        unsigned failed = STRIP;
#pragma unroll
        for (int i = 0; i < 2; i++) {
            int column = fragment_column(i);
            double pivot = from_lane(op_real(corner[i]), 4 * column + column / 2), reciprocal;
            double root = root_and_reciprocal(pivot, reciprocal);
            failed = pivot > 0 ? failed : min(failed, column);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                W &entry = x[2 * half + i];
                entry = choose(first_square + half == strip && group == column, op_cast<W>(root),
                               times_real(entry, reciprocal));
                if (first_square + half > strip)
                    shared.triangle.square(first_square + half, strip)[group][column] =
                        op_cast<T>(op_conj(entry));
            }
        }
        __syncthreads();
        return failed;
    }
};

// Returns how many tiles both counters have reached, once that is more than `seen`.
__device__ int wait_for_more(const unsigned *one, const unsigned *other, int seen,
                             unsigned &announced) {
    __syncthreads();
    if (warp_number() == 0) {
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
__global__ void __launch_bounds__(TILE_THREADS)
    solve_tiles(const __grid_constant__ LowerSystems system, int32_t *info, int earlier) {
    Shared<T> &shared = *shared_at<Shared<T>>(0);
    auto *counters = static_cast<unsigned *>(system.workspace);
    if (threadIdx.x == 0)
        shared.announced = atomicAdd(counters, 1);
    __syncthreads();
    int bands = int(pieces_of(system.columns, TILE)), step = 0, band = int(shared.announced);
    for (; band >= bands; band -= bands - (info ? step : 0))
        step++;
    // For each band of right-hand sides, its finished tiles.
    unsigned *finished = counters + 1 + band;
    const unsigned *factored = info ? counters + 1 + step : finished;
    int64_t top = int64_t(step) * TILE, left = int64_t(band) * TILE;
    Tile<T> tile = {{},
                    system,
                    shared,
                    top,
                    left,
                    int(min(int64_t(TILE), system.order - top)),
                    int(min(int64_t(TILE), system.columns - left))};
    if (!info)
        shared.triangle.load(system, 0, top);
    // Small products keep more digits if they are added up first. The last is waited for anyway.
    for (int done = 0, ready = 0;; done = ready) {
        if (done == max(step - 1, 0))
            tile.add_right_hand_sides();
        if (done == step)
            break;
        ready =
            min(max(step - 1, done + 1), wait_for_more(finished, factored, done, shared.announced));
        tile.subtract_products(done, ready);
    }
    bool is_diagonal = info && band == step;
    Strided<T> b = tile.own_part();
    T *places[4];
#pragma unroll
    for (int i = 0; i < 4; i++)
        places[i] = &b(fragment_column(i), tile.first_side + fragment_row(i));
    int kept[2]; // unknowns of the lane's two right-hand sides
#pragma unroll
    for (int half = 0; half < 2; half++) {
        int side = tile.first_side + fragment_row(2 * half);
        kept[half] = side >= tile.sides ? 0 : is_diagonal ? side + 1 : tile.unknowns;
    }
    auto keep = [&](Wide<T> entry, int strip, int i) {
        if (strip * STRIP + fragment_column(i) < kept[i / 2])
            *places[i] = op_cast<T>(entry);
        places[i] += STRIP * b.row_stride;
    };
    if (is_diagonal) {
        int failed = TILE;
#pragma unroll 1
        for (int strip = 0; strip * STRIP < tile.unknowns; strip++) {
            int column = tile.factor_strip(strip);
            failed = column < STRIP ? min(failed, strip * STRIP + column) : failed;
            tile.retire(shared.triangle.square, strip, keep);
        }
        failed = smallest_in_team<4>(failed);
        if (threadIdx.x == 0 && failed < tile.unknowns)
            atomicCAS(info, 0, earlier + int(top) + failed + 1);
    } else {
        if (info) {
            wait_for_more(factored, factored, step, shared.announced);
            shared.triangle.load(system, 0, top);
        }
        tile.solve(shared.triangle, tile.unknowns, keep);
    }
    __syncthreads();
    if (threadIdx.x == 0)
        add_and_release(finished, 1);
}

cudaError_t launch(const LowerSystems &system, int32_t *info, int earlier, cudaStream_t stream) {
    GRID_TRY(cudaMemsetAsync(system.workspace, 0, tile_counter_bytes(system.columns), stream));
    int64_t steps = pieces_of(system.order, TILE), bands = pieces_of(system.columns, TILE);
    int64_t blocks = steps * bands - (info ? steps * (steps - 1) / 2 : 0);
    return with_element_type(system.type, [&](auto zero) {
        using T = decltype(zero);
        int most = 0;
        GRID_TRY(allow_all_shared_memory(solve_tiles<T>, &most));
        // With more than half of that, a block has its multiprocessor alone. Beside another's
        // products, the steps that everything waits for take three times as long.
        bool is_alone = bands <= (info ? FEW_FACTORED : FEW_SOLVED);
        size_t bytes = std::max<size_t>(sizeof(Shared<T>), is_alone ? most / 2 + 1024 : 0);
        solve_tiles<T><<<unsigned(blocks), TILE_THREADS, bytes, stream>>>(system, info, earlier);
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
