// Running sums and products. Terms are joined in an order that follows from the shape alone, which
// cub::DeviceScan does not promise, so a job gives the same bits twice.
#include "grid.h"
#include "totals.h"
#include "warp.cuh"

#include <cuda_pipeline_primitives.h>

namespace {

constexpr int threads = 256, warps = threads / WARP;
constexpr int thread_bytes = 128; // of a row
constexpr int level_bits = 5;     // a warp joins 32 totals at once

// A total that one block leaves for others. Each word says itself which one it belongs to, by a tag
// that is not 0, so no fence is needed.
template <class Total>
struct Published {
    static constexpr int count = sizeof(Total) / 4;
    volatile uint64_t words[count];

    __device__ void write(Total total, unsigned tag = 1) {
        unsigned parts[count];
        memcpy(parts, &total, sizeof total);
        for (int i = 0; i < count; i++)
            words[i] = uint64_t(tag) << 32 | parts[i];
    }

    __device__ Total await(unsigned tag = 1) const {
        unsigned parts[count];
        for (bool is_whole = false; !is_whole;) {
            is_whole = true;
            for (int i = 0; i < count; i++) {
                uint64_t word = words[i];
                parts[i] = unsigned(word);
                is_whole &= word >> 32 == tag;
            }
        }
        Total total;
        memcpy(&total, parts, sizeof total);
        return total;
    }
};

// The tiles of a row are the leaves of a tree with 32 branches at each level, and each tile
// publishes the total of the largest subtree that ends with it. Unlike a decoupled look-back, what
// a tile joins does not depend on which others have finished. As there, a block waits only for
// blocks with lower numbers, which have started.
template <class Join>
struct TileTree {
    using Total = typename Join::Total;
    Published<Total> *totals;
    int64_t tile;

    __device__ unsigned branch(int level) const { return tile >> level_bits * level & (WARP - 1); }

    // A warp joins the subtrees of a level that come before this tile's and have the same parent.
    __device__ Total siblings(int level) const {
        int64_t lane = threadIdx.x % WARP;
        int64_t first = tile >> level_bits * (level + 1) << level_bits * (level + 1);
        Total total = Join::identity();
        if (lane < branch(level))
            total = totals[first + ((lane + 1) << level_bits * level) - 1].await();
        return across_team<WARP>(total, Join());
    }

