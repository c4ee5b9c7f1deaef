// Blocked forward substitution without a barrier over the grid. A thread block owns 64 rows, and as
// many right-hand sides as make 8 real columns for the tensor cores. It subtracts each tile to the
// left of the diagonal as soon as that tile's unknowns are published, solves with its diagonal
// tile, and publishes its own. All of it is in double precision.
//
// Blocks take their rows from a counter, so those that one waits for have always started. The time
// goes on the chain from one block to the next, which two things shorten. An unknown is its own
// flag, so it arrives in one trip through the cache. And each block inverts its diagonal tile while
// it waits. A product with the inverse stands if the tile is well conditioned, or else if its
// residual is as small as a substitution's.
#include "substitution.h"

#include "diagonal_tile.h"
#include "philox.h"

#include <cfloat>
#include <climits>

namespace {

// From so many systems on, there is a warp's work for every part of a GPU.
constexpr int MANY_SYSTEMS = 512, BATCH_THREADS = 256, LOADS_AHEAD = 8;

// Brings the tiles left of the diagonal to the registers, each warp its own 16 rows. They go
// through shared memory, since a warp that waits for the unknowns would wait for its other loads
// too.
template <class T>
struct TileReader {
    static constexpr int stages = sizeof(T) > 8 ? 1 : 2, own_rows = 2 * STRIP, pitch = own_rows + 1;
    using Staged = T[stages][TILE_THREADS / WARP][TILE * pitch];
    Staged &staged;
    const T *from;
    int64_t row_stride, column_stride;
    int rows, tiles;
    bool by_rows;

    // With this order and the odd pitch, neither the copies nor the reads have bank conflicts.
    static __device__ int place_of(int column) {
        return ((column & ~14) | (column & 6) << 1 | (column & 8) >> 2) * pitch;
    }

    __device__ TileReader(Staged &memory, Strided<T> a, int64_t top, int all_rows, int count)
        : staged(memory), row_stride(a.row_stride), column_stride(a.column_stride), tiles(count),
          by_rows(column_stride == 1 || column_stride == -1) {
        int first = own_rows * warp_number(), lane = threadIdx.x % WARP;
        rows = all_rows - first;
        from = by_rows ? &a(top + first, lane) : &a(top + first + lane % own_rows, lane / own_rows);
        for (int tile = 0; tile < stages; tile++)
            begin_copy(tile);
    }

    __device__ __forceinline__ void begin_copy(int tile) {
        T *to = staged[tile % stages][threadIdx.x / WARP];
        const T *next = from + tile * TILE * column_stride;
        int lane = threadIdx.x % WARP;
        if (tile < tiles && by_rows) {
#pragma unroll
            for (int row = 0; row < own_rows; row++, next += row_stride)
#pragma unroll
                for (int column = 0; column < TILE; column += WARP)
                    copy_async(to + place_of(lane) + place_of(column) + row,
                               next + column * column_stride, row < rows);
        } else if (tile < tiles) {
            to += place_of(lane / own_rows) + lane % own_rows;
#pragma unroll
            for (int column = 0; column < TILE; column += 2, next += 2 * column_stride)
                copy_async(to + place_of(column), next, lane % own_rows < rows);
        }
        end_copy_group();
    }

    // For one tile after another. Rows past the end are zeros.
    __device__ __forceinline__ void read(int tile, T (&entries)[STRIPS][4]) {
        await_copies_but<stages - 1>();
        __syncwarp();
        const T *own = staged[tile % stages][threadIdx.x / WARP] + place_of(fragment_column(0)) +
                       fragment_row(0);
#pragma unroll
        for (int at = 0; at < 4 * STRIPS; at++)
            entries[at / 4][at % 4] = own[place_of(at / 4 * STRIP + at % 2) + at % 4 / 2 * STRIP];
        __syncwarp();
        begin_copy(tile + stages);
    }
};

// The start of the workspace. As every bit starts set, the largest numbers are kept inverted.
struct alignas(sizeof(Part)) Tally {
    unsigned started, ended;  // thread blocks, less one
    unsigned element, probed; // the leading bits of the largest of each
    unsigned fault;

