// Blocked forward substitution without a barrier over the grid. A thread block owns 64 rows, and as
// many right-hand sides as make 8 real columns for the tensor cores. It subtracts each tile to the
// left of the diagonal as soon as that tile's unknowns are published, solves with its diagonal
// tile, and publishes its own. All of it is in double precision.
//
// Blocks take their rows from a counter, so those that one waits for have always started. The time
// goes on the chain from one block to the next, which two things shorten. An unknown is its own
// flag, so it arrives in one trip through the cache. And each block inverts its diagonal tile while
// it waits; a product with the inverse stands if its residual is as small as a substitution's.
#include "substitution.h"

#include "grid.h"
#include "strips.h"

namespace {

// From so many systems on, there is a warp's work for every part of a GPU.
constexpr int MANY_SYSTEMS = 512, BATCH_THREADS = 256, LOADS_AHEAD = 8;
constexpr int COLUMNS = 8;
constexpr int ATTEMPTS = 3; // products with the inverse, of which all but the first refine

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

// Adds up `multiply(sums, top, bottom, row)` over a tile, whose entries `entry(strip, i)` gives as
// fragments have them. `row` is the one of `x` that they multiply.
template <class Entry, class Multiply>
__device__ __forceinline__ Part sum_over_tile(Entry entry, const Columns &x, Multiply multiply) {
    double sums[2][4] = {};
#pragma unroll
    for (int strip = 0; strip < STRIPS; strip++)
#pragma unroll
        for (int i = 0; i < 2; i++)
            multiply(sums[i], widened(entry(strip, i)), widened(entry(strip, i + 2)),
                     x.entries[strip * STRIP + fragment_column(i)]);
    return {{sums[0][0] + sums[1][0], sums[0][1] + sums[1][1], sums[0][2] + sums[1][2],
             sums[0][3] + sums[1][3]}};
}

template <class Entry>
__device__ __forceinline__ Part product(Entry entry, const Columns &x, bool conjugated = false) {
    int column = fragment_row(0);
    return sum_over_tile(entry, x, [&](auto &sums, auto top, auto bottom, const double *row) {
        multiply_fragments(sums, op_real(top), op_real(bottom), row[column]);
        if constexpr (is_complex<decltype(top)>)
            multiply_fragments(sums, top.im, bottom.im,
                               column % 2 == conjugated ? -row[column ^ 1] : row[column ^ 1]);
    });
}

template <class Entry>
__device__ __forceinline__ Part product_of_sizes(Entry entry, const Columns &x) {
    int column = fragment_row(0);
    return sum_over_tile(entry, x, [&](auto &sums, auto top, auto bottom, const double *row) {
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
    TileTriangle<T> triangle;
    Columns known[2], rest, unknowns;
    unsigned announced;
    LowerSquares<W> inverse; // last, since a single tile needs none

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

    // Returns whether every equation holds to its own roundings, which is false for NaN.
    __device__ __forceinline__ bool solve_by_inverse(const Part &right, Part &x) {
        constexpr double tolerance = sizeof(op_real(T{})) == 4 ? 0x1p-26 : 0x1p-50;
        x = {};
        rest.store(right);
        __syncthreads();
#pragma unroll 1
        for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
            Part change = product(entries_of(inverse), rest);
#pragma unroll
            for (int i = 0; i < 4; i++)
                x.entries[i] += change.entries[i];
            unknowns.store(x);
            __syncthreads();
            Part residual = product(entries_of(triangle.square), unknowns);
            Part terms = product_of_sizes(entries_of(triangle.square), unknowns);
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
        unknowns.store(right);
        __syncthreads();
        if (warp_number() == 0) {
            Strips<T> strips;
            strips.each([&](W &entry, int side, int unknown) {
                entry = side < width ? unknowns.at<W>(unknown, side) : W{};
            });
            strips.solve(triangle, rows, [&](W entry, int strip, int i) {
                if (fragment_row(i) < width)
                    unknowns.at<W>(strip * STRIP + fragment_column(i), fragment_row(i)) = entry;
            });
        }
        __syncthreads();
        return unknowns.load();
    }
};

template <class T>
__global__ void __launch_bounds__(TILE_THREADS)
    substitute(const __grid_constant__ LowerSystems launch) {
    using Real = decltype(op_real(T{}));
    constexpr int width = DiagonalTile<T>::width, parts = COLUMNS / width;
    constexpr int ahead = sizeof(T) > 8 ? 1 : 2; // tiles on their way to the registers
    DiagonalTile<T> &diagonal = *shared_at<DiagonalTile<T>>(0);
    if (threadIdx.x == 0)
        diagonal.announced = launch.order <= TILE
                                 ? blockIdx.x
                                 : atomicAdd(static_cast<unsigned *>(launch.workspace), 1) + 1;
    __syncthreads();
    unsigned groups = unsigned(pieces_of(launch.columns, width));
    unsigned systems = unsigned(launch.members) * groups, ticket = diagonal.announced;
    int tile = ticket / systems, system = ticket % systems, first_side = system % groups * width;
    int64_t top = int64_t(tile) * TILE;
    int rows = int(min(int64_t(TILE), launch.order - top));
    int columns = parts * min(width, int(launch.columns) - first_side);
    Strided<T> a(launch.a, system / groups), b(launch.b, system / groups);
    auto each_own = [&](Part &part, auto visit) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (int column = fragment_column(i); Part::row(i) < rows && column < columns)
                visit(part.entries[i],
                      reinterpret_cast<Real *>(
                          &b(top + Part::row(i), first_side + column / parts))[column % parts]);
    };
    // Lanes with the same columns lie together, so that the others' lines are left alone.
    bool carries = fragment_column(0) < columns;
    Part *published = static_cast<Part *>(launch.workspace) + 1 + system * TILE_THREADS +
                      threadIdx.x % 4 * WARP + threadIdx.x / 4;
    auto published_by = [&](int of_tile) {
        return published + int64_t(of_tile) * systems * TILE_THREADS;
    };

    Part sums = {}, lost = {}, seen = {};
    each_own(sums, [](double &sum, Real given) { sum = given; });
    diagonal.triangle.load(launch, system / groups, top);
    if (tile > 0)
        diagonal.invert();

    T coming[ahead][STRIPS][4];
    auto load = [&](auto &entries, int left) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const T *from = &a(top + min(Part::row(i), rows - 1), left * TILE + fragment_column(i));
#pragma unroll
            for (int strip = 0; strip < STRIPS; strip++)
                entries[strip][i] = from[strip * STRIP * a.column_stride];
        }
    };
#pragma unroll
    for (int i = 0; i < ahead; i++)
        if (i < tile)
            load(coming[i], i);
    if (carries && tile > 0)
        seen.fetch(published_by(0));
    for (int first = 0; first < tile; first += ahead)
#pragma unroll
        for (int slot = 0; slot < ahead; slot++) {
            int left = first + slot;
            if (left >= tile)
                break;
            while (!seen.has_arrived())
                seen.fetch(published_by(left));
            diagonal.known[left % 2].store(seen);
            if (carries && left + 1 < tile)
                seen.fetch(published_by(left + 1));
            __syncthreads();
            Part terms = product([&](int strip, int i) { return coming[slot][strip][i]; },
                                 diagonal.known[left % 2], launch.conjugated);
            // Tiles are added up with Kahan's compensation: a plain sum along 10,000 columns has
            // several times the error of the factorisation.
#pragma unroll
            for (int i = 0; i < 4; i++) {
                double part = lost.entries[i] - terms.entries[i], total = sums.entries[i] + part;
                lost.entries[i] = choose(isfinite(total), part - (total - sums.entries[i]), 0);
                sums.entries[i] = Part::row(i) < rows ? total : 0;
            }
            if (left + ahead < tile)
                load(coming[slot], left + ahead);
        }
    Part x;
    if (tile == 0 || !diagonal.solve_by_inverse(sums, x))
        x = diagonal.substitute(sums, rows);
    if (carries && top + TILE < launch.order)
        x.publish(published_by(tile));
    each_own(x, [](double solved, Real &kept) { kept = Real(solved); });
}

