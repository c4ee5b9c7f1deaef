// Merges, and a merge sort for rows that fit in shared memory. Longer ones go to radix_sort.cu.
#include "grid.h"
#include "sort_keys.h"
#include "warp.cuh"

namespace {

constexpr int per_thread = 9; // odd, so that neighbouring threads use different banks
constexpr int usual_threads = 256, most_threads = 512;
constexpr int64_t longest_row = most_threads * per_thread;

// How many of the first `taken` items of a stable merge are from the first sequence. `precedes`
// says whether an item of the first comes before one of the second.
template <class Index, class Precedes>
__device__ Index split_merge(Index first_length, Index second_length, Index taken,
                             Precedes precedes) {
    Index low = max(Index(0), taken - second_length);
    for (Index high = min(taken, first_length); low < high;) {
        Index probe = (low + high) / 2;
        if (precedes(probe, taken - probe - 1))
            low = probe + 1;
        else
            high = probe;
    }
    return low;
}

template <class Bits>
struct Items {
    Bits keys[per_thread];
    unsigned indices[per_thread];

    // Odd-even transposition, which is stable.
    __device__ void sort() {
#pragma unroll
        for (int round = 0; round < per_thread; round++) {
#pragma unroll
            for (int i = round % 2; i + 1 < per_thread; i += 2) {
                bool swaps = keys[i + 1] < keys[i];
                exchange_if(swaps, keys[i], keys[i + 1]);
                exchange_if(swaps, indices[i], indices[i + 1]);
            }
        }
    }

    template <class T>
    __device__ static void exchange_if(bool swaps, T &a, T &b) {
        T first = swaps ? b : a;
        b = swaps ? a : b;
        a = first;
    }
};

// Gives `take` a thread's items from place `first` on in the merge of [left, middle) and
// [middle, end), with their keys and where they are.
template <class Bits, class Take>
__device__ void merge_items(const Bits *keys, int left, int middle, int end, int first, Take take) {
    int a = left + split_merge(middle - left, end - middle, first - left,
                               [=](int i, int j) { return keys[left + i] <= keys[middle + j]; });
    int b = middle + first - a;
    Bits key_a = keys[a], key_b = keys[b];
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        bool takes_a = a < middle && (b >= end || key_a <= key_b);
        int source = takes_a ? a++ : b++;
        take(i, takes_a ? key_a : key_b, source);
        Bits next = keys[source + 1];
        key_a = takes_a ? next : key_a;
        key_b = takes_a ? key_b : next;
    }
}

// A merge reads, and ignores, a few items past the end of its row.
__host__ __device__ int staged_items(int threads) {
    return (threads + 2) * per_thread;
}

// `lanes` threads share a row, and a block takes as many rows as it has threads for.
template <class Bits>
__global__ void __launch_bounds__(most_threads, 2)
    merge_sort(Sort sort, KeyOrder<Bits> order, int lanes) {
    Bits *keys = shared_at<Bits>(0);
    auto *indices = shared_at<uint16_t>(staged_items(blockDim.x) * sizeof(Bits));
    int length = int(sort.from.length);
    int rows = blockDim.x / lanes;
    int64_t offset = int64_t(blockIdx.x) * rows * length;
    rows = int(min(int64_t(rows), sort.from.count - int64_t(blockIdx.x) * rows));
    const Bits *from = static_cast<const Bits *>(sort.from.data) + offset;
    Items<Bits> items;
#pragma unroll
    for (int i = 0; i < per_thread; i++)
        items.keys[i] = from[min(int(threadIdx.x + i * blockDim.x), rows * length - 1)];
#pragma unroll
    for (int i = 0; i < per_thread; i++)
        keys[threadIdx.x + i * blockDim.x] = order(items.keys[i]);
    __syncthreads();

    int start = threadIdx.x / lanes * length;
    int lane = threadIdx.x % lanes;
    int first = lane * per_thread;
    int count = start < rows * length ? length - first : 0;
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        items.keys[i] = i < count ? keys[start + first + i] : ~Bits(0);
        items.indices[i] = start + first + i;
    }
    items.sort();
    for (int width = 1;; width *= 2) {
#pragma unroll
        for (int i = 0; i < per_thread; i++) {
            if (i < count) {
                keys[start + first + i] = items.keys[i];
                indices[start + first + i] = uint16_t(items.indices[i]);
            }
        }
        __syncthreads();
        if (width >= lanes)
            break;
        int left = (lane & -(2 * width)) * per_thread;
        if (count > 0)
            merge_items(keys + start, left, min(left + width * per_thread, length),
                        min(left + 2 * width * per_thread, length), first,
                        [&](int i, Bits key, int source) {
                            items.keys[i] = key;
                            items.indices[i] = indices[start + source];
                        });
        __syncthreads();
    }
