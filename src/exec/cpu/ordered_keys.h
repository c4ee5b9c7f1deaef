// Signed integers that are in the order of the numbers that they stand for, with -0 equal to 0 and
// NaN above all. `flip` is -1 to reverse the order of all but NaN, and otherwise 0. Masks
// stand for conditions, which compilers would make branches of.
#pragma once

#include "base/scalar_block.h"

#include <math.h>
#include <string.h>

#define INTEGER_KEY(value, flip) ((value) ^ (flip))

ALWAYS_INLINE int32_t float32_key(float value, int32_t flip) {
    int32_t bits = 0;
    value += 0.0F;
    memcpy(&bits, &value, sizeof bits);
    int32_t nan = -(isnan(value) != 0);
    return ((bits ^ (bits >> 31 & INT32_MAX) ^ flip) | nan) ^ (nan & INT32_MIN);
}

ALWAYS_INLINE int64_t float64_key(double value, int64_t flip) {
    int64_t bits = 0;
    value += 0.0;
    memcpy(&bits, &value, sizeof bits);
    int64_t nan = -(int64_t)(isnan(value) != 0);
    return ((bits ^ (bits >> 63 & INT64_MAX) ^ flip) | nan) ^ (nan & INT64_MIN);
}

// Blocks of such keys for any type but the complex ones, shifted to be unsigned.
void keys_encode(uint64_t *keys, const void *elements, int64_t count, DType dtype, bool descending);
void keys_decode(void *elements, const uint64_t *keys, int64_t count, DType dtype, bool descending);

// Whether an element is -0 or NaN, which would come back as 0 or as another NaN.
bool keys_lose_bits(const void *elements, int64_t count, DType dtype);
