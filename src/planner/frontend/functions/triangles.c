#include "planner/frontend/functions/triangles.h"

#include "base/triangles.h"
#include "planner/frontend/functions/decompositions.h"

#include <math.h>

// A row that is all rounding errors is allowed this many epsilons of the largest element.
enum { NOISE_EPSILONS = 100 };

// A larger matrix is reduced row by row, so that neighbouring rows share the loads of its mirror.
enum { MAX_ROWS_AT_ONCE = 96 };

const char *const ops_uplo_words[] = {[TRIANGLE_LOWER] = "lower", [TRIANGLE_UPPER] = "upper", NULL};

static const Value *with_integer(Graph *graph, ScalarOp op, const Value *value, int64_t integer) {
    return build_binary(graph, op, value, build_integer(graph, integer));
}

static const Value *pick(Graph *graph, const Value *condition, int64_t integer,
                         const Value *otherwise) {
    return build_where(graph, condition, build_integer(graph, integer), otherwise);
}

// A matrix that was widened has only the digits that it had before.
static double epsilon_of(const Value *matrix) {
    double epsilon = dtype_epsilon(value_dtype(matrix));
    for (const Node *node = matrix->source->node;
         node->kind == NODE_SCALAR && node->op == SCALAR_CAST; node = matrix->source->node) {
        matrix = node->operands.items[0];
        if (dtype_is_inexact(value_dtype(matrix)))
            epsilon = fmax(epsilon, dtype_epsilon(value_dtype(matrix)));
    }
    return epsilon;
}

// Elements (i, j) and (j, i) may differ by the product of the i-th and the j-th of these.
static const Value *tolerances(Graph *graph, const Value *matrix, bool definite) {
    const Value *half_digits = build_real(graph, sqrt(epsilon_of(matrix)));
    const Value *sizes = build_abs(graph, value_diagonal(graph, matrix));
    if (!definite) {
        Axes last = 1U << (matrix->shape->rank - 1);
        sizes = build_largest_part(graph, matrix, last);
        const Value *noise =
            build_multiply(graph, build_reduce(graph, REDUCTION_MAX, sizes, last >> 1),
                           build_real(graph, NOISE_EPSILONS * sqrt(epsilon_of(matrix))));
        sizes = build_maximum(graph, sizes, value_append_axes(graph, noise, 1));
    }
    return build_multiply(graph, build_sqrt(graph, sizes), build_sqrt(graph, half_digits));
}

static const Value *classify(Graph *graph, const Value *matrix) {
    const Value *class = pick(graph, build_is_finite(graph, matrix), ELEMENT_NUMBER,
                              pick(graph, build_unary(graph, SCALAR_ISNAN, matrix), ELEMENT_NAN,
                                   build_integer(graph, ELEMENT_INFINITE)));
    return pick(graph, with_integer(graph, SCALAR_EQUAL, matrix, 0), ELEMENT_ZERO, class);
}

// Zero for a pair of elements that are both zero or NaN. The result is then known to be sparse,
// whatever the formula of the values and however the matrix has been scaled.
static const Value *at_nonzero_pairs(Graph *graph, const Value *matrix, const Value *values) {
    const Value *is_nonzero = build_less(graph, build_integer(graph, 0), build_abs(graph, matrix));
    return build_zero_unless(graph, build_or(graph, is_nonzero, value_transpose(graph, is_nonzero)),
                             values);
}

static bool may_stay_sparse(const Value *matrix, bool definite) {
    return !definite && matrix->shape->rank == 2 && value_is_sparse(matrix);
}

// As base/triangles.h describes it. Each pair is judged in the lower triangle, so that in a matrix
// that is split, a block of the upper one is needed only where its mirror image is.
static const Value *summarise(Graph *graph, const Value *matrix, bool definite) {
    const Value *mirror = value_adjoint(graph, matrix);
    const Value *own = classify(graph, matrix);
    const Value *pair = build_or(
        graph, own, with_integer(graph, SCALAR_MULTIPLY, classify(graph, mirror), FIELD_UPPER));
    const Value *classes =
        build_where(graph, build_diagonal_mask(graph, matrix->shape, 0),
                    with_integer(graph, SCALAR_MULTIPLY, own, FIELD_DIAGONAL), pair);
    const Value *allowed = value_append_axes(graph, tolerances(graph, matrix, definite), 1);
    allowed = build_multiply(graph, allowed, value_transpose(graph, allowed));
    const Value *gap = build_subtract(graph, matrix, mirror);
    const Value *agrees = build_less_equal(graph, build_abs(graph, gap), allowed);
    const Value *bits =
        build_or(graph, classes, pick(graph, agrees, 0, build_integer(graph, TRIANGLES_DIFFER)));
    bits = build_zero_unless(graph, build_triangle_mask(graph, matrix->shape, false, 0), bits);
    if (may_stay_sparse(matrix, definite))
        return build_reduce_last(graph, REDUCTION_OR, at_nonzero_pairs(graph, matrix, bits), 2);
    if (shape_rows(matrix->shape) <= MAX_ROWS_AT_ONCE)
        return build_reduce_last(graph, REDUCTION_OR, bits, 2);
    return build_reduce_last(graph, REDUCTION_OR, build_reduce_last(graph, REDUCTION_OR, bits, 1),
                             1);
}

