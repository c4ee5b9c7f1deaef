// Gets the LU factors of a matrix that looks positive definite from its Cholesky factor, which
// needs no pivoting and half the arithmetic. Only if that fails does the LU factorisation run.
// Either way the factors have one form, so their users and their checks stay as they are.
#include "planner/algorithms/expansion.h"

#include <math.h>

enum {
    MIN_SIZE = 128,          // below it, the tests and the branch cost more than is saved
    SYMMETRY_EPSILONS = 256, // of the geometric mean of an element's two diagonal elements
    MEMORY_SHARE = 8,        // the matrix is there three times, so it must be a small part
};

static const Value *diagonal_column(Graph *graph, const Value *matrix) {
    return value_append_axes(graph, build_real_part(graph, value_diagonal(graph, matrix)), 1);
}

// potrf reads one triangle, so the other must agree with it.
static const Value *is_hermitian(Graph *graph, const Value *matrix, const Value *roots) {
    double tolerance = SYMMETRY_EPSILONS * dtype_epsilon(value_dtype(matrix));
    const Value *gaps = build_subtract(graph, matrix, value_adjoint(graph, matrix));
    const Value *scales = build_multiply(graph, roots, value_transpose(graph, roots));
    return build_all(graph,
                     build_less_equal(graph, build_abs(graph, gaps),
                                      build_multiply(graph, scales, build_real(graph, tolerance))));
}

// With the Cholesky factor C and its diagonal D, L is C inv(D) and U is D C.H.
static const Value *as_lu(Graph *graph, const Value *lower, const Value *diagonal) {
    return build_where(graph, build_triangle_mask(graph, lower->shape, true, 0),
                       build_multiply(graph, diagonal, value_adjoint(graph, lower)),
                       build_divide(graph, lower, value_transpose(graph, diagonal)));
}

static bool applies(const Operation *operation, const Conditions *conditions) {
    return operation->settings->definite && operation->result->rank == 2 &&
           shape_bytes(operation->result, operation->dtype) <=
               conditions->machine->memory_bytes / MEMORY_SHARE;
}

static bool is_fastest(const Operation *operation) {
    return shape_rows(operation->result) >= MIN_SIZE;
}

// The tests are built here, before potrf overwrites what they read. Each is false for NaN.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = value_with_weakness(graph, expansion->call->operands[0], false);
    const Value *roots = build_sqrt(graph, diagonal_column(graph, matrix));
    const Value *succeeded = is_hermitian(graph, matrix, roots);
    Factors factors = build_cholesky_factor(graph, matrix);
    const Value *diagonal = diagonal_column(graph, factors.matrix);
    // Rounding can leave a small positive pivot in a singular matrix, which LU must get to judge.
    double least = pow(dtype_epsilon(value_dtype(matrix)), 0.25);
    const Value *is_sound = build_and(
        graph, build_less(graph, build_multiply(graph, roots, build_real(graph, least)), diagonal),
        build_equal(graph, factors.info, build_integer(graph, 0)));
    expansion->state = (void *)build_and(graph, succeeded, build_all(graph, is_sound));

    Type integers = {DTYPE_INT32, false};
    expansion->values[0] = as_lu(graph, factors.matrix, diagonal);
    const Value *unswapped =
        build_add(graph, build_positions(graph, &expansion->call->specs[1].shape, 0),
                  build_integer(graph, 1));
    expansion->values[1] = build_cast(graph, unswapped, integers);
    expansion->values[2] = build_zeros(graph, &(Shape){0}, integers);
    Operation lu = operation_of_call(expansion->call);
    expansion->rewrite = (Rewrite){.rule = "cholesky",
                                   "factored by Cholesky, and by LU only if that fails",
                                   getrf_library.flops(&lu) / 2};
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_POTRF, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

const Algorithm getrf_cholesky = {.name = "cholesky",
                                  .primitive = PRIMITIVE_GETRF,
                                  .applies = applies,
                                  .is_fastest = is_fastest,
                                  .price = price,
                                  .expand = expand,
                                  .guard = expansion_guard_of_state,
                                  .fallback = &getrf_library};
