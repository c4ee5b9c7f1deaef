// Each thread block takes whole tiles of the result while there are enough for all. The inner axes
// of the remaining tiles are then laid end to end and shared out evenly (Stream-K, Osama and others
// 2023), and a second kernel adds their parts in a fixed order.
#include "stream_k_product.h"

#include "grid.h"
#include "tiles.cuh"

#include <cuda_pipeline_primitives.h>

constexpr int TILE = 128, DEPTH = 32, STAGES = 3, THREADS = 256;
// One instruction multiplies 16 x PIECE by PIECE x 8. The warps are 2 down and 4 across, so each
// has one such fragment in every block of 32 x 32.
constexpr int PIECE = 4, PIECES = DEPTH / PIECE, BLOCK = 32, BLOCKS = TILE / BLOCK;
// Four elements of padding spread a fragment over the banks.
constexpr int STAGE_ELEMENTS = TILE * (DEPTH + 4);
constexpr int SHARED_BYTES = 2 * STAGES * STAGE_ELEMENTS * sizeof(double);
// Tiles that run together cover so many rows of tiles, and so share their factors in the L2 cache.
constexpr int BAND = 12;

struct TileSchedule {
    int down, across;  // tiles
    int whole, shared; // those that one block does, and those after them
    int steps;         // along the inner axis of one
    int share;         // of the steps of the shared tiles, for each block
};

struct Corner {
    int64_t row, column;
};

static __host__ __device__ bool has_lower_tiles(const StreamKProduct &product) {
    return product.part != PRODUCT_WHOLE || product.is_symmetric;
}

static __device__ Corner corner_of(const StreamKProduct &product, const TileSchedule &schedule,
                                   int tile) {
    if (has_lower_tiles(product)) {
        auto row = int64_t((sqrt(8.0 * tile + 1) - 1) / 2);
        return {row * TILE, (tile - row * (row + 1) / 2) * TILE};
    }
    int first = tile / (BAND * schedule.across) * BAND, height = min(BAND, schedule.down - first);
    int within = tile - first * schedule.across;
    return {int64_t(first + within % height) * TILE, int64_t(within / height) * TILE};
}

// A tile of the result, or of its transpose, which is how an upper triangle is stored.
struct ResultTile {
    double *corner;
    int64_t row_stride, column_stride;
    int rows, columns;
    int least_gap; // by which the row of an element exceeds its column

    __device__ ResultTile(const StreamKProduct &product, Corner at, bool is_upper)
        : row_stride(is_upper ? product.leading : 1), column_stride(is_upper ? 1 : product.leading),
          rows(int(min(product.left.count - at.row, int64_t(TILE)))),
          columns(int(min(product.right.count - at.column, int64_t(TILE)))),
          least_gap(has_lower_tiles(product) && at.row == at.column
                        ? is_upper && product.is_symmetric
                        : -TILE) {
        corner = product.result + at.row * row_stride + at.column * column_stride;
    }
    __device__ bool has(int row, int column) const {
        return (row < rows) & (column < columns) & (row - column >= least_gap);
    }
    __device__ double &operator()(int row, int column) const {
        return corner[row * row_stride + column * column_stride];
    }
};

struct Coefficients {
    double alpha, beta;

    __device__ double combine(double sum, double old) const {
        return fma(beta, old, alpha == 0 ? 0 : alpha * sum);
    }
};

static __device__ Coefficients scalars_of(const StreamKProduct &product) {
    return {product.computed[0] ? *product.computed[0] : product.scalars[0],
            product.computed[1] ? *product.computed[1] : product.scalars[1]};
}

// One factor's part of a tile, on its way through shared memory.
template <bool is_along>
struct FactorLoader {
    static constexpr int NEAR = is_along ? DEPTH : TILE, FAR_STEP = THREADS / NEAR;
    const double *source;
    int64_t leading;
    int lines;

    __device__ FactorLoader(const DoubleLines &all, int64_t line, int64_t place)
        : leading(all.leading), lines(int(min(all.count - line, int64_t(TILE)))) {
        source = all.data + (is_along ? place : line) + threadIdx.x % NEAR +
                 ((is_along ? line : place) + threadIdx.x / NEAR) * leading;
    }
    static __device__ int offset(int line, int place) {
        return is_along ? line * (NEAR + 4) + place : place * (NEAR + 4) + line;
    }
    // One piece of a step that has so many places. What lies outside becomes zeros.
    __device__ __forceinline__ void fetch(double *stage, int places, int piece) {
        constexpr int count = TILE * DEPTH / THREADS / PIECES;
        int near = threadIdx.x % NEAR, far = threadIdx.x / NEAR;
        int far_left = near < (is_along ? places : lines) ? (is_along ? lines : places) - far : 0;
        auto target = unsigned(__cvta_generic_to_shared(stage + far * (NEAR + 4) + near));
#if __CUDA_ARCH__ >= 800
#pragma unroll
        for (int i = piece * count; i < (piece + 1) * count; i++)
            asm volatile("cp.async.ca.shared.global [%1], [%0], 8, %2; add.u64 %0, %0, %3;"
                         : "+l"(source)
                         : "r"(target + unsigned(i * FAR_STEP * (NEAR + 4) * sizeof(double))),
                           "r"(i * FAR_STEP < far_left ? 8 : 0),
                           "l"(FAR_STEP * leading * sizeof(double)));
#else
        (void)count, (void)far_left, (void)target;
#endif
        if (is_along && piece == PIECES - 1)
            source += DEPTH - TILE * leading;
    }
};

