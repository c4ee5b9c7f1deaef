// The parts of a row program's kernels; see src/ir/row_program.h. src/exec/cuda/compiler/rows.c
// writes the loops. A thread's values of a stage are an array by row, column and inner point.
#pragma once

#include "matrices.cuh"
#include "program.cuh"

__device__ __forceinline__ void prefetch(const void *address) {
#ifdef __CUDA_ARCH__
    asm volatile("prefetch.L2 [%0];" : : "l"(address));
#endif
}

// The sum of a matrix product.
template <class T>
struct Dot {
    T sum;

    __device__ void start() { sum = T{}; }
    __device__ void add(T a, T b) { sum = plus_product(sum, a, b); }
    __device__ void join(Dot other) { sum = sum + other.sum; }
    __device__ T result(long long) const { return sum; }
};

// A short sum of squares cannot cancel, so it needs no wider type. Adding to -0 changes nothing,
// which spares the first addition.
template <class T>
struct ShortSum {
    T sum;

    __device__ void start() { sum = -T(0); }
    __device__ void add(T square, int) { sum += square; }
    __device__ void join(ShortSum other) { sum += other.sum; }
    __device__ T result(long long) const { return sum; }
};

// The plain formula, unless that comes near the ends of the range.
template <class T, int count>
struct ShortNorm {
    T terms[count];

    __device__ void start() {}
    __device__ void add(T term, int at) { terms[at] = term; }
    __device__ void join(const ShortNorm &) {}
    static __device__ __noinline__ T guarded(ShortNorm own) {
        reduce_norm<T> norm;
        norm.start();
        EACH(k, count) norm.add(own.terms[k], k);
        return norm.result(count);
    }
    __device__ T result(long long) const {
        constexpr T least = sizeof(T) == sizeof(float) ? 0x1p-100 : 0x1p-960;
        T sum = -T(0);
        EACH(k, count) sum += terms[k] * terms[k];
        return (sum > least) & (sum < 1 / least) ? sqrt(sum) : guarded(*this);
    }
};

// A thread's rows or columns, `step` apart. The first `sure` are known to be before the end. Those
// past it repeat the last, so that they can be loaded without a branch.
template <int step>
struct RowIndices {
    int first, end, sure;

    __device__ __forceinline__ bool has(int n) const { return n < sure || first + n * step < end; }
    __device__ __forceinline__ int operator[](int n) const {
        return n < sure ? first + n * step : min(first + n * step, end - 1);
    }
};

// Loops over the thread's columns, `count` at a time. The body is compiled twice, so that only the
// last turn has to look out for the end.
#define EACH_TURN(columns, Lanes, count, end)                                                      \
    EACH(is_last, 2)                                                                               \
    _Pragma("unroll 1") for (auto columns = first_turn<Lanes, count>(is_last, end);                \
                             has_turn<Lanes, count>(is_last, columns);                             \
                             columns.first += Lanes::size * (count))

template <class Lanes, int count>
__device__ __forceinline__ RowIndices<Lanes::size> first_turn(bool is_last, int end) {
    int whole = end - end % (Lanes::size * count);
    return {Lanes::number() + (is_last ? whole : 0), end, is_last ? 0 : count};
}

template <class Lanes, int count>
__device__ __forceinline__ bool has_turn(bool is_last, RowIndices<Lanes::size> columns) {
    return columns.first < columns.end - (is_last ? 0 : columns.end % (Lanes::size * count));
}

template <class Accumulator, int rows, int columns, int inner>
__device__ __forceinline__ void start_all(Accumulator (&own)[rows][columns][inner]) {
    EACH(r, rows) EACH(c, columns) EACH(k, inner) own[r][c][k].start();
}

template <class Sharers, class T, class Accumulator, int rows, int columns, int inner>
__device__ __forceinline__ void finish_all(T (&results)[rows][columns][inner],
                                           Accumulator (&own)[rows][columns][inner],
                                           long long length) {
    EACH(r, rows) EACH(c, columns) EACH(k, inner) {
        Sharers::join(own[r][c][k]);
        results[r][c][k] = own[r][c][k].result(length);
    }
}

// Stores the block's partial results of a stage that reduces the rows. Where it gives no columns,
// `columns` has just the first, and only for the first lane.
template <class Sharers, class Columns, class Accumulator, int count, int inner>
__device__ __forceinline__ void store_partials(Accumulator *partials, Columns columns,
                                               Accumulator (&own)[1][count][inner]) {
    EACH(c, count) EACH(k, inner) {
        Sharers::join(own[0][c][k]);
        if (Sharers::number() == 0 && columns.has(c))
            partials[((long long)blockIdx.x * columns.end + columns[c]) * inner + k] = own[0][c][k];
    }
}

// Joins the blocks' partial results, `side` of them in each block from `first_block` on, and gives
// them to `store`.
template <int threads, int side, int first_block, class Accumulator, class Store>
__device__ __forceinline__ void join_partials(const Accumulator *partials, int parts, int count,
                                              long long length, Store store) {
    using Lanes = Peers<threads, side, threads / side>;
    int block = int(blockIdx.x) - first_block;
    if (block < 0 || block >= (count + side - 1) / side)
        return;
    int position = block * side + threadIdx.x % side;
    Accumulator own;
    own.start();
#pragma unroll 8
    for (int part = Lanes::number(); part < parts; part += Lanes::size)
        own.join(partials[(long long)part * count + min(position, count - 1)]);
    Lanes::join(own);
    if (Lanes::number() == 0 && position < count)
        store(position, own.result(length));
}
