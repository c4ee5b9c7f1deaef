// What the methods of a scatter share. Atomics act only on integers, where their order has no
// effect. Other sums are made in an order that follows from the shapes and the targets, so a job
// gives the same bits twice.
#pragma once

#include "grid.h"
#include "totals.h"
#include "warp.cuh"

constexpr int64_t shared_bytes = 48 << 10; // what any block may have

// Gives each target's row of the base, or `bins` if it is out of range.
struct Targets {
    void *data;
    bool is_wide;
    int64_t count, bins, wrap; // the last is added to negative targets
    unsigned long long *strays;

    __device__ int64_t given(int64_t i) const {
        return is_wide ? static_cast<const int64_t *>(data)[i]
                       : static_cast<const int32_t *>(data)[i];
    }
    __device__ int64_t bin_of(int64_t target) const {
        return int64_t(min(uint64_t(target < 0 ? target + wrap : target), uint64_t(bins)));
    }
    __device__ int64_t operator[](int64_t i) const { return bin_of(given(i)); }
    // The same, for the one thread that counts this target if it is out of range.
    __device__ int64_t bin_of(int64_t target, bool counts) const {
        int64_t bin = bin_of(target);
        if (bin == bins && counts && strays)
            atomicAdd(strays, 1);
        return bin;
    }
};

template <class Element>
struct Arrays {
    Element *base;
    const Element *values;
    int64_t columns, step;
    Targets targets;

    explicit Arrays(const Scatter &scatter)
        : base(static_cast<Element *>(scatter.base.data)),
          values(static_cast<const Element *>(scatter.values)), columns(scatter.base.length),
          step(scatter.value_step), targets{scatter.targets.data,
                                            scatter.targets.type == ELEMENT_INT64,
                                            scatter.targets.length,
                                            scatter.base.count,
                                            scatter.from_start ? 0 : scatter.base.count,
                                            scatter.strays} {}

    __device__ Element value(int64_t row, int64_t column) const {
        return values[row * step + column];
    }
    __device__ Element &cell(int64_t bin, int64_t column) const {
        return base[bin * columns + column];
    }
};

template <class Launch>
cudaError_t with_join_of(const Scatter &scatter, Launch launch) {
    return scatter.base.type == ELEMENT_BOOL    ? launch(RunningSum<bool, unsigned>())
           : scatter.base.type == ELEMENT_INT32 ? launch(RunningSum<unsigned, unsigned>())
                                                : with_sum_of(scatter.base.type, launch);
}

// The entries of a ScatterMethod, for a class template that is made from a Scatter and has
// `scratch_bytes` and `launch`.
template <template <class> class Method>
constexpr ScatterMethod method_of() {
    return {[](const Scatter *scatter) {
                int64_t bytes = 0;
                with_join_of(*scatter, [&](auto join) {
                    bytes = Method<decltype(join)>(*scatter).scratch_bytes;
                    return cudaSuccess;
                });
                return bytes;
            },
            [](const Scatter *scatter, cudaStream_t stream) {
                return with_join_of(*scatter, [&](auto join) {
                    return Method<decltype(join)>(*scatter).launch(stream);
                });
            }};
}
