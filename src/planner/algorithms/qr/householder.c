// QR by Householder reflections, with the columns scaled so that no norm leaves the range.
#include "planner/algorithms/qr/householder.h"

#include <math.h>

Price householder_price(const Operation *operation, const Conditions *conditions, Primitive factor,
                        Primitive form_q) {
    Price parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = algorithm_price_call(i ? form_q : factor, operation->settings, operation->dtype,
                                        operation->operands[0], conditions);
    return (Price){parts[0].seconds + parts[1].seconds, fmax(parts[0].bytes, parts[1].bytes)};
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return householder_price(operation, conditions, PRIMITIVE_GEQRF, PRIMITIVE_ORGQR);
}

void householder_set_r(Expansion *expansion, const ScaledMatrix *scaled, const Value *factored) {
    Graph *graph = expansion->graph;
    int axis = factored->shape->rank - 2;
    const Value *top =
        value_slice(graph, factored, axis, 0, shape_rows(&expansion->call->specs[QR_R].shape));
    top = build_multiply(graph, top, value_add_axes(graph, scaled->scale, 1U << axis));
    expansion->values[QR_R] =
        build_zero_unless(graph, build_triangle_mask(graph, top->shape, true, 0), top);
    const Value *overflowed = faults_unless(
        graph, build_members_finite(graph, expansion->values[QR_R]), PIVOT_RESULT_NOT_FINITE, NULL);
    expansion->values[QR_FAULTS] =
        faults_unless(graph, scaled->finite, PIVOT_MATRIX_NOT_FINITE, overflowed);
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    const Value *right = expansion->call->operands[1];
    DType dtype = value_dtype(matrix);
    Shape batch = shape_leading(matrix->shape, 2);
    int64_t size = smaller(shape_rows(matrix->shape), shape_columns(matrix->shape));
    ScaledMatrix scaled = scaling_by_column(graph, matrix);
    PrimitiveCall geqrf = {.primitive = PRIMITIVE_GEQRF,
                           .operands = {scaled.matrix},
                           .specs = {{dtype, *matrix->shape},
                                     {dtype, shape_join(batch, shape_vector(size))},
                                     {DTYPE_INT32, batch}},
                           .result_count = 3};
    const Value *factored = expansion->subject = build_primitive(graph, &geqrf);
    // R is made first, so that Q may overwrite the reflectors.
    householder_set_r(expansion, &scaled, factored);
    const Value *reflectors = value_slice(graph, factored, batch.rank + 1, 0, size);
    PrimitiveCall orgqr = {.primitive = PRIMITIVE_ORGQR,
                           .operands = {reflectors, geqrf.results[1]},
                           .specs = {{dtype, *reflectors->shape}},
                           .result_count = 1};
    const Value *q = build_primitive(graph, &orgqr);
    expansion->values[QR_Q] = right ? build_matmul(graph, value_adjoint(graph, q), right) : q;
}

const Algorithm qr_householder = {
    .name = "householder", .primitive = PRIMITIVE_QR, .price = price, .expand = expand};
