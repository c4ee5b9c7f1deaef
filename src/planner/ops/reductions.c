// Sums, means and extremes over axes.
#include "planner/ops/ops.h"

static int64_t reduced_count(const Value *value, Axes axes) {
    Shape reduced = shape_select(&value->shape, axes);
    return shape_count(&reduced);
}

static const Value *build_total(Call *call) {
    const Value *x = call->arguments[0].value;
    Axes axes = 0;
    if (!ops_axes(call, &x->shape, &axes))
        return NULL;
    if (!dtype_is_inexact(value_dtype(x)))
        x = build_cast(call->graph, x, (Type){DTYPE_INT64, x->weak});
    return ops_keep_axes(
        call, build_reduce(call->graph, (Reduction)call->function->variant, x, axes), axes);
}

static const Value *mean_over(Graph *graph, const Value *x, Axes axes) {
    x = build_cast(graph, x, build_inexact_type(&x, 1));
    return build_binary(graph, SCALAR_DIVIDE, build_reduce(graph, REDUCTION_SUM, x, axes),
                        build_integer(graph, reduced_count(x, axes)));
}

static const Value *build_mean(Call *call) {
    const Value *x = call->arguments[0].value;
    Axes axes = 0;
    if (!ops_axes(call, &x->shape, &axes))
        return NULL;
    return ops_keep_axes(call, mean_over(call->graph, x, axes), axes);
}

static const Value *build_extreme(Call *call) {
    const Value *x = call->arguments[0].value;
    Axes axes = 0;
    if (!ops_axes(call, &x->shape, &axes))
        return NULL;
    if (reduced_count(x, axes) == 0)
        return graph_fail(call->graph, "%s has no elements to choose from in shape %s",
                          call->function->name, shape_text(&x->shape).chars);
    return ops_keep_axes(
        call, build_reduce(call->graph, (Reduction)call->function->variant, x, axes), axes);
}

const Function reduction_functions[] = {
    {.name = "sum",
     .help = "The sum. Integers and bools add up as int64.",
     .parameters = {ARRAY("x"), AXES, FLAG("keepdims")},
     .variant = REDUCTION_SUM,
     .build = build_total},
    {.name = "mean",
     .help = "The arithmetic mean.",
     .parameters = {ARRAY("x"), AXES, FLAG("keepdims")},
     .build = build_mean},
    {.name = "argmax",
     .help = "The index of the first largest element or first NaN; row-major if there is no axis.",
     .parameters = {ARRAY("x"), AXIS("None"), FLAG("keepdims")},
     .variant = REDUCTION_ARGMAX,
     .build = build_extreme},
    {0},
};
