// Reductions and products in a bundle. Both are a Work, which has:
//
//   Accumulator                           as in accumulators.cuh
//   results, length                       how many there are, and the terms in each
//   add(accumulator, result, position)    takes in one term
//   store(accumulator, result)
#pragma once

#include "bundle.cuh"

// `lanes` threads share a result. They are neighbours if `adjacent`; else those take neighbouring
// results.
template <unsigned lane_count, bool are_adjacent, int unrolled>
struct Teams {
    static constexpr unsigned lanes = lane_count;
    static constexpr bool adjacent = are_adjacent;
    static constexpr int unroll = unrolled;
};

// Leaves the team's result in lane 0. The tree is fixed, and so are the bits.
template <class T, unsigned teams, class Accumulator>
__device__ __forceinline__ void join_team(Accumulator &own, unsigned team, unsigned lane) {
    static_assert(sizeof(Accumulator) <= 32, "the planner leaves this much room for each");
    constexpr unsigned spacing = T::adjacent ? 1 : teams;
    constexpr unsigned fitting = spacing < WARP ? WARP / spacing : 1;
    constexpr unsigned in_warp = T::lanes < fitting ? T::lanes : fitting;
    constexpr unsigned warps = T::lanes / in_warp;
#pragma unroll
    for (unsigned half = in_warp / 2; half > 0; half /= 2)
        own.join(from_above(own, half * spacing));
    if constexpr (warps > 1) {
        Accumulator *scratch = shared_at<Accumulator>(0);
        if (lane % in_warp == 0)
            scratch[lane / in_warp * teams + team] = own;
        __syncthreads();
        if (lane == 0) {
#pragma unroll(sizeof(Accumulator) <= 8 ? 16 : 2)
            for (unsigned warp = 1; warp < warps; warp++)
                own.join(scratch[warp * teams + team]);
        }
        __syncthreads();
    }
}

template <class T, class Accumulator, unsigned results, unsigned length, unsigned parts, class C,
          class Add, class Keep>
__device__ __forceinline__ void reduce_in_teams(C group, Add add, Keep keep) {
    constexpr unsigned teams = C::size / T::lanes;
    constexpr unsigned rounds = (results + teams - 1) / teams;
    constexpr unsigned span = length / parts, longer = length % parts;
    unsigned lane = T::adjacent ? group.rank % T::lanes : group.rank / teams;
    unsigned team = T::adjacent ? group.rank / T::lanes : group.rank % teams;
#pragma unroll 1
    for (unsigned unit = group.index; unit < rounds * parts; unit += C::count) {
        unsigned part = parts > 1 ? unit / rounds : 0;
        unsigned result = (unit - part * rounds) * teams + team;
        unsigned first = part * span + min(part, longer) + lane;
        Accumulator accumulator;
        accumulator.start();
        if (result < results) {
            constexpr unsigned whole = span / T::lanes * T::lanes;
#pragma unroll T::unroll
            for (int done = 0; done < int(whole); done += T::lanes)
                add(accumulator, result, first + done);
            if (whole + lane < span + (int(part) < int(longer)))
                add(accumulator, result, first + whole);
        }
        join_team<T, teams>(accumulator, team, lane);
        if (result < results && lane == 0)
            keep(accumulator, result, part);
    }
}

template <class T, class C, class Work>
__device__ __forceinline__ void reduce_whole(C group, const Work &work) {
    using A = typename Work::Accumulator;
    reduce_in_teams<T, A, Work::results, Work::length, 1>(
        group, [&](A &sum, unsigned result, unsigned position) { work.add(sum, result, position); },
        [&](const A &sum, unsigned result, unsigned) { work.store(sum, result); });
}

template <class T, unsigned parts, class C, class Work>
__device__ __forceinline__ void reduce_parts(C group, const Work &work, char *workspace) {
    using A = typename Work::Accumulator;
    A *partials = reinterpret_cast<A *>(workspace);
    reduce_in_teams<T, A, Work::results, Work::length, parts>(
        group, [&](A &sum, unsigned result, unsigned position) { work.add(sum, result, position); },
        [&](const A &sum, unsigned result, unsigned part) {
            partials[result * parts + part] = sum;
        });
}

template <class T, unsigned parts, class C, class Work>
__device__ __forceinline__ void join_parts(C group, const Work &work, const char *workspace) {
    using A = typename Work::Accumulator;
    const A *partials = reinterpret_cast<const A *>(workspace);
    auto store = [&](const A &sum, unsigned result, unsigned) { work.store(sum, result); };
    if constexpr (parts == 1)
        each_point<Work::results, 8>(
            group, [&](unsigned result) { return partials[result]; },
            [&](unsigned result, const A &sum) { store(sum, result, 0); });
    else
        reduce_in_teams<T, A, Work::results, parts, 1>(
            group,
            [&](A &sum, unsigned result, unsigned part) {
                sum.join(partials[result * parts + part]);
            },
            store);
}

template <class P, class A, class W>
struct ProgramWork {
    using Accumulator = A;
    static constexpr unsigned results = P::results, length = P::length;
    const W &words;

    __device__ __forceinline__ void add(A &sum, unsigned result, unsigned position) const {
        typename P::Index at[P::kept + P::reduced];
        P::locate(result, position, at);
        sum.add(P::evaluate(words, at), position);
    }
    __device__ __forceinline__ void store(const A &sum, unsigned result) const {
        typename P::Index at[P::kept + P::reduced];
        P::locate(result, 0, at);
        *P::target(words, at) = sum.result(length);
    }
};
