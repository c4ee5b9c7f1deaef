// The matrix exponential, by scaling and squaring a Taylor polynomial.
//
// In a stiff matrix the scaled exponential has elements 1 + y with tiny y, and rounding those would
// lose the slow rates. So the diagonal is kept apart through the squarings, in double precision,
// both as it is and less 1. That of a triangle is known exactly (Al-Mohy and Higham 2009).
#include "planner/algorithms/expansion.h"
#include "planner/algorithms/while_loop.h"

#include <math.h>

enum {
    FREE_SQUARINGS = 2, // which max_squarings does not count
    BLOCK = 4,          // of terms, in Paterson and Stockmeyer's evaluation
    SINGLE_DEGREE = 12,
    DOUBLE_DEGREE = 20,
    RATE_POWER = 8,
    LEAST_REVISED = 32, // the order from which a second count of the squarings repays its work
};

// Up to this growth rate, the terms beyond those degrees are below the rounding of the others.
#define LARGEST_UNSCALED 1.0625

// The exponential of a matrix of this norm is far within the range of any type.
#define LARGEST_SHIFTED 32.0

// `diagonal` on the diagonal of the matrix, against which it broadcasts.
static const Value *with_diagonal(Graph *graph, const Value *matrix, const Value *diagonal) {
    return build_where(graph, build_diagonal_mask(graph, matrix->shape, 0), diagonal, matrix);
}

// norm(|A|^power, 1) for each member, in double precision.
static const Value *norm_of_power(Graph *graph, const Value *matrix, int power) {
    Axes rows = 1U << (matrix->shape->rank - 2);
    const Value *sums = NULL;
    for (int i = 0; i < power; i++) {
        const Value *terms = build_widened(graph, build_abs(graph, matrix));
        terms = sums ? build_multiply(graph, value_append_axes(graph, sums, 1), terms) : terms;
        sums = build_reduce(graph, REDUCTION_SUM, terms, rows);
    }
    return build_reduce_last(graph, REDUCTION_MAX, sums, 1);
}

// It bounds the high powers as the norm does, but can be far smaller, and needless squarings lose
// digits.
static const Value *growth_rate(Graph *graph, const Value *matrix) {
    return build_binary(graph, SCALAR_POWER, norm_of_power(graph, matrix, RATE_POWER),
                        build_real(graph, 1.0 / RATE_POWER));
}

// For each member; NaN or Inf if the rate is.
static const Value *count_squarings(Graph *graph, const Value *rate) {
    const Value *excess = build_multiply(graph, rate, build_real(graph, 2 / LARGEST_UNSCALED));
    return build_unary(graph, SCALAR_LOGB, build_maximum(graph, excess, build_real(graph, 1)));
}

static const Value *shifted(Graph *graph, const Value *matrix, const Value *shift) {
    return with_diagonal(graph, matrix,
                         build_subtract(graph, matrix, value_append_axes(graph, shift, 2)));
}

// exp(A) = exp(m) exp(A - m I). Gives the mean m of the diagonal for the members that are near m I,
// and lowers their `rate`. The rest get 0: their small elements would be lost in the subtraction.
static const Value *choose_shift(Graph *graph, const Value *matrix, const Value **rate) {
    const Value *share = build_real(graph, 1 / (double)shape_rows(matrix->shape));
    const Value *mean = build_reduce_last(
        graph, REDUCTION_SUM, build_multiply(graph, value_diagonal(graph, matrix), share), 1);
    const Value *rest = norm_of_power(graph, shifted(graph, matrix, mean), 1);
    const Value *half = build_multiply(graph, build_abs(graph, mean), build_real(graph, 0.5));
    const Value *is_near =
        build_less(graph, rest, build_minimum(graph, half, build_real(graph, LARGEST_SHIFTED)));
    *rate = build_where(graph, is_near, rest, *rate);
    return build_zero_unless(graph, is_near, mean);
}

