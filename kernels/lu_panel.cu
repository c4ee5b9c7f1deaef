// A thread holds a few rows of the panel, which stay with it: a swap only changes where they will
// be stored. For each column, every block sends its best row to the shared memory of all the
// blocks, and each picks the pivot from those. That is one exchange a column, and no barrier over
// the cluster. The hardware starts a cluster's blocks together, so none waits for one that cannot
// run.
//
// The rest of the GPU would be idle meanwhile, so it makes the swaps of the panel before in the
// columns that are not needed yet.
#include "lu_panel.h"

#include "grid.h"
#include "matrices.cuh"

#include <climits>

namespace {

constexpr int MAX_BLOCKS = 16, MAX_THREADS = 512, MAX_HELD = 4, THREAD_BYTES = 256;
constexpr int FEW_THREADS = 256; // in a block, up to which more blocks gain nothing
constexpr int SWAP_THREADS = 256, SWAPPING_CLUSTERS = 6;

constexpr int width_of(int64_t element_bytes, int held) {
    return std::min<int>(PANEL_MAX_WIDTH, THREAD_BYTES / int(element_bytes) / held);
}

// A lane's part in a panel's swaps within one column: it has one row of the top square.
struct LaneMove {
    int row, source, destination;

    __device__ LaneMove(const RowMoves &moves, int width) : row(threadIdx.x % WARP) {
        source = row < width ? moves.sources[row] : row;
        destination =
            row < width && moves.destinations[row] >= width ? moves.destinations[row] : row;
    }
    __device__ bool receives() const { return source != row; }
    __device__ bool sends() const { return destination != row; }
};

#if __CUDA_ARCH__ >= 900
constexpr int SWAPS_AHEAD = 8;

// The swaps of the panel before this one, in the columns outside their block.
template <class T>
__device__ void swap_outside(const PivotedMatrix &matrix, const NarrowPanel &panel, int warp,
                             int warps) {
    LaneMove move(matrix.moves[(panel.index - 1) % 2], panel.width);
    T *top = static_cast<T *>(matrix.data) + panel.first - panel.width;
    int inside = panel.block_end - panel.block_first, count = int(matrix.columns) - inside;
    for (int first = warp; first < count; first += SWAPS_AHEAD * warps) {
        T arriving[SWAPS_AHEAD], leaving[SWAPS_AHEAD];
        auto each_column = [&](auto visit) {
#pragma unroll
            for (int i = 0, at = first; i < SWAPS_AHEAD; i++, at += warps)
                if (at < count)
                    visit(i, top + (at < panel.block_first ? at : at + inside) * matrix.leading);
        };
        each_column([&](int i, const T *column) {
            arriving[i] = move.receives() ? column[move.source] : T{};
            leaving[i] = move.sends() ? column[move.row] : T{};
        });
        __syncwarp();
        each_column([&](int i, T *column) {
            if (move.receives())
                column[move.row] = arriving[i];
            if (move.sends())
                column[move.destination] = leaving[i];
        });
    }
}

// A row's claim to be the pivot. The largest wins, and of equals the first, as in LAPACK.
struct alignas(16) Claim {
    unsigned long long size;
    unsigned row;

    static __device__ Claim none() { return {0, UINT_MAX}; }
    __device__ bool beats(Claim other) const {
        return size > other.size || (size == other.size && row < other.row);
    }
    // The leading bits nearly always decide.
    __device__ __forceinline__ int winning_lane() const {
        auto high = unsigned(size >> 32), low = unsigned(size);
        bool leads = high == __reduce_max_sync(WHOLE_WARP, high);
        unsigned leaders = __ballot_sync(WHOLE_WARP, leads);
        if (leaders & (leaders - 1)) {
            leads &= low == __reduce_max_sync(WHOLE_WARP, leads ? low : 0);
            leads &= row == __reduce_min_sync(WHOLE_WARP, leads ? row : UINT_MAX);
            leaders = __ballot_sync(WHOLE_WARP, leads);
        }
        return 31 - __clz(int(leaders));
    }
};

template <class T, int width>
struct Candidate {
    Claim claim;
    T entries[width]; // from the current column on
};

__device__ unsigned shared_address(const void *pointer) {
    return unsigned(__cvta_generic_to_shared(pointer));
}

// Counts the bytes that arrive in a block's shared memory.
struct ArrivalBarrier {
    unsigned long long state;

