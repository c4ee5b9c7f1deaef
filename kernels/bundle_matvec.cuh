// A large matrix times a vector, in a bundle. Each block has a band of the rows, and each warp a
// run of the columns, with its part of the vector in registers. A matrix that the bundle does not
// change keeps the first rows of each band in shared memory, where a thread reads only what it put.
#pragma once

#include "bundle_products.cuh"

template <int rows, int columns, unsigned blocks, int cached, unsigned cache_offset>
struct Band {
    static constexpr int each = (columns + BLOCK - 1) / BLOCK, cached_rows = cached;
    int first = (long long)rows * blockIdx.x / blocks;
    int count = (long long)rows * (blockIdx.x + 1) / blocks - first;
    unsigned thread = thread_number();

    __device__ __forceinline__ int column(int n) const {
        return (thread / WARP * each + n) * WARP + thread % WARP;
    }
    __device__ __forceinline__ bool has(int n) const { return column(n) < columns; }
    template <class T>
    __device__ __forceinline__ T &in_cache(int row, int n) const {
        return shared_at<T>(cache_offset)[row * columns + column(n)];
    }
};

template <class B, class A>
__device__ __forceinline__ void cache_band(A a) {
    B band;
#pragma unroll 4
    for (int row = 0; row < min(band.count, B::cached_rows); row++)
#pragma unroll
        for (int n = 0; n < B::each; n++)
            if (band.has(n))
                copy_async(&band.template in_cache<typename A::Value>(row, n),
                           &a.at(0, band.first + row, band.column(n)), true);
    end_copy_group();
}

// Gives `give` the sum over this warp's columns of each row from `begin` to `end`. A thread loads
// `height` rows at a time.
template <int height, bool conjugates, class B, class T, class Entry, class Give>
__device__ __forceinline__ void multiply_rows(const B &band, const T (&vector)[B::each], int begin,
                                              int end, Entry entry, Give give) {
#pragma unroll 1
    for (int row = begin; row < end; row += height) {
        T entries[height][B::each], sums[height] = {};
#pragma unroll
        for (int at = 0; at < height * B::each; at++) {
            int i = at / B::each, n = at % B::each;
            entries[i][n] = row + i < end && band.has(n) ? entry(row + i, n) : T{};
        }
#pragma unroll
        for (int at = 0; at < height * B::each; at++) {
            int i = at % height, n = at / height;
            sums[i] = plus_product(sums[i], conjugates ? op_conj(entries[i][n]) : entries[i][n],
                                   vector[n]);
        }
        T sum = sums_in_warp(sums);
        int own = row + band.thread % WARP / (WARP / height);
        if (band.thread % (WARP / height) == 0 && own < end)
            give(own, sum);
    }
}

// The L2 cache is to keep `kept` sixteenths of the rows that are not in shared memory. With a
// workspace, the result is the one part of a product that every block then joins.
template <class B, int height, int kept, class Work>
__device__ __forceinline__ void multiply_by_bands(const Work &work, char *workspace = nullptr) {
    using T = typename Work::T;
    constexpr bool conjugates = is_conjugated(decltype(work.a){});
    // The rows whose sums, one from each warp, fit in the bundle's scratch.
    constexpr int warps = BLOCK / WARP, turn = BLOCK * 32 / sizeof(T) / warps;
    B band;
    T vector[B::each];
#pragma unroll
    for (int n = 0; n < B::each; n++)
        vector[n] = band.has(n) ? work.b(0, band.column(n), 0) : T{};
    T *by_warp = shared_at<T>(0);
    auto from_memory = [&](int row, int n) {
        return load_with(cache_policy(kept), &work.a.at(0, band.first + row, band.column(n)));
    };
    auto from_cache = [&](int row, int n) { return band.template in_cache<T>(row, n); };
    await_copies_but<0>();
#pragma unroll 1
    for (int top = 0; top < band.count; top += turn) {
        auto give = [&](int row, T sum) {
            by_warp[(row - top) * warps + band.thread / WARP] = sum;
        };
        int end = min(top + turn, band.count), middle = min(max(B::cached_rows, top), end);
        // Half of the warps begin with each kind of row, which keeps both memories busy.
#pragma unroll 1
        for (unsigned kind = 0; kind < 2; kind++) {
            if (kind == warp_number() % 2)
                multiply_rows<height, conjugates>(band, vector, middle, end, from_memory, give);
            else if (B::cached_rows > 0)
                multiply_rows<height, conjugates>(band, vector, top, middle, from_cache, give);
        }
        __syncthreads();
#pragma unroll 1
        for (int at = band.thread; at / WARP * (WARP / warps) < end - top; at += BLOCK) {
            T sum = sum_in_team<warps>(by_warp[at]);
            int row = band.first + top + at / warps;
            if (at % warps != 0 || row >= band.first + end)
                continue;
            if (workspace)
                reinterpret_cast<T *>(workspace)[row] = sum;
            else
                work.put(0, row, 0, sum);
        }
        __syncthreads();
    }
}
