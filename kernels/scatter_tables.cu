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
    constexpr int batch = sizeof(typename Join::Element) > 8 ? 16 : 32;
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
        int own = int(arrays.targets.bin_of(target)) * width;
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
            int bin = int(arrays.targets.bin_of(targets[i]));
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

// A base that is too large for one table is dealt to 256 buckets. Each tile of the values is
// grouped by bucket, and a warp then gathers one bucket's values from many tiles.
template <class Join>
struct ByBuckets {
    using Element = typename Join::Element;
    using Total = typename Join::Total;
    static constexpr int buckets = partition::radix;
    static constexpr int per_thread = sizeof(Element) > 8 ? 8 : sizeof(Element) == 8 ? 12 : 16;
    static constexpr int tile_length = partition::TilePartition<per_thread>::length;
    struct alignas(4) Group {
        uint16_t first, count;
    };

    Arrays<Element> arrays;
    int64_t count, tiles;
    int slots, parts; // of each bucket
    Element *values;
    uint16_t *value_slots;
    Group *groups; // by tile and bucket
    Total *partials;
    int64_t scratch_bytes;

    explicit ByBuckets(const Scatter &scatter)
        : arrays(scatter), count(arrays.targets.count * arrays.columns),
          tiles(pieces_of(count, tile_length)),
          slots(int(pieces_of(arrays.targets.bins * arrays.columns, buckets))) {
        ScratchArrays scratch = {scatter.scratch};
        values = scratch.take<Element>(count);
        value_slots = scratch.take<uint16_t>(count);
        groups = scratch.take<Group>(tiles * buckets);
        int64_t table_bytes = slots * int64_t(sizeof(Total));
        int64_t room = (scatter.scratch_bytes - scratch.used) / (buckets * table_bytes);
        parts = int(std::clamp<int64_t>(std::min(resident_blocks(warp_bytes(), 20) / buckets, room),
                                        1, tiles));
        partials = scratch.take<Total>(int64_t(buckets) * slots);
        scratch_bytes = scratch.used;
    }

    // A table, and a mark for each slot and for one that stands for none.
    int64_t warp_bytes() const { return slots * int64_t(sizeof(Total) + 1) + 1; }

    // The slot is mixed in, so that neighbouring cells and those of a column are spread alike.
    __device__ static unsigned bucket_of(unsigned cell) {
        return (cell ^ cell / buckets) % buckets;
    }

    cudaError_t launch(cudaStream_t stream) const {
        if constexpr (std::is_integral_v<Element>)
            return cudaErrorInvalidValue;
        else
            return add_by_buckets(*this, stream);
    }
};

template <class Join>
__global__ void __launch_bounds__(partition::threads, 4) group_by_bucket(ByBuckets<Join> job) {
    using Job = ByBuckets<Join>;
    __shared__ typename Job::Element grouped[Job::tile_length];
    __shared__ uint16_t slots[Job::tile_length];
    __shared__ unsigned places[partition::warps][partition::radix];
    const auto &arrays = job.arrays;
    partition::TilePartition<Job::per_thread> tile = {places};
    int64_t start = int64_t(blockIdx.x) * Job::tile_length;
    int count = int(min(int64_t(Job::tile_length), job.count - start));
    auto columns = unsigned(arrays.columns);
    int64_t first_row = start / columns;
    auto first_column = unsigned(start % columns);
    unsigned cells[Job::per_thread];
    typename Job::Element values[Job::per_thread];
    auto load = [&](unsigned width) {
#pragma unroll
        for (int i = 0; i < Job::per_thread; i++) {
            unsigned index = first_column + min(tile.origin(i), count - 1);
            int64_t row = first_row + index / width;
            cells[i] = unsigned(arrays.targets[row]) * width + index % width;
            values[i] = arrays.value(row, index % width);
        }
    };
    // A vector needs no division.
    if (columns == 1)
        load(1);
    else
        load(columns);
    unsigned total = tile.count_digits(count, [&](int i) { return Job::bucket_of(cells[i]); });
    unsigned first = tile.place_items(total, [&](int i, unsigned place) {
        grouped[place] = values[i];
        slots[place] = uint16_t(cells[i] / Job::buckets);
    });
    job.groups[int64_t(blockIdx.x) * Job::buckets + threadIdx.x] = {
        uint16_t(first), uint16_t(min(total, count - first))};
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < count; i += partition::threads) {
        job.values[start + i] = grouped[i];
        job.value_slots[start + i] = slots[i];
    }
}