    // By every thread, with what it has seen. Returns true in one, once all the blocks have joined.
    __device__ bool join(unsigned own_element, unsigned own_probed, unsigned own_fault) {
        unsigned least[] = {~largest_in_warp(own_element), ~largest_in_warp(own_probed),
                            ~largest_in_warp(~own_fault)};
        if (threadIdx.x % WARP == 0) {
            atomicMin(&element, least[0]);
            atomicMin(&probed, least[1]);
            atomicMin(&fault, least[2]);
        }
        __syncthreads();
        if (threadIdx.x > 0)
            return false;
        __threadfence();
        return atomicAdd(&ended, 1) + 2 == gridDim.x;
    }
};

// The probes are scaled by the first pivot, which keeps their solutions in range.
template <class T>
__device__ double probe_scale(const LowerSystems &launch) {
    return pivot_size(widened(Strided<T>(launch.a, 0)(0, 0))) / 4;
}

// Adds a block's part to the screen: its diagonal tile, the largest of its other elements, and the
// largest of its solutions for the probes.
template <class T>
__device__ void report(const LowerSystems &launch, const TriangleScreen &screen,
                       TileTriangle<T> &triangle, int64_t top, unsigned element, unsigned probed) {
    using Real = RealOf<T>;
    auto entry = DiagonalTile<T>::entries_of(triangle.square);
#pragma unroll
    for (int at = 0; at < 4 * STRIPS; at++)
        if (top + Part::row(at % 4) < launch.order)
            element = max(element, leading_bits(entry(at / 4, at % 4)));
    unsigned fault = UINT_MAX;
    if (int64_t row = top + threadIdx.x; threadIdx.x < TILE && row < launch.order) {
        Real size = op_abs(op_cast<T>(triangle.diagonal[threadIdx.x].value));
        if (size == 0 || isinf(size))
            fault = unsigned(screen.is_reversed ? launch.order - 1 - row : row) *
                        screen.codes.per_pivot +
                    (size == 0 ? screen.codes.zero : screen.codes.overflow);
    }
    double scale = probe_scale<T>(launch);
    Tally &tally = *static_cast<Tally *>(launch.workspace);
    if (!tally.join(element, probed, fault))
        return;
    __threadfence();
    const volatile Tally &all = tally;
    element = ~all.element;
    probed = ~all.probed;
    fault = all.fault;
    int32_t code = !isfinite(from_leading_bits<Real>(element)) ? screen.codes.not_finite
                   : fault == UINT_MAX                         ? screen.codes.sound
                                                               : int32_t(fault);
    double growth =
        from_leading_bits<double>(probed) * (from_leading_bits<Real>(element + 1) / scale);
    bool is_doubtful = screen.probes > 0 && code == screen.codes.sound &&
                       !(growth < screen.limit && scale >= DBL_MIN);
    *screen.fault = code;
    *static_cast<Real *>(screen.error) = is_doubtful ? Real(INFINITY) : 0;
}

template <class T>
__global__ void __launch_bounds__(TILE_THREADS)
    substitute(const __grid_constant__ LowerSystems launch,
               const __grid_constant__ TriangleScreen screen) {
    using Real = RealOf<T>;
    constexpr int width = DiagonalTile<T>::width, parts = COLUMNS / width;
    using Staged = typename TileReader<T>::Staged;
    DiagonalTile<T> &diagonal = *shared_at<DiagonalTile<T>>(0);
    if (threadIdx.x == 0)
        diagonal.announced =
            launch.order <= TILE
                ? blockIdx.x
                : atomicAdd(&static_cast<Tally *>(launch.workspace)->started, 1) + 1;
    __syncthreads();
    int sides = int(launch.columns) + screen.probes;
    unsigned groups = unsigned(pieces_of(sides, width));
    unsigned systems = unsigned(launch.members) * groups, ticket = diagonal.announced;
    int tile = ticket / systems, system = ticket % systems, first_side = system % groups * width;
    int64_t top = int64_t(tile) * TILE;
    int rows = int(min(int64_t(TILE), launch.order - top));
    int columns = parts * min(width, sides - first_side);
    Strided<T> a(launch.a, system / groups);
    // Visits each of the lane's entries with its place in `all`, or with its number if it is a
    // probe's.
    auto each_own = [&](Part &part, const StridedMatrices &all, auto visit, auto visit_probe) {
        Strided<T> b(all, system / groups);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            int column = fragment_column(i), side = first_side + column / parts;
            int64_t row = top + Part::row(i);
            if (Part::row(i) >= rows || column >= columns)
                continue;
            if (side < launch.columns)
                visit(part.entries[i], reinterpret_cast<Real *>(&b(row, side))[column % parts]);
            else
                visit_probe(part.entries[i], unsigned(row + launch.order * (side - launch.columns)),
                            column % parts == 0);
        }
    };
    // Lanes with the same columns lie together, so that the others' lines are left alone.
    bool carries = fragment_column(0) < columns;
    Part *published = static_cast<Part *>(launch.workspace) + 1 + system * TILE_THREADS +
                      threadIdx.x % 4 * WARP + threadIdx.x / 4;
    auto published_by = [&](int of_tile) {
        return published + int64_t(of_tile) * systems * TILE_THREADS;
    };

