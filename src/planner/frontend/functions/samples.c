// Functions that are known by their samples: interpolation, derivatives, integrals and histograms.
#include "planner/frontend/functions/picks.h"

#include <float.h>
#include <inttypes.h>

static const Value *element(Graph *graph, const Value *vector, const Value *indices) {
    return pick_read(graph, &(Pick){.indices = indices}, vector, 0);
}

static const Value *first_of(Graph *graph, const Value *vector) {
    return value_select(graph, vector, 0, 0);
}

static const Value *last_of(Graph *graph, const Value *vector) {
    return value_select(graph, vector, 0, vector->shape->sizes[0] - 1);
}

static const Value *clamped(Graph *graph, const Value *x, int64_t most) {
    return build_minimum(graph, build_maximum(graph, x, build_integer(graph, 0)),
                         build_integer(graph, most));
}

static const Value *steps_along(Graph *graph, const Value *x, int axis) {
    return ops_of_neighbours(graph, SCALAR_SUBTRACT, x, axis);
}

// a - b in floating point. Timestamps in nanoseconds have more digits than float64, so integers of
// one sign are subtracted first. Those of opposite signs could overflow, but do not cancel.
static const Value *distance(Graph *graph, const Value *a, const Value *b) {
    const Value *rounded = build_subtract(graph, build_inexact(graph, a), build_inexact(graph, b));
    if (value_dtype(a) != DTYPE_INT64)
        return rounded;
    const Value *zero = build_integer(graph, 0);
    return build_where(graph,
                       build_equal(graph, build_less(graph, a, zero), build_less(graph, b, zero)),
                       build_inexact(graph, build_subtract(graph, a, b)), rounded);
}

static const Value *widths_along(Graph *graph, const Value *places, int axis) {
    int64_t count = larger(places->shape->sizes[axis] - 1, 0);
    return distance(graph, value_slice(graph, places, axis, count > 0, count),
                    value_slice(graph, places, axis, 0, count));
}

static bool require_length(const Call *call, const char *name, int64_t length) {
    const Argument *given = call_argument(call, name);
    Shape wanted = shape_vector(length);
    return shape_equal(given->value->shape, &wanted) ||
           graph_fail_at(call->graph, given->span, "'%s' must have shape %s, not %s", name,
                         shape_text(&wanted).chars, shape_text(given->value->shape).chars);
}

// On the line through the samples `below` and `below` + 1. Beside an infinite sample it is taken
// from that one, and after a sample at -Inf from the other, as in NumPy.
static const Value *on_line(Graph *graph, const Value *x, const Value *xp, const Value *fp,
                            const Value *below) {
    const Value *slopes =
        build_divide(graph, steps_along(graph, fp, 0), widths_along(graph, xp, 0));
    const Value *slope = element(graph, slopes, below);
    const Value *place = element(graph, xp, below);
    const Value *offset = distance(graph, x, place);
    const Value *start = element(graph, fp, below);
    const Value *line = build_add(graph, build_multiply(graph, slope, offset), start);
    const Value *is_finite = build_is_finite(graph, start);
    const Value *end = element(graph, fp, build_add(graph, below, build_integer(graph, 1)));
    line = build_where(graph, build_is_finite(graph, offset), line, end);
    line = build_where(graph, is_finite, line, build_add(graph, start, end));
    return build_where(graph, build_equal(graph, x, place), start, line);
}

