// Sums in shared memory. Each warp has a table of its own, and the tables are joined in order.
#include "scatter.h"
#include "tile_partition.h"

namespace {

// On an H100, and not on this device, so that the bits of a sum follow from the shapes.
int64_t resident_blocks(int64_t block_bytes, int64_t most_on_each) {
    return 132 * std::min((228 << 10) / (block_bytes + 1024), most_on_each);
}

// Called by a whole warp, whose lanes add to cells of its table. `rivals` are the lanes that have
// the same cell, which may be null. Their values are first joined in a tree.
template <class Join>
__device__ void add_to_cells(typename Join::Total *cell, typename Join::Element value,
                             unsigned rivals) {
    auto total = Join::load(value);
    int next = cell ? __ffs(rivals & ~lanes_below() << 1) - 1 : -1;
#pragma unroll 1
    while (__any_sync(WHOLE_WARP, next >= 0)) {
        auto later = from_lane(total, next % WARP);
        int after = from_lane(next, next % WARP);
        if (next >= 0) {
            total = Join()(total, later);
            next = after;
        }
    }
    if (cell && !(rivals & lanes_below()))
        *cell = Join()(*cell, total);
    __syncwarp();
}

// A block takes `width` columns of a part of the rows, and each of its warps has a table of totals.
struct Tables {
    int width, warps;
    int64_t parts, warp_rows;
};

constexpr int most_warps = 4, most_blocks = 5; // on a multiprocessor

Tables choose_tables(const Scatter &scatter, int64_t total_bytes) {
    int64_t bins = scatter.base.count, columns = scatter.base.length;
    int64_t width = std::min<int64_t>(columns, WARP);
    int64_t table_bytes = bins * width * total_bytes;
    int64_t warps = std::min<int64_t>(shared_bytes / table_bytes, most_warps);
    int64_t batches = pieces_of(scatter.targets.length, WARP / width * WARP);
    int64_t parts = std::min(
        {resident_blocks(warps * table_bytes, most_blocks) / pieces_of(columns, width),
         scatter.scratch_bytes / (bins * columns * total_bytes), pieces_of(batches, warps)});
    parts = std::max<int64_t>(parts, 1);
    return {int(width), int(warps), parts, pieces_of(scatter.targets.length, parts * warps)};
}

// A warp adds the rows from `row` to `end`, with a lane for each column.
template <class Join>
__device__ void add_wide_rows(const Arrays<typename Join::Element> &arrays,
                              typename Join::Total *table, int width, int64_t column, int64_t row,
                              int64_t end) {
    constexpr int batch = 16;
    int lane = threadIdx.x % WARP, cells = int(arrays.targets.bins) * width;
    bool works = lane < width && column < arrays.columns;
    const auto *from = arrays.values + row * arrays.step + min(column, arrays.columns - 1);
    for (; row < end; row += batch, from += batch * arrays.step) {
        int count = int(min(end - row, int64_t(batch)));
        int64_t target = lane < count ? arrays.targets.given(row + lane) : arrays.targets.bins;
        typename Join::Element values[batch];
#pragma unroll
        for (int i = 0; i < batch; i++)
            values[i] = from[min(i, count - 1) * arrays.step];
        int own = int(arrays.targets.bin_of(target, lane < count && column == lane)) * width;
#pragma unroll
        for (int i = 0; i < batch; i++)
            if (int cell = from_lane(own, i) + lane; works && cell < cells)
                table[cell] = Join()(table[cell], Join::load(values[i]));
    }
}

// The same for rows of which the warp holds several at once.
template <class Join>
__device__ void add_narrow_rows(const Arrays<typename Join::Element> &arrays,
                                typename Join::Total *table, int width, int64_t row, int64_t end) {
    constexpr int batch = sizeof(typename Join::Element) > 8 ? 8 : 16;
    int lane = threadIdx.x % WARP, column = lane % width, depth = WARP / width;
    int bins = int(arrays.targets.bins), bin_bits = 32 - __clz(bins);
    unsigned same_column = matching_lanes(column, 5);
    for (; row < end; row += batch * depth) {
        int64_t own = row + lane / width;
        int left = lane < depth * width ? int(min(end - own, int64_t(batch * depth))) : 0;
        int64_t targets[batch];
        typename Join::Element values[batch] = {};
#pragma unroll
        for (int i = 0; i < batch; i++, own += depth) {
            targets[i] = i * depth < left ? arrays.targets.given(own) : bins;
            if (i * depth < left)
                values[i] = arrays.value(own, column);
        }
#pragma unroll
        for (int i = 0; i < batch; i++) {
            int bin = int(arrays.targets.bin_of(targets[i], i * depth < left && column == 0));
            add_to_cells<Join>(bin < bins ? table + bin * width + column : nullptr, values[i],
                               matching_lanes(bin, bin_bits) & same_column);
        }
    }
}

template <class Join>
__global__ void __launch_bounds__(most_warps *WARP, most_blocks)
    add_into_tables(Arrays<typename Join::Element> arrays, Tables tables,
                    typename Join::Total *partials) {
    using Total = typename Join::Total;
    int bins = int(arrays.targets.bins), width = tables.width, cells = bins * width;
    Total *table = shared_at<Total>(0) + warp_number() * cells;
    for (int cell = threadIdx.x % WARP; cell < cells; cell += WARP)
        table[cell] = Join::nothing();
    __syncwarp();
    unsigned bands = gridDim.x / unsigned(tables.parts);
    int64_t part = blockIdx.x / bands, first_column = blockIdx.x % bands * int64_t(width);
    int64_t row = (part * tables.warps + warp_number()) * tables.warp_rows;
    int64_t end = min(row + tables.warp_rows, arrays.targets.count);
    if (width > WARP / 4)
        add_wide_rows<Join>(arrays, table, width, first_column + threadIdx.x % WARP, row, end);
    else
        add_narrow_rows<Join>(arrays, table, width, row, end);
    __syncthreads();
    for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) {
        Total total = shared_at<Total>(0)[cell];
        for (int warp = 1; warp < tables.warps; warp++)
            total = Join()(total, shared_at<Total>(0)[warp * cells + cell]);
        if (first_column + cell % width < arrays.columns)
            partials[(part * bins + cell / width) * arrays.columns + first_column + cell % width] =
                total;
    }
}

