// Blocked forward substitution without a barrier over the grid. A thread block owns 64 rows and up
// to 4 right-hand sides. It subtracts each tile to the left of the diagonal as soon as that tile's
// unknowns are published, solves with its diagonal tile, and publishes its own.
//
// Blocks take their rows from a counter, so those that one waits for have always started. The time
// goes on the chain from one block to the next, which two things shorten. An unknown is its own
// flag, so it arrives in one trip through the cache. And each block inverts its diagonal tile while
// it waits; a product with the inverse stands if its residual is as small as a substitution's.
#include "substitution.h"

#include "grid.h"
#include "matrices.cuh"

constexpr int TILE = 64, THREADS = 512, MAX_WIDTH = 4;
// From so many systems on, there is a warp's work for every part of a GPU.
constexpr int MANY_SYSTEMS = 512, BATCH_THREADS = 256, LOADS_AHEAD = 8;
constexpr int FEW_BLOCKS = 200;
// Threads that share a row of a tile, and the entries of each. They are ROWS_PER_WARP lanes apart.
constexpr int SHARERS = THREADS / TILE, SHARE = TILE / SHARERS, ROWS_PER_WARP = WARP / SHARERS;
// Products with the inverse, of which all but the first refine, and the epsilons that they may miss
// an equation by, relative to its terms.
constexpr int ATTEMPTS = 3, RESIDUAL_EPSILONS = 2;

// The workspace starts with every bit set, which is a NaN that is never published.
template <class T>
struct Published {
    using Word = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;
    static constexpr int count = sizeof(T) / sizeof(Word);
    Word words[count];

    __device__ void write(T value) volatile {
        Word own[count];
        memcpy(own, &value, sizeof value);
        for (int i = 0; i < count; i++)
            words[i] = own[i] == ~Word{} ? own[i] - 1 : own[i];
    }
    __device__ Published read() const volatile {
        Published seen;
        for (int i = 0; i < count; i++)
            seen.words[i] = words[i];
        return seen;
    }
    __device__ bool has_arrived() const {
        return words[0] != ~Word{} && words[count - 1] != ~Word{};
    }
};

// The lower triangle of a diagonal tile, column after column.
__device__ static int packed(int row, int column) {
    return column * TILE - column * (column + 1) / 2 + row;
}

// One warp solves for one right-hand side, with rows `lane` and `lane + WARP`. A step has no
// branch, so that the loads of later ones fill its waits.
template <class T, class Divide>
__device__ __forceinline__ static void solve_diagonal(const T *triangle, int rows, int lane, T *x,
                                                      Divide divide) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (half * int(WARP) >= rows)
            break;
        int own = half * WARP + lane;
#pragma unroll
        for (int step = 0; step < int(WARP); step++) {
            int column = half * WARP + step;
            T solved = from_lane(divide(half, x[half]), step);
            T updated = plus_product(x[half], -triangle[packed(max(own, column), column)], solved);
            x[half] = lane > step ? updated : x[half];
            if (half == 0)
                x[1] = plus_product(x[1], -triangle[packed(own + WARP, column)], solved);
        }
        x[half] = divide(half, x[half]);
    }
}

// For a diagonal whose reciprocals are out of range.
template <class T>
__device__ __noinline__ static void solve_by_dividing(const T *triangle, int rows, int lane, T *x) {
#pragma unroll 1
    for (int column = 0; column < rows; column++) {
        T solved = x[column] / triangle[packed(column, column)];
        __syncwarp();
        for (int row = column + lane; row < rows; row += WARP)
            x[row] = row == column ? solved
                                   : plus_product(x[row], -triangle[packed(row, column)], solved);
        __syncwarp();
    }
}

// By one warp, for the right-hand side in `x`.
template <class T>
__device__ __forceinline__ static void substitute_tile(const T *triangle, int rows, bool unit,
                                                       T *x) {
    int lane = threadIdx.x % WARP;
    Divisor<T> diagonal[2];
#pragma unroll
    for (int half = 0; half < 2; half++)
        diagonal[half].set(triangle[packed(half * WARP + lane, half * WARP + lane)]);
    if (__any_sync(WHOLE_WARP, !diagonal[0].is_ordinary || !diagonal[1].is_ordinary))
        return solve_by_dividing(triangle, rows, lane, x);
    T own[] = {x[lane], x[lane + WARP]};
    solve_diagonal(triangle, rows, lane, own, [&](int half, T value) {
        return unit ? value : value * diagonal[half].reciprocal;
    });
    x[lane] = own[0];
    x[lane + WARP] = own[1];
}

// A thread's entries of one row of a tile.
template <class T>
struct RowShare {
    T entries[SHARE];

