#include "base/scalar.h"

#include "base/numbers.h"
#include "base/scalar_block.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// `real + imaginary * I` would turn an infinity into NaN.
Scalar scalar_complex(double real, double imaginary) {
    return (Scalar){DTYPE_COMPLEX128, {.pair = __builtin_complex(real, imaginary)}};
}

// Numbers go through a block of this many.
enum { BUFFERED = 64 };

// The type of the member of Wide that holds a type's numbers.
static DType wide_dtype(DType dtype) {
    return dtype == DTYPE_BOOL ? DTYPE_INT64 : dtype_of_kind(dtype_kind(dtype));
}

void wide_load(Wide *values, int count, const void *elements, DType dtype) {
    block_convert(values, wide_dtype(dtype), elements, dtype, count);
    // From the end, so that no number is overwritten before it has moved.
    for (int i = dtype_is_complex(dtype) ? -1 : count - 1; i >= 0; i--) {
        Wide value = {.pair = 0};
        memcpy(&value, (const double *)(void *)values + i, sizeof(double));
        values[i] = value;
    }
}

void wide_store(const Wide *values, int count, void *elements, DType dtype) {
    if (count == 1 || dtype_is_complex(dtype)) {
        block_convert(elements, dtype, values, wide_dtype(dtype), count);
        return;
    }
    for (int first = 0; first < count; first += BUFFERED) {
        Wide block[BUFFERED / 2];
        int length = (int)smaller(BUFFERED, count - first);
        for (int i = 0; i < length; i++)
            memcpy((char *)block + (size_t)i * sizeof(double), &values[first + i], sizeof(double));
        block_convert((char *)elements + first * dtype_size(dtype), dtype, block, wide_dtype(dtype),
                      length);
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
    Scalar scalar = {dtype, {.pair = 0}};
    block_convert(&scalar.value, wide_dtype(dtype), element, dtype, 1);
    return scalar;
}

void scalar_store(Scalar scalar, void *element) {
    wide_store(&scalar.value, 1, element, scalar.dtype);
}

Scalar scalar_convert(Scalar scalar, DType dtype) {
    Wide element;
    block_convert(&element, dtype, &scalar.value, wide_dtype(scalar.dtype), 1);
    return scalar_load(&element, dtype);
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
    if (scalar.dtype == DTYPE_BOOL)
        return label_format("%s", scalar.value.integer ? "true" : "false");
    if (!dtype_is_inexact(scalar.dtype))
        return label_format("%" PRId64, scalar.value.integer);
    bool single = dtype_is_single(scalar.dtype);
    Label label = real_text(scalar.value.real, single);
    if (dtype_is_complex(scalar.dtype)) {
        Label imaginary = real_text(cimag(scalar.value.pair), single);
        label_append(&label, "%s%sj", imaginary.chars[0] == '-' ? "" : "+", imaginary.chars);
    }
    return label;
}
