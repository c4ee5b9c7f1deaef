#include "base/scalar.h"

#include "base/float16.h"
#include "base/numbers.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Built from its parts: `real + imaginary * I` would turn an infinity into NaN.
static double complex pair_of(double real, double imaginary) {
    double parts[2] = {real, imaginary};
    double complex pair = 0;
    memcpy(&pair, parts, sizeof pair);
    return pair;
}

Scalar scalar_complex(double real, double imaginary) {
    return (Scalar){DTYPE_COMPLEX128, {.pair = pair_of(real, imaginary)}};
}

static int64_t saturate(double value, int64_t highest) {
    if (isnan(value))
        return 0;
    if (value >= (double)highest)
        return highest;
    return value <= -(double)highest - 1 ? -highest - 1 : (int64_t)value;
}

static Wide from_integer(int64_t value, DType to) {
    if (!dtype_is_inexact(to))
        return (Wide){.integer = to == DTYPE_BOOL    ? value != 0
                                 : to == DTYPE_INT32 ? (int32_t)value
                                                     : value};
    // Straight to float: going through double would round twice.
    return (Wide){.pair = dtype_real_part(to) == DTYPE_FLOAT32 ? (float)value : (double)value};
}

static Wide from_parts(double real, double imaginary, DType to) {
    switch (to) {
    case DTYPE_BOOL:
        return (Wide){.integer = real != 0 || imaginary != 0};
    case DTYPE_INT32:
        return (Wide){.integer = saturate(real, INT32_MAX)};
    case DTYPE_INT64:
        return (Wide){.integer = saturate(real, INT64_MAX)};
    case DTYPE_FLOAT32:
        return (Wide){.real = (float)real};
    case DTYPE_FLOAT64:
        return (Wide){.real = real};
    case DTYPE_COMPLEX64:
        return (Wide){.pair = pair_of((float)real, (float)imaginary)};
    default:
        return (Wide){.pair = pair_of(real, imaginary)};
    }
}

void wide_convert(Wide *values, int count, Kind from, DType to) {
    if (from != KIND_BOOL && to == dtype_of_kind(from))
        return;
    for (int i = 0; i < count; i++) {
        if (from <= KIND_INTEGER)
            values[i] = from_integer(values[i].integer, to);
        else
            values[i] =
                from_parts(values[i].real, from == KIND_COMPLEX ? cimag(values[i].pair) : 0, to);
    }
}

#define LOAD_AS(type, member)                                                                      \
    for (int i = 0; i < count; i++)                                                                \
        values[i].member = (__typeof__(values->member))((const type *)elements)[i * stride];       \
    break

void wide_load(Wide *values, int count, const void *elements, int64_t stride, DType dtype) {
    switch (dtype) {
    case DTYPE_BOOL:
    case DTYPE_UINT8:
        LOAD_AS(uint8_t, integer);
    case DTYPE_INT8:
        LOAD_AS(int8_t, integer);
    case DTYPE_INT16:
        LOAD_AS(int16_t, integer);
    case DTYPE_UINT16:
        LOAD_AS(uint16_t, integer);
    case DTYPE_UINT32:
        LOAD_AS(uint32_t, integer);
    case DTYPE_FLOAT16:
        for (int i = 0; i < count; i++)
            values[i].real = float16_widen(((const uint16_t *)elements)[i * stride]);
        break;
    case DTYPE_INT32:
        LOAD_AS(int32_t, integer);
    case DTYPE_INT64:
        LOAD_AS(int64_t, integer);
    case DTYPE_FLOAT32:
        LOAD_AS(float, real);
    case DTYPE_FLOAT64:
        LOAD_AS(double, real);
    case DTYPE_COMPLEX64:
        LOAD_AS(float complex, pair);
    default:
        LOAD_AS(double complex, pair);
    }
}

#define STORE_AS(type, member)                                                                     \
    for (int i = 0; i < count; i++)                                                                \
        ((type *)elements)[i * stride] = (type)values[i].member;                                   \
    break

void wide_store(const Wide *values, int count, void *elements, int64_t stride, DType dtype) {
    switch (dtype) {
    case DTYPE_BOOL:
        STORE_AS(uint8_t, integer);
    case DTYPE_INT32:
        STORE_AS(int32_t, integer);
    case DTYPE_INT64:
        STORE_AS(int64_t, integer);
    case DTYPE_FLOAT32:
        STORE_AS(float, real);
    case DTYPE_FLOAT64:
        STORE_AS(double, real);
    case DTYPE_COMPLEX64:
        STORE_AS(float complex, pair);
    default:
        STORE_AS(double complex, pair);
    }
}

bool wide_is_nan(Wide value, Kind kind) {
    return kind >= KIND_REAL &&
           (isnan(value.real) || (kind == KIND_COMPLEX && isnan(cimag(value.pair))));
}

int wide_compare(Wide a, Wide b, Kind kind) {
    if (kind <= KIND_INTEGER)
        return COMPARE(a.integer, b.integer);
    int order = COMPARE(a.real, b.real);
    return order == 0 && kind == KIND_COMPLEX ? COMPARE(cimag(a.pair), cimag(b.pair)) : order;
}

Scalar scalar_load(const void *element, DType dtype) {
    Scalar scalar = {.dtype = dtype};
    wide_load(&scalar.value, 1, element, 1, dtype);
    return scalar;
}

Scalar scalar_convert(Scalar scalar, DType dtype) {
    wide_convert(&scalar.value, 1, dtype_kind(scalar.dtype), dtype);
    return (Scalar){dtype, scalar.value};
}

bool scalar_is(Scalar scalar, double value) {
    return scalar_convert(scalar, DTYPE_COMPLEX128).value.pair == value;
}

static Label real_text(double value, bool single) {
    Label label = {"nan"};
    if (isnan(value))
        return label;
    // Starting at 6 digits keeps 100 from printing as 1e+02.
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(label.chars, sizeof label.chars, "%.*g", digits, value);
        if (value == (single ? strtof(label.chars, NULL) : strtod(label.chars, NULL)))
            break;
    }
    return label;
}

Label scalar_text(Scalar scalar) {
    Label label = {0};
    bool single = dtype_real_part(scalar.dtype) == DTYPE_FLOAT32;
    if (scalar.dtype == DTYPE_BOOL)
        label_append(&label, "%s", scalar.value.integer ? "true" : "false");
    else if (!dtype_is_inexact(scalar.dtype))
        label_append(&label, "%" PRId64, scalar.value.integer);
    else
        label = real_text(scalar.value.real, single);
    if (dtype_is_complex(scalar.dtype)) {
        Label imaginary = real_text(cimag(scalar.value.pair), single);
        label_append(&label, "%s%sj", imaginary.chars[0] == '-' ? "" : "+", imaginary.chars);
    }
    return label;
}
