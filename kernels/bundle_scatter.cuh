// A scatter that adds, in a bundle. A team of warps takes 32 columns of one bin and looks through
// all the targets for it, so the order of a sum follows from the shapes and the targets.
#pragma once

#include "bundle_sums.cuh"

// `step` is the distance between rows of the values, which is 0 if they are all the same.
template <int bins, int columns, int count, int step, unsigned warps, class C, class T,
          class Target>
__device__ __forceinline__ void scatter_in_bundle(C group, T *base, const Target *targets,
                                                  const T *values) {
    constexpr unsigned bands = (columns + WARP - 1) / WARP, teams = C::size / WARP / warps;
    constexpr int batch = 8, stride = warps * WARP;
    int lane = group.rank % WARP, team = group.rank / WARP % teams,
        warp = group.rank / WARP / teams;
#pragma unroll 1
    for (unsigned round = group.index * teams; round < bins * bands; round += C::count * teams) {
        int bin = (round + team) / bands, column = (round + team) % bands * WARP + lane;
        reduce_sum<T> sum;
        sum.start();
#pragma unroll 1
        for (int first = warp * WARP; first < count && bin < bins; first += batch * stride) {
            Target own[batch];
            unsigned hits[batch], any = 0;
#pragma unroll
            for (int n = 0; n < batch; n++)
                own[n] =
                    first + n * stride + lane < count ? targets[first + n * stride + lane] : bins;
#pragma unroll
            for (int n = 0; n < batch; n++) {
                bool is_hit = own[n] == bin || own[n] == bin - bins;
                // With a single column, each lane adds the rows that it has found.
                hits[n] =
                    columns == 1 ? unsigned(is_hit) << lane : __ballot_sync(WHOLE_WARP, is_hit);
                any |= hits[n];
            }
            while (any) {
                T terms[batch];
                any = 0;
#pragma unroll
                for (int n = 0; n < batch; n++) {
                    int row = first + n * stride + __ffs(hits[n]) - 1;
                    terms[n] = hits[n] ? values[row * step + min(column, columns - 1)] : T{};
                    any |= hits[n] &= hits[n] - 1;
                }
#pragma unroll
                for (T term : terms)
                    sum.add(term, 0);
            }
        }
        if constexpr (columns == 1)
            join_team<Teams<WARP, true, 1>, 1>(sum, 0, lane);
        join_team<Teams<warps, false, 1>, teams * WARP>(sum, team * WARP + lane, warp);
        if (warp == 0 && bin < bins && column < columns) {
            sum.add(base[bin * columns + column], 0);
            base[bin * columns + column] = sum.result(count);
        }
    }
}
