// A loop in which no point needs another. A thread takes a few points through all the iterations,
// with their state in registers, and works out the scalars for itself.
//
// L describes the loop; src/exec/cuda/compiler/pointwise.c writes it. It has
//
//   Held                       a member for each buffer that the loop writes
//   points, blocks, width      the last is the number of points that a thread takes at a time
//   load_scalars(w), store_scalars(w), load(w, point), store(w, point)
//   goes_on(w), iterate(w, point)
#pragma once

#include "bundle.cuh"

// It stands in for the kernel's arguments.
template <class Held>
struct PointState {
    char *memory;
    const long long *word;
    Held held;

    template <class T>
    __device__ T *in_memory(long long offset) const {
        return reinterpret_cast<T *>(memory + offset);
    }
};

template <class P, class W>
__device__ __forceinline__ typename P::Value value_at(const W &w, unsigned point) {
    typename P::Index at[P::kept];
    P::locate(point, 0, at);
    return P::evaluate(w, at);
}

template <class L, class W>
__device__ __forceinline__ void run_pointwise_loop(const W &w, int body) {
    constexpr unsigned stride = L::blocks * BLOCK, ITERATIONS_PER_POLL = 256;
    Control<L::blocks, true> control(w.launch);
    PointState<typename L::Held> start = {w.launch.memory, w.word}, end = start;
    L::load_scalars(start);
    // The scalars may be overwritten once every block has read them.
    control.arrive();
    unsigned own = (threadIdx.x / WARP * L::blocks + blockIdx.x) * WARP + threadIdx.x % WARP;
    bool stops = false;
#pragma unroll 1
    for (unsigned first = own; first < L::points && !stops; first += L::width * stride) {
        decltype(start) states[L::width];
        auto point = [&](int n) {
            return first + n * stride < L::points ? first + n * stride : first;
        };
#pragma unroll
        for (int n = 0; n < L::width; n++)
            L::load(states[n] = start, point(n));
        while (L::goes_on(states[0]) && !stops) {
            unsigned done = 0;
#pragma unroll 1
            do {
#pragma unroll
                for (int n = 0; n < L::width; n++)
                    L::iterate(states[n], point(n));
            } while (++done < ITERATIONS_PER_POLL && L::goes_on(states[0]));
            if (first == 0)
                control.count_iteration(body, done);
            stops = done == ITERATIONS_PER_POLL && control.stop_word();
        }
#pragma unroll
        for (int n = 0; n < L::width; n++)
            if (first + n * stride < L::points)
                L::store(states[n], point(n));
        end = states[0];
    }
    if (L::blocks > 1)
        control.await_grid();
    if (own == 0)
        L::store_scalars(end);
}