template <class Join>
cudaError_t add_by_tables(const Scatter &scatter, cudaStream_t stream) {
    using Total = typename Join::Total;
    Arrays<typename Join::Element> arrays(scatter);
    Tables tables = choose_tables(scatter, sizeof(Total));
    auto *partials = static_cast<Total *>(scatter.scratch);
    int64_t cells = scatter.base.count * scatter.base.length;
    auto blocks = unsigned(tables.parts * pieces_of(arrays.columns, tables.width));
    size_t bytes = tables.warps * scatter.base.count * tables.width * sizeof(Total);
    GRID_LAUNCH(add_into_tables<Join>
                <<<blocks, tables.warps * WARP, bytes, stream>>>(arrays, tables, partials));
    // A team of lanes joins the parts of each cell.
    constexpr int team = 8;
    return grid_each(pieces_of(cells * team, WARP) * WARP, stream, [=] __device__(int64_t index) {
        int64_t cell = min(index / team, cells - 1);
        Total total = Join::nothing();
#pragma unroll 16
        for (int64_t part = index % team; part < tables.parts; part += team)
            total = Join()(total, partials[part * cells + cell]);
        total = across_team<team>(total, Join());
        if (index == cell * team)
            arrays.base[cell] = Join::store(Join()(Join::load(arrays.base[cell]), total));
    });
}

template <class Join>
struct ByCopies {
    Scatter scatter;
    int64_t scratch_bytes;

    explicit ByCopies(const Scatter &given)
        : scatter(given),
          scratch_bytes(given.base.count * given.base.length * sizeof(typename Join::Total)) {}

    cudaError_t launch(cudaStream_t stream) const {
        // Integer atomics count in one table for a whole block.
        if (std::is_integral_v<typename Join::Element> && scatter.value_step == 0 &&
            scatter.base.length == 1)
            return scatter_by_atomics.launch(&scatter, stream);
        return add_by_tables<Join>(scatter, stream);
    }
};

} // namespace

const ScatterMethod scatter_by_copies = method_of<ByCopies>();
