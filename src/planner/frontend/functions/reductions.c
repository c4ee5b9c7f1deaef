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

enum { SUM, PRODUCT, MEAN, VAR, STD, NANSUM, NANMEAN, ANY, ALL };

static const Value *build_summary(Call *call) {
    static Reducer *const reducers[] = {
        [SUM] = reduce_sum,         [PRODUCT] = reduce_product, [MEAN] = reduce_mean,
        [VAR] = reduce_var,         [STD] = reduce_std,         [NANSUM] = reduce_nansum,
        [NANMEAN] = reduce_nanmean, [ANY] = reduce_any,         [ALL] = reduce_all,
    };
    return build_with(call, reducers[call->function->variant]);
}

// The last arguments are the parameters between x and keepdims.
#define REDUCES(builder, name, variant, help, ...)                                                 \
    { name, help, {ARRAY("x"), __VA_ARGS__, FLAG("keepdims")}, {0}, variant, builder }
#define SUMMARY(...) REDUCES(build_summary, __VA_ARGS__)
#define EXTREME(...) REDUCES(build_extreme, __VA_ARGS__)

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
    SUMMARY("any", ANY, "Whether some element is true, or not 0.", AXES),
    SUMMARY("all", ALL, "Whether every element is true, or not 0.", AXES),
    EXTREME("argmin", REDUCTION_ARGMIN,
            "The index of the first minimum or first NaN; without axis, in the flattened array.",
            AXIS("None")),
    EXTREME("argmax", REDUCTION_ARGMAX,
            "The index of the first maximum or first NaN; without axis, in the flattened array.",
            AXIS("None")),
    {0},
};