    // By a warp whose last lane has the tile's own total.
    __device__ void publish(Total total) const {
        for (int level = 0; branch(level) == WARP - 1; level++)
            total = Join()(siblings(level), total);
        if (threadIdx.x % WARP == WARP - 1)
            totals[tile].write(total);
    }
};

// A block takes several short rows, or one tile of a long one.
struct RowTiling {
    int span;  // the elements of a row in one block
    int lanes; // the threads that share them
    int rows;  // in one block
    int64_t tiles;
};

RowTiling tile_rows(const Scan &scan, int element_bytes) {
    int per_thread = thread_bytes / element_bytes;
    int span = int(std::min<int64_t>(scan.length, threads * per_thread));
    int lanes = int(pieces_of(span, per_thread));
    return {span, lanes, threads / lanes, pieces_of(scan.length, span)};
}

// Given each thread's own total, gives the total of all before it in its row, if there is any.
template <class Join>
__device__ typename Join::Total total_before(typename Join::Total own, int lane,
                                             TileTree<Join> tree, int64_t tiles) {
    using Total = typename Join::Total;
    __shared__ Total of_warp[warps], of_level[warps];
    Join join;
    int warp = int(warp_number());
    int reach = min(lane, int(threadIdx.x % WARP)); // the lanes before it in its row and its warp
    for (int distance = 1; distance < WARP; distance *= 2) {
        Total earlier = from_below(own, distance);
        if (distance <= reach)
            own = join(earlier, own);
    }
    Total within_warp = from_below(own, 1);
    if (threadIdx.x % WARP == WARP - 1)
        of_warp[warp] = own;
    __syncthreads();
    Total before = Join::identity();
    for (int earlier = (int(threadIdx.x) - lane) / int(WARP); earlier < warp; earlier++)
        before = join(before, of_warp[earlier]);
    if (tiles > 1) {
        int levels = (64 - __clzll(tree.tile) + level_bits - 1) / level_bits;
        if (warp == warps - 1) {
            tree.publish(join(before, own));
        } else if (warp < levels) {
            Total total = tree.siblings(warp);
            if (threadIdx.x % WARP == 0)
                of_level[warp] = total;
        }
        __syncthreads();
        for (int level = 0; level < levels; level++)
            before = join(of_level[level], before);
    }
    return reach > 0 ? join(before, within_warp) : before;
}

// The tile waits in shared memory, so that few registers are needed and many blocks load at once.
template <class Join>
__global__ void __launch_bounds__(threads) scan_rows(Scan scan, RowTiling tiling) {
    using Element = typename Join::Element;
    using Total = typename Join::Total;
    constexpr int per_thread = thread_bytes / sizeof(Element);
    __shared__ Element padded[threads * (per_thread + 1)];
    auto staged = [](unsigned index) -> Element & { return padded[index + index / per_thread]; };

    int64_t tile = blockIdx.x % unsigned(tiling.tiles);
    int64_t first_row = int64_t(blockIdx.x / unsigned(tiling.tiles)) * tiling.rows;
    int64_t offset = first_row * scan.length + tile * tiling.span;
    int span = int(min(int64_t(tiling.span), scan.length - tile * tiling.span));
    int rows = int(min(int64_t(tiling.rows), scan.outer - first_row));
    for (int i = threadIdx.x; i < rows * span; i += threads)
        __pipeline_memcpy_async(&staged(i), static_cast<const Element *>(scan.from) + offset + i,
                                sizeof(Element));
    __pipeline_commit();
    int row = threadIdx.x / tiling.lanes;
    int lane = threadIdx.x % tiling.lanes;
    int first = row * span + lane * per_thread;
    int count = row < rows ? min(per_thread, span - lane * per_thread) : 0;
    __pipeline_wait_prior(0);
    __syncthreads();

    Join join;
    Total own = count > 0 ? Join::load(staged(first)) : Join::identity();
#pragma unroll 4
    for (int i = 1; i < count; i++)
        own = join(own, Join::load(staged(first + i)));
    TileTree<Join> tree = {static_cast<Published<Total> *>(scan.scratch) + blockIdx.x - tile, tile};
    Total before = total_before<Join>(own, lane, tree, tiling.tiles);
#pragma unroll 4
    for (int i = 0; i < count; i++) {
        Total term = Join::load(staged(first + i));
        Total after = i == 0 && lane == 0 && tile == 0 ? term : join(before, term);
        staged(first + i) = Join::store(scan.exclusive ? before : after);
        before = after;
    }
    __syncthreads();
#pragma unroll 4
    for (int i = threadIdx.x; i < rows * span; i += threads)
        static_cast<Element *>(scan.to)[offset + i] = staged(i);
}

template <class Join>
int64_t published_bytes(const Scan &scan) {
    int64_t tiles = tile_rows(scan, sizeof(typename Join::Element)).tiles;
    return tiles > 1 ? scan.outer * tiles * int64_t(sizeof(Published<typename Join::Total>)) : 0;
}

template <class Join>
cudaError_t launch_rows(const Scan &scan, cudaStream_t stream) {
    RowTiling tiling = tile_rows(scan, sizeof(typename Join::Element));
    int64_t blocks = pieces_of(scan.outer, tiling.rows) * tiling.tiles;
    if (blocks > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    if (tiling.tiles > 1)
        GRID_TRY(cudaMemsetAsync(scan.scratch, 0, published_bytes<Join>(scan), stream));
    scan_rows<Join><<<unsigned(blocks), threads, 0, stream>>>(scan, tiling);
    return cudaGetLastError();
}

// Along any other axis than the last, a thread walks down a column. Unless there are enough columns
// to keep the memory busy, they are cut into parts, whose totals are scanned in the same way.
constexpr int64_t enough_columns = 1 << 15, part_length = 64;

int64_t count_parts(const Scan &scan) {
    return scan.outer * scan.inner >= enough_columns ? 1 : pieces_of(scan.length, part_length);
}

// The same way of joining, for an array of totals.
template <class Join>
struct OfTotals : Join {
    using Element = typename Join::Total;
    __device__ static Element load(Element total) { return total; }
    __device__ static Element store(Element total) { return total; }
};

// Without `scan.to`, it stores the total of each part. Otherwise each part but the first starts
// from its place in `totals`.
template <class Join>
cudaError_t walk_columns(Scan scan, int64_t parts, typename Join::Total *totals,
                         cudaStream_t stream) {
    int64_t span = parts > 1 ? part_length : scan.length;
    return grid_each(scan.outer * parts * scan.inner, stream, [=] __device__(int64_t index) {
        using Element = typename Join::Element;
        constexpr int batch = thread_bytes / (sizeof(Element) > 8 ? sizeof(Element) : 8);
        int64_t start = index / scan.inner % parts * span;
        int64_t at = (index / scan.inner / parts * scan.length + start) * scan.inner;
        at += index % scan.inner;
        bool is_first = !scan.to || start == 0;
        auto before = is_first ? Join::identity() : totals[index];
        for (int64_t left = min(span, scan.length - start); left > 0; left -= batch) {
            Element terms[batch];
#pragma unroll
            for (int i = 0; i < batch; i++)
                if (i < left)
                    terms[i] = static_cast<const Element *>(scan.from)[at + i * scan.inner];
#pragma unroll
            for (int i = 0; i < batch; i++, at += scan.inner) {
                if (i >= left)
                    break;
                auto term = Join::load(terms[i]);
                auto after = is_first ? term : Join()(before, term);
                if (scan.to)
                    static_cast<Element *>(scan.to)[at] =
                        Join::store(scan.exclusive ? before : after);
                before = after;
                is_first = false;
            }
        }
        if (!scan.to)
            totals[index] = before;
    });
}

template <class Join, class Upper>
cudaError_t launch_columns(const Scan &scan, cudaStream_t stream) {
    int64_t parts = count_parts(scan);
    auto *totals = static_cast<typename Join::Total *>(scan.scratch);
    if (parts > 1) {
        Scan upper = scan;
        upper.to = nullptr;
        GRID_TRY(walk_columns<Join>(upper, parts, totals, stream));
        upper.from = upper.to = totals;
        upper.length = parts;
        upper.exclusive = true;
        upper.scratch = totals + scan.outer * parts * scan.inner;
        GRID_TRY(launch_columns<Upper, Upper>(upper, stream));
    }
    return walk_columns<Join>(scan, parts, totals, stream);
}

template <class Join>
int64_t part_bytes(Scan scan) {
    int64_t count = 0;
    while ((scan.length = count_parts(scan)) > 1)
        count += scan.outer * scan.length * scan.inner;
    return count * int64_t(sizeof(typename Join::Total));
}

// With many columns one pass does. A block has a tile with a lane for each column and a few rows
// for each warp, and waits for the totals from the tile above it.
template <class Join>
struct ColumnTiling {
    static constexpr int warps = 16;
    static constexpr int warp_rows = sizeof(typename Join::Element) > 8 ? 8 : 16;
    int64_t down, across;

    explicit ColumnTiling(const Scan &scan)
        : down(pieces_of(scan.length, warps * warp_rows)), across(pieces_of(scan.inner, WARP)) {}

    // The tiles of a column follow each other at about 4 us, in which the memory must have enough
    // others to move.
    bool suits(const Scan &scan) const {
        return scan.outer * scan.inner < 4 * enough_columns && scan.length > 2 * warp_rows &&
               scan.inner >= WARP / 2 && (scan.outer * across >= 48 || down <= 4);
    }
    int64_t scratch_bytes(const Scan &scan) const {
        return down > 1 ? scan.outer * scan.inner * sizeof(Published<typename Join::Total>) : 0;
    }
};

template <class Join>
__global__ void __launch_bounds__(ColumnTiling<Join>::warps *WARP, 2)
    scan_column_tiles(Scan scan, ColumnTiling<Join> tiling) {
    using Element = typename Join::Element;
    using Total = typename Join::Total;
    constexpr int warps = ColumnTiling<Join>::warps, warp_rows = ColumnTiling<Join>::warp_rows;
    __shared__ Total of_warp[warps][WARP], of_above[WARP];
    unsigned across = unsigned(tiling.across), strips = unsigned(scan.outer) * across;
    unsigned tile = blockIdx.x / strips, outer = blockIdx.x % strips / across;
    unsigned warp = warp_number(), lane = threadIdx.x % WARP;
    int64_t column = blockIdx.x % across * WARP + lane;
    int64_t top = (int64_t(tile) * warps + warp) * warp_rows;
    int64_t offset = (outer * scan.length + top) * scan.inner + column;
    int count = column < scan.inner ? int(min(scan.length - top, int64_t(warp_rows))) : 0;
    const Element *from = static_cast<const Element *>(scan.from) + offset;
    Element *to = static_cast<Element *>(scan.to) + offset;
    Element terms[warp_rows] = {};
#pragma unroll
    for (int i = 0; i < warp_rows; i++)
        if (i < count)
            terms[i] = from[i * scan.inner];
    Join join;
    auto plain = op_cast<typename Join::Plain>(terms[0]);
    bool is_bounded = count > 0 && Join::is_bounded(plain);
#pragma unroll
    for (int i = 1; i < warp_rows; i++) {
        plain = i < count ? Join::extend(plain, terms[i]) : plain;
        is_bounded &= Join::is_bounded(plain);
    }
    Total own = count > 0 ? Join::total_of(plain) : Join::identity();
#pragma unroll 1
    for (int i = 0; !is_bounded && i < count; i++)
        own = i == 0 ? Join::load(from[0]) : join(own, Join::load(from[i * scan.inner]));
    of_warp[warp][lane] = own;
    __syncthreads();

    // The first warp gives each of the others the total of those before it, and passes on the
    // whole.
    if (warp == 0 && count > 0) {
#pragma unroll 5
        for (int other = 1; other < warps; other++) {
            Total next = of_warp[other][lane];
            of_warp[other][lane] = own;
            own = join(own, next);
        }
        auto &published =
            static_cast<Published<Total> *>(scan.scratch)[outer * scan.inner + column];
        Total above = tile > 0 ? published.await(tile) : Join::identity();
        if (tile + 1 < tiling.down)
            published.write(tile > 0 ? join(above, own) : own, tile + 1);
        of_above[lane] = above;
    }
    __syncthreads();
    if (count <= 0)
        return;
    Total before = warp == 0   ? of_above[lane]
                   : tile == 0 ? of_warp[warp][lane]
                               : join(of_above[lane], of_warp[warp][lane]);
    if (is_bounded) {
        auto store = Join::storer(before);
        plain = Join::plain_of(before);
#pragma unroll
        for (int i = 0; i < warp_rows; i++) {
            auto after = i == 0 && top == 0 ? op_cast<typename Join::Plain>(terms[0])
                                            : Join::extend(plain, terms[i]);
            if (i < count)
                to[i * scan.inner] = store(scan.exclusive ? plain : after);
            plain = after;
        }
        return;
    }
#pragma unroll 1
    for (int i = 0; i < count; i++) {
        Total term = Join::load(from[i * scan.inner]);
        Total after = i == 0 && top == 0 ? term : join(before, term);
        to[i * scan.inner] = Join::store(scan.exclusive ? before : after);
        before = after;
    }
}

template <class Join>
cudaError_t launch_column_tiles(const Scan &scan, cudaStream_t stream) {
    ColumnTiling<Join> tiling(scan);
    int64_t blocks = scan.outer * tiling.across * tiling.down;
    if (blocks > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    if (tiling.down > 1)
        GRID_TRY(cudaMemsetAsync(scan.scratch, 0, tiling.scratch_bytes(scan), stream));
    scan_column_tiles<<<unsigned(blocks), tiling.warps * WARP, 0, stream>>>(scan, tiling);
    return cudaGetLastError();
}

template <class Launch>
cudaError_t with_join_of(const Scan &scan, Launch launch) {
    return with_sum_of(scan.type, [&](auto sum) {
        using Join = decltype(sum);
        return scan.product ? launch(RunningProduct<typename Join::Element, typename Join::Total>())
                            : launch(sum);
    });
}

} // namespace

int64_t scan_scratch_bytes(const Scan *scan) {
    int64_t bytes = 0;
    with_join_of(*scan, [&](auto join) {
        using Join = decltype(join);
        ColumnTiling<Join> tiling(*scan);
        bytes = scan->inner == 1      ? published_bytes<Join>(*scan)
                : tiling.suits(*scan) ? tiling.scratch_bytes(*scan)
                                      : part_bytes<Join>(*scan);
        return cudaSuccess;
    });
    return bytes;
}

cudaError_t launch_scan(const Scan *scan, cudaStream_t stream) {
    return with_join_of(*scan, [&](auto join) {
        using Join = decltype(join);
        return scan->inner == 1 ? launch_rows<Join>(*scan, stream)
               : ColumnTiling<Join>(*scan).suits(*scan)
                   ? launch_column_tiles<Join>(*scan, stream)
                   : launch_columns<Join, OfTotals<Join>>(*scan, stream);
    });
}
