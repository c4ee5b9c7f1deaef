// The frame of the kernels for singular values and eigenvalues of small matrices. A team of threads
// has one member: from one lane up to a whole block. Teams that share a warp take every loop with a
// barrier in it together, and one that has nothing left to do in it idles.
//
// S describes the task; src/exec/cuda/compiler/spectra.c writes it.
#pragma once

#include "team.cuh"

// Matrices are scaled so that their largest element is about 1. Beside that, anything smaller than
// this counts as zero, so no square that matters can underflow.
template <class R>
constexpr R NEGLIGIBLE = R(sizeof(R) == 4 ? 0x1p-50 : 0x1p-450);

template <class T>
__device__ __forceinline__ auto squared_size(T value) {
    if constexpr (is_complex<T>)
        return fma(value.re, value.re, value.im * value.im);
    else
        return value * value;
}

template <class T>
__device__ __forceinline__ auto largest_part(T value) {
    return op_maximum(fabs(op_real(value)), fabs(op_imag(value)));
}

// The power of two that is nearest below `largest`, within the range where its reciprocal is
// normal.
template <class R>
__device__ __forceinline__ int scaling_exponent(R largest) {
    constexpr int limit = sizeof(R) == 4 ? 126 : 1022;
    return max(-limit, min(ilogb(largest), limit));
}

// A step of third order from the hardware's estimate.
template <class R>
__device__ __forceinline__ R inverse_root(R square) {
    R root = rough_inverse_root(square), shortfall = fma(-square * root, root, R(1));
    return fma(root * shortfall, fma(shortfall, R(0.375), R(0.5)), root);
}

template <class T, int down, int across>
struct MatrixView {
    T *data;

    __device__ __forceinline__ T &operator()(int row, int column) const {
        return data[row * down + column * across];
    }
    __device__ __forceinline__ MatrixView<T, across, down> transposed() const { return {data}; }
};

template <class T, int pitch>
using ColumnMajor = MatrixView<T, 1, pitch>;

// From `first` up to but not including `end`.
struct Range {
    int first, end;
};

// Calls use(i, load(i)) for every `step`th index. The compiler cannot tell that `use` does not
// write what the next `load` reads, so several loads are started first.
template <int count, class Load, class Use>
__device__ __forceinline__ void load_ahead(Range range, int step, Load load, Use use) {
#pragma unroll 1
    for (int i = range.first; i < range.end; i += count * step) {
        decltype(load(0)) loaded[count] = {};
#pragma unroll
        for (int j = 0; j < count; j++)
            if (j == 0 || i + j * step < range.end)
                loaded[j] = load(i + j * step);
#pragma unroll
        for (int j = 0; j < count; j++)
            if (j == 0 || i + j * step < range.end)
                use(i + j * step, loaded[j]);
    }
}

template <class A, class B>
struct Pair {
    A first;
    B second;
};

template <class S>
struct SpectrumTeam : Team<S> {
    using T = typename S::T;
    using Team<S>::Team, Team<S>::member, Team<S>::lane, Team<S>::place;
    static constexpr int lanes = S::lanes, lanes_in_warp = lanes < WARP ? lanes : WARP;

    // A lane that has a member to itself takes its own way through the loops.
    __device__ __forceinline__ void sync() const {
        if constexpr (lanes > 1)
            Team<S>::sync();
    }

    // A barrier that tells whether any thread has voted, in this team or one that it moves with.
    __device__ __forceinline__ bool any(bool vote) const {
        if constexpr (lanes > WARP)
            return __syncthreads_or(vote);
        sync();
        return lanes > 1 ? __any_sync(WHOLE_WARP, vote) : vote;
    }

    template <class Storage>
    __device__ __forceinline__ Storage &shared() const {
        static_assert(sizeof(Storage) <= S::vector_bytes);
        return Team<S>::template shared<Storage>();
    }

    // The member's matrices from that column on. Shared memory has the first columns, or all or
    // none, and the workspace the others.
    template <int column>
    __device__ __forceinline__ T *matrices(const SmallLaunch &launch) const {
        if constexpr (column < S::shared_columns)
            return shared_at<T>(place() * S::member_bytes + S::vector_bytes) + column * S::pitch;
        else
            return static_cast<T *>(launch.workspace) + member * S::workspace_elements +
                   column * S::pitch;
    }