// The first powers of a matrix B. The polynomial is that of B * 2^spared, for each member.
typedef struct Powers {
    const Value *of[BLOCK + 1];
    const Value *spared;
} Powers;

// Terms of mixed signs cancel in a product, so that the powers grow more slowly than those of |A|,
// often by the root of the order (Al-Mohy and Higham 2009). More than that is not trusted, since
// the rounding errors of the products do not cancel with them.
static const Value *count_spared(Graph *graph, const Powers *powers, const Value *squarings) {
    int64_t order = shape_rows(powers->of[1]->shape);
    if (order < LEAST_REVISED)
        return build_integer(graph, 0);
    const Value *rate = build_real(graph, LARGEST_UNSCALED / sqrt((double)order));
    for (int i = BLOCK - 1; i <= BLOCK; i++)
        rate =
            build_maximum(graph, rate,
                          build_binary(graph, SCALAR_POWER, norm_of_power(graph, powers->of[i], 1),
                                       build_real(graph, 1.0 / i)));
    const Value *room = build_divide(graph, build_real(graph, LARGEST_UNSCALED), rate);
    // The comparison is false for NaN too.
    const Value *spared = build_zero_unless(graph, build_less(graph, build_real(graph, 1), room),
                                            build_unary(graph, SCALAR_LOGB, room));
    return build_minimum(graph, spared, squarings);
}

static Powers first_powers(Graph *graph, const Value *matrix, const Value *squarings) {
    Powers powers = {{build_identity(graph, shape_rows(matrix->shape)), matrix}};
    for (int i = 2; i <= BLOCK; i++)
        powers.of[i] = build_matmul(graph, powers.of[i - 1], matrix);
    powers.spared = count_spared(graph, &powers, squarings);
    return powers;
}

// The matrix times number * 2^(times * exponent), with an exponent for each member.
static const Value *times_power_of_two(Graph *graph, const Value *matrix, double number,
                                       const Value *exponent, int times) {
    const Value *factor = build_real(graph, number);
    if (times != 0)
        factor = build_binary(graph, SCALAR_LDEXP, factor,
                              build_multiply(graph, exponent, build_integer(graph, times)));
    factor = build_cast(graph, factor, value_type(matrix));
    return build_multiply(graph, matrix, value_append_axes(graph, factor, 2));
}

// sum + A^i / (first + i)! for i from `count` - 1 down to 0, less the series' own first term.
static const Value *add_terms(Graph *graph, const Value *sum, const Powers *powers, int count,
                              int first) {
    for (int i = count - 1; i >= 0 && first + i > 0; i--) {
        const Value *term =
            times_power_of_two(graph, powers->of[i], 1 / tgamma(first + i + 1), powers->spared, i);
        sum = sum ? build_add(graph, sum, term) : term;
    }
    return sum;
}

// exp(A) - I for a small matrix.
static const Value *taylor_polynomial(Graph *graph, const Powers *powers) {
    bool single = dtype_is_single(value_dtype(powers->of[1]));
    int first = (single ? SINGLE_DEGREE : DOUBLE_DEGREE) - BLOCK;
    const Value *sum = add_terms(graph, NULL, powers, BLOCK + 1, first);
    for (first -= BLOCK; first >= 0; first -= BLOCK) {
        sum = build_matmul(graph, powers->of[BLOCK], sum);
        if (!value_is_constant(powers->spared))
            sum = times_power_of_two(graph, sum, 1, powers->spared, BLOCK);
        sum = add_terms(graph, sum, powers, BLOCK, first);
    }
    return sum;
}

// For each member, whether one side of its diagonal is all zeros.
static const Value *is_triangular(Graph *graph, const Value *matrix) {
    const Value *sides[2];
    for (int upper = 0; upper < 2; upper++) {
        const Value *is_zero = build_equal(graph, matrix, build_integer(graph, 0));
        const Value *fits =
            build_or(graph, build_triangle_mask(graph, matrix->shape, upper, 0), is_zero);
        sides[upper] = build_reduce_last(graph, REDUCTION_MIN, fits, 2);
    }
    return build_or(graph, sides[0], sides[1]);
}

