// Formulas with twice the digits of their type. Single precision is widened. In double precision a
// matrix is the unevaluated sum of two, and products are made by error-free transformations:
// Dekker's for each term, and the extraction of Rump, Ogita and Oishi for their sum.
//
// A product is a reduction over all its terms, so it needs no more memory than its result.
#include "planner/passes/rewrite/formula.h"

#include <complex.h>
#include <float.h>

// A factor is scaled until its largest element is within so many powers of two of 1.
enum { MOST_EXPONENT = 100 };

// (high + low) * 2**exponent. A factor has no low part, and is only divided by that power as it is
// loaded.
typedef struct Doubled {
    const Value *high;
    const Value *low;      // or NULL
    const Value *exponent; // for each member, with two axes of size 1; or NULL
} Doubled;

typedef struct Doubler {
    Graph *graph;
    bool is_single;
    bool transposes; // every factor
} Doubler;

static const Value *plus(Graph *graph, const Value *a, const Value *b) {
    return a && b ? build_add(graph, a, b) : a ? a : b;
}

static const Value *times_power(Graph *graph, const Value *value, const Value *exponent) {
    return exponent ? build_binary(graph, SCALAR_LDEXP, value, exponent) : value;
}

static Doubled of_matrix(Doubler doubler, const Value *matrix) {
    Graph *graph = doubler.graph;
    if (doubler.is_single)
        return (Doubled){matrix};
    const Value *exponents = build_unary(graph, SCALAR_LOGB, matrix);
    exponents = build_where(graph, build_is_finite(graph, exponents), exponents,
                            build_real(graph, DBL_MIN_EXP));
    const Value *allowed = build_minimum(graph, exponents, build_real(graph, MOST_EXPONENT));
    allowed = build_maximum(graph, allowed, build_real(graph, -MOST_EXPONENT));
    const Value *excess =
        build_reduce_last(graph, REDUCTION_MAX, build_subtract(graph, exponents, allowed), 2);
    return (Doubled){matrix, .exponent = value_append_axes(graph, excess, 2)};
}

// The upper half of the digits, by Veltkamp's splitting.
static const Value *upper_half(Graph *graph, const Value *a) {
    const Value *stretched = build_multiply(graph, a, build_real(graph, 0x1p27 + 1));
    return build_subtract(graph, stretched, build_subtract(graph, stretched, a));
}

// The rounding error of `product`, which is a * b for a real b.
static const Value *product_error(Graph *graph, const Value *a, const Value *b,
                                  const Value *product) {
    const Value *halves[2][2] = {{upper_half(graph, a)}, {upper_half(graph, b)}};
    halves[0][1] = build_subtract(graph, a, halves[0][0]);
    halves[1][1] = build_subtract(graph, b, halves[1][0]);
    const Value *error = build_negate(graph, product);
    for (int i = 0; i < 4; i++)
        error = build_add(graph, error, build_multiply(graph, halves[0][i / 2], halves[1][i % 2]));
    return error;
}

// A product as a sum along the last axis of `space`. Its operands are broadcast to that.
typedef struct Terms {
    Doubled a, b;
    Shape space;
} Terms;

// Each reduction has nodes of its own over the whole space, so that all of them are fused into it.
static const Value *spread(Graph *graph, const Terms *terms, const Value *value) {
    return build_widened(graph, value_broadcast(graph, value, &terms->space));
}

static const Value *load(Graph *graph, const Terms *terms, Doubled x) {
    const Value *high = spread(graph, terms, x.high);
    if (x.low || !x.exponent)
        return high;
    const Value *exponent = spread(graph, terms, value_append_axes(graph, x.exponent, 1));
    return times_power(graph, high, build_negate(graph, exponent));
}

// Adding and subtracting a number well above `bound`, the sum of the terms' magnitudes, rounds them
// to a grid on which their sum is exact. This sums those, or if `is_low` what is left of the terms.
static const Value *extract(Graph *graph, const Terms *terms, const Value *bound, bool is_low) {
    const Value *a = load(graph, terms, terms->a);
    const Value *b = load(graph, terms, terms->b);
    bool is_complex = value_kind(b) == KIND_COMPLEX;
    const Value *shift =
        build_multiply(graph, spread(graph, terms, value_append_axes(graph, bound, 1)),
                       build_constant(graph, is_complex ? scalar_complex(4, 4) : scalar_real(4)));
    const Value *sum = NULL;
    for (int i = 0; i <= is_complex; i++) {
        const Value *x =
            i ? build_multiply(graph, a, build_constant(graph, scalar_complex(0, 1))) : a;
        const Value *y = is_complex ? build_unary(graph, i ? SCALAR_IMAG : SCALAR_REAL, b) : b;
        const Value *product = build_multiply(graph, x, y);
        const Value *part = build_subtract(graph, build_add(graph, shift, product), shift);
        if (is_low)
            part = build_add(graph, build_subtract(graph, product, part),
                             product_error(graph, x, y, product));
        sum = plus(graph, sum, part);
    }
    if (is_low && terms->b.low) {
        const Value *low = spread(graph, terms, terms->b.low);
        sum = build_add(graph, sum, build_multiply(graph, a, low));
        b = build_add(graph, b, low);
    }
    if (is_low && terms->a.low)
        sum = build_add(graph, sum, build_multiply(graph, spread(graph, terms, terms->a.low), b));
    return build_reduce_last(graph, REDUCTION_SUM, sum, 1);
}

static Doubled transposed(Graph *graph, Doubled x) {
    return (Doubled){value_transpose(graph, x.high), x.low ? value_transpose(graph, x.low) : NULL,
                     x.exponent};
}

