// The frame of a bundle's kernel: the threads of a stage, the barrier of the grid, and the
// boundaries of bodies. src/ir/bundle.h describes the scheme, and src/exec/cuda/compiler/bundle.c
// writes the kernel.
#pragma once

#include "program.cuh"
#include "warp.cuh"

constexpr unsigned BLOCK = 512;

template <int count>
struct BundleArguments {
    BundleLaunch launch;
    long long word[count];

    template <class T>
    __device__ T *in_memory(long long offset) const {
        return reinterpret_cast<T *>(launch.memory + offset);
    }
};

// A warp or a block, as one of `count` that share a stage.
template <unsigned threads, unsigned groups>
struct ThreadGroup {
    static constexpr unsigned size = threads, count = groups;
    unsigned rank, index;

    __device__ void sync() const {
        if constexpr (size == WARP)
            __syncwarp();
        else
            __syncthreads();
    }
    __device__ bool is_first_warp() const { return size == WARP || warp_number() == 0; }
};

// `blocks` is 1 for a stage that each block does for itself.
template <unsigned size, unsigned blocks>
__device__ __forceinline__ ThreadGroup<size, blocks> this_group() {
    return {thread_number() % size, blocks > 1 ? blockIdx.x : 0};
}

template <unsigned blocks>
__device__ __forceinline__ ThreadGroup<WARP, blocks * BLOCK / WARP> every_warp(unsigned warp) {
    return {thread_number() % WARP, warp % (BLOCK / WARP) * blocks + (blocks > 1 ? blockIdx.x : 0)};
}

// The arrivals at a barrier of the grid add up to a flip of the highest bit, so the word needs no
// resetting. No two bundles with a grid share their source, so no two share this.
__device__ unsigned grid_arrivals;

// What the first thread of a block keeps track of. Once the host has set the stop word, nobody will
// look at the results: each block leaves its loops as it learns of it, and waits for no other.
template <unsigned blocks, bool has_bodies>
struct Control {
    static constexpr unsigned FLIP = 1U << 31, SPINS_PER_POLL = 256;
    const BundleLaunch &launch;
    unsigned before = 0;
    long long stop = 0;

    __device__ explicit Control(const BundleLaunch &given) : launch(given) {
        if (blocks > 1 && threadIdx.x == 0)
            before = load_and_acquire(&grid_arrivals);
    }

    __device__ long long stop_word() const { return *(const volatile long long *)launch.stop; }

    // The two halves of a barrier of the grid. Each is one of the block too.
    __device__ __forceinline__ void arrive() const {
        __syncthreads();
        if (threadIdx.x == 0)
            add_and_release(&grid_arrivals, blockIdx.x == 0 ? FLIP - (blocks - 1) : 1);
    }

    __device__ __forceinline__ void await_grid() {
        if (threadIdx.x == 0) {
#pragma unroll 1
            for (unsigned spins = 1; !((load_and_acquire(&grid_arrivals) ^ before) & FLIP); spins++)
                if (has_bodies && spins % SPINS_PER_POLL == 0 && (stop = stop_word()))
                    break;
            before ^= FLIP;
        }
        __syncthreads();
    }

    // The stop word that is asked for here is looked at next time, so nothing waits for it.
    __device__ __forceinline__ bool enters(const bool *condition) {
        bool leaves = __syncthreads_or(!*condition || stop != 0);
        if (threadIdx.x == 0)
            stop = stop_word();
        return !leaves;
    }

    // A branch leaves the stop word alone: the loop's next test would wait for that load.
    __device__ __forceinline__ bool takes(const bool *condition) const {
        return __syncthreads_or(*condition);
    }

    __device__ __forceinline__ void count_iteration(int body, unsigned long long count = 1) const {
        if (threadIdx.x == 0 && blockIdx.x == 0)
            atomicAdd(reinterpret_cast<unsigned long long *>(launch.iterations + body), count);
    }
};

// All of a thread's loads are issued before its first store.
template <unsigned points, unsigned unroll, class C, class Get, class Put>
__device__ __forceinline__ void each_point(C group, Get get, Put put) {
    constexpr unsigned stride = C::size * C::count;
    constexpr unsigned rounds = (points + stride - 1) / stride;
    constexpr unsigned batch = rounds < unroll ? rounds : unroll;
    constexpr bool exact = points % (batch * stride) == 0;
#pragma unroll 1
    for (unsigned first = group.index * C::size + group.rank; first < points;
         first += batch * stride) {
        decltype(get(0U)) values[batch];
#pragma unroll
        for (unsigned n = 0; n < batch; n++)
            values[n] = get(exact || first + n * stride < points ? first + n * stride : first);
#pragma unroll
        for (unsigned n = 0; n < batch; n++)
            if (exact || first + n * stride < points)
                put(first + n * stride, values[n]);
        if (rounds == batch)
            break;
    }
}

template <int count>
struct alignas(count) Bytes {
    char bytes[count];
};

// Words with a gap after each row of them.
template <class T, unsigned row, unsigned gap>
struct Padded {
    T *words;

    __device__ T &operator[](unsigned at) const { return words[at + at / row * gap]; }
};

template <unsigned count, class C, class To, class From>
__device__ __forceinline__ void copy_words(C group, To to, From from) {
    auto get = [&](unsigned at) { return from[at]; };
    each_point<count, 2>(group, get, [&](unsigned at, decltype(get(0)) word) { to[at] = word; });
}

// P is as in program.cuh, but has its sizes built in: `results`, `length`, and locate(result,
// position, at), which gives the coordinates of a point.
template <class P, class C, class W>
__device__ __forceinline__ void map_in_bundle(C group, const W &words) {
    typename P::Index at[P::kept];
    each_point<P::results, P::unroll>(
        group,
        [&](unsigned point) {
            P::locate(point, 0, at);
            return P::evaluate(words, at);
        },
        [&](unsigned point, typename P::Value value) {
            P::locate(point, 0, at);
            *P::target(words, at) = value;
        });
}