// A block is one warp, which takes one bucket of every so many tiles.
template <class Join>
__global__ void __launch_bounds__(WARP, 20) add_buckets(ByBuckets<Join> job) {
    using Job = ByBuckets<Join>;
    constexpr int batch = sizeof(typename Job::Element) > 8 ? 8 : Job::per_thread + 2;
    auto *table = shared_at<typename Job::Total>(0);
    for (int slot = threadIdx.x; slot < job.slots; slot += WARP)
        table[slot] = Join::nothing();
    __syncwarp();
    auto *marks = reinterpret_cast<volatile uint8_t *>(table + job.slots);
    constexpr int slot_bits = 13; // for the largest table, and one more slot
    int64_t tile_step = job.parts * int64_t(Job::tile_length);
    auto group_from = [&](int64_t tile) {
        tile += threadIdx.x * job.parts;
        return tile < job.tiles ? job.groups[tile * Job::buckets + blockIdx.x % Job::buckets]
                                : typename Job::Group{};
    };
    auto next = group_from(blockIdx.x / Job::buckets);
    for (int64_t tile = blockIdx.x / Job::buckets; tile < job.tiles; tile += WARP * job.parts) {
        // Each lane knows the group of one tile, and the lanes share out the items of all 32.
        auto group = next;
        next = group_from(tile + WARP * job.parts);
        int end = partition::sum_through_lane(int(group.count));
        int shift = group.first - (end - group.count);
        int total = from_lane(end, WARP - 1);
        for (int first = 0; first < total; first += batch * WARP) {
            unsigned slots[batch];
            typename Job::Element values[batch];
#pragma unroll
            for (int i = 0; i < batch; i++) {
                int item = min(int(first + i * WARP + threadIdx.x), total - 1);
                unsigned owner = 0;
                for (unsigned half = WARP / 2; half > 0; half /= 2)
                    owner += from_lane(end, owner + half - 1) <= item ? half : 0;
                int64_t at =
                    tile * Job::tile_length + owner * tile_step + (item + from_lane(shift, owner));
                slots[i] = job.value_slots[at];
                values[i] = job.values[at];
            }
            // Lanes seldom meet in a slot, and a lane that finds its mark overwritten shows that
            // they do in less time than matching takes.
            bool is_beaten[batch];
#pragma unroll
            for (int i = 0; i < batch; i++) {
                slots[i] = int(first + i * WARP + threadIdx.x) < total ? slots[i] : job.slots;
                marks[slots[i]] = threadIdx.x;
                __syncwarp();
                is_beaten[i] = marks[slots[i]] != threadIdx.x && slots[i] < job.slots;
                __syncwarp();
            }
#pragma unroll
            for (int i = 0; i < batch; i++) {
                auto *cell = slots[i] < job.slots ? table + slots[i] : nullptr;
                if (__any_sync(WHOLE_WARP, is_beaten[i]))
                    add_to_cells<Join>(cell, values[i], matching_lanes(slots[i], slot_bits));
                else if (cell)
                    *cell = Join()(*cell, Join::load(values[i]));
                __syncwarp();
            }
        }
    }
    for (int slot = threadIdx.x; slot < job.slots; slot += WARP)
        job.partials[int64_t(blockIdx.x) * job.slots + slot] = table[slot];
}

template <class Join>
cudaError_t add_by_buckets(ByBuckets<Join> job, cudaStream_t stream) {
    constexpr int buckets = ByBuckets<Join>::buckets;
    GRID_LAUNCH(group_by_bucket<<<unsigned(job.tiles), partition::threads, 0, stream>>>(job));
    GRID_LAUNCH(add_buckets<<<job.parts * buckets, WARP, job.warp_bytes(), stream>>>(job));
    return grid_each(buckets * job.slots, stream, [=] __device__(int64_t index) {
        unsigned slot = unsigned(index) % job.slots, bucket = unsigned(index) / job.slots;
        unsigned cell = slot * buckets + (bucket ^ slot) % buckets;
        if (cell >= job.arrays.targets.bins * job.arrays.columns)
            return;
        auto total = Join::load(job.arrays.base[cell]);
#pragma unroll 4
        for (int part = 0; part < job.parts; part++)
            total = Join()(total, job.partials[int64_t(part) * buckets * job.slots + index]);
        job.arrays.base[cell] = Join::store(total);
    });
}

} // namespace

const ScatterMethod scatter_by_copies = method_of<ByCopies>();
const ScatterMethod scatter_by_buckets = method_of<ByBuckets>();