struct Fragments {
    double left[BLOCKS][2], right[BLOCKS];
};

// Where a thread's sums are in the tile.
static __device__ int own_row(int down, int element) {
    return down * BLOCK + threadIdx.x / 32 % 2 * 16 + element / 2 * 8 + threadIdx.x % 32 / 4;
}

static __device__ int own_column(int across, int element) {
    return across * BLOCK + threadIdx.x / 64 * 8 + threadIdx.x % 4 * 2 + element % 2;
}

using Sums = double[BLOCKS][BLOCKS][4];

// Of the whole tile, or of the lower triangle of so many blocks. Skipping an instruction by a
// condition would take as long as running it.
template <bool left_along, bool right_along, int triangle>
static __device__ __forceinline__ void sum_steps(const StreamKProduct &product, Corner corner,
                                                 int first, int steps, Sums &sums) {
    extern __shared__ double stages[];
    constexpr int used = triangle > 0 ? triangle : BLOCKS;
    int64_t start = int64_t(first) * DEPTH;
    FactorLoader<left_along> left(product.left, corner.row, start);
    FactorLoader<right_along> right(product.right, corner.column, start);
    int last_places = int(min(product.inner - start - int64_t(steps - 1) * DEPTH, int64_t(DEPTH)));
    auto stage_of = [](int step) { return step % STAGES * 2 * STAGE_ELEMENTS; };
    auto fetch = [&](int step, int piece) {
        int places = step < steps - 1 ? DEPTH : step < steps ? last_places : 0;
        left.fetch(stages + stage_of(step), places, piece);
        if (triangle == 0)
            right.fetch(stages + stage_of(step) + STAGE_ELEMENTS, places, piece);
        if (piece == PIECES - 1)
            __pipeline_commit();
    };
    int line = threadIdx.x % 32 / 4, place = threadIdx.x % 4;
    const double *own_left = stages + left.offset(threadIdx.x / 32 % 2 * 16 + line, place);
    const double *own_right = stages + (triangle == 0 ? STAGE_ELEMENTS : 0) +
                              right.offset(threadIdx.x / 64 * 8 + line, place);
    auto load = [&](int step, int piece) {
        if (piece == 0) {
            __pipeline_wait_prior(STAGES - 2);
            __syncthreads();
        }
        Fragments fragments;
#pragma unroll
        for (int block = 0; block < used; block++) {
            fragments.right[block] =
                own_right[stage_of(step) + right.offset(block * BLOCK, piece * PIECE)];
#pragma unroll
            for (int i = 0; i < 2; i++)
                fragments.left[block][i] =
                    own_left[stage_of(step) + left.offset(block * BLOCK + i * 8, piece * PIECE)];
        }
        return fragments;
    };
    __syncthreads();
#pragma unroll
    for (int i = 0; i < (STAGES - 1) * PIECES; i++)
        fetch(i / PIECES, i % PIECES);
    // Fragments are loaded a piece ahead, so that a step's barrier is hidden too.
    Fragments next = load(0, 0);
    for (int step = 0; step < steps; step++) {
#pragma unroll
        for (int piece = 0; piece < PIECES; piece++) {
            Fragments now = next;
#pragma unroll
            for (int down = 0; down < used; down++) {
#pragma unroll
                for (int across = 0; across <= (triangle > 0 ? down : BLOCKS - 1); across++)
                    multiply_fragments(sums[down][across], now.left[down][0], now.left[down][1],
                                       now.right[across]);
                if (down == 0) {
                    fetch(step + STAGES - 1, piece);
                    next = load(step + (piece + 1) / PIECES, (piece + 1) % PIECES);
                }
            }
        }
    }
    __pipeline_wait_prior(0);
}

static __device__ __forceinline__ void store(const ResultTile &target, Coefficients scalars,
                                             const Sums &sums) {
#pragma unroll
    for (int across = 0; across < BLOCKS; across++) {
        double old[BLOCKS * 4] = {};
        if (scalars.beta != 0)
#pragma unroll
            for (int i = 0; i < BLOCKS * 4; i++)
                if (target.has(own_row(i / 4, i % 4), own_column(across, i % 4)))
                    old[i] = target(own_row(i / 4, i % 4), own_column(across, i % 4));
#pragma unroll
        for (int i = 0; i < BLOCKS * 4; i++) {
            double value = scalars.combine(sums[i / 4][across][i % 4], old[i]);
            if (target.has(own_row(i / 4, i % 4), own_column(across, i % 4)))
                target(own_row(i / 4, i % 4), own_column(across, i % 4)) = value;
        }
    }
}