    static __device__ int row() {
        return threadIdx.x / WARP * ROWS_PER_WARP + threadIdx.x % ROWS_PER_WARP;
    }
    static __device__ int column(int i) { return i * SHARERS + threadIdx.x % WARP / ROWS_PER_WARP; }

    template <class V>
    static __device__ __forceinline__ V sum_over_row(V part) {
#pragma unroll
        for (unsigned apart = ROWS_PER_WARP; apart < WARP; apart *= 2)
            part = part + from_lane(part, threadIdx.x % WARP ^ apart);
        return part;
    }

    __device__ __forceinline__ T times(const T *x) const {
        T parts[2] = {};
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            parts[i % 2] = plus_product(parts[i % 2], entries[i], x[column(i)]);
        return parts[0] + parts[1];
    }

    // The row of the inverse solves x L = e, from its last entry to its first.
    __device__ __forceinline__ void invert(const T *triangle, const T *reciprocals) {
        int last_row = (warp_number() + 1) * ROWS_PER_WARP - 1;
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            entries[i] = op_cast<T>(column(i) == row());
#pragma unroll
        for (int i = SHARE - 1; i >= 0; i--)
#pragma unroll 1
            for (int k = min(last_row, (i + 1) * SHARERS - 1); k >= i * SHARERS; k--) {
                T solved = from_lane(entries[i] * reciprocals[k],
                                     k % SHARERS * ROWS_PER_WARP + threadIdx.x % ROWS_PER_WARP);
#pragma unroll
                for (int j = i; j >= 0; j--) {
                    T updated =
                        plus_product(entries[j], -triangle[packed(k, min(k, column(j)))], solved);
                    entries[j] = j < i || column(j) < k ? updated
                                 : column(j) == k       ? solved
                                                        : entries[j];
                }
            }
    }
};

// Solves for `right` into `x`, and returns whether every equation holds to its own roundings. That
// is false for NaN. `rest` starts as a copy of `right`.
template <class T, int width>
__device__ __forceinline__ static bool solve_by_inverse(const RowShare<T> &inverse,
                                                        const T *triangle, const T (&right)[width],
                                                        T (*rest)[TILE], T (*x)[TILE]) {
    using Share = RowShare<T>;
    using Real = decltype(op_real(T{}));
    constexpr Real tolerance = RESIDUAL_EPSILONS * (sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52);
    int row = Share::row();
    Share lower;
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        lower.entries[i] = Share::column(i) <= row ? triangle[packed(row, Share::column(i))] : T{};
    T solved[width] = {};
#pragma unroll 1
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
#pragma unroll
        for (int n = 0; n < width; n++)
            solved[n] = solved[n] + Share::sum_over_row(inverse.times(rest[n]));
#pragma unroll
        for (int n = 0; n < width; n++)
            if (Share::column(0) == 0)
                x[n][row] = solved[n];
        __syncthreads();
        bool holds = true;
        T residuals[width];
#pragma unroll
        for (int n = 0; n < width; n++) {
            Real terms = 0;
#pragma unroll
            for (int i = 0; i < SHARE; i++)
                terms =
                    fma(pivot_size(lower.entries[i]), pivot_size(x[n][Share::column(i)]), terms);
            residuals[n] = right[n] - Share::sum_over_row(lower.times(x[n]));
            terms = Share::sum_over_row(terms);
            holds &= pivot_size(residuals[n]) <= tolerance * terms && isfinite(terms);
        }
#pragma unroll
        for (int n = 0; n < width; n++)
            if (Share::column(0) == 0)
                rest[n][row] = residuals[n];
        if (__syncthreads_and(holds))
            return true;
    }
    return false;
}

