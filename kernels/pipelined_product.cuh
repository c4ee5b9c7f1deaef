// A product on the tensor cores, with a thread block for each tile of C and part of the inner axis.
// Slices of the factors pass through shared memory, several at a time. They are copied by single
// elements, so odd sizes and strides cost nothing.
//
// S describes the task; src/exec/cuda/compiler/pipelined.c writes it.
#pragma once

#include "rows.cuh"
#include "small_batch.cuh"
#include "tiles.cuh"

// `lines` rows of A or columns of B, with S::depth terms of each, in the order that they have in
// the device's memory.
template <class S, int lines, int pitch, bool along_terms>
struct FactorSlice {
    using T = typename S::T;
    static constexpr int runs = along_terms ? lines : S::depth;
    static constexpr int run = along_terms ? S::depth : lines;
    T entries[runs][pitch];

    __device__ __forceinline__ T operator()(int line, int term) const {
        return along_terms ? entries[line][term] : entries[term][line];
    }

    // A thread's elements lie at distances from its first that the compiler knows.
    template <class Address>
    __device__ __forceinline__ void fetch(int lines_left, int terms_left, Address address) {
        constexpr int across = run <= 8 ? 8 : run <= 16 ? 16 : WARP, down = S::threads / across;
        int major = threadIdx.x / across, minor = threadIdx.x % across;
        int majors_left = (along_terms ? lines_left : terms_left) - major;
        int minors_left = (along_terms ? terms_left : lines_left) - minor;
        const T *first = along_terms ? address(major, minor) : address(minor, major);
#pragma unroll
        for (int i = 0; i < runs; i += down)
#pragma unroll
            for (int j = 0; j < run; j += across)
                if ((i + down <= runs || i + major < runs) &&
                    (j + across <= run || j + minor < run))
                    copy_async(&entries[i + major][j + minor],
                               first +
                                   ((along_terms ? address(i, j) : address(j, i)) - address(0, 0)),
                               (i < majors_left) & (j < minors_left));
    }
};

template <class S>
struct Slices {
    FactorSlice<S, S::block_rows, S::a_pitch, S::a_along_terms> a;
    FactorSlice<S, S::block_columns, S::b_pitch, S::b_along_terms> b;
};

template <class S, class M>
__device__ __forceinline__ M member_of(void *address, long long member) {
    return {static_cast<typename S::T *>(address) + member * stride_of(M{})};
}

template <class S>
__device__ __forceinline__ void store_entry(const SmallLaunch &launch, long long member, int row,
                                            int column, typename S::T sum) {
    store_product<S>(member_of<S, typename S::C>(launch.results[0], member).at(0, row, column),
                     scalar_of<S>(launch, 0), sum, scalar_of<S>(launch, 1));
}

template <class S>
__device__ __forceinline__ void multiply_part(const SmallLaunch &launch) {
    using T = typename S::T;
    constexpr unsigned down = (S::rows + S::block_rows - 1) / S::block_rows;
    constexpr unsigned across = (S::columns + S::block_columns - 1) / S::block_columns;
    constexpr unsigned warps_down = S::block_rows / S::tile_rows;
    int top = blockIdx.x % down * S::block_rows,
        left = blockIdx.x / down % across * S::block_columns;
    int part = blockIdx.x / (down * across) % S::parts;
    long long member = blockIdx.x / (down * across * S::parts);
    auto a = member_of<S, typename S::A>(launch.operands[0], member);
    auto b = member_of<S, typename S::B>(launch.operands[1], member);
    int begin = part * S::part_terms, terms = min(S::part_terms, S::inner - begin);
    Slices<S> *slices = shared_at<Slices<S>>(0);
    auto fetch = [&](int first, int stage) {
        if (first < terms) {
            slices[stage].a.fetch(S::rows - top, terms - first, [&](int line, int term) {
                return &a.at(0, top + line, begin + first + term);
            });
            slices[stage].b.fetch(S::columns - left, terms - first, [&](int line, int term) {
                return &b.at(0, begin + first + term, left + line);
            });
        }
        end_copy_group();
    };
#pragma unroll 1
    for (int stage = 0; stage < S::stages - 1; stage++)
        fetch(stage * S::depth, stage);
    int row = threadIdx.x / WARP % warps_down * S::tile_rows;
    int column = threadIdx.x / WARP / warps_down * S::tile_columns;
    ProductTile<T, S::tile_rows, S::tile_columns> tile = {};
#pragma unroll 1
    for (int first = 0, stage = 0; first < terms; first += S::depth) {
        await_copies_but<S::stages - 2>();
        __syncthreads();
        fetch(first + (S::stages - 1) * S::depth, stage == 0 ? S::stages - 1 : stage - 1);
        const Slices<S> &own = slices[stage];
        auto of_a = [&](int i, int k) {
            return is_conjugated(a) ? op_conj(own.a(row + i, k)) : own.a(row + i, k);
        };
        auto of_b = [&](int k, int j) {
            return is_conjugated(b) ? op_conj(own.b(column + j, k)) : own.b(column + j, k);
        };
        EACH(k, S::depth / 4) tile.template subtract<4>(4 * k, 4 * k + 4, of_a, of_b);
        stage = stage == S::stages - 1 ? 0 : stage + 1;
    }
    T *partials = static_cast<T *>(launch.workspace) + (long long)part * S::rows * S::columns;
    tile.store([&](int i, int j, T negated) {
        i += top + row;
        j += left + column;
        if (i >= S::rows || j >= S::columns)
            return;
        if constexpr (S::parts == 1)
            store_entry<S>(launch, member, i, j, T{} - negated);
        else
            partials[is_by_rows(typename S::C{}) ? i * S::columns + j : j * S::rows + i] =
                T{} - negated;
    });
}

// The second kernel, for a single product in several parts.
template <class S>
__device__ __forceinline__ void join_parts(const SmallLaunch &launch) {
    using T = typename S::T;
    constexpr bool by_rows = is_by_rows(typename S::C{});
    join_partials<S::finishing_threads, S::finishing_side, 0>(
        static_cast<const Dot<T> *>(launch.workspace), S::parts, S::rows * S::columns, 0,
        [&](int at, T sum) {
            store_entry<S>(launch, 0, by_rows ? at / S::columns : at % S::rows,
                           by_rows ? at % S::columns : at / S::rows, sum);
        });
}