// A block's share begins in one tile, and may end in the next.
static __device__ double *partial_tile(const StreamKProduct &product, const TileSchedule &schedule,
                                       int block, int tile) {
    int slot = 2 * block + (tile > int64_t(block) * schedule.share / schedule.steps);
    return product.partials + int64_t(slot) * TILE * TILE;
}

template <bool left_along, bool right_along>
static __global__ void __launch_bounds__(THREADS, 1)
    multiply(StreamKProduct product, TileSchedule schedule) {
    int64_t position = int64_t(blockIdx.x) * schedule.share;
    int64_t end = min(position + schedule.share, int64_t(schedule.shared) * schedule.steps);
    for (int next = blockIdx.x; next < schedule.whole || position < end; next += gridDim.x) {
        bool is_whole = next < schedule.whole;
        int tile = is_whole ? next : schedule.whole + int(position / schedule.steps);
        int first = is_whole ? 0 : int(position % schedule.steps);
        int steps =
            is_whole ? schedule.steps : int(min(int64_t(schedule.steps - first), end - position));
        position += is_whole ? 0 : steps;
        Corner corner = corner_of(product, schedule, tile);
        bool is_triangle = product.part != PRODUCT_WHOLE && corner.row == corner.column;
        int64_t rows = product.left.count - corner.row;
        Sums sums = {};
        if (left_along != right_along || !is_triangle)
            sum_steps<left_along, right_along, 0>(product, corner, first, steps, sums);
        else if (rows > 3 * BLOCK)
            sum_steps<left_along, right_along, 4>(product, corner, first, steps, sums);
        else if (rows > 2 * BLOCK)
            sum_steps<left_along, right_along, 3>(product, corner, first, steps, sums);
        else
            sum_steps<left_along, right_along, 2>(product, corner, first, steps, sums);
#pragma unroll 1
        for (int side = 0; side <= (is_whole && product.is_symmetric); side++) {
            ResultTile target(product, corner, side || product.part == PRODUCT_UPPER);
            if (!is_whole) {
                target.corner = partial_tile(product, schedule, blockIdx.x, tile - schedule.whole);
                target.row_stride = 1;
                target.column_stride = TILE;
            }
            store(target, is_whole ? scalars_of(product) : Coefficients{1, 0}, sums);
        }
    }
}

static __global__ void __launch_bounds__(TILE)
    add_partials(StreamKProduct product, TileSchedule schedule) {
    int tile = blockIdx.y;
    ResultTile target(product, corner_of(product, schedule, schedule.whole + tile),
                      blockIdx.z || product.part == PRODUCT_UPPER);
    if (!target.has(threadIdx.x, blockIdx.x))
        return;
    int64_t start = int64_t(tile) * schedule.steps;
    int first = int(start / schedule.share),
        last = int((start + schedule.steps - 1) / schedule.share);
    int element = threadIdx.x + blockIdx.x * TILE;
    double sum = partial_tile(product, schedule, first, tile)[element];
#pragma unroll 32
    for (int block = first + 1; block <= last; block++)
        sum += product.partials[int64_t(2 * block) * TILE * TILE + element];
    Coefficients scalars = scalars_of(product);
    double &result = target(threadIdx.x, blockIdx.x);
    result = scalars.combine(sum, scalars.beta == 0 ? 0 : result);
}

static TileSchedule schedule_of(const StreamKProduct &product) {
    // Sharing costs about as much as so many steps.
    constexpr int SHARING_STEPS = 96 / DEPTH;
    TileSchedule schedule = {};
    schedule.down = int(pieces_of(product.left.count, TILE));
    schedule.across = int(pieces_of(product.right.count, TILE));
    schedule.steps = int(pieces_of(product.inner, DEPTH));
    int tiles = !has_lower_tiles(product) ? schedule.down * schedule.across
                                          : schedule.down * (schedule.down + 1) / 2;
    int remaining = tiles % product.blocks;
    schedule.share = int(pieces_of(int64_t(remaining) * schedule.steps, product.blocks));
    schedule.shared = schedule.share + SHARING_STEPS < schedule.steps ? remaining : 0;
    schedule.whole = tiles - schedule.shared;
    return schedule;
}

cudaError_t launch_stream_k_product(const StreamKProduct *product, cudaStream_t stream) {
    auto kernel = product->left.is_along
                      ? (product->right.is_along ? multiply<true, true> : multiply<true, false>)
                      : (product->right.is_along ? multiply<false, true> : multiply<false, false>);
    GRID_TRY(
        cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES));
    TileSchedule schedule = schedule_of(*product);
    GRID_LAUNCH(kernel<<<product->blocks, THREADS, SHARED_BYTES, stream>>>(*product, schedule));
    if (schedule.shared > 0)
        GRID_LAUNCH(add_partials<<<dim3(TILE, schedule.shared, 1 + product->is_symmetric), TILE, 0,
                                   stream>>>(*product, schedule));
    return cudaSuccess;
}