static const Value *build_interp(Call *call) {
    Graph *graph = call->graph;
    const Argument *given = call->arguments;
    if (!ops_require_real(call, given[0].value) || !ops_require_real(call, given[1].value) ||
        !ops_require_vector(call, &given[1]) || !ops_require_scalar(call, "left") ||
        !ops_require_scalar(call, "right"))
        return NULL;
    int64_t count = given[1].value->shape->sizes[0];
    if (count == 0)
        return graph_fail_at(graph, given[1].span, "interp needs at least one sample");
    if (!require_length(call, "fp", count))
        return NULL;
    const Value *places[] = {given[0].value, given[1].value};
    Type type = build_common_type(places, 2);
    if (type.dtype != DTYPE_INT64 || type.weak)
        type = build_inexact_type(places, 2);
    const Value *x = build_cast(graph, given[0].value, type);
    const Value *xp = build_cast(graph, given[1].value, type);
    const Value *fp = build_inexact(graph, given[2].value);
    const Value *y = last_of(graph, fp);
    if (count > 1) {
        const Value *below = ops_bisect(graph, value_slice(graph, xp, 0, 1, count - 2), x, true);
        // A sorted vector may end in NaN, which no x is beyond.
        y = build_where(graph, build_less_equal(graph, last_of(graph, xp), x), y,
                        on_line(graph, x, xp, fp, below));
    }
    y = build_where(graph, build_less(graph, x, first_of(graph, xp)),
                    given[3].present ? given[3].value : first_of(graph, fp), y);
    if (given[4].present)
        y = build_where(graph, build_less(graph, last_of(graph, xp), x), given[4].value, y);
    y = build_where(graph, build_is_nan(graph, x), x, y);
    ops_check_sorted(graph, xp, "vector xp of interp", y);
    return value_inherit_column(graph, y, given[0].value);
}

// The distances between neighbours, from their places along `axis`.
static const Value *spacings(const Call *call, const char *name, const Shape *shape, int axis) {
    Graph *graph = call->graph;
    if (!require_length(call, name, shape->sizes[axis]))
        return NULL;
    const Value *places = call_argument(call, name)->value;
    return widths_along(graph, value_append_axes(graph, places, shape->rank - 1 - axis), 0);
}

// The slope at the middle of a parabola: the mean of those of its two chords, each weighted by
// the other's width.
static const Value *inner_slopes(Graph *graph, const Value *f, const Value *widths, int axis) {
    const Value *chords = build_divide(graph, steps_along(graph, f, axis), widths);
    int64_t count = widths->shape->sizes[0] - 1;
    const Value *sum = build_integer(graph, 0);
    for (int side = 0; side < 2; side++)
        sum = build_add(graph, sum,
                        build_multiply(graph,
                                       value_slice(graph, chords, axis, side && count > 0, count),
                                       value_slice(graph, widths, 0, !side && count > 0, count)));
    return build_divide(graph, sum, ops_of_neighbours(graph, SCALAR_ADD, widths, 0));
}

static const Value *build_gradient(Call *call) {
    Graph *graph = call->graph;
    const Value *spacing = call_argument(call, "spacing")->value;
    if (!call_argument(call, "axis")->present && call->arguments[0].value->shape->rank != 1) {
        graph_error(graph, graph->span, "gradient needs a vector or an axis");
        return graph_fail_with_hint(graph, "call it once for each, as in gradient(f, axis=0)");
    }
    int axis = 0;
    const Value *f = ops_read_along_axis(call, &axis);
    if (!f)
        return NULL;
    int64_t count = f->shape->sizes[axis];
    if (count < 2)
        return graph_fail(graph, "gradient needs at least two samples");
    bool is_even = spacing->shape->rank == 0;
    const Value *widths = is_even ? spacing : spacings(call, "spacing", f->shape, axis);
    if (!widths)
        return NULL;
    f = build_inexact(graph, f);
    const Value *parts[3];
    for (int side = 0; side < 2; side++) {
        int64_t at = side * (count - 2);
        parts[side ? 2 : 0] =
            build_divide(graph, steps_along(graph, value_slice(graph, f, axis, at, 2), axis),
                         is_even ? widths : value_slice(graph, widths, 0, at, 1));
    }
    if (is_even) {
        const Value *rise =
            build_subtract(graph, value_slice(graph, f, axis, count > 2 ? 2 : 0, count - 2),
                           value_slice(graph, f, axis, 0, count - 2));
        parts[1] = build_divide(graph, rise, build_multiply(graph, widths, build_real(graph, 2)));
    } else {
        parts[1] = inner_slopes(graph, f, widths, axis);
    }
    return ops_join(graph, "gradient", &(Values){parts, 3}, axis);
}

