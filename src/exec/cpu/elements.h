// Elements of the four inexact types, as complex numbers. Where the type is a constant, the
// compiler drops the other cases, and for a real type the imaginary parts.
#pragma once

#include "base/scalar_block.h"

#include <complex.h>

ALWAYS_INLINE void *element_at(DType dtype, const void *elements, int64_t index) {
    int64_t size = dtype == DTYPE_FLOAT32 ? 4 : dtype == DTYPE_COMPLEX128 ? 16 : 8;
    return (char *)elements + index * size;
}

ALWAYS_INLINE Complex128 element_get(DType dtype, const void *elements, int64_t index) {
    const void *element = element_at(dtype, elements, index);
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): callers fill what they read
    return dtype == DTYPE_FLOAT64     ? *(const double *)element
           : dtype == DTYPE_FLOAT32   ? *(const float *)element
           : dtype == DTYPE_COMPLEX64 ? *(const Complex64 *)element
                                      : *(const Complex128 *)element;
}

ALWAYS_INLINE void element_set(DType dtype, void *elements, int64_t index, Complex128 value) {
    void *element = element_at(dtype, elements, index);
    if (dtype == DTYPE_FLOAT64)
        *(double *)element = creal(value);
    else if (dtype == DTYPE_FLOAT32)
        *(float *)element = (float)creal(value);
    else if (dtype == DTYPE_COMPLEX64)
        *(Complex64 *)element = (Complex64)value;
    else
        *(Complex128 *)element = value;
}
