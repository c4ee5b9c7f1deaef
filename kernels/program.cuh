// The loops around a scalar program. src/exec/cuda/compiler/writer.c writes a struct P with:
//
//   Index, Value            the type of a coordinate, and of the program's value
//   kept, reduced           the numbers of axes
//   unroll                  how many points a thread takes at a time
//   along_memory            whether neighbouring threads share a result, or take neighbouring ones
//   load(w, at)             what a point reads from memory, as a Loaded
//   load_transposed(w, at)  apart from that, what it reads through a tile, as a Transposed
//   evaluate(w, at, ...)    the value at a point, from those two
//   target(w, at)           where a result goes
//
// A thread loads for all its points before it evaluates the first. Division and most functions have
// branches, and the compiler moves no load across those.
//
// Sizes, strides and constants come in arguments, so one kernel serves many sizes.
#pragma once

#include "accumulators.cuh"
#include "peers.cuh"
#include "program_launch.h"
#include "random.cuh"

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// With these promises the compiler joins neighbouring loads, and moves them past shared memory.
template <int alignment, class T>
__device__ __forceinline__ T *in_device_memory(T *address) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(address));
#endif
    return static_cast<T *>(__builtin_assume_aligned(address, alignment));
}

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

__device__ inline int divide_natural(int number, SizeDivisor by) {
    return (unsigned(1ULL * unsigned(number) * by.multiplier >> 32) + number) >> by.shift;
}

// `word` is the SizeDivisor of the positive divisor. The complement of a negative number has the
// complement of its quotient.
__device__ inline int floor_divide_by(int number, int, long long word) {
    int sign = number >> 31;
    return divide_natural(number ^ sign, {unsigned(word), unsigned(word >> 32)}) ^ sign;
}

__device__ inline int remainder_by(int number, int divisor, long long word) {
    return int(unsigned(number) - unsigned(floor_divide_by(number, divisor, word)) * divisor);
}

