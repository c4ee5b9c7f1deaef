// Element types and NumPy 2's rules for mixing them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum DType {
    DTYPE_BOOL,
    DTYPE_INT32,
    DTYPE_INT64,
    DTYPE_FLOAT32,
    DTYPE_FLOAT64,
    DTYPE_COMPLEX64,
    DTYPE_COMPLEX128,
    DTYPE_COUNT,
    // Narrow types, which no job can name. Inputs may be held in them, and widen as they are
    // loaded.
    DTYPE_INT8,
    DTYPE_UINT8,
    DTYPE_INT16,
    DTYPE_UINT16,
    DTYPE_UINT32,
    DTYPE_FLOAT16,
    DTYPE_END,
} DType;

// Each kind holds the values of those before it.
typedef enum Kind { KIND_BOOL, KIND_INTEGER, KIND_REAL, KIND_COMPLEX } Kind;

// By DType. NULL at DTYPE_COUNT, which ends the words that a job may use.
extern const char *const dtype_names[DTYPE_END];

int64_t dtype_size(DType dtype);
Kind dtype_kind(DType dtype);

// What a narrow type is loaded as; any other type itself.
DType dtype_widened(DType dtype);

// The 64-bit type of a kind.
DType dtype_of_kind(Kind kind);

// The type of a complex type's parts; any other type itself.
DType dtype_real_part(DType dtype);

// The distance from 1 to the next number, for a real or complex type.
double dtype_epsilon(DType dtype);

// The narrowest type that holds both.
DType dtype_promote(DType a, DType b);

// What `strong` becomes beside a weak value, which brings its kind but not its precision.
DType dtype_promote_weak(DType strong, Kind weak);

static inline bool dtype_is_narrow(DType dtype) {
    return dtype > DTYPE_COUNT;
}

static inline bool dtype_is_inexact(DType dtype) {
    return dtype_kind(dtype) >= KIND_REAL;
}

// Whether it is float32 or complex64.
static inline bool dtype_is_single(DType dtype) {
    return dtype == DTYPE_FLOAT32 || dtype == DTYPE_COMPLEX64;
}

static inline bool dtype_is_complex(DType dtype) {
    return dtype_kind(dtype) == KIND_COMPLEX;
}
