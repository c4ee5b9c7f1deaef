#include "ir/graph/means.h"

const Value *build_scaled_quotient(Graph *graph, Reduction reduction, const Value *x, Axes axes,
                                   const Value *divisor) {
    const Value *wide = build_widened(graph, x);
    // Widening gives range enough, and a plain sum is less work.
    if (dtype_is_single(value_dtype(x)) && reduction != REDUCTION_SCALED_NORM) {
        if (reduction == REDUCTION_SCALED_SQUARES)
            wide = build_multiply(graph, wide, wide);
        reduction = REDUCTION_SUM;
    }
    double unit = 1 / reduction_divisor(reduction, x->shape, axes);
    const Value *quotient = build_divide(graph, build_reduce(graph, reduction, wide, axes),
                                         build_multiply(graph, divisor, build_real(graph, unit)));
    return build_cast(graph, quotient, value_type(x));
}

const Value *build_mean(Graph *graph, const Value *x, Axes axes) {
    return build_scaled_quotient(graph, REDUCTION_SCALED_SUM, x, axes,
                                 build_integer(graph, reduced_count(x, axes)));
}
