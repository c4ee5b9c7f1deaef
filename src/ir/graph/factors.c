#include "ir/graph/factors.h"

const Value *solve_mark(Graph *graph, const Value *solution, Solve solve) {
    Node *node = solution->source->node;
    if (solve.site && solve.site->on_fail != ON_FAIL_IGNORE && node->kind == NODE_PRIMITIVE)
        node->call->solve = ARENA_COPY(graph->arena, &solve, 1);
    return solution;
}

Factors build_lu(Graph *graph, const Value *matrix) {
    PrimitiveCall getrf = {.primitive = PRIMITIVE_GETRF,
                           .operands = {matrix},
                           .specs = {{value_dtype(matrix), *matrix->shape},
                                     {DTYPE_INT32, shape_leading(matrix->shape, 1)},
                                     {DTYPE_INT32, shape_leading(matrix->shape, 2)}},
                           .result_count = 3};
    const Value *factored = build_primitive(graph, &getrf);
    const Value *from_one = value_with_weakness(graph, getrf.results[1], false);
    return (Factors){.matrix = factored,
                     .pivots = build_subtract(graph, from_one, build_integer(graph, 1)),
                     .info = value_with_weakness(graph, getrf.results[2], false)};
}

Factors build_cholesky_factor(Graph *graph, const Value *matrix) {
    PrimitiveCall potrf = {.primitive = PRIMITIVE_POTRF,
                           .operands = {matrix},
                           .specs = {{value_dtype(matrix), *matrix->shape},
                                     {DTYPE_INT32, shape_leading(matrix->shape, 2)}},
                           .result_count = 2};
    const Value *lower = build_primitive(graph, &potrf);
    return (Factors){.matrix = lower, .info = value_with_weakness(graph, potrf.results[1], false)};
}

const Value *build_triangle_solve(Graph *graph, const Value *triangle, const Value *right,
                                  Settings settings) {
    Shape batch = shape_leading(right->shape, 2);
    return build_primitive(graph,
                           &(PrimitiveCall){
                               .primitive = PRIMITIVE_TRSM,
                               .settings = settings,
                               .operands = {value_broadcast_batch(graph, triangle, &batch), right},
                               .specs = {{value_dtype(right), *right->shape}},
                               .result_count = 1,
                           });
}

static const Value *build_solve(Graph *graph, PrimitiveCall call, Solve solve) {
    call.specs[0] = (ResultSpec){value_dtype(call.operands[1]), *call.operands[1]->shape};
    call.result_count = 1;
    return solve_mark(graph, build_primitive(graph, &call), solve);
}

const Value *build_potrs(Graph *graph, const Factors *factors, const Value *right) {
    return build_solve(graph,
                       (PrimitiveCall){PRIMITIVE_POTRS, .operands = {factors->matrix, right}},
                       (Solve){factors->site, FACTORISATION_CHOLESKY});
}

const Value *build_transposed(Graph *graph, const Value *matrix, Transposition transposition) {
    return transposition == TRANSPOSE_NONE    ? matrix
           : transposition == TRANSPOSE_PLAIN ? value_transpose(graph, matrix)
                                              : value_adjoint(graph, matrix);
}

const Value *build_getrs(Graph *graph, const Factors *factors, const Value *right,
                         Transposition transposition) {
    const Value *matrix = build_transposed(graph, factors->matrix, transposition);
    // Weak pivots leave the solution as weak as the factors and the right-hand sides are.
    PrimitiveCall getrs = {
        PRIMITIVE_GETRS,
        {.transposed = transposition != TRANSPOSE_NONE},
        .operands = {matrix, right, value_with_weakness(graph, factors->pivots, true)}};
    return build_solve(graph, getrs, (Solve){factors->site, FACTORISATION_LU});
}

PrimitiveCall qr_call(const Value *matrix, const Value *right) {
    DType dtype = value_dtype(matrix);
    Shape batch = shape_leading(matrix->shape, 2);
    int64_t rows = shape_rows(matrix->shape);
    int64_t columns = shape_columns(matrix->shape);
    int64_t size = smaller(rows, columns);
    Shape first = right ? shape_join(shape_leading(right->shape, 2),
                                     shape_matrix(size, shape_columns(right->shape)))
                        : shape_join(batch, shape_matrix(rows, size));
    return (PrimitiveCall){PRIMITIVE_QR, .operands = {matrix, right},
                           .specs = {{dtype, first},
                                     {dtype, shape_join(batch, shape_matrix(size, columns))},
                                     {DTYPE_INT64, batch}},
                           .result_count = 3};
}

PrimitiveCall svd_call(const Value *matrix, bool vectors) {
    PrimitiveCall qr = qr_call(matrix, NULL);
    Shape batch = shape_leading(matrix->shape, 2);
    return (PrimitiveCall){
        PRIMITIVE_SVD,
        {.vectors = vectors},
        .operands = {matrix},
        .specs = {{dtype_real_part(value_dtype(matrix)), shape_leading(&qr.specs[QR_R].shape, 1)},
                  {DTYPE_INT64, batch},
                  qr.specs[QR_Q],
                  qr.specs[QR_R]},
        .result_count = vectors ? 4 : 2};
}

PrimitiveCall eigh_call(const Value *matrix, bool vectors) {
    DType dtype = value_dtype(matrix);
    return (PrimitiveCall){PRIMITIVE_EIGH,
                           {.vectors = vectors},
                           .operands = {matrix},
                           .specs = {{dtype_real_part(dtype), shape_leading(matrix->shape, 1)},
                                     {DTYPE_INT64, shape_leading(matrix->shape, 2)},
                                     {dtype, *matrix->shape}},
                           .result_count = vectors ? 3 : 2};
}
