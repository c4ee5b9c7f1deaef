// The matrix exponential, by scaling and squaring with the Pade approximant of degree 13 (Higham
// 2005; Al-Mohy and Higham 2009). A plan is fixed before the data is seen, so it holds
// max_squarings products, and each member keeps as many of them as it needs.
#include "planner/ops/decompositions.h"

#include <inttypes.h>
#include <math.h>

enum { DEGREE = 13, MOST_SQUARINGS = 64 };

// Up to this size of a matrix, the approximant's backward error is under one rounding of a double.
#define LARGEST_UNSCALED 4.25

// The larger of norm(|A|^p, 1)^(1/p) for p of 8 and 10, as a weak double. It bounds the even powers
// in the approximant's error as the norm does, but can be far smaller, and needless squarings lose
// digits.
static const Value *growth_rate(Graph *graph, const Value *matrix) {
    int rows = shape_leading(matrix->shape, 2).rank;
    const Value *magnitudes =
        build_unary(graph, SCALAR_ABS,
                    build_cast(graph, matrix, (Type){dtype_of_kind(value_kind(matrix)), true}));
    const Value *sums = build_reduce(graph, REDUCTION_SUM, magnitudes, 1U << rows);
    const Value *rate = build_real(graph, 0);
    for (int power = 2; power <= 10; power++) {
        const Value *terms =
            build_binary(graph, SCALAR_MULTIPLY, value_append_axes(graph, sums, 1), magnitudes);
        sums = build_reduce(graph, REDUCTION_SUM, terms, 1U << rows);
        if (power != 8 && power != 10)
            continue;
        const Value *norm = build_reduce(graph, REDUCTION_MAX, sums, 1U << rows);
        rate =
            build_binary(graph, SCALAR_MAXIMUM, rate,
                         build_binary(graph, SCALAR_POWER, norm, build_real(graph, 1.0 / power)));
    }
    return rate;
}

// For each member; NaN or Inf if its powers overflow.
static const Value *count_squarings(Graph *graph, const Value *matrix) {
    const Value *excess = build_binary(graph, SCALAR_DIVIDE, growth_rate(graph, matrix),
                                       build_real(graph, LARGEST_UNSCALED));
    excess = build_binary(graph, SCALAR_MAXIMUM, excess, build_real(graph, 1));
    return build_unary(graph, SCALAR_CEIL,
                       build_binary(graph, SCALAR_DIVIDE, build_unary(graph, SCALAR_LOG, excess),
                                    build_real(graph, log(2))));
}

// Of the numerator, scaled so that the first is 1.
static double coefficient(int power) {
    double value = 1;
    for (int k = 0; k < power; k++)
        value *= (double)(DEGREE - k) / ((2 * DEGREE - k) * (k + 1));
    return value;
}

// `sum` plus the coefficients of `first`, `first` + 2, ... times `count` matrices.
static const Value *add_terms(Graph *graph, const Value *sum, const Value *const *matrices,
                              int count, int first) {
    for (int i = count - 1; i >= 0; i--) {
        const Value *weight = build_real(graph, coefficient(first + 2 * i));
        sum = build_binary(graph, SCALAR_ADD, sum,
                           build_binary(graph, SCALAR_MULTIPLY, weight, matrices[i]));
    }
    return sum;
}

// The numerator's even terms, or its odd ones over A, from I, A^2, A^4 and A^6.
static const Value *alternate_terms(Graph *graph, const Value *const *powers, int parity) {
    const Value *high = add_terms(graph, build_real(graph, 0), powers + 1, 3, 8 + parity);
    return add_terms(graph, ops_matmul(graph, powers[3], high), powers, 4, parity);
}

// Every product here has the shape of the matrix, so none can be refused.
static const Value *approximant(Graph *graph, const Value *matrix) {
    const Value *powers[4] = {ops_identity(graph, shape_rows(matrix->shape)),
                              ops_matmul(graph, matrix, matrix)};
    powers[2] = ops_matmul(graph, powers[1], powers[1]);
    powers[3] = ops_matmul(graph, powers[2], powers[1]);
    const Value *even = alternate_terms(graph, powers, 0);
    const Value *odd = ops_matmul(graph, matrix, alternate_terms(graph, powers, 1));
    // The denominator has no zero within LARGEST_UNSCALED of the origin.
    Factors factors =
        ops_factor_lu_unchecked(graph, build_binary(graph, SCALAR_SUBTRACT, even, odd));
    return ops_solve_lu(graph, &factors, build_binary(graph, SCALAR_ADD, even, odd),
                        TRANSPOSE_NONE);
}

static const Value *square_repeatedly(Graph *graph, const Value *matrix, const Value *squarings,
                                      int64_t most) {
    // One array of conditions, not a constant in each, lets the selections share a kernel.
    Shape passes = shape_vector(most);
    const Value *needed = build_binary(graph, SCALAR_LESS, build_positions(graph, &passes, 0),
                                       value_append_axes(graph, squarings, 1));
    for (int64_t pass = 0; pass < most; pass++) {
        const Value *condition = value_select(graph, needed, squarings->shape->rank, pass);
        matrix = build_where(graph, value_append_axes(graph, condition, 2),
                             ops_matmul(graph, matrix, matrix), matrix);
    }
    return matrix;
}

const Value *ops_build_expm(Call *call) {
    Graph *graph = call->graph;
    const Argument *most = call_argument(call, "max_squarings");
    const Value *matrix = ops_square_argument(call);
    if (!matrix)
        return NULL;
    if (most->integer < 0 || most->integer > MOST_SQUARINGS)
        return graph_fail_at(graph, most->span, "max_squarings must be from 0 to %d, not %" PRId64,
                             MOST_SQUARINGS, most->integer);
    if (value_is_empty(matrix))
        return matrix;
    const Value *squarings = count_squarings(graph, matrix);
    const Value *within =
        build_binary(graph, SCALAR_LESS_EQUAL, squarings, build_integer(graph, most->integer));
    const Value *faults = ops_fault_unless(graph, within, PIVOT_TOO_MANY_SQUARINGS, NULL);
    faults =
        ops_fault_unless(graph, ops_members_finite(graph, matrix), PIVOT_MATRIX_NOT_FINITE, faults);
    const Value *scale = build_binary(graph, SCALAR_POWER, build_real(graph, 0.5), squarings);
    const Value *scaled =
        build_binary(graph, SCALAR_MULTIPLY, matrix, value_append_axes(graph, scale, 2));
    const Value *root = approximant(graph, ops_zero_unless(graph, within, scaled));
    const Value *failed = ops_check_members(call, faults, root);
    return ops_blank_failed(graph, square_repeatedly(graph, root, squarings, most->integer), failed,
                            2);
}