#pragma unroll 3
    for (int i = threadIdx.x; i < rows * length; i += blockDim.x) {
        if (sort.keys)
            static_cast<Bits *>(sort.keys)[offset + i] = from[indices[i]];
        if (sort.indices)
            sort.indices[offset + i] = indices[i] % unsigned(length);
    }
}

template <class Bits>
cudaError_t launch_merge_sort(const Sort &sort, cudaStream_t stream) {
    int lanes = int(pieces_of(sort.from.length, per_thread));
    int used = std::max(usual_threads / lanes, 1) * lanes;
    int threads = int(pieces_of(used, WARP) * WARP);
    int64_t blocks = pieces_of(sort.from.count, threads / lanes);
    if (blocks > INT32_MAX)
        return cudaErrorInvalidConfiguration;
    size_t shared_bytes = staged_items(threads) * (sizeof(Bits) + sizeof(uint16_t));
    merge_sort<<<unsigned(blocks), threads, shared_bytes, stream>>>(
        sort, KeyOrder<Bits>(sort.from.type, sort.descending), lanes);
    return cudaGetLastError();
}

constexpr int merge_tile = usual_threads * per_thread;

// A block makes one tile of the result. Vectors that are not sorted still keep it within them.
template <class Bits>
__global__ void __launch_bounds__(usual_threads)
    merge_tiles(Merge merge, KeyOrder<Bits> order, const int64_t *splits) {
    __shared__ Bits keys[merge_tile + 2 * per_thread];
    __shared__ uint16_t sources[merge_tile];
    int64_t start = int64_t(blockIdx.x) * merge_tile;
    int count = int(min(int64_t(merge_tile), merge.from[0].length + merge.from[1].length - start));
    int64_t split = splits[blockIdx.x];
    int middle = int(max(int64_t(0), min(splits[blockIdx.x + 1] - split, int64_t(count))));
    const Bits *first = static_cast<const Bits *>(merge.from[0].data) + split;
    const Bits *second = static_cast<const Bits *>(merge.from[1].data) + (start - split);
    auto element = [=](int i) { return *(i < middle ? first + i : second + (i - middle)); };
#pragma unroll
    for (int i = 0; i < per_thread; i++) {
        int place = threadIdx.x + i * usual_threads;
        keys[place] = order(element(min(place, count - 1)));
    }
    __syncthreads();
    int own = threadIdx.x * per_thread;
    if (own < count)
        merge_items(keys, 0, middle, count, own,
                    [&](int i, Bits, int source) { sources[own + i] = uint16_t(source); });
    __syncthreads();
#pragma unroll 3
    for (int i = threadIdx.x; i < count; i += usual_threads)
        static_cast<Bits *>(merge.to)[start + i] = element(sources[i]);
}

int64_t count_tiles(const Merge &merge) {
    return pieces_of(merge.from[0].length + merge.from[1].length, merge_tile);
}

template <class Bits>
cudaError_t merge_vectors(Merge merge, cudaStream_t stream) {
    KeyOrder<Bits> order(merge.from[0].type, false);
    auto *splits = static_cast<int64_t *>(merge.scratch);
    GRID_TRY(grid_each(count_tiles(merge) + 1, stream, [=] __device__(int64_t tile) {
        auto key = [&](int vector, int64_t i) {
            return order(static_cast<const Bits *>(merge.from[vector].data)[i]);
        };
        int64_t first = merge.from[0].length, second = merge.from[1].length;
        splits[tile] = split_merge(first, second, min(tile * merge_tile, first + second),
                                   [&](int64_t a, int64_t b) { return key(0, a) <= key(1, b); });
    }));
    merge_tiles<<<unsigned(count_tiles(merge)), usual_threads, 0, stream>>>(merge, order, splits);
    return cudaGetLastError();
}

} // namespace

int64_t sort_scratch_bytes(const Sort *sort) {
    return sort->from.length > longest_row ? radix_sort_scratch_bytes(*sort) : 0;
}

cudaError_t launch_sort(const Sort *sort, cudaStream_t stream) {
    if (sort->from.length > longest_row)
        return launch_radix_sort(*sort, stream);
    return has_wide_keys(sort->from) ? launch_merge_sort<uint64_t>(*sort, stream)
                                     : launch_merge_sort<uint32_t>(*sort, stream);
}

int64_t merge_scratch_bytes(const Merge *merge) {
    return (count_tiles(*merge) + 1) * int64_t(sizeof(int64_t));
}

cudaError_t launch_merge(const Merge *merge, cudaStream_t stream) {
    return has_wide_keys(merge->from[0]) ? merge_vectors<uint64_t>(*merge, stream)
                                         : merge_vectors<uint32_t>(*merge, stream);
}
