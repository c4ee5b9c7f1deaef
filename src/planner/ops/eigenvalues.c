// Eigenvalues and eigenvectors.
#include "planner/ops/decompositions.h"

// The whole matrix that a lower triangle stands for.
static const Value *hermitian(Graph *graph, const Value *matrix) {
    const Value *numbers = build_diagonal_numbers(graph, matrix->shape);
    const Value *zero = build_integer(graph, 0);
    const Value *whole = build_where(graph, build_binary(graph, SCALAR_LESS, zero, numbers),
                                     value_adjoint(graph, matrix), matrix);
    if (value_kind(matrix) != KIND_COMPLEX)
        return whole;
    return build_where(graph, build_binary(graph, SCALAR_EQUAL, numbers, zero),
                       build_unary(graph, SCALAR_REAL, matrix), whole);
}

// With B = L L^H, the pencil has the eigenvalues of inv(L) A inv(L^H), which this gives.
static const Value *reduce_pencil(const Call *call, Factors *factors) {
    Graph *graph = call->graph;
    const char *name = call->function->name;
    const Value *a = call->arguments[0].value;
    const Value *b = call->arguments[1].value;
    Shape batch;
    if (!ops_require_square(call, &call->arguments[0]) ||
        !ops_require_square(call, &call->arguments[1]) ||
        !ops_broadcast_batches(graph, name, a, b, &batch))
        return NULL;
    if (shape_rows(a->shape) != shape_rows(b->shape))
        return graph_fail(graph, "shapes %s and %s do not fit in %s: the matrices need one size",
                          shape_text(a->shape).chars, shape_text(b->shape).chars, name);
    Type type = build_inexact_type((const Value *[]){a, b}, 2);
    a = value_broadcast_batch(graph, hermitian(graph, build_cast(graph, a, type)), &batch);
    if (!ops_check_size(graph, a->shape))
        return NULL;
    *factors = ops_factor_cholesky(call, build_cast(graph, b, type));
    a = ops_solve_triangle(graph, factors->matrix, a, (Settings){0});
    a = ops_solve_triangle(graph, factors->matrix, value_adjoint(graph, a), (Settings){0});
    // So that a member whose B failed is not counted again.
    return factors->failed
               ? ops_zero_unless(graph, build_unary(graph, SCALAR_INVERT, factors->failed), a)
               : a;
}

const Value *ops_build_eigh(Call *call) {
    Graph *graph = call->graph;
    Factors factors = {0};
    const Value *matrix =
        call->arguments[1].present ? reduce_pencil(call, &factors) : ops_square_argument(call);
    if (!matrix)
        return NULL;
    matrix = hermitian(graph, matrix);
    DType dtype = value_dtype(matrix);
    Guarded guarded = ops_guard(graph, matrix);
    PrimitiveCall syevd = {.primitive = PRIMITIVE_SYEVD,
                           .settings = {.vectors = function_result_count(call->function) > 1},
                           .operands = {guarded.matrix},
                           .specs = {{dtype, *matrix->shape},
                                     {dtype_real_part(dtype), shape_leading(matrix->shape, 1)},
                                     {DTYPE_INT32, shape_leading(matrix->shape, 2)}},
                           .result_count = 3};
    const Value *vectors = build_primitive(graph, &syevd);
    Spectrum spectrum = ops_finish_iteration(call, &guarded, &syevd);
    const Value *failed = spectrum.failed;
    if (failed && factors.failed)
        failed = build_binary(graph, SCALAR_OR, failed, factors.failed);
    if (syevd.settings.vectors) {
        if (factors.matrix)
            vectors = ops_solve_triangle(graph, value_adjoint(graph, factors.matrix), vectors,
                                         (Settings){.upper = true});
        call->results[1] = ops_blank_failed(graph, vectors, failed, 2);
    }
    return ops_blank_failed(graph, spectrum.values, failed, 1);
}

// Two stable sorts, the deciding one last.
static const Value *sorting_order(Graph *graph, const Value *values) {
    int last = values->shape->rank - 1;
    const Value *order = ops_argsort(graph, build_unary(graph, SCALAR_IMAG, values), false);
    const Value *reals = build_unary(graph, SCALAR_REAL, build_gather(graph, values, order, last));
    return build_gather(graph, order, ops_argsort(graph, reals, false), last);
}

static const Value *take_columns(Graph *graph, const Value *matrix, const Value *columns) {
    int last = columns->shape->rank;
    return build_gather(graph, matrix, value_add_axes(graph, columns, 1U << (last - 1)), last);
}

// For a real matrix the libraries store a conjugate pair of vectors as two columns: the real and
// the imaginary part of the one whose eigenvalue is above the real axis, which comes first.
static const Value *unpack_pairs(Graph *graph, const Value *packed, const Value *order,
                                 const Value *sorted_values) {
    const Value *zero = build_integer(graph, 0);
    const Value *side =
        build_unary(graph, SCALAR_SIGN, build_unary(graph, SCALAR_IMAG, sorted_values));
    const Value *first =
        build_binary(graph, SCALAR_SUBTRACT, order, build_binary(graph, SCALAR_LESS, side, zero));
    const Value *second =
        build_binary(graph, SCALAR_ADD, order, build_binary(graph, SCALAR_LESS, zero, side));
    const Value *imaginary =
        build_binary(graph, SCALAR_MULTIPLY, take_columns(graph, packed, second),
                     value_add_axes(graph, side, 1U << (side->shape->rank - 1)));
    imaginary = build_binary(graph, SCALAR_MULTIPLY, imaginary,
                             build_constant(graph, scalar_complex(0, 1)));
    return build_binary(graph, SCALAR_ADD, take_columns(graph, packed, first), imaginary);
}

const Value *ops_build_eig(Call *call) {
    Graph *graph = call->graph;
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    DType dtype = value_dtype(matrix);
    bool vectors = function_result_count(call->function) > 1;
    Guarded guarded = ops_guard(graph, matrix);
    PrimitiveCall geev = {
        .primitive = PRIMITIVE_GEEV,
        .settings = {.vectors = vectors},
        .operands = {guarded.matrix},
        .specs = {{dtype, *matrix->shape},
                  {dtype_promote(dtype, DTYPE_COMPLEX64), shape_leading(matrix->shape, 1)},
                  {DTYPE_INT32, shape_leading(matrix->shape, 2)},
                  {dtype, *matrix->shape}},
        .result_count = vectors ? 4 : 3};
    build_primitive(graph, &geev);
    Spectrum spectrum = ops_finish_iteration(call, &guarded, &geev);
    const Value *order = sorting_order(graph, spectrum.values);
    int last = order->shape->rank - 1;
    if (vectors) {
        const Value *columns =
            dtype_is_complex(dtype)
                ? take_columns(graph, geev.results[3], order)
                : unpack_pairs(graph, geev.results[3], order,
                               build_gather(graph, geev.results[1], order, last));
        call->results[1] = ops_blank_failed(graph, columns, spectrum.failed, 2);
    }
    return ops_blank_failed(graph, build_gather(graph, spectrum.values, order, last),
                            spectrum.failed, 1);
}
