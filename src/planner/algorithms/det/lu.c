// det and slogdet by LU, of the matrix as it is or with rows and columns of extreme size scaled by
// powers of two. Binary exponents are added up apart, so that the product never leaves the range.
#include "ir/gesv.h"
#include "planner/algorithms/expansion.h"

#include <math.h>

// Up to this size the matrices are first factored as they are, which lets a solve share the factors
// and the rewriter try Cholesky. Larger ones are scaled at once, so that they need not be kept.
#define MOST_SHARED_BYTES (INT64_C(8) << 30)

static const Value *exponents_of(Graph *graph, const Value *x) {
    return build_unary(graph, SCALAR_LOGB, x);
}

// Whether numbers with these exponents need no scaling. It is false for 0, Inf and NaN.
static const Value *is_moderate(Graph *graph, const Value *exponents) {
    int limit = det_moderate_exponent(value_dtype(exponents));
    return build_less(graph, build_abs(graph, exponents), build_integer(graph, limit));
}

static const Value *finite_or_zero(Graph *graph, const Value *x) {
    return build_zero_unless(graph, build_is_finite(graph, x), x);
}

static const Value *scaled_down(Graph *graph, const Value *x, const Value *exponents) {
    return build_binary(graph, SCALAR_LDEXP, x, build_negate(graph, exponents));
}

static const Value *pivots_of(Graph *graph, const Factors *factors) {
    return build_widened(graph, value_diagonal(graph, factors->matrix));
}

// The exponent of the nearest power of two, so that a pivot near 1 keeps a small logarithm.
static const Value *nearest_exponents(Graph *graph, const Factors *factors) {
    const Value *sizes = build_abs(graph, pivots_of(graph, factors));
    sizes = build_multiply(graph, sizes, build_real(graph, M_SQRT2));
    return finite_or_zero(graph, exponents_of(graph, sizes));
}

static void multiply_pivots(Expansion *expansion, const Factors *factors) {
    Graph *graph = expansion->graph;
    const Value *zero = build_integer(graph, 0);
    const Value *signs = build_unary(graph, SCALAR_SIGN, pivots_of(graph, factors));
    const Value *stayed = build_equal(graph, factors->pivots,
                                      build_positions(graph, signs->shape, signs->shape->rank - 1));
    signs = build_where(graph, stayed, signs, build_negate(graph, signs));
    const Value *exponents = nearest_exponents(graph, factors);
    const Value *sizes = build_abs(graph, pivots_of(graph, factors));
    const Value *logs = build_unary(graph, SCALAR_LOG, scaled_down(graph, sizes, exponents));
    // After a zero pivot the diagonal may hold anything.
    const Value *regular = build_equal(graph, factors->info, zero);
    expansion->values[DET_SIGN] =
        build_where(graph, regular, build_reduce_last(graph, REDUCTION_PRODUCT, signs, 1), zero);
    expansion->values[DET_LOG] =
        build_where(graph, regular, build_reduce_last(graph, REDUCTION_SUM, logs, 1),
                    build_real(graph, -INFINITY));
    expansion->values[DET_EXPONENT] =
        build_reduce_last(graph, REDUCTION_SUM, nearest_exponents(graph, factors), 1);
    expansion->subject = factors->matrix;
}

// The largest exponent of each row if that is extreme, and otherwise 0.
static const Value *row_shifts(Graph *graph, const Value *exponents) {
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, exponents, 1);
    return build_zero_where(graph, is_moderate(graph, largest), finite_or_zero(graph, largest));
}

// Columns first, since scaling them does not change the choice of pivots.
static void expand_scaled(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    const Value *columns = row_shifts(graph, value_transpose(graph, exponents_of(graph, matrix)));
    const Value *across = value_add_axes(graph, columns, 1U << (columns->shape->rank - 1));
    const Value *rows =
        row_shifts(graph, build_subtract(graph, exponents_of(graph, matrix), across));
    const Value *shifts = build_add(graph, value_append_axes(graph, rows, 1), across);
    Factors factors = build_lu(graph, scaled_down(graph, matrix, shifts));
    multiply_pivots(expansion, &factors);
    expansion->values[DET_FINITE] = build_members_finite(graph, matrix);
    const Value *taken = build_widened(graph, build_add(graph, rows, columns));
    const Value **exponent = &expansion->values[DET_EXPONENT];
    *exponent = build_add(graph, *exponent, build_reduce_last(graph, REDUCTION_SUM, taken, 1));
}

static bool is_worth_keeping(const Operation *operation) {
    return shape_count(operation->operands[0]) <= MOST_SHARED_BYTES / dtype_size(operation->dtype);
}

// The guard fails for a matrix that is not finite.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    Factors factors = build_lu(graph, expansion->call->operands[0]);
    multiply_pivots(expansion, &factors);
    expansion->values[DET_FINITE] =
        build_full(graph, factors.info->shape, (Type){DTYPE_BOOL, false}, scalar_bool(true));
}

// If the largest element and all the pivots are moderate, nothing has overflowed, and what has
// underflowed is far below the pivots' rounding.
static const Value *guard(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    int rank = matrix->shape->rank;
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, build_abs(graph, matrix), rank);
    const Value *pivots = exponents_of(graph, value_diagonal(graph, expansion->subject));
    return build_and(graph, is_moderate(graph, exponents_of(graph, largest)),
                     build_reduce_last(graph, REDUCTION_MIN, is_moderate(graph, pivots), rank - 1));
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_GETRF, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

const Algorithm det_lu = {.name = "lu",
                          .primitive = PRIMITIVE_DET,
                          .is_fastest = is_worth_keeping,
                          .price = price,
                          .expand = expand,
                          .guard = guard,
                          .fallback = &det_scaled_lu};

const Algorithm det_scaled_lu = {
    .name = "scaled_lu", .primitive = PRIMITIVE_DET, .price = price, .expand = expand_scaled};
