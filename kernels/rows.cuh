// The parts of a row program's kernels; see src/ir/row_program.h. src/exec/cuda/compiler/rows.c
// writes the loops. A thread's values of a stage are an array by row, column and inner point.
#pragma once

#include "matrices.cuh"
#include "program.cuh"

#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

// With these promises the compiler joins neighbouring loads, and moves them past shared memory.
template <int alignment, class T>
__device__ __forceinline__ T *in_device_memory(T *address) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(address));
#endif
    return static_cast<T *>(__builtin_assume_aligned(address, alignment));
}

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

// As Extreme, in half the instructions, for reals and positions that fit an int. If nothing beats
// the infinity that it starts with, then all are that infinity and the first wins.
template <class T, bool largest, bool gives_position>
struct RealExtreme {
    T best;
    int position;

    __device__ bool beaten_by(T value) const {
        return (best == best) & !(largest ? value <= best : value >= best);
    }
    __device__ void start() {
        *this = {T(__longlong_as_double(0x7ffLL << 52) * (largest ? -1 : 1))};
    }
    __device__ void add(T value, int at) {
        if (beaten_by(value))
            *this = {value, at};
    }
    __device__ void join(RealExtreme other) {
        if (beaten_by(other.best) | ((other.position < position) & !other.beaten_by(best)))
            *this = other;
    }
    __device__ auto result(long long) const {
        if constexpr (gives_position)
            return int64_(position);
        else
            return best;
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

// Joins the blocks' partial results, `side` of them in each block, and gives them to `store`.
template <int threads, int side, class Accumulator, class Store>
__device__ __forceinline__ void join_partials(const Accumulator *partials, int parts, int count,
                                              long long length, Store store) {
    using Lanes = Peers<threads, side, threads / side>;
    if (int(blockIdx.x) * side >= count)
        return;
    int position = blockIdx.x * side + threadIdx.x % side;
    Accumulator own;
    own.start();
#pragma unroll 8
    for (int part = Lanes::number(); part < parts; part += Lanes::size)
        own.join(partials[(long long)part * count + min(position, count - 1)]);
    Lanes::join(own);
    if (Lanes::number() == 0 && position < count)
        store(position, own.result(length));
}
