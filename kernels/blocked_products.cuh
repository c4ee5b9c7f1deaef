// A batch of products, with a warp for each tile of C. The warps of a member share its factors
// through the cache.
#pragma once

#include "small_batch.cuh"
#include "tiles.cuh"

template <class S>
__device__ __forceinline__ void blocked_gemm(const Team<S> &team, const SmallLaunch &launch) {
    using T = typename S::T;
    constexpr int down = (S::rows + S::tile_rows - 1) / S::tile_rows;
    constexpr int across = (S::columns + S::tile_columns - 1) / S::tile_columns;
    constexpr int whole = S::inner / S::unrolled * S::unrolled;
    auto a = team.template matrices<typename S::A>(launch.operands[0]);
    auto b = team.template matrices<typename S::B>(launch.operands[1]);
    auto c = team.template matrices<typename S::C>(launch.results[0]);
    T alpha = scalar_of<S>(launch, 0), beta = scalar_of<S>(launch, 1);
#pragma unroll 1
    for (int unit = team.lane / WARP; unit < down * across; unit += S::lanes / WARP) {
        int top = unit % down * S::tile_rows, left = unit / down * S::tile_columns;
        auto of_a = [&](int i, int k) { return a(0, min(top + i, S::rows - 1), k); };
        auto of_b = [&](int k, int j) { return b(0, k, min(left + j, S::columns - 1)); };
        ProductTile<T, S::tile_rows, S::tile_columns> tile = {};
        tile.template subtract<S::unrolled>(0, whole, of_a, of_b);
        if constexpr (whole < S::inner)
            tile.template subtract<(S::inner - whole + 3) / 4 * 4>(
                whole, S::inner, [&](int i, int k) { return k < S::inner ? of_a(i, k) : T{}; },
                [&](int k, int j) { return k < S::inner ? of_b(k, j) : T{}; });
        tile.store([&](int i, int j, T negated) {
            if (top + i < S::rows && left + j < S::columns)
                store_product<S>(c.at(0, top + i, left + j), alpha, T{} - negated, beta);
        });
    }
}
