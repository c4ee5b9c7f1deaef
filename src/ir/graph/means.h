// Means of real or complex values, which are in range even where the plain totals are not.
#pragma once

#include "ir/graph/build.h"

// One of the scaled reductions of x, over `divisor`.
const Value *build_scaled_quotient(Graph *graph, Reduction reduction, const Value *x, Axes axes,
                                   const Value *divisor);

const Value *build_mean(Graph *graph, const Value *x, Axes axes);

static inline int64_t reduced_count(const Value *value, Axes axes) {
    Shape reduced = shape_select(value->shape, axes);
    return shape_count(&reduced);
}
