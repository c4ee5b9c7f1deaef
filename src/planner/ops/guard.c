// What goes before and after a decomposition, so that no library fails unseen.
#include "planner/ops/decompositions.h"

#include <float.h>
#include <math.h>

const Value *ops_zero_unless(Graph *graph, const Value *condition, const Value *matrix) {
    return build_where(graph, value_append_axes(graph, condition, 2), matrix,
                       build_integer(graph, 0));
}

// For each member the largest real or imaginary part, as a weak double; NaN if any is.
static const Value *largest_part(Graph *graph, const Value *matrix) {
    const Value *parts = build_unary(graph, SCALAR_ABS, build_unary(graph, SCALAR_REAL, matrix));
    if (value_kind(matrix) == KIND_COMPLEX)
        parts =
            build_binary(graph, SCALAR_MAXIMUM, parts,
                         build_unary(graph, SCALAR_ABS, build_unary(graph, SCALAR_IMAG, matrix)));
    const Value *largest =
        build_reduce(graph, REDUCTION_MAX, parts, 3U << (parts->shape->rank - 2));
    return build_cast(graph, largest, (Type){DTYPE_FLOAT64, true});
}

Guarded ops_guard(Graph *graph, const Value *matrix) {
    bool single = dtype_real_part(value_dtype(matrix)) == DTYPE_FLOAT32;
    // Between these a number and its reciprocal are both normal.
    double limit = single ? FLT_MAX_EXP - 2 : DBL_MAX_EXP - 2;
    const Value *largest = largest_part(graph, matrix);
    const Value *exponent =
        build_unary(graph, SCALAR_CEIL,
                    build_binary(graph, SCALAR_DIVIDE, build_unary(graph, SCALAR_LOG, largest),
                                 build_real(graph, log(2))));
    exponent = build_binary(graph, SCALAR_MINIMUM, exponent, build_real(graph, limit));
    exponent = build_binary(graph, SCALAR_MAXIMUM, exponent, build_real(graph, -limit));
    const Value *extreme = build_binary(graph, SCALAR_LESS, build_real(graph, limit / 8),
                                        build_unary(graph, SCALAR_ABS, exponent));
    const Value *one = build_real(graph, 1);
    Guarded guarded = {.finite = build_unary(graph, SCALAR_ISFINITE, largest),
                       .scale = build_where(
                           graph, extreme,
                           build_binary(graph, SCALAR_POWER, build_real(graph, 2), exponent), one)};
    const Value *factor =
        value_append_axes(graph, build_binary(graph, SCALAR_DIVIDE, one, guarded.scale), 2);
    guarded.matrix = ops_zero_unless(graph, guarded.finite,
                                     build_binary(graph, SCALAR_MULTIPLY, matrix, factor));
    return guarded;
}

Spectrum ops_finish_iteration(const Call *call, const Guarded *guarded,
                              const PrimitiveCall *iteration) {
    Graph *graph = call->graph;
    const Value *values = build_binary(graph, SCALAR_MULTIPLY, iteration->results[1],
                                       value_append_axes(graph, guarded->scale, 1));
    const Value *bounded = ops_members_finite(graph, value_append_axes(graph, values, 1));
    const Value *converged =
        build_binary(graph, SCALAR_EQUAL, iteration->results[2], build_integer(graph, 0));
    const Value *faults = ops_fault_unless(graph, bounded, PIVOT_RESULT_NOT_FINITE, NULL);
    faults = ops_fault_unless(graph, converged, PIVOT_NOT_CONVERGED, faults);
    faults = ops_fault_unless(graph, guarded->finite, PIVOT_MATRIX_NOT_FINITE, faults);
    return (Spectrum){values, ops_check_members(call, faults, iteration->results[0])};
}
