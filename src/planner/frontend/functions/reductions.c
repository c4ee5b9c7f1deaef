// Sums, means, variances and extremes over axes.
#include "ir/graph/means.h"
#include "planner/frontend/functions/ops.h"

#include <math.h>

typedef const Value *Reducer(const Call *call, const Value *x, Axes axes);

static const Value *reduce_sum(const Call *call, const Value *x, Axes axes) {
    return build_reduce(call->graph, REDUCTION_SUM, ops_summable(call->graph, x), axes);
}

static const Value *reduce_product(const Call *call, const Value *x, Axes axes) {
    return build_reduce(call->graph, REDUCTION_PRODUCT, ops_summable(call->graph, x), axes);
}

static const Value *reduce_mean(const Call *call, const Value *x, Axes axes) {
    return build_mean(call->graph, build_inexact(call->graph, x), axes);
}

static const Value *without_nan(Graph *graph, const Value *x) {
    if (!dtype_is_inexact(value_dtype(x)))
        return x;
    return build_zero_where(graph, build_unary(graph, SCALAR_ISNAN, x), x);
}

static const Value *reduce_nansum(const Call *call, const Value *x, Axes axes) {
    return reduce_sum(call, without_nan(call->graph, x), axes);
}

static const Value *reduce_nanmean(const Call *call, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    if (!dtype_is_inexact(value_dtype(x)))
        return reduce_mean(call, x, axes);
    const Value *count = reduce_sum(call, build_equal(graph, x, x), axes);
    return build_scaled_quotient(graph, REDUCTION_SCALED_SUM, without_nan(graph, x), axes, count);
}

static const Value *spread(const Call *call, Reduction reduction, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    x = build_inexact(graph, x);
    ResultSpec spec = {dtype_real_part(value_dtype(x)), shape_select(x->shape, ~axes)};
    double freedom =
        fmax((double)reduced_count(x, axes) - (double)call_argument(call, "ddof")->integer, 0);
    if (value_is_empty(x))
        return build_full(graph, &spec.shape, (Type){spec.dtype, x->weak},
                          scalar_real(freedom > 0 ? 0 : NAN));
    return build_primitive(graph,
                           &(PrimitiveCall){.primitive = PRIMITIVE_VARIANCE,
                                            .settings = {.reduction = reduction, .reduced = axes},
                                            .operands = {x, build_real(graph, freedom)},
                                            .specs = {spec},
                                            .result_count = 1});
}

static const Value *reduce_var(const Call *call, const Value *x, Axes axes) {
    return spread(call, REDUCTION_SCALED_SQUARES, x, axes);
}

static const Value *reduce_std(const Call *call, const Value *x, Axes axes) {
    return spread(call, REDUCTION_SCALED_NORM, x, axes);
}

// Of no elements the largest is false, as build_reduce gives it.
static const Value *reduce_any(const Call *call, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    return build_reduce(graph, REDUCTION_MAX, build_converted(graph, x, DTYPE_BOOL), axes);
}

static const Value *reduce_all(const Call *call, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    const Value *zero = build_equal(graph, x, build_bool(graph, false));
    return build_not(graph, reduce_any(call, zero, axes));
}

// The variant is the reduction.
static const Value *reduce_extreme(const Call *call, const Value *x, Axes axes) {
    if (reduced_count(x, axes) == 0)
        return graph_fail(call->graph, "%s has no elements to choose from in shape %s",
                          call->function->name, shape_text(x->shape).chars);
    return build_reduce(call->graph, (Reduction)call->function->variant, x, axes);
}

// The variant is the reduction. NaN counts as the infinity that loses.
static const Value *reduce_nan_extreme(const Call *call, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    if (!dtype_is_inexact(value_dtype(x)))
        return reduce_extreme(call, x, axes);
    Reduction reduction = (Reduction)call->function->variant;
    bool is_least = reduction == REDUCTION_MIN || reduction == REDUCTION_ARGMIN;
    const Value *loser = build_real(graph, is_least ? INFINITY : -INFINITY);
    const Value *extreme =
        reduce_extreme(call, build_where(graph, build_is_nan(graph, x), loser, x), axes);
    if (!extreme)
        return NULL;
    const Value *has_number = reduce_any(call, build_equal(graph, x, x), axes);
    if (!reduction_gives_position(reduction))
        return build_where(graph, has_number, extreme, build_real(graph, NAN));
    Check check = {.status = STATUS_NUMERICAL,
                   .message =
                       graph_message(graph, "%s has only NaN to choose from", call->function->name),
                   .unit = "result"};
    build_check_none(graph, build_not(graph, has_number), check, extreme);
    return extreme;
}

// The deviations are in double precision, so that a large mean leaves them their digits.
static const Value *nan_spread(const Call *call, Reduction reduction, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    if (!dtype_is_inexact(value_dtype(x)))
        return spread(call, reduction, x, axes);
    const Value *count = reduce_sum(call, build_equal(graph, x, x), axes);
    const Value *mean = build_scaled_quotient(
        graph, REDUCTION_SCALED_SUM, build_widened(graph, without_nan(graph, x)), axes, count);
    const Value *deviations =
        build_zero_where(graph, build_is_nan(graph, x),
                         build_abs(graph, build_subtract(graph, build_widened(graph, x),
                                                         value_add_axes(graph, mean, axes))));
    const Value *freedom = build_subtract(
        graph, count, build_real(graph, (double)call_argument(call, "ddof")->integer));
    freedom = build_where(graph, build_less(graph, build_integer(graph, 0), freedom), freedom,
                          build_real(graph, NAN));
    const Value *divisor = reduction_is_norm(reduction) ? build_sqrt(graph, freedom) : freedom;
    return build_cast(graph, build_scaled_quotient(graph, reduction, deviations, axes, divisor),
                      (Type){dtype_real_part(value_dtype(x)), x->weak});
}