static const Value *build_trapezoid(Call *call) {
    Graph *graph = call->graph;
    int axis = 0;
    const Value *y = ops_read_along_axis(call, &axis);
    if (!y || !ops_require_scalar(call, "dx"))
        return NULL;
    const Argument *x = call_argument(call, "x");
    const Value *widths = call_argument(call, "dx")->value;
    if (x->present)
        widths = shape_equal(x->value->shape, y->shape) ? widths_along(graph, x->value, axis)
                                                        : spacings(call, "x", y->shape, axis);
    if (!widths)
        return NULL;
    const Value *heights = ops_of_neighbours(graph, SCALAR_ADD, build_inexact(graph, y), axis);
    const Value *areas =
        build_multiply(graph, build_multiply(graph, heights, widths), build_real(graph, 0.5));
    return build_reduce(graph, REDUCTION_SUM, areas, 1U << axis);
}

// Those of `range`, or else the extremes. Equal ends are moved apart, as in NumPy.
static bool read_range(const Call *call, const Value *x, const Value **ends) {
    Graph *graph = call->graph;
    const Argument *range = call_argument(call, "range");
    if (range->present &&
        (!require_length(call, "range", 2) || !ops_require_real(call, range->value)))
        return false;
    for (int side = 0; side < 2; side++) {
        Reduction extreme = side ? REDUCTION_MAX : REDUCTION_MIN;
        ends[side] = range->present      ? value_select(graph, range->value, 0, side)
                     : value_is_empty(x) ? build_integer(graph, side)
                                         : build_reduce(graph, extreme, x, axes_all(1));
        ends[side] = build_cast(graph, ends[side], (Type){DTYPE_FLOAT64, false});
    }
    const Value *margin =
        build_zero_unless(graph, build_equal(graph, ends[0], ends[1]), build_real(graph, 0.5));
    ends[0] = build_subtract(graph, ends[0], margin);
    ends[1] = build_add(graph, ends[1], margin);
    return true;
}

// A quotient gives the bin, but for its rounding, which the edges themselves put right.
static const Value *even_bins(Graph *graph, const Value *x, const Value *edges) {
    int64_t count = edges->shape->sizes[0] - 1;
    const Value *low = build_widened(graph, first_of(graph, edges));
    const Value *scale = build_divide(graph, build_integer(graph, count),
                                      build_subtract(graph, last_of(graph, edges), low));
    const Value *place = build_multiply(graph, build_subtract(graph, x, low), scale);
    const Value *nearest = build_converted(
        graph, clamped(graph, build_add(graph, place, build_real(graph, 0.5)), count), DTYPE_INT64);
    const Value *is_below = build_less(graph, x, element(graph, edges, nearest));
    return clamped(graph, build_subtract(graph, nearest, is_below), count - 1);
}

static const Value *even_edges(const Call *call, const Value *x) {
    Graph *graph = call->graph;
    const Value *ends[2];
    int64_t count = 0;
    if (!ops_listed_integer(call, "bins", 0, &count) || !read_range(call, x, ends))
        return NULL;
    if (count < 1 || count >= SHAPE_MAX_ELEMENTS)
        return graph_fail_at(graph, call_argument(call, "bins")->span,
                             "there cannot be %" PRId64 " bins", count);
    Shape shape = shape_vector(count + 1);
    const Value *edges = build_cast(
        graph, constructors_space_evenly(graph, ends[0], ends[1], &shape, true), value_type(x));
    const Value *rises = ops_of_neighbours(graph, SCALAR_SUBTRACT, edges, 0);
    // The reciprocal of a subnormal width would overflow.
    const Value *least = build_real(graph, dtype_is_single(value_dtype(x)) ? 0 : DBL_MIN);
    const Value *is_valid =
        build_and(graph, build_less(graph, least, rises), build_is_finite(graph, rises));
    Check check = {.status = STATUS_NUMERICAL,
                   .message = "histogram: the edges of the bins are not finite and rising",
                   .hint = "give range=(low, high), which also leaves out NaN",
                   .unit = "bin"};
    build_check_none(graph, build_not(graph, is_valid), check, edges);
    return edges;
}