template <class T, int width>
__global__ static void __launch_bounds__(THREADS) substitute(LowerSystems launch) {
    using Share = RowShare<T>;
    constexpr int ahead = sizeof(T) > 8 ? 1 : 2; // tiles on their way to the registers
    __shared__ T triangle[TILE * (TILE + 1) / 2], reciprocals[TILE];
    __shared__ T known[2][width][TILE], rest[width][TILE], unknowns[width][TILE];
    __shared__ unsigned announced;
    int thread = threadIdx.x, row = Share::row();
    auto *counter = static_cast<unsigned *>(launch.workspace);
    if (thread == 0)
        announced = launch.order <= TILE ? blockIdx.x : atomicAdd(counter, 1) + 1;
    __syncthreads();
    unsigned groups = unsigned(launch.columns + width - 1) / width;
    unsigned systems = unsigned(launch.members) * groups, system = announced % systems;
    int tile = announced / systems, first_column = system % groups * width;
    int columns = min(width, int(launch.columns) - first_column);
    int64_t top = int64_t(tile) * TILE;
    int rows = int(min(int64_t(TILE), launch.order - top));
    Strided<T> a(launch.a, system / groups), b(launch.b, system / groups);
    int64_t own_row = top + min(row, rows - 1);
    auto load = [&](Share &share, int left) {
#pragma unroll
        for (int i = 0; i < SHARE; i++)
            share.entries[i] = a(own_row, min(int64_t(left) * TILE + Share::column(i), own_row));
    };
    auto oriented = [&](T entry) { return launch.conjugated ? op_conj(entry) : entry; };
    // The first threads each carry one unknown of every tile.
    bool carries = thread < columns * TILE;
    auto published = [&](int of_tile) -> volatile Published<T> & {
        return static_cast<Published<T> *>(
            launch.workspace)[1 + (int64_t(of_tile) * systems + system) * width * TILE + thread];
    };

    Share inverse, coming[ahead];
    load(inverse, tile);
    T sums[width], lost[width] = {};
#pragma unroll
    for (int n = 0; n < width; n++)
        sums[n] = Share::column(0) == 0 && n < columns ? b(own_row, first_column + n) : T{};
#pragma unroll
    for (int i = 0; i < ahead; i++)
        if (i < tile)
            load(coming[i], i);
            // Rows past the end, and a unit diagonal, are those of the identity.
#pragma unroll
    for (int i = 0; i < SHARE; i++)
        if (int column = Share::column(i); column <= row)
            triangle[packed(row, column)] = row < rows && !(launch.unit && column == row)
                                                ? oriented(inverse.entries[i])
                                                : op_cast<T>(column == row);
    __syncthreads();
    if (tile > 0) {
        if (thread < TILE) {
            Divisor<T> diagonal;
            diagonal.set(triangle[packed(thread, thread)]);
            reciprocals[thread] = diagonal.reciprocal;
        }
        __syncthreads();
        inverse.invert(triangle, reciprocals);
    }

    Published<T> seen = {};
    if (carries && tile > 0)
        seen = published(0).read();
    for (int first = 0; first < tile; first += ahead)
#pragma unroll
        for (int i = 0; i < ahead; i++) {
            int left = first + i;
            if (left >= tile)
                break;
            while (!seen.has_arrived())
                seen = published(left).read();
            if (thread < width * TILE) {
                T value;
                memcpy(&value, &seen, sizeof value);
                known[left % 2][thread / TILE][thread % TILE] = oriented(value);
            }
            if (carries && left + 1 < tile)
                seen = published(left + 1).read();
            __syncthreads();
            // Tiles are added up with Kahan's compensation: a plain sum along 10,000 columns has
            // several times the error of the factorisation.
#pragma unroll
            for (int n = 0; n < width; n++) {
                T part = lost[n] - oriented(coming[i].times(known[left % 2][n]));
                T total = sums[n] + part;
                lost[n] = op_isfinite(total) ? part - (total - sums[n]) : T{};
                sums[n] = total;
            }
            if (left + ahead < tile)
                load(coming[i], left + ahead);
        }
    auto share_sums = [&](T(*to)[TILE]) {
#pragma unroll
        for (int n = 0; n < width; n++)
            if (Share::column(0) == 0)
                to[n][row] = sums[n];
        __syncthreads();
    };
#pragma unroll
    for (int n = 0; n < width; n++)
        sums[n] = Share::sum_over_row(row < rows ? sums[n] : T{});
    share_sums(rest);
    if (tile == 0 || !solve_by_inverse(inverse, triangle, sums, rest, unknowns)) {
        share_sums(unknowns);
        if (int warp = warp_number(); warp < columns)
            substitute_tile(triangle, rows, launch.unit, unknowns[warp]);
        __syncthreads();
    }
    if (!carries || thread % TILE >= rows)
        return;
    T solved = unknowns[thread / TILE][thread % TILE];
    if (top + TILE < launch.order)
        published(tile).write(solved);
    b(top + thread % TILE, first_column + thread / TILE) = solved;
}

