// Matrices of any layout and inexact type, for the kernels that nvcc compiles.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Strides are in elements, and may be negative.
typedef struct StridedMatrices {
    void *data;
    int64_t member_stride, row_stride, column_stride;
} StridedMatrices;

typedef struct InexactType {
    int64_t bytes;
    bool is_complex;
} InexactType;

// Each B becomes inv(A) B, for the lower triangle of its A.
typedef struct LowerSystems {
    InexactType type;
    StridedMatrices a, b;
    int64_t members, order, columns;
    bool conjugated, unit;
    void *workspace;
} LowerSystems;

#ifdef __CUDACC__
#include "complex.cuh"

template <class T>
struct Strided {
    T *data;
    int64_t row_stride, column_stride;

    __device__ Strided(const StridedMatrices &all, int64_t member)
        : data(static_cast<T *>(all.data) + member * all.member_stride), row_stride(all.row_stride),
          column_stride(all.column_stride) {}
    __device__ T &operator()(int64_t row, int64_t column) const {
        return data[row * row_stride + column * column_stride];
    }
};

// Calls `work` with a zero of the type.
template <class Work>
auto with_element_type(InexactType type, Work work) {
    if (type.is_complex)
        return type.bytes == 8 ? work(Complex<float>{}) : work(Complex<double>{});
    return type.bytes == 4 ? work(float{}) : work(double{});
}
#endif