// A power of the scaled exponential: its elements off the diagonal, its diagonal, and that less 1.
enum { OFF_DIAGONAL, DIAGONAL, EXCESS, PART_COUNT };

typedef struct Power {
    const Value *parts[PART_COUNT];
} Power;

// What the squarings need besides. The last two have an axis of size 1, to go with a diagonal.
typedef struct Squaring {
    const Value *rates; // the diagonal of the scaled matrix, in double precision
    const Value *count, *is_triangular;
} Squaring;

// Fills in the diagonal of the power after `done` squarings from the better of its two forms.
static void set_diagonal(Graph *graph, const Squaring *squaring, const Value *done,
                         const Value *diagonal, const Value *excess, Power *power) {
    const Value *one = build_integer(graph, 1);
    const Value *is_near_one = build_less(graph, build_abs(graph, excess), build_real(graph, 0.5));
    const Value *exact =
        build_unary(graph, SCALAR_EXP, build_binary(graph, SCALAR_LDEXP, squaring->rates, done));
    power->parts[DIAGONAL] =
        build_where(graph, squaring->is_triangular, exact,
                    build_where(graph, is_near_one, build_add(graph, excess, one), diagonal));
    power->parts[EXCESS] =
        build_where(graph, is_near_one, excess, build_subtract(graph, diagonal, one));
}

// (N + X)^2 = N^2 + (N X + X N) + X^2 for the diagonal X, and X^2 - I = (X - I) (X + I).
static Power square(Graph *graph, const Squaring *squaring, const Value *done, const Power *power) {
    const Value *rest = power->parts[OFF_DIAGONAL];
    const Value *x = power->parts[DIAGONAL];
    const Value *y = power->parts[EXCESS];
    const Value *product = build_matmul(graph, rest, rest);
    const Value *column =
        value_append_axes(graph, build_cast(graph, x, (Type){value_dtype(rest), false}), 1);
    const Value *sides =
        build_multiply(graph, build_add(graph, column, value_transpose(graph, column)), rest);
    Power next = {
        {with_diagonal(graph, build_add(graph, product, sides), build_integer(graph, 0))}};
    const Value *gain = value_diagonal(graph, product);
    set_diagonal(graph, squaring, done, build_add(graph, build_multiply(graph, x, x), gain),
                 build_add(graph,
                           build_multiply(graph, y, build_add(graph, y, build_integer(graph, 2))),
                           gain),
                 &next);
    return next;
}

// The loop runs as often as the largest member needs, and the others keep their result.
static Power square_repeatedly(Graph *graph, const Squaring *squaring, Power power, int64_t most) {
    static const char *const names[PART_COUNT] = {"expm off-diagonal", "expm diagonal",
                                                  "expm excess"};
    const Value *zero = build_integer(graph, 0);
    const Value *longest =
        build_reduce_last(graph, REDUCTION_MAX, squaring->count, squaring->count->shape->rank);
    const Value *enters = build_less(graph, zero, longest);
    WhileLoop loop = while_loop_open(graph, enters, most);
    for (int i = 0; i < PART_COUNT; i++)
        power.parts[i] = body_add_named_carry(graph, loop.body, power.parts[i], names[i]);
    Power next = square(graph, squaring, loop.next_iteration, &power);
    for (int i = 0; i < PART_COUNT; i++) {
        const Value *is_due = build_less(
            graph, loop.iteration, value_append_axes(graph, squaring->count, i == OFF_DIAGONAL));
        if (shape_count(squaring->count->shape) > 1)
            next.parts[i] = build_where(graph, is_due, next.parts[i], power.parts[i]);
        power.parts[i] = body_set_next(graph, power.parts[i], next.parts[i]);
    }
    while_loop_close(graph, &loop, build_less(graph, loop.next_iteration, longest));
    return power;
}

