// Threads of a block that share a reduction.
#pragma once

#include "complex.cuh"
#include "warp.cuh"

// One buffer serves for accumulators of every type.
template <int slots>
__device__ __forceinline__ void *join_buffer() {
    __shared__ Complex<double> buffer[slots][2];
    return buffer;
}

// `count` threads, `spacing` apart, of a block of `threads`.
template <int threads, int spacing, int count>
struct Peers {
    static constexpr int size = count;

    static __device__ __forceinline__ int number() { return threadIdx.x / spacing % count; }

    template <int span, class Accumulator>
    static __device__ __forceinline__ void join_in_warp(Accumulator &own) {
#pragma unroll
        for (int distance = spacing * span / 2; distance >= spacing; distance /= 2)
            own.join(shuffle_words(
                own, [=](unsigned word) { return __shfl_xor_sync(WHOLE_WARP, word, distance); }));
    }

    // Gives each of them the whole. The tree is fixed, and so are the bits.
    template <class Accumulator>
    static __device__ __forceinline__ void join(Accumulator &own) {
        constexpr int warp = WARP;
        constexpr int sets = spacing < warp ? spacing : warp; // in a warp, if they span several
        constexpr int in_warp = warp / sets < count ? warp / sets : count;
        constexpr int warps = count / in_warp;
        join_in_warp<in_warp>(own);
        if constexpr (warps > 1) {
            static_assert(sizeof(Accumulator) <= 2 * sizeof(Complex<double>), "it fits its slot");
            constexpr int readers = in_warp < warps ? in_warp : warps;
            constexpr int apart = spacing * in_warp / warp * sets; // their warps' slots
            auto *slots = static_cast<Accumulator *>(join_buffer<threads / warp * sets>());
            slots += threadIdx.x / warp * sets + threadIdx.x % sets;
            __syncthreads();
            if (number() % in_warp == 0)
                *slots = own;
            __syncthreads();
            slots += (number() % readers - number() / in_warp) * apart;
            own = *slots;
#pragma unroll 4
            for (int other = readers; other < warps; other += readers)
                own.join(slots[other * apart]);
            join_in_warp<readers>(own);
        }
    }
};

template <int threads, int lanes, bool along_memory>
struct RowBlock {
    static constexpr int teams = threads / lanes;
    using Lanes = Peers<threads, along_memory ? 1 : teams, lanes>;
    using Teams = Peers<threads, along_memory ? lanes : 1, teams>;
    using All = Peers<threads, 1, threads>;
    using Alone = Peers<threads, 1, 1>;
};
