// The loops around a scalar program. src/exec/cuda/compiler/writer.c writes a struct P with:
//
//   Index, Value      the type of a coordinate, and of the program's value
//   kept, reduced     the numbers of axes
//   unroll            how many points of a map each thread takes
//   along_memory      whether neighbouring threads share a result, or take neighbouring results
//   evaluate(w, at)   the value at a point
//   target(w, at)     where a result goes
//
// Sizes, strides and constants come in arguments, so one kernel serves every size.
#pragma once

#include "accumulators.cuh"
#include "program_launch.h"
#include "random.cuh"
#include "warp.cuh"

template <int count>
struct Words {
    long long word[count];
};

__device__ inline long long clamp_index(long long index, long long size) {
    return max(0LL, min(index, size - 1));
}

// The high half of the index is dropped, and with it the instructions that compute it.
__device__ inline long long clamp_index(long long index, int size) {
    return unsigned(max(0, min(int(index), size - 1)));
}

template <class Index>
__device__ Index divide_by_size(const ProgramLaunch &launch, int axis, Index position) {
    SizeDivisor by = launch.divisors[axis];
    if constexpr (sizeof(Index) == 4)
        return (Index(1ULL * position * by.multiplier >> 32) + position) >> by.shift;
    else
        return position / Index(launch.sizes[axis]);
}

// Sets the coordinates on the axes from `first` up to `end` from a row-major position.
template <int first, int end, class Index>
__device__ void unravel(const ProgramLaunch &launch, Index position, Index *at) {
#pragma unroll
    for (int axis = end - 1; axis > first; axis--) {
        Index outer = divide_by_size(launch, axis, position);
        at[axis] = position - outer * Index(launch.sizes[axis]);
        position = outer;
    }
    if constexpr (first < end)
        at[first] = position;
}

// `locate` gives a thread's nth point and whether it is a real one; if not, it gives a real one's
// coordinates. So all the loads are issued, without a branch, before the first store.
template <class P, int count, class W, class Locate>
__device__ void map_points(const W &words, Locate locate) {
    typename P::Index at[count][P::kept];
    typename P::Value values[count];
    bool real[count];
#pragma unroll
    for (int n = 0; n < count; n++) {
        real[n] = locate(n, at[n]);
        values[n] = P::evaluate(words, at[n]);
    }
#pragma unroll
    for (int n = 0; n < count; n++)
        if (real[n])
            *P::target(words, at[n]) = values[n];
}

template <class P, class W>
__device__ void map(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    Index first = Index(blockIdx.x) * (PROGRAM_THREADS * P::unroll) + threadIdx.x;
    Index last = Index(launch.results - 1);
    map_points<P, P::unroll>(words, [&](int n, Index *at) {
        Index position = first + n * PROGRAM_THREADS;
        unravel<0, P::kept>(launch, min(position, last), at);
        return position <= last;
    });
}

// A warp writes along the last axis, and each thread reads a run along the one before it. Both
// directions then move whole sectors of memory, without staging in shared memory.
template <class P, class W>
__device__ void map_tiles(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    constexpr int run = PROGRAM_TILE * PROGRAM_TILE / PROGRAM_THREADS;
    Index rows = Index(launch.sizes[P::kept - 2]);
    Index columns = Index(launch.sizes[P::kept - 1]);
    Index across = (columns + PROGRAM_TILE - 1) / PROGRAM_TILE;
    Index down = (rows + PROGRAM_TILE - 1) / PROGRAM_TILE;
    Index band = blockIdx.x / across;
    Index column = blockIdx.x % across * PROGRAM_TILE + threadIdx.x % PROGRAM_TILE;
    Index row = band % down * PROGRAM_TILE + threadIdx.x / PROGRAM_TILE * run;
    map_points<P, run>(words, [&](int n, Index *at) {
        unravel<0, P::kept - 2>(launch, Index(band / down), at);
        at[P::kept - 2] = min(Index(row + n), Index(rows - 1));
        at[P::kept - 1] = min(column, Index(columns - 1));
        return row + n < rows && column < columns;
    });
}