// In double precision. Each member is squared up to `squarings` times, which is at most `most`.
static const Value *scale_and_square(Graph *graph, const Value *matrix, const Value *squarings,
                                     int64_t most) {
    matrix = times_power_of_two(graph, matrix, 1, squarings, -1);
    Powers powers = first_powers(graph, matrix, squarings);
    const Value *diagonal = build_widened(graph, value_diagonal(graph, matrix));
    Squaring squaring = {
        build_binary(graph, SCALAR_LDEXP, diagonal, value_append_axes(graph, powers.spared, 1)),
        value_append_axes(graph, build_subtract(graph, squarings, powers.spared), 1),
        value_append_axes(graph, is_triangular(graph, matrix), 1)};
    const Value *zero = build_integer(graph, 0);
    const Value *polynomial = taylor_polynomial(graph, &powers);
    const Value *excess = build_widened(graph, value_diagonal(graph, polynomial));
    Power power = {{with_diagonal(graph, polynomial, zero)}};
    set_diagonal(graph, &squaring, zero, build_add(graph, excess, build_integer(graph, 1)), excess,
                 &power);
    power = square_repeatedly(graph, &squaring, power, most);
    return with_diagonal(graph, power.parts[OFF_DIAGONAL],
                         value_append_axes(graph, power.parts[DIAGONAL], 1));
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *given = expansion->call->operands[0];
    Scalar most = {0};
    value_constant(expansion->call->operands[1], &most);
    int64_t iterations = most.value.integer + FREE_SQUARINGS;
    const Value *matrix = value_with_weakness(graph, given, false);
    const Value *finite = build_members_finite(graph, matrix);
    const Value *rate = growth_rate(graph, matrix);
    const Value *within =
        build_less_equal(graph, count_squarings(graph, rate), build_integer(graph, iterations));
    const Value *shift = choose_shift(graph, matrix, &rate);
    const Value *squarings = build_zero_unless(graph, within, count_squarings(graph, rate));
    const Value *result =
        scale_and_square(graph, build_members_or_zero(graph, within, shifted(graph, matrix, shift)),
                         squarings, iterations);
    // In two halves, since exp(shift) may be out of range where the product is not.
    const Value *half = build_multiply(graph, build_widened(graph, shift), build_real(graph, 0.5));
    half = value_append_axes(graph, build_unary(graph, SCALAR_EXP, half), 2);
    result = build_multiply(graph, build_multiply(graph, result, half), half);
    result = build_cast(graph, result, value_type(given));
    // An overflow on the way leaves NaN even in elements that are in range.
    const Value *has_numbers =
        build_reduce_last(graph, REDUCTION_MIN, build_equal(graph, result, result), 2);
    const Value *faults = faults_unless(graph, has_numbers, PIVOT_RESULT_NOT_FINITE, NULL);
    faults = faults_unless(graph, within, PIVOT_TOO_MANY_SQUARINGS, faults);
    expansion->subject = expansion->values[0] = result;
    expansion->values[1] = faults_unless(graph, finite, PIVOT_MATRIX_NOT_FINITE, faults);
}

// The products of the polynomial. The number of squarings is not known before the run.
static Price price(const Operation *operation, const Conditions *conditions) {
    bool single = dtype_is_single(operation->dtype);
    int products = BLOCK - 2 + (single ? SINGLE_DEGREE : DOUBLE_DEGREE) / BLOCK;
    Price one = algorithm_price_call(PRIMITIVE_GEMM, operation->settings, operation->dtype,
                                     operation->operands[0], conditions);
    return (Price){products * one.seconds};
}

const Algorithm expm_taylor = {
    .name = "taylor", .primitive = PRIMITIVE_EXPM, .price = price, .expand = expand};