static const Value *build_histogram(Call *call) {
    Graph *graph = call->graph;
    const Value *given = call->arguments[0].value;
    const Argument *bins = call_argument(call, "bins");
    const Argument *weights = call_argument(call, "weights");
    bool is_even = bins->value->shape->rank == 0;
    if (!ops_require_real(call, given) || !ops_require_real(call, bins->value) ||
        !ops_require_weights(call, given->shape) || (!is_even && !ops_require_vector(call, bins)))
        return NULL;
    if (!is_even && bins->value->shape->sizes[0] < 2)
        return graph_fail_at(graph, bins->span, "a bin needs two edges");
    const Value *x = ops_flatten(graph, is_even ? build_inexact(graph, given) : given);
    // Edges that are written out are not rounded to the type of x, as in NumPy.
    const Value *edges = call->results[1] =
        is_even ? even_edges(call, x) : value_with_weakness(graph, bins->value, false);
    if (!edges)
        return NULL;
    int64_t count = edges->shape->sizes[0] - 1;
    const Value *places =
        is_even ? even_bins(graph, x, edges)
                : ops_bisect(graph, value_slice(graph, edges, 0, 1, count - 1), x, true);
    // What is outside goes to one more bin. Nothing is beyond a last edge of NaN.
    const Value *is_within =
        build_and(graph, build_less_equal(graph, first_of(graph, edges), x),
                  build_not(graph, build_less(graph, last_of(graph, edges), x)));
    places = build_where(graph, is_within, places, build_integer(graph, count));
    Pick pick = {places, count + 1, places, .may_repeat = true};
    const Value *counts = ops_count_in_bins(
        graph, &pick, weights->present ? ops_flatten(graph, weights->value) : NULL);
    if (!is_even)
        ops_check_sorted(graph, edges, "vector of a histogram's edges", counts);
    return value_slice(graph, counts, 0, 0, count);
}

const Function sample_functions[] = {
    {.name = "interp",
     .help = "The broken line through the points (xp, fp) at x. xp must be sorted. Beyond its ends "
             "the result is left and right, by default the first and last of fp.",
     .parameters = {ARRAY_OR_LIST("x"),
                    ARRAY_OR_LIST("xp"),
                    ARRAY_OR_LIST("fp"),
                    {"left", .default_text = "None", .is_scalar = true},
                    {"right", .default_text = "None", .is_scalar = true}},
     .build = build_interp},
    {.name = "gradient",
     .help = "The derivative along one axis, by central differences and one-sided ones at the "
             "ends. spacing is the distance between the samples, or a vector of their places.",
     .parameters = {ARRAY("f"), {"spacing", .default_text = "1", .is_scalar = true}, AXIS("None")},
     .build = build_gradient},
    {.name = "trapezoid",
     .help = "The integral by the trapezoidal rule, of samples at the places x, or dx apart.",
     .parameters =
         {ARRAY("y"), OPTIONAL("x"), {"dx", .default_text = "1", .is_scalar = true}, AXIS("-1")},
     .build = build_trapezoid},
    {.name = "histogram",
     .help = "How many of x are in each bin, or the sums of their weights. bins is the edges, or "
             "the number of equal bins over range=(low, high), by default that of x.",
     .parameters = {ARRAY("x"),
                    {"bins", .default_text = "10", .is_scalar = true, .takes_list = true},
                    {"range", .default_text = "None", .takes_list = true},
                    {"weights", .default_text = "None", .keyword_only = true}},
     .results = {"counts", "edges"},
     .build = build_histogram},
    {0},
};