// For a large batch: a warp takes a whole system, 32 rows at a time, and waits for no other.
template <class T, int width>
__global__ static void __launch_bounds__(BATCH_THREADS) substitute_by_warps(LowerSystems launch) {
    int lane = threadIdx.x % WARP, order = int(launch.order);
    int groups = int(launch.columns + width - 1) / width;
    int64_t system = int64_t(blockIdx.x) * (BATCH_THREADS / WARP) + warp_number();
    if (system >= launch.members * groups)
        return;
    int first_column = int(system % groups) * width;
    int columns = min(width, int(launch.columns) - first_column);
    Strided<T> a(launch.a, system / groups), b(launch.b, system / groups);
    auto side = [&](int row, int n) -> T & { return b(row, first_column + min(n, columns - 1)); };
    for (int top = 0; top < order; top += WARP) {
        int row = min(top + lane, order - 1);
        auto load = [&](int column) {
            T entry = a(row, min(column, row));
            return launch.conjugated ? op_conj(entry) : entry;
        };
        T x[width];
#pragma unroll
        for (int n = 0; n < width; n++)
            x[n] = side(row, n);
        Divisor<T> diagonal;
        diagonal.set(launch.unit ? op_cast<T>(1) : load(row));
        // Calls `subtract` with each of 32 columns from `left` on, and its entry in this row.
        auto each_column = [&](int left, auto subtract) {
            for (int start = 0; start < min(int(WARP), order - left); start += LOADS_AHEAD) {
                T entries[LOADS_AHEAD];
#pragma unroll
                for (int i = 0; i < LOADS_AHEAD; i++)
                    entries[i] = load(left + start + i);
#pragma unroll
                for (int i = 0; i < LOADS_AHEAD * width; i++)
                    subtract(start + i / width, -entries[i / width], i % width);
            }
        };
        for (int left = 0; left < top; left += WARP) {
            T known[width];
#pragma unroll
            for (int n = 0; n < width; n++)
                known[n] = side(left + lane, n);
            each_column(left, [&](int step, T factor, int n) {
                x[n] = plus_product(x[n], factor, from_lane(known[n], step));
            });
        }
        auto solve = [&](auto divide) {
            each_column(top, [&](int step, T factor, int n) {
                T updated = plus_product(x[n], factor, from_lane(divide(x[n]), step));
                x[n] = lane > step ? updated : x[n];
            });
        };
        if (launch.unit)
            solve([](T value) { return value; });
        else if (__any_sync(WHOLE_WARP, !diagonal.is_ordinary))
            solve([&](T value) { return diagonal.divide(value); });
        else
            solve([&](T value) { return value * diagonal.reciprocal; });
#pragma unroll
        for (int n = 0; n < width; n++)
            if (top + lane < order && n < columns)
                side(row, n) = launch.unit ? x[n] : diagonal.divide(x[n]);
        __syncwarp();
    }
}

// The right-hand sides that share their reads of the triangle. Each more lengthens the wait for a
// tile, so none do while all the blocks can run at once.
static int choose_width(const LowerSystems *launch) {
    int64_t blocks = launch->members * launch->columns * ((launch->order + TILE - 1) / TILE);
    if (launch->columns == 1 || blocks <= FEW_BLOCKS)
        return 1;
    return launch->type.bytes > 8 ? MAX_WIDTH / 2 : MAX_WIDTH;
}

static int64_t count_systems(const LowerSystems *launch) {
    int width = choose_width(launch);
    return launch->members * ((launch->columns + width - 1) / width);
}

// The counter, and the unknowns of every tile but the last.
int64_t substitution_workspace_bytes(const LowerSystems *launch) {
    int64_t systems = count_systems(launch), published = (launch->order - 1) / TILE * TILE;
    if (systems >= MANY_SYSTEMS || published == 0)
        return 0;
    return (1 + systems * choose_width(launch) * published) * launch->type.bytes;
}

template <class T, int width>
static cudaError_t launch_width(const LowerSystems *launch, cudaStream_t stream) {
    int64_t systems = count_systems(launch), warps = BATCH_THREADS / WARP;
    if (systems >= MANY_SYSTEMS) {
        substitute_by_warps<T, width>
            <<<unsigned((systems + warps - 1) / warps), BATCH_THREADS, 0, stream>>>(*launch);
        return cudaGetLastError();
    }
    if (launch->order > TILE)
        GRID_TRY(
            cudaMemsetAsync(launch->workspace, 0xff, substitution_workspace_bytes(launch), stream));
    auto blocks = unsigned(systems * ((launch->order + TILE - 1) / TILE));
    substitute<T, width><<<blocks, THREADS, 0, stream>>>(*launch);
    return cudaGetLastError();
}

cudaError_t launch_substitution(const LowerSystems *launch, cudaStream_t stream) {
    return with_element_type(launch->type, [&](auto zero) {
        using T = decltype(zero);
        constexpr int most = sizeof(T) > 8 ? MAX_WIDTH / 2 : MAX_WIDTH;
        return choose_width(launch) == 1 ? launch_width<T, 1>(launch, stream)
                                         : launch_width<T, most>(launch, stream);
    });
}