// As triangles_choose does. The lower field is moved up to the upper's place.
static const Value *find_faults(Graph *graph, const Value *matrix, bool definite) {
    const Value *summary = summarise(graph, matrix, definite);
    int64_t mask = FIELD_DIAGONAL - FIELD_UPPER;
    const Value *upper = with_integer(graph, SCALAR_AND, summary, mask);
    const Value *lower = with_integer(
        graph, SCALAR_AND, with_integer(graph, SCALAR_MULTIPLY, summary, FIELD_UPPER), mask);
    const Value *blank = build_integer(graph, (int64_t)ELEMENT_ZERO * FIELD_UPPER);
    const Value *lower_is_blank = build_less_equal(graph, lower, blank);
    const Value *read = build_where(
        graph, build_and(graph, lower_is_blank, build_less(graph, lower, upper)), upper, lower);
    read = build_or(graph, with_integer(graph, SCALAR_MULTIPLY, read, FIELD_UPPER), summary);
    read = with_integer(graph, SCALAR_AND, read, (int64_t)ELEMENT_NOT_FINITE * FIELD_DIAGONAL);
    const Value *is_clear =
        build_or(graph, with_integer(graph, SCALAR_LESS, summary, TRIANGLES_DIFFER),
                 build_or(graph, lower_is_blank, build_less_equal(graph, upper, blank)));
    return faults_unless(graph, with_integer(graph, SCALAR_EQUAL, read, 0), PIVOT_MATRIX_NOT_FINITE,
                         faults_unless(graph, is_clear, PIVOT_NOT_SYMMETRIC, NULL));
}

FilledTriangle ops_find_filled_triangle(const Call *call, const Value *matrix, bool definite) {
    const Argument *uplo = call_argument(call, "uplo");
    Triangle known = uplo->present ? (Triangle)uplo->word : symmetry_updated_triangle(matrix);
    // NaN does not mark a triangle of a sparse matrix as blank.
    if (known == TRIANGLE_UNKNOWN && may_stay_sparse(matrix, definite))
        return (FilledTriangle){
            known,
            faults_unless(call->graph, build_members_finite(call->graph, matrix),
                          PIVOT_MATRIX_NOT_FINITE, find_faults(call->graph, matrix, definite)),
            .is_sparse = true};
    if (known == TRIANGLE_UNKNOWN && shape_rows(matrix->shape) > 1 && !value_is_empty(matrix) &&
        !symmetry_is_evident(matrix))
        return (FilledTriangle){known, find_faults(call->graph, matrix, definite),
                                epsilon_of(matrix) == dtype_epsilon(value_dtype(matrix))};
    return (FilledTriangle){known == TRIANGLE_UPPER ? TRIANGLE_UPPER : TRIANGLE_LOWER};
}

const Value *ops_take_filled(Graph *graph, const FilledTriangle *filled, const Value *lower,
                             const Value *upper) {
    if (filled->known != TRIANGLE_UNKNOWN)
        return filled->known == TRIANGLE_UPPER ? upper : lower;
    const Value *is_blank =
        build_where(graph, with_integer(graph, SCALAR_EQUAL, lower, 0),
                    build_is_finite(graph, upper), build_unary(graph, SCALAR_ISNAN, lower));
    return build_where(graph, is_blank, upper, lower);
}

const Value *ops_hermitian(Graph *graph, const Value *matrix, const FilledTriangle *filled) {
    const Value *numbers = build_diagonal_numbers(graph, matrix->shape);
    const Value *zero = build_integer(graph, 0);
    const Value *is_above = build_less(graph, zero, numbers);
    const Value *mirror = value_adjoint(graph, matrix);
    const Value *whole =
        ops_take_filled(graph, filled, build_where(graph, is_above, mirror, matrix),
                        build_where(graph, is_above, matrix, mirror));
    if (value_kind(matrix) == KIND_COMPLEX)
        whole = build_where(graph, build_equal(graph, numbers, zero),
                            build_real_part(graph, matrix), whole);
    return filled->is_sparse ? at_nonzero_pairs(graph, matrix, whole) : whole;
}