template <class Index>
__device__ Index divide_by_size(const ProgramLaunch &launch, int axis, Index position) {
    if constexpr (sizeof(Index) == 4)
        return divide_natural(position, launch.divisors[axis]);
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

// Loads and evaluates a thread's points. `locate` sets the coordinates of the nth.
template <class P, class W, class Locate>
__device__ __forceinline__ void evaluate_points(const W &words, Locate locate,
                                                typename P::Value (&values)[P::unroll]) {
    typename P::Index at[P::unroll][P::kept + P::reduced];
    typename P::Loaded loaded[P::unroll];
    EACH(n, P::unroll) {
        locate(n, at[n]);
        loaded[n] = P::load(words, at[n]);
    }
    EACH(n, P::unroll) values[n] = P::evaluate(words, at[n], loaded[n], {});
}

__device__ inline int block_of_map(const ProgramLaunch &launch) {
    unsigned turn = abs(int(launch.first_block) - int(blockIdx.x));
    if (launch.stretches > 1)
        return int(turn % launch.stretches * launch.stretch_blocks + turn / launch.stretches);
    return int(turn);
}

// In the first `launch.unrolled_blocks` blocks a thread takes several points, in runs of `pack`
// that the compiler loads and stores as one. The other blocks take what is left, a point to a
// thread.
template <class P, int pack, class W>
__device__ void map(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    Index block = Index(block_of_map(launch)), thread = Index(threadIdx.x), at[P::kept];
    if (P::unroll == 1 || block >= Index(launch.unrolled_blocks)) {
        Index position =
            (block + Index(launch.unrolled_blocks) * (P::unroll - 1)) * PROGRAM_THREADS + thread;
        if (position >= Index(launch.results))
            return;
        unravel<0, P::kept>(launch, position, at);
        *P::target(words, at) = P::evaluate(words, at, P::load(words, at), {});
        return;
    }
    auto locate = [&](int n, Index *coordinates) {
        Index run = (block * (P::unroll / pack) + n / pack) * PROGRAM_THREADS + thread;
        unravel<0, P::kept>(launch, run * pack + n % pack, coordinates);
    };
    typename P::Value values[P::unroll];
    evaluate_points<P>(words, locate, values);
    EACH(n, P::unroll) {
        locate(n, at);
        *P::target(words, at) = values[n];
    }
}

// A warp takes a run of points, and goes through the one or two rows that it has a part of. A
// thread's points are then in one row, so what depends on the row alone is worked out once.
template <class P, class W>
__device__ void map_rows(const ProgramLaunch &launch, const W &words) {
    constexpr int run = P::unroll * WARP, last = P::kept - 1;
    int first = (block_of_map(launch) * (PROGRAM_THREADS / WARP) + warp_number()) * run;
    int columns = int(launch.sizes[last]), end = min(first + run, int(launch.results));
#pragma unroll 1
    for (int row = divide_by_size(launch, last, first); row * columns < end; row++) {
        auto column = [&](int n) { return first - row * columns + threadIdx.x % WARP + n * WARP; };
        auto locate = [&](int n, int *at) {
            unravel<0, last>(launch, row, at);
            at[last] = int(min(column(n), unsigned(columns - 1)));
        };
        typename P::Value values[P::unroll];
        evaluate_points<P>(words, locate, values);
        EACH(n, P::unroll) {
            int at[P::kept];
            locate(n, at);
            if (column(n) < unsigned(columns))
                *P::target(words, at) = values[n];
        }
    }
}

struct TilePosition {
    unsigned down, across;
};

// An order in which tiles find in the cache what others have read. Neighbours share the sectors on
// their borders, so the shorter side goes first. A square grows from its corner, each tile next to
// its mirror image, for the sake of A + A.T.
__device__ inline TilePosition place_tile(unsigned number, unsigned down, unsigned across) {
    if (down < across)
        return {number % down, number / down};
    if (down > across)
        return {number / across, number % across};
    auto side = unsigned(sqrt(double(number)));
    unsigned beyond = number - side * side;
    return beyond % 2 ? TilePosition{beyond / 2, side} : TilePosition{side, beyond / 2};
}

// A block takes a tile of the last two axes. Operands that run down its columns are read that way,
// and transposed in shared memory.
template <class P, int side, class W>
__device__ void map_tiles(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    static_assert(P::unroll * PROGRAM_THREADS == side * side);
    __shared__ typename P::Transposed tile[side][side + 1];
    Index rows = Index(launch.sizes[P::kept - 2]), columns = Index(launch.sizes[P::kept - 1]);
    unsigned down = (rows + side - 1) / side;
    unsigned across = (columns + side - 1) / side;
    unsigned tiles = down * across;
    TilePosition place = place_tile(blockIdx.x % tiles, down, across);
    Index top = Index(place.down) * side, left = Index(place.across) * side;
    auto locate = [&](int row, int column, Index *at) {
        unravel<0, P::kept - 2>(launch, Index(blockIdx.x / tiles), at);
        at[P::kept - 2] = min(Index(top + row), Index(rows - 1));
        at[P::kept - 1] = min(Index(left + column), Index(columns - 1));
    };
    int fast = threadIdx.x % side;
    auto slow = [](int n) { return int(threadIdx.x / side) + n * (PROGRAM_THREADS / side); };
    Index at[P::unroll][P::kept];
    typename P::Transposed transposed[P::unroll];
    typename P::Loaded loaded[P::unroll];
    EACH(n, P::unroll) {
        locate(fast, slow(n), at[n]);
        transposed[n] = P::load_transposed(words, at[n]);
        locate(slow(n), fast, at[n]);
        loaded[n] = P::load(words, at[n]);
    }
    EACH(n, P::unroll) tile[slow(n)][fast] = transposed[n];
    __syncthreads();
    EACH(n, P::unroll) {
        auto value = P::evaluate(words, at[n], loaded[n], tile[fast][slow(n)]);
        if (top + slow(n) < rows && left + fast < columns)
            *P::target(words, at[n]) = value;
    }
}

template <class P, class W, class Accumulator>
__device__ __forceinline__ void store_result(const ProgramLaunch &launch, const W &words,
                                             typename P::Index result,
                                             const Accumulator &accumulator) {
    typename P::Index at[P::kept];
    unravel<0, P::kept>(launch, result, at);
    *P::target(words, at) = accumulator.result(launch.length);
}

// A team of `lanes` threads reduces one result, or one part of it. The parts take turns, so that
// all blocks read near each other.
template <class P, class Accumulator, int lanes, bool in_parts, class W>
__device__ void reduce(const ProgramLaunch &launch, const W &words) {
    using Index = typename P::Index;
    using Block = RowBlock<PROGRAM_THREADS, lanes, P::along_memory>;
    constexpr int turn = P::unroll * lanes;
    Index results = Index(launch.results), step = in_parts ? Index(launch.parts) * turn : turn;
    unsigned part_blocks = (results + Block::teams - 1) / Block::teams;
    unsigned part = in_parts ? blockIdx.x / part_blocks : 0;
    Index result = Index(blockIdx.x - part * part_blocks) * Block::teams + Block::Teams::number();
    Index first = Index(part) * turn + Block::Lanes::number();
    Index end = result < results ? Index(launch.length) : 0;
    Accumulator accumulator;
    accumulator.start();
    auto add_points = [&](bool all_real) {
        typename P::Value values[P::unroll];
        auto locate = [&](int n, Index *at) {
            Index position = first + n * lanes;
            unravel<0, P::kept>(launch, result, at);
            unravel<P::kept, P::kept + P::reduced>(
                launch, all_real ? position : min(position, Index(end - 1)), at);
        };
        evaluate_points<P>(words, locate, values);
        EACH(n, P::unroll)
        if (all_real || first + n * lanes < end)
            accumulator.add(values[n], first + n * lanes);
    };
#pragma unroll 1
    for (; first + (P::unroll - 1) * lanes < end; first += step)
        add_points(true);
    if (P::unroll > 1 && first < end)
        add_points(false);
    Block::Lanes::join(accumulator);
    if (result >= results || Block::Lanes::number() != 0)
        return;
    if constexpr (in_parts)
        static_cast<Accumulator *>(launch.partials)[result * launch.parts + part] = accumulator;
    else
        store_result<P>(launch, words, result, accumulator);
}

// Joins the partial results that `reduce` left.
template <class P, class Accumulator, int lanes, class W>
__device__ void finish_reduction(const ProgramLaunch &launch, const W &words) {
    static_assert(sizeof(Accumulator) <= 32, "the planner leaves this much room for each");
    using Block = RowBlock<PROGRAM_THREADS, lanes, true>;
    long long result = blockIdx.x * Block::teams + Block::Teams::number();
    int parts = result < launch.results ? int(launch.parts) : 0;
    const auto *partials = static_cast<const Accumulator *>(launch.partials) + result * parts;
    Accumulator accumulator, loaded[PROGRAM_PARTS_PER_LANE];
    EACH(n, PROGRAM_PARTS_PER_LANE) {
        loaded[n].start();
        if (int part = Block::Lanes::number() + n * lanes; part < parts)
            loaded[n] = partials[part];
    }
    accumulator = loaded[0];
    EACH(n, PROGRAM_PARTS_PER_LANE - 1) accumulator.join(loaded[n + 1]);
    Block::Lanes::join(accumulator);
    if (parts > 0 && Block::Lanes::number() == 0)
        store_result<P>(launch, words, result, accumulator);
}
