#include "planner/algorithms/scaling.h"

#include <float.h>

// `largest` is for each member, or for each of its columns.
static ScaledMatrix scale_by(Graph *graph, const Value *matrix, const Value *largest) {
    bool single = dtype_is_single(value_dtype(matrix));
    int batch_rank = matrix->shape->rank - 2;
    // Between these a number and its reciprocal are both normal.
    double limit = single ? FLT_MAX_EXP - 2 : DBL_MAX_EXP - 2;
    largest = build_cast(graph, largest, (Type){DTYPE_FLOAT64, true});
    const Value *exponent = build_unary(graph, SCALAR_LOGB, largest);
    exponent = build_minimum(graph, exponent, build_real(graph, limit));
    exponent = build_maximum(graph, exponent, build_real(graph, -limit));
    const Value *finite = build_is_finite(graph, largest);
    Axes columns = largest->shape->rank > batch_rank ? 1U << batch_rank : 0;
    ScaledMatrix scaled = {
        .original = matrix,
        .finite = columns ? build_reduce(graph, REDUCTION_MIN, finite, columns) : finite,
        .scale = build_binary(graph, SCALAR_LDEXP, build_real(graph, 1), exponent)};
    const Value *factor = build_divide(graph, build_real(graph, 1), scaled.scale);
    factor = value_add_axes(graph, factor, columns ? columns : 3U << batch_rank);
    scaled.matrix =
        build_members_or_zero(graph, scaled.finite, build_multiply(graph, matrix, factor));
    return scaled;
}

ScaledMatrix scaling_by_member(Graph *graph, const Value *matrix) {
    return scale_by(graph, matrix,
                    build_largest_part(graph, matrix, 3U << (matrix->shape->rank - 2)));
}

ScaledMatrix scaling_by_column(Graph *graph, const Value *matrix) {
    return scale_by(graph, matrix,
                    build_largest_part(graph, matrix, 1U << (matrix->shape->rank - 2)));
}