    // The member's part of a dense result, which has so many elements for each member.
    template <class Element>
    __device__ __forceinline__ Element *result(const SmallLaunch &launch, int index,
                                               int elements) const {
        return static_cast<Element *>(launch.results[index]) + member * elements;
    }

    template <class Visit>
    __device__ __forceinline__ void each(Range range, Visit visit) const {
#pragma unroll 1
        for (int i = range.first + lane; i < range.end; i += lanes)
            visit(i);
    }

    // Calls use(row, column, load(row, column)) for each element, in the row-major order that the
    // operand and the results have.
    template <unsigned rows, unsigned columns, class Load, class Use>
    __device__ __forceinline__ void each_element(Load load, Use use) const {
        load_ahead<4>(
            {lane, rows * columns}, lanes,
            [&](unsigned at) { return load(at / columns, at % columns); },
            [&](unsigned at, T loaded) { use(at / columns, at % columns, loaded); });
    }

    // Every warp of a team does all of this for itself, which saves a barrier.
    template <class Term, class Join>
    __device__ __forceinline__ auto reduce(Range range, Term term, Join join) const {
        decltype(term(0)) own{};
        load_ahead<S::ahead>({range.first + lane % lanes_in_warp, range.end}, lanes_in_warp, term,
                             [&](int, decltype(own) loaded) { own = join(own, loaded); });
        return across_team<lanes_in_warp>(own, join);
    }

    template <class Term>
    __device__ __forceinline__ auto sum(Range range, Term term) const {
        using V = decltype(term(0));
        return reduce(range, term, [](V a, V b) { return a + b; });
    }

    // Of terms that are not negative.
    template <class Term>
    __device__ __forceinline__ auto largest(Range range, Term term) const {
        using V = decltype(term(0));
        return reduce(range, term, [](V a, V b) { return op_maximum(a, b); });
    }

    // Joins term(row, column) over a whole matrix, for which the warps do share the work. A team of
    // several has room for their parts at the end of its shared memory.
    template <int rows, int columns, class Term, class Join>
    __device__ __forceinline__ auto reduce_matrix(Term term, Join join) const {
        using V = decltype(term(0, 0));
        V own{};
        load_ahead<4>(
            {lane, rows * columns}, lanes,
            [&](unsigned at) { return term(at / columns, at % columns); },
            [&](int, V loaded) { own = join(own, loaded); });
        own = across_team<lanes_in_warp>(own, join);
        if constexpr (lanes > WARP) {
            V *parts = shared_at<V>(S::member_bytes - lanes / WARP * sizeof(V));
            sync();
            if (lane % WARP == 0)
                parts[lane / WARP] = own;
            sync();
            own = reduce(
                {0, lanes / WARP}, [&](int warp) { return parts[warp]; }, join);
        }
        return own;
    }

    // Of the real and imaginary parts of its elements.
    template <int rows, int columns, class M>
    __device__ __forceinline__ auto largest_in(M matrix) const {
        using R = RealOf<T>;
        return reduce_matrix<rows, columns>(
            [&](int i, int j) { return largest_part(matrix(i, j)); },
            [](R a, R b) { return op_maximum(a, b); });
    }

    // For each column j, `split` lanes sum the products of factors(i, j) over the rows. Each
    // then calls use(j, sum, own), and has every `split`th row of the range `own`.
    template <int split, class Factors, class Use>
    __device__ __forceinline__ void each_dot(Range rows, Range columns, Factors factors,
                                             Use use) const {
        Range own = {rows.first + lane % split, rows.end};
#pragma unroll 1
        for (int start = columns.first; start < columns.end; start += lanes / split) {
            int j = start + lane / split;
            using V = decltype(factors(0, 0).first);
            V sum{};
            if (j < columns.end)
                load_ahead<S::ahead>(
                    own, split, [&](int i) { return factors(i, j); },
                    [&](int, Pair<V, V> pair) {
                        sum = plus_product(sum, pair.first, pair.second);
                    });
            sum = sum_in_team<split>(sum);
            if (j < columns.end)
                use(j, sum, own);
        }
    }

    // Sets the place that each index has when the keys are in ascending order. Stable.
    template <int count, class Key>
    __device__ __forceinline__ void rank(short *places, Key key) const {
        each({0, count}, [&](int i) {
            auto own = key(i);
            int place = 0;
#pragma unroll 4
            for (int j = 0; j < count; j++)
                place += key(j) < own || (key(j) == own && j < i);
            places[i] = short(place);
        });
        sync();
    }
};
