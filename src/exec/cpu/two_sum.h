// Knuth's two-sum, for sums that keep what each addition rounds away.
#pragma once

#include "base/scalar_block.h"

// The error of an infinite sum is NaN.
ALWAYS_INLINE void add_compensated(double *sum, double *error, double term) {
    double next = *sum + term;
    double taken = next - *sum;
    *error += (*sum - (next - taken)) + (term - taken);
    *sum = next;
}