static const Value *reduce_nanvar(const Call *call, const Value *x, Axes axes) {
    return nan_spread(call, REDUCTION_SCALED_SQUARES, x, axes);
}

static const Value *reduce_nanstd(const Call *call, const Value *x, Axes axes) {
    return nan_spread(call, REDUCTION_SCALED_NORM, x, axes);
}

static const Value *reduce_logsumexp(const Call *call, const Value *x, Axes axes) {
    Graph *graph = call->graph;
    x = build_inexact(graph, x);
    const Value *real = value_kind(x) == KIND_COMPLEX ? build_real_part(graph, x) : x;
    const Value *shift = build_reduce(graph, REDUCTION_MAX, real, axes);
    shift = build_zero_unless(graph, build_is_finite(graph, shift), shift);
    const Value *terms = build_unary(graph, SCALAR_EXP,
                                     build_subtract(graph, x, value_add_axes(graph, shift, axes)));
    return build_add(graph, build_unary(graph, SCALAR_LOG, reduce_sum(call, terms, axes)), shift);
}

static const Value *build_with(Call *call, Reducer *reducer) {
    const Value *x = call->arguments[0].value;
    Axes axes = 0;
    if (!ops_axes(call, x->shape, &axes))
        return NULL;
    return ops_keep_axes(call, reducer(call, x, axes), axes);
}

static const Value *build_extreme(Call *call) {
    return build_with(call, reduce_extreme);
}

static const Value *build_nan_extreme(Call *call) {
    return build_with(call, reduce_nan_extreme);
}

enum { SUM, PRODUCT, MEAN, VAR, STD, NANSUM, NANMEAN, NANVAR, NANSTD, LOGSUMEXP, ANY, ALL };

static const Value *build_summary(Call *call) {
    static Reducer *const reducers[] = {
        [SUM] = reduce_sum,         [PRODUCT] = reduce_product,
        [MEAN] = reduce_mean,       [VAR] = reduce_var,
        [STD] = reduce_std,         [NANSUM] = reduce_nansum,
        [NANMEAN] = reduce_nanmean, [NANVAR] = reduce_nanvar,
        [NANSTD] = reduce_nanstd,   [LOGSUMEXP] = reduce_logsumexp,
        [ANY] = reduce_any,         [ALL] = reduce_all,
    };
    return build_with(call, reducers[call->function->variant]);
}

// The last arguments are the parameters between x and keepdims.
#define REDUCES(builder, name, variant, help, ...)                                                 \
    { name, help, {ARRAY("x"), __VA_ARGS__, FLAG("keepdims")}, {0}, variant, builder }
#define SUMMARY(...) REDUCES(build_summary, __VA_ARGS__)
#define EXTREME(...) REDUCES(build_extreme, __VA_ARGS__)
#define NAN_EXTREME(...) REDUCES(build_nan_extreme, __VA_ARGS__)

const Function reduction_functions[] = {
    SUMMARY("sum", SUM, "The sum. Integers and bools add up as int64.", AXES),
    SUMMARY("prod", PRODUCT, "The product. Integers and bools multiply as int64.", AXES),
    EXTREME("min", REDUCTION_MIN, "The smallest element; NaN if there is one.", AXES),
    EXTREME("max", REDUCTION_MAX, "The largest element; NaN if there is one.", AXES),
    SUMMARY("mean", MEAN, "The arithmetic mean.", AXES),
    SUMMARY("var", VAR,
            "The variance: the sum of squared deviations from the mean, divided by n - ddof.", AXES,
            INTEGER("ddof", "0")),
    SUMMARY("std", STD, "The standard deviation: the square root of var.", AXES,
            INTEGER("ddof", "0")),
    SUMMARY("nansum", NANSUM, "The sum of the elements that are not NaN.", AXES),
    SUMMARY("nanmean", NANMEAN, "The mean of the elements that are not NaN; NaN if there are none.",
            AXES),
    SUMMARY("nanvar", NANVAR, "The variance of the elements that are not NaN.", AXES,
            INTEGER("ddof", "0")),
    SUMMARY("nanstd", NANSTD, "The square root of nanvar.", AXES, INTEGER("ddof", "0")),
    NAN_EXTREME("nanmin", REDUCTION_MIN,
                "The smallest element that is not NaN; NaN if there is none.", AXES),
    NAN_EXTREME("nanmax", REDUCTION_MAX,
                "The largest element that is not NaN; NaN if there is none.", AXES),
    SUMMARY("logsumexp", LOGSUMEXP, "log(sum(exp(x))), without overflow.", AXES),
    SUMMARY("any", ANY, "Whether some element is true, or not 0.", AXES),
    SUMMARY("all", ALL, "Whether every element is true, or not 0.", AXES),
    EXTREME("argmin", REDUCTION_ARGMIN,
            "The index of the first minimum or first NaN; without axis, in the flattened array.",
            AXIS("None")),
    EXTREME("argmax", REDUCTION_ARGMAX,
            "The index of the first maximum or first NaN; without axis, in the flattened array.",
            AXIS("None")),
    NAN_EXTREME("nanargmin", REDUCTION_ARGMIN,
                "As argmin, with NaN as inf. The run fails if all are NaN.", AXIS("None")),
    NAN_EXTREME("nanargmax", REDUCTION_ARGMAX,
                "As argmax, with NaN as -inf. The run fails if all are NaN.", AXIS("None")),
    {0},
};