    __device__ void start() {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(this)));
    }
    __device__ void expect(unsigned bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }
    __device__ void wait(unsigned phase) {
        for (unsigned done = 0; !done;)
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(done)
                         : "r"(shared_address(this)), "r"(phase % 2)
                         : "memory");
    }
    // To the same place as `to` in another block, and counted by that block's barrier.
    __device__ void send(uint4 words, const uint4 *to, unsigned block) {
        asm volatile("{ .reg .u32 to, barrier; mapa.shared::cluster.u32 to, %0, %2;"
                     "mapa.shared::cluster.u32 barrier, %1, %2;"
                     "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to],"
                     "{%3, %4, %5, %6}, [barrier]; }" ::"r"(shared_address(to)),
                     "r"(shared_address(this)), "r"(block), "r"(words.x), "r"(words.y),
                     "r"(words.z), "r"(words.w)
                     : "memory");
    }
};

// Columns use the two halves in turn. A block is at most one column ahead of any other.
template <class T, int width>
struct Exchange {
    Candidate<T, width> outgoing, incoming[2][MAX_BLOCKS];
    Claim of_warps[2][MAX_THREADS / WARP];
    ArrivalBarrier barriers[2];
};
#endif

// Each row of the grid is a cluster. The first factors the panel, and any others swap rows.
template <class T, int held, int width>
__global__ void __launch_bounds__(MAX_THREADS)
    factor_panel(PivotedMatrix matrix, NarrowPanel panel) {
#if __CUDA_ARCH__ >= 900
    constexpr int group = width < 8 ? width : 8; // columns that are skipped together when finished
    __shared__ Exchange<T, width> exchange;
    int first = panel.first, columns = panel.end - first;
    unsigned lane = threadIdx.x % WARP, warp = warp_number(), rows = unsigned(matrix.rows - first);
    if (blockIdx.y > 0) {
        unsigned warps = blockDim.x / WARP, block = (blockIdx.y - 1) * gridDim.x + blockIdx.x;
        return swap_outside<T>(matrix, panel, block * warps + warp,
                               (gridDim.y - 1) * gridDim.x * warps);
    }
    RowMoves &moves = matrix.moves[panel.index % 2];
    T *corner = static_cast<T *>(matrix.data) + first * (matrix.leading + 1);
    auto original = [&](int r) { return (r * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x; };
    auto finished = [&](int r, int column) -> T & {
        return shared_at<T>(0)[(column * held + r) * blockDim.x + threadIdx.x];
    };
    if (threadIdx.x < 2)
        exchange.barriers[threadIdx.x].start();
    __cluster_barrier_arrive();
    // Each step moves the entries down by one, so that the current column is always the first.
    T entries[held][width];
    unsigned places[held];
#pragma unroll
    for (int r = 0; r < held; r++) {
        places[r] = original(r);
#pragma unroll
        for (int j = 0; j < width; j++)
            entries[r][j] =
                places[r] < rows && j < columns ? corner[places[r] + j * matrix.leading] : T{};
    }
    __cluster_barrier_wait();

    int zero_pivot = 0, own_pivot = 0;
#pragma unroll 1
    for (unsigned k = 0; k < unsigned(columns); k++) {
        int remaining = columns - int(k);
        unsigned pieces = 1 + (remaining * sizeof(T) + sizeof(uint4) - 1) / sizeof(uint4);
        ArrivalBarrier &barrier = exchange.barriers[k % 2];
        Candidate<T, width> *incoming = exchange.incoming[k % 2];
        Claim own = Claim::none();
#pragma unroll
        for (int r = 0; r < held; r++) {
            Claim claim = {size_bits(pivot_size(entries[r][0])), places[r]};
            if (places[r] >= k && places[r] < rows && claim.beats(own))
                own = claim;
        }
        bool leads_warp = own.winning_lane() == int(lane);
        if (leads_warp)
            exchange.of_warps[k % 2][warp] = own;
        __syncthreads();
        Claim of_warp = lane < blockDim.x / WARP ? exchange.of_warps[k % 2][lane] : Claim::none();
        // If no row is left, the lanes beyond the last warp are level with it.
        if (min(unsigned(of_warp.winning_lane()), blockDim.x / WARP - 1) == warp) {
            if (leads_warp) {
                barrier.expect(gridDim.x * pieces * sizeof(uint4));
                exchange.outgoing.claim = own;
#pragma unroll
                for (int r = 0; r < held; r++)
#pragma unroll
                    for (int j = 0; j < width; j += group)
                        if (j < remaining && (held == 1 || places[r] == own.row))
#pragma unroll
                            for (int i = j; i < j + group; i++)
                                exchange.outgoing.entries[i] = entries[r][i];
            }
            __syncwarp();
            if (lane < pieces) {
                uint4 piece = reinterpret_cast<uint4 *>(&exchange.outgoing)[lane];
#pragma unroll 4
                for (unsigned block = 0; block < gridDim.x; block++)
                    barrier.send(piece, reinterpret_cast<uint4 *>(&incoming[blockIdx.x]) + lane,
                                 block);
            }
            __syncwarp();
        }
        barrier.wait(k / 2);
        Claim of_block = lane < gridDim.x ? incoming[lane].claim : Claim::none();
        // Each lane inverts one candidate while the warp finds the winner.
        Divisor<T> pivot;
        pivot.set_reciprocal(incoming[lane % MAX_BLOCKS].entries[0]);
        int winner = of_block.winning_lane();
        const Candidate<T, width> &best = incoming[winner];
        pivot.reciprocal = from_lane(pivot.reciprocal, winner);
        pivot.value = best.entries[0];
        pivot.is_ordinary = is_ordinary_size(pivot_size(pivot.value));
        unsigned pivot_row = best.claim.row;
        own_pivot = threadIdx.x == k ? int(pivot_row) : own_pivot;
        zero_pivot = zero_pivot == 0 && pivot.value == T{} ? first + int(k) + 1 : zero_pivot;

        T factors[held];
#pragma unroll
        for (int r = 0; r < held; r++) {
            places[r] = places[r] == pivot_row ? k : places[r] == k ? pivot_row : places[r];
            factors[r] = places[r] > k ? multiplier(entries[r][0], pivot) : T{};
            finished(r, k) = places[r] > k ? factors[r] : entries[r][0];
        }
#pragma unroll
        for (int j = 0; j < width; j += group)
            if (j < remaining)
#pragma unroll
                for (int i = max(j, 1); i < j + group; i++)
#pragma unroll
                    for (int r = 0; r < held; r++)
                        entries[r][i - 1] =
                            plus_product(entries[r][i], -factors[r], best.entries[i]);
    }

    __cluster_barrier_arrive_relaxed();
#pragma unroll
    for (int r = 0; r < held; r++) {
        if (places[r] >= rows)
            continue;
#pragma unroll 8
        for (int j = 0; j < columns; j++)
            corner[places[r] + j * matrix.leading] = finished(r, j);
        if (places[r] < unsigned(columns))
            moves.sources[places[r]] = int(original(r));
        if (original(r) < unsigned(columns))
            moves.destinations[original(r)] = int(places[r]);
    }
    if (original(0) < unsigned(columns))
        matrix.pivots[first + threadIdx.x] = first + own_pivot + 1;
    if (original(0) == 0 && zero_pivot != 0)
        atomicCAS(matrix.info, 0, zero_pivot);
    __cluster_barrier_wait();
#endif
}

// A warp takes a column beside the panel: those of its block, and after the last panel all.
template <class T>
__global__ void __launch_bounds__(SWAP_THREADS)
    swap_and_solve(PivotedMatrix matrix, NarrowPanel panel, int lowest, int count) {
    __shared__ T lower[PANEL_MAX_WIDTH][PANEL_MAX_WIDTH];
    constexpr int warps = SWAP_THREADS / WARP;
    int lane = threadIdx.x % WARP, warp = warp_number(), index = blockIdx.x * warps + warp;
    int first = panel.first, width = panel.end - first, solved = panel.block_end - panel.end;
    // Those that are solved take longest, and come first.
    int64_t column = lowest + (panel.end - lowest + index) % (count + width);
    T *top = static_cast<T *>(matrix.data) + first, *own = top + column * matrix.leading;
    LaneMove move(matrix.moves[panel.index % 2], index < count ? width : 0);
    bool changes = move.receives() || (index < solved && lane < width);
    T arriving = changes ? own[move.source] : T{}, leaving = move.sends() ? own[lane] : T{};
    if (int(blockIdx.x) * warps < solved) {
#pragma unroll
        for (int j = 0; j < PANEL_MAX_WIDTH; j += warps)
            if (j + warp < lane && lane < width)
                lower[j + warp][lane] = top[lane + (first + j + warp) * matrix.leading];
    }
    __syncthreads();
    if (move.sends())
        own[move.destination] = leaving;
    if (index < solved) {
#pragma unroll 4
        for (int j = 0; j < width - 1; j++) {
            T updated = plus_product(arriving, -lower[j][lane], from_lane(arriving, j));
            arriving = lane > j ? updated : arriving;
        }
    }
    if (changes)
        own[lane] = arriving;
}

// The rows that each thread holds, a power of two.
int rows_held(const PivotedMatrix *matrix, int64_t first) {
    int held = matrix->type.bytes == 4 ? 2 : 1;
    while (int64_t(held) * matrix->cluster * MAX_THREADS < matrix->rows - first)
        held *= 2;
    return held;
}

using PanelKernel = void (*)(PivotedMatrix, NarrowPanel);

struct PanelLaunch {
    PanelKernel kernel;
    cudaLaunchAttribute cluster = {};
    cudaLaunchConfig_t config = {};

    cudaError_t prepare(InexactType type, int held, unsigned blocks, unsigned threads) {
        kernel = with_element_type(type, [&](auto zero) -> PanelKernel {
            using T = decltype(zero);
            if constexpr (sizeof(T) > 4)
                if (held == 1)
                    return factor_panel<T, 1, width_of(sizeof(T), 1)>;
            return held == 2 ? factor_panel<T, 2, width_of(sizeof(T), 2)>
                             : factor_panel<T, MAX_HELD, width_of(sizeof(T), MAX_HELD)>;
        });
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {blocks, 1, 1};
        config = {blocks, threads, threads * THREAD_BYTES, nullptr, &cluster, 1};
        GRID_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
        return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    MAX_THREADS * THREAD_BYTES);
    }
};

} // namespace

