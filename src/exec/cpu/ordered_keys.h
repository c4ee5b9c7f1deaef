// Unsigned integers that are in the order of the numbers that they stand for, with -0 equal to 0
// and NaN above all.
#pragma once

#include "base/scalar_block.h"

// Of any type but the complex ones. `descending` reverses the order of all but NaN.
void keys_encode(uint64_t *keys, const void *elements, int64_t count, DType dtype, bool descending);
void keys_decode(void *elements, const uint64_t *keys, int64_t count, DType dtype, bool descending);

// Whether an element is -0 or NaN, which would come back as 0 or as another NaN.
bool keys_lose_bits(const void *elements, int64_t count, DType dtype);
