// In one pass: mean(|d|^2) - |mean(d)|^2 for d = x - s, as sibling reductions in a row program.
//
// The shift s is the mean of m of the n elements. Then m |mean(d)|^2 is at most the sum of squared
// deviations, so the first term is at most 1 + n / m times the variance, whatever the data. With a
// sixteenth of the elements, about four bits can cancel at worst, and almost none do as a rule.
#include "planner/algorithms/variance/variance.h"

#include <math.h>

enum { SAMPLED_SHARE = 16 };

// Of the middle of one axis, where data with a trend are nearest their mean.
static const Value *mean_of_sample(Graph *graph, const Value *x, Axes axes) {
    const int64_t *sizes = x->shape->sizes;
    int chosen = NO_AXIS;
    for (int axis = 0; axis < x->shape->rank; axis++)
        if (axes_have(axes, axis) &&
            (chosen == NO_AXIS || sizes[chosen] < smaller(sizes[axis], 4 * (int64_t)SAMPLED_SHARE)))
            chosen = axis;
    if (chosen != NO_AXIS) {
        int64_t length = divide_up(sizes[chosen], SAMPLED_SHARE);
        x = value_slice(graph, x, chosen, (sizes[chosen] - length) / 2, length);
    }
    return value_add_axes(graph, build_mean(graph, x, axes), axes);
}

// (x - shift) * scale in double precision. Each reduction computes these itself, so that they need
// not be stored.
static const Value *shifted(Graph *graph, const Value *x, const Value *shift, double scale) {
    x = build_widened(graph, x);
    shift = build_widened(graph, shift);
    if (scale == 1)
        return build_subtract(graph, x, shift);
    return build_subtract(graph, build_multiply(graph, x, build_real(graph, scale)),
                          build_multiply(graph, shift, build_real(graph, scale)));
}

// Rounding may leave it below 0 where the elements are equal.
static const Value *less_square(Graph *graph, const Value *total, const Value *part) {
    return build_maximum(graph, build_subtract(graph, total, build_multiply(graph, part, part)),
                         build_real(graph, 0));
}

// No sum of squares of single-precision numbers leaves the range of a double.
static const Value *of_singles(Graph *graph, Variance variance, const Value *shift) {
    const Value *count = build_integer(graph, reduced_count(variance.x, variance.axes));
    const Value *distances = build_abs(graph, shifted(graph, variance.x, shift, 1));
    const Value *squares = build_reduce(graph, REDUCTION_SUM,
                                        build_multiply(graph, distances, distances), variance.axes);
    const Value *sum =
        build_reduce(graph, REDUCTION_SUM, shifted(graph, variance.x, shift, 1), variance.axes);
    const Value *result = less_square(graph, build_divide(graph, squares, count),
                                      build_abs(graph, build_divide(graph, sum, count)));
    return variance.is_deviation ? build_sqrt(graph, result) : result;
}

// The deviation is from a norm of quarters of d, which is always in range. So is the variance,
// where the mean square overflows.
static const Value *of_doubles(Graph *graph, Variance variance, const Value *shift) {
    const Value *x = variance.x;
    double count = (double)reduced_count(x, variance.axes);
    const Value *four = build_real(graph, 4);
    const Value *offset =
        build_abs(graph, build_mean(graph, shifted(graph, x, shift, 0.25), variance.axes));
    const Value *root = build_scaled_quotient(graph, REDUCTION_SCALED_NORM,
                                              build_abs(graph, shifted(graph, x, shift, 0.25)),
                                              variance.axes, build_real(graph, sqrt(count)));
    const Value *ratio = build_zero_where(graph, build_equal(graph, root, build_real(graph, 0)),
                                          build_divide(graph, offset, root));
    const Value *share = build_sqrt(graph, less_square(graph, build_real(graph, 1), ratio));
    const Value *deviation = build_multiply(graph, build_multiply(graph, root, share), four);
    if (variance.is_deviation)
        return deviation;
    const Value *square = build_scaled_quotient(graph, REDUCTION_SCALED_SQUARES,
                                                build_abs(graph, shifted(graph, x, shift, 1)),
                                                variance.axes, build_real(graph, count));
    return build_where(graph, build_is_finite(graph, square),
                       less_square(graph, square, build_multiply(graph, offset, four)),
                       build_multiply(graph, deviation, deviation));
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    Variance variance = variance_of_call(expansion->call);
    const Value *shift = mean_of_sample(graph, variance.x, variance.axes);
    Type type = {expansion->call->specs[0].dtype, variance.x->weak};
    const Value *result =
        (type.dtype == DTYPE_FLOAT32 ? of_singles : of_doubles)(graph, variance, shift);
    double factor = (double)reduced_count(variance.x, variance.axes) / variance.freedom;
    result = build_multiply(graph, result,
                            build_real(graph, variance.is_deviation ? sqrt(factor) : factor));
    expansion->subject = expansion->values[0] = build_cast(graph, result, type);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    double passes = conditions->machine->multiprocessors > 0 ? 1 : 2;
    return variance_price(operation, conditions, passes + 1.0 / SAMPLED_SHARE, 2);
}

// Its sample would be another pattern to read.
static bool is_dense(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return operation->settings->entries == 0;
}

const Algorithm variance_shifted = {.name = "shifted",
                                    .primitive = PRIMITIVE_VARIANCE,
                                    .applies = is_dense,
                                    .price = price,
                                    .expand = expand};