// For a large batch: a warp takes a whole system, 32 rows at a time, and waits for no other.
template <class T, int width>
__global__ void __launch_bounds__(BATCH_THREADS) substitute_by_warps(LowerSystems launch) {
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

// The right-hand sides that share a warp's reads of the triangle.
constexpr int most_for_warp(int64_t element_bytes) {
    return element_bytes > 8 ? 2 : 4;
}

int64_t count_warps(const LowerSystems *launch) {
    return launch->members * pieces_of(launch->columns, most_for_warp(launch->type.bytes));
}

// The thread blocks for each tile of rows.
int64_t count_systems(const LowerSystems *launch) {
    return launch->members * pieces_of(launch->columns, COLUMNS / (1 + launch->type.is_complex));
}

template <class T>
cudaError_t launch_in(const LowerSystems *launch, cudaStream_t stream) {
    if (int64_t warps = count_warps(launch); warps >= MANY_SYSTEMS) {
        auto blocks = unsigned(pieces_of(warps, BATCH_THREADS / WARP));
        if (launch->columns == 1)
            substitute_by_warps<T, 1><<<blocks, BATCH_THREADS, 0, stream>>>(*launch);
        else
            substitute_by_warps<T, most_for_warp(sizeof(T))>
                <<<blocks, BATCH_THREADS, 0, stream>>>(*launch);
        return cudaGetLastError();
    }
    int64_t tiles = pieces_of(launch->order, TILE);
    size_t bytes = sizeof(DiagonalTile<T>) - (tiles > 1 ? 0 : sizeof(LowerSquares<Wide<T>>));
    if (tiles > 1)
        GRID_TRY(
            cudaMemsetAsync(launch->workspace, 0xff, substitution_workspace_bytes(launch), stream));
    int most = 0;
    GRID_TRY(allow_all_shared_memory(substitute<T>, &most));
    substitute<T>
        <<<unsigned(tiles * count_systems(launch)), TILE_THREADS, bytes, stream>>>(*launch);
    return cudaGetLastError();
}

} // namespace

// The counter, and the unknowns of every tile but the last.
int64_t substitution_workspace_bytes(const LowerSystems *launch) {
    if (count_warps(launch) >= MANY_SYSTEMS || launch->order <= TILE)
        return 0;
    return (1 + (launch->order - 1) / TILE * count_systems(launch) * TILE_THREADS) * sizeof(Part);
}

cudaError_t launch_substitution(const LowerSystems *launch, cudaStream_t stream) {
    return with_element_type(launch->type,
                             [&](auto zero) { return launch_in<decltype(zero)>(launch, stream); });
}