cudaError_t lu_panel_cluster(InexactType type, int *blocks) {
    *blocks = 0;
    int device = 0, shared_bytes = 0;
    cudaFuncAttributes compiled;
    GRID_TRY(cudaGetDevice(&device));
    GRID_TRY(
        cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    GRID_TRY(cudaFuncGetAttributes(&compiled, factor_panel<double, 1, PANEL_MAX_WIDTH>));
    if (compiled.ptxVersion < 90 ||
        size_t(shared_bytes) < compiled.sharedSizeBytes + MAX_THREADS * THREAD_BYTES)
        return cudaSuccess;
    PanelLaunch launch;
    GRID_TRY(launch.prepare(type, MAX_HELD, MAX_BLOCKS, MAX_THREADS));
    launch.config.numAttrs = 0;
    GRID_TRY(cudaOccupancyMaxPotentialClusterSize(blocks, launch.kernel, &launch.config));
    *blocks = std::min(*blocks, MAX_BLOCKS);
    return cudaSuccess;
}

int lu_panel_width(const PivotedMatrix *matrix, int64_t first) {
    if (matrix->rows - first > int64_t(matrix->cluster) * MAX_THREADS * MAX_HELD)
        return 0;
    return width_of(matrix->type.bytes, rows_held(matrix, first));
}

cudaError_t launch_lu_panel(const PivotedMatrix *matrix, NarrowPanel panel, cudaStream_t stream) {
    int held = rows_held(matrix, panel.block_first);
    int64_t threads = pieces_of(matrix->rows - panel.first, held);
    bool swaps = panel.index > 0 && panel.block_end - panel.block_first < matrix->columns;
    // Swaps need many warps, however few rows are left.
    if (swaps)
        threads = std::max(threads,
                           std::min<int64_t>(matrix->columns / 2, matrix->cluster * FEW_THREADS));
    int64_t blocks = std::min<int64_t>(matrix->cluster, pieces_of(threads, FEW_THREADS));
    PanelLaunch launch;
    GRID_TRY(launch.prepare(matrix->type, held, unsigned(blocks),
                            unsigned(pieces_of(threads, blocks * WARP) * WARP)));
    launch.config.stream = stream;
    launch.config.gridDim.y += swaps ? SWAPPING_CLUSTERS : 0;
    GRID_TRY(cudaLaunchKernelEx(&launch.config, launch.kernel, *matrix, panel));

    bool is_last = panel.end == panel.block_end;
    int lowest = is_last ? 0 : panel.block_first;
    int count =
        (is_last ? int(matrix->columns) : panel.block_end) - lowest - (panel.end - panel.first);
    if (count == 0)
        return cudaSuccess;
    return with_element_type(matrix->type, [&](auto zero) {
        auto swappers = unsigned(pieces_of(count, SWAP_THREADS / WARP));
        swap_and_solve<decltype(zero)>
            <<<swappers, SWAP_THREADS, 0, stream>>>(*matrix, panel, lowest, count);
        return cudaGetLastError();
    });
}