// With a new axis, which so many follow.
static Doubled with_axis(Graph *graph, Doubled x, int following) {
    x.high = value_add_axes(graph, x.high, 1U << (x.high->shape->rank - following));
    x.low = x.low ? value_add_axes(graph, x.low, 1U << (x.low->shape->rank - following)) : NULL;
    return x;
}

// a @ b, or a * b if `is_elementwise`.
static Doubled multiply(Doubler doubler, Doubled a, Doubled b, bool is_elementwise) {
    Graph *graph = doubler.graph;
    Terms terms = {with_axis(graph, a, !is_elementwise),
                   is_elementwise ? with_axis(graph, b, 0)
                                  : with_axis(graph, transposed(graph, b), 2)};
    shape_broadcast(terms.a.high->shape, terms.b.high->shape, &terms.space);
    const Value *products =
        build_multiply(graph, load(graph, &terms, terms.a), load(graph, &terms, terms.b));
    if (doubler.is_single)
        return (Doubled){build_reduce_last(graph, REDUCTION_SUM, products, 1)};
    const Value *bound = build_reduce_last(graph, REDUCTION_SUM, build_abs(graph, products), 1);
    return (Doubled){extract(graph, &terms, bound, false), extract(graph, &terms, bound, true),
                     plus(graph, a.exponent, b.exponent)};
}

static Doubled rescaled(Graph *graph, Doubled x, const Value *exponent) {
    const Value *shift = build_subtract(graph, x.exponent, exponent);
    return (Doubled){times_power(graph, x.high, shift), times_power(graph, x.low, shift)};
}

// Of two products, by Knuth's two-sum.
static Doubled add(Doubler doubler, Doubled a, Doubled b) {
    Graph *graph = doubler.graph;
    if (doubler.is_single)
        return (Doubled){build_add(graph, build_widened(graph, a.high), b.high)};
    const Value *exponent = build_maximum(graph, a.exponent, b.exponent);
    a = rescaled(graph, a, exponent);
    b = rescaled(graph, b, exponent);
    const Value *sum = build_add(graph, a.high, b.high);
    const Value *of_b = build_subtract(graph, sum, a.high);
    const Value *error =
        build_add(graph, build_subtract(graph, a.high, build_subtract(graph, sum, of_b)),
                  build_subtract(graph, b.high, of_b));
    return (Doubled){sum, build_add(graph, error, build_add(graph, a.low, b.low)), exponent};
}

// This also gives a plain matrix its low part.
static Doubled times_coefficient(Doubler doubler, const Term *term, Doubled x) {
    Graph *graph = doubler.graph;
    if (term->coefficient == 1 && (x.low || doubler.is_single))
        return x;
    Scalar number = scalar_complex(creal(term->coefficient), cimag(term->coefficient));
    Shape one = shape_matrix(1, 1);
    Type type = {dtype_of_kind(value_kind(x.high)), false};
    return multiply(doubler, x, (Doubled){build_full(graph, &one, type, number)}, true);
}

static Doubled apply_all(Doubler doubler, const Factor *factors, int count, Doubled x);

// factor @ x, or the factor alone if x has no value.
static Doubled apply(Doubler doubler, const Factor *factor, Doubled x) {
    Graph *graph = doubler.graph;
    if (factor->kind == FACTOR_SUM) {
        Doubled sum = {0};
        LIST_EACH(term, factor->sum->terms) {
            Doubled own = apply_all(doubler, term->factors.items, term->factors.count, x);
            own = times_coefficient(doubler, term, own);
            sum = sum.high ? add(doubler, sum, own) : own;
        }
        return sum;
    }
    bool is_diagonal = factor->kind == FACTOR_DIAGONAL;
    const Value *matrix = factor->value;
    if (factor->divides)
        matrix = build_divide(graph, build_real(graph, 1), build_widened(graph, matrix));
    if (is_diagonal && !x.high)
        matrix = diagonal_spread(graph, value_select(graph, matrix, matrix->shape->rank - 1, 0));
    if (!is_diagonal && doubler.transposes)
        matrix = value_transpose(graph, matrix);
    Doubled own = of_matrix(doubler, matrix);
    return x.high ? multiply(doubler, own, x, is_diagonal) : own;
}

static Doubled apply_all(Doubler doubler, const Factor *factors, int count, Doubled x) {
    for (int i = 0; i < count; i++)
        x = apply(doubler, &factors[doubler.transposes ? i : count - 1 - i], x);
    return x;
}

// Outwards from the smallest dimension, which is within a factor of two of the best order.
static Doubled of_term(Doubler doubler, const Term *term) {
    const Factor *factors = term->factors.items;
    int split = term_thinnest(term);
    Doubled left = apply_all(doubler, factors, split, (Doubled){0});
    Doubler turned = {doubler.graph, doubler.is_single, true};
    Doubled right = apply_all(turned, factors + split, term->factors.count - split, (Doubled){0});
    if (right.high)
        right = transposed(doubler.graph, right);
    Doubled product = !left.high   ? right
                      : right.high ? multiply(doubler, left, right, false)
                                   : left;
    return times_coefficient(doubler, term, product);
}

const Value *doubled_build(Graph *graph, const Sum *sum, DType dtype) {
    Doubler doubler = {graph, dtype_is_single(dtype)};
    Doubled total = {0};
    LIST_EACH(term, sum->terms)
        total = total.high ? add(doubler, total, of_term(doubler, term)) : of_term(doubler, term);
    const Value *value = times_power(graph, plus(graph, total.high, total.low), total.exponent);
    return build_cast(graph, value, (Type){dtype, false});
}