// A block's threads in teams of `lanes`, one team to a result.
struct ResultTeam {
    int lane, lanes, spacing; // `spacing` is between the thread numbers of neighbouring lanes
    long long result;

    __device__ ResultTeam(int lane_count, bool adjacent, long long block) : lanes(lane_count) {
        int teams = PROGRAM_THREADS / lanes;
        spacing = adjacent ? 1 : teams;
        lane = adjacent ? threadIdx.x % lanes : threadIdx.x / teams;
        result = block * teams + (adjacent ? threadIdx.x / lanes : threadIdx.x % teams);
    }

    // Leaves the team's result in lane 0. The tree is fixed, and so are the bits.
    template <class Accumulator>
    __device__ void join(Accumulator &own) const {
        __shared__ Accumulator shared[PROGRAM_THREADS];
        int half = lanes / 2;
        for (; half > 0 && (spacing > 1 || half >= int(WARP)); half /= 2) {
            if (lane >= half && lane < 2 * half)
                shared[threadIdx.x] = own;
            __syncthreads();
            if (lane < half)
                own.join(shared[threadIdx.x + half * spacing]);
        }
        for (; half > 0; half /= 2)
            own.join(from_above(own, half));
    }
};

template <class P, class Accumulator, class W>
__device__ void reduce(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    unsigned parts = unsigned(launch.parts);
    unsigned part = blockIdx.x % parts;
    ResultTeam team(launch.lanes, P::along_memory, blockIdx.x / parts);
    bool real = team.result < launch.results;
    Index at[P::kept + P::reduced];
    unravel<0, P::kept>(launch, Index(team.result), at);
    long long span = (launch.length + parts - 1) / parts;
    Index end = real ? Index(min(launch.length, (part + 1) * span)) : 0;
    Accumulator accumulator;
    accumulator.start();
    // A thread has several loads in flight, in its last few points too.
    auto add_points = [&](Index first, bool all_real) {
        typename P::Value values[P::unroll];
#pragma unroll
        for (int n = 0; n < P::unroll; n++) {
            Index position = first + n * team.lanes;
            unravel<P::kept, P::kept + P::reduced>(
                launch, all_real ? position : min(position, Index(end - 1)), at);
            values[n] = P::evaluate(words, at);
        }
#pragma unroll
        for (int n = 0; n < P::unroll; n++)
            if (all_real || first + n * team.lanes < end)
                accumulator.add(values[n], first + n * team.lanes);
    };
    Index first = Index(part * span) + team.lane;
#pragma unroll 1
    for (; first + (P::unroll - 1) * team.lanes < end; first += P::unroll * team.lanes)
        add_points(first, true);
    if (P::unroll > 1 && first < end)
        add_points(first, false);
    team.join(accumulator);
    if (!real || team.lane != 0)
        return;
    if (parts == 1)
        *P::target(words, at) = accumulator.result(launch.length);
    else
        static_cast<Accumulator *>(launch.partials)[team.result * parts + part] = accumulator;
}

// Joins the partial results that `reduce` left.
template <class P, class Accumulator, class W>
__device__ void finish_reduction(const ProgramLaunch &launch, const W &words) {
    static_assert(sizeof(Accumulator) <= 32, "the planner leaves this much room for each");
    ResultTeam team(launch.finishing_lanes, true, blockIdx.x);
    bool real = team.result < launch.results;
    Accumulator accumulator;
    accumulator.start();
    for (long long part = team.lane; real && part < launch.parts; part += team.lanes)
        accumulator.join(
            static_cast<const Accumulator *>(launch.partials)[team.result * launch.parts + part]);
    team.join(accumulator);
    typename P::Index at[P::kept];
    unravel<0, P::kept>(launch, typename P::Index(team.result), at);
    if (real && team.lane == 0)
        *P::target(words, at) = accumulator.result(launch.length);
}