    Part sums = {}, lost = {}, seen = {};
    each_own(
        sums, screen.fault ? screen.given : launch.b, [](double &sum, Real given) { sum = given; },
        [&](double &sum, unsigned number, bool is_real) {
            sum = is_real ? quick_probe(number) * probe_scale<T>(launch) : 0;
        });
    diagonal.triangle.load(launch, system / groups, top);
    TileReader<T> reader(*shared_at<Staged>(sizeof diagonal), a, top, rows, tile);
    if (tile > 0)
        diagonal.invert();
    bool is_trusted = tile > 0 && diagonal.is_well_conditioned();
    unsigned largest = 0, probed = 0;
    if (carries && tile > 0)
        seen.fetch(published_by(0));
    for (int left = 0; left < tile; left++) {
        T entries[STRIPS][4];
        reader.read(left, entries);
        if (screen.fault) {
#pragma unroll
            for (int at = 0; at < 4 * STRIPS; at++)
                largest = max(largest, leading_bits(entries[at / 4][at % 4]));
        }
        while (!seen.has_arrived())
            seen.fetch(published_by(left));
        diagonal.known[left % 2].store(seen);
        if (carries && left + 1 < tile)
            seen.fetch(published_by(left + 1));
        __syncthreads();
        Part terms = product([&](int strip, int i) { return entries[strip][i]; },
                             diagonal.known[left % 2], launch.conjugated);
        // Tiles are added up with Kahan's compensation: a plain sum along 10,000 columns has
        // several times the error of the factorisation.
#pragma unroll
        for (int i = 0; i < 4; i++) {
            double part = lost.entries[i] - terms.entries[i], total = sums.entries[i] + part;
            lost.entries[i] = choose(isfinite(total), part - (total - sums.entries[i]), 0);
            sums.entries[i] = Part::row(i) < rows ? total : 0;
        }
    }
    Part x;
    if (tile == 0 || !diagonal.solve_by_inverse(sums, is_trusted, x))
        x = diagonal.substitute(sums, rows);
    if (carries && top + TILE < launch.order)
        x.publish(published_by(tile));
    each_own(
        x, launch.b, [](double solved, Real &kept) { kept = Real(solved); },
        [&](double solved, unsigned, bool) { probed = max(probed, leading_bits(solved)); });
    if (screen.fault)
        report(launch, screen, diagonal.triangle, top, largest, probed);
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
int64_t count_systems(const LowerSystems *launch, const TriangleScreen *screen) {
    return launch->members *
           pieces_of(launch->columns + screen->probes, COLUMNS / (1 + launch->type.is_complex));
}

template <class T>
cudaError_t launch_in(const LowerSystems *launch, const TriangleScreen *screen,
                      cudaStream_t stream) {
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
    if (tiles > 1)
        GRID_TRY(cudaMemsetAsync(launch->workspace, 0xff,
                                 substitution_workspace_bytes(launch, screen), stream));
    constexpr size_t all_bytes = sizeof(DiagonalTile<T>) + sizeof(typename TileReader<T>::Staged);
    static_assert(all_bytes <= 163 << 10, "an A100 has room");
    size_t bytes = tiles > 1 ? all_bytes : sizeof(DiagonalTile<T>) - sizeof(LowerSquares<Wide<T>>);
    int most = 0;
    GRID_TRY(allow_all_shared_memory(substitute<T>, &most));
    substitute<T><<<unsigned(tiles * count_systems(launch, screen)), TILE_THREADS, bytes, stream>>>(
        *launch, *screen);
    return cudaGetLastError();
}

} // namespace

// The tally, and the unknowns of every tile but the last.
int64_t substitution_workspace_bytes(const LowerSystems *launch, const TriangleScreen *screen) {
    if (count_warps(launch) >= MANY_SYSTEMS || launch->order <= TILE)
        return 0;
    return (1 + (launch->order - 1) / TILE * count_systems(launch, screen) * TILE_THREADS) *
           sizeof(Part);
}

cudaError_t launch_substitution(const LowerSystems *launch, const TriangleScreen *screen,
                                cudaStream_t stream) {
    return with_element_type(
        launch->type, [&](auto zero) { return launch_in<decltype(zero)>(launch, screen, stream); });
}
