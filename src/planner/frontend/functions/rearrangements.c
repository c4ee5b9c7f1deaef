// Arrays that repeat, reverse or extend another.
#include "planner/frontend/functions/picks.h"

#include <inttypes.h>
#include <string.h>

static const Value *build_ravel(Call *call) {
    return ops_flatten(call->graph, call->arguments[0].value);
}

static const Value *build_squeeze(Call *call) {
    const Value *x = call->arguments[0].value;
    const Argument *given = call_argument(call, "axis");
    Axes axes = 0;
    if (!ops_axes(call, x->shape, &axes))
        return NULL;
    const Value *squeezed = x;
    for (int axis = x->shape->rank - 1; axis >= 0; axis--) {
        if (axes_have(axes, axis) && x->shape->sizes[axis] == 1)
            squeezed = value_select(call->graph, squeezed, axis, 0);
        else if (axes_have(axes, axis) && given->present)
            return graph_fail_at(call->graph, given->span, "axis %d of shape %s is not of size 1",
                                 axis, shape_text(x->shape).chars);
    }
    return squeezed;
}

static const Value *build_flip(Call *call) {
    const Value *x = call->arguments[0].value;
    Axes axes = 0;
    if (!ops_axes(call, x->shape, &axes))
        return NULL;
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    for (int axis = 0; axis < x->shape->rank; axis++)
        if (axes_have(axes, axis) && x->shape->sizes[axis] > 1)
            map[axis] = (AxisSource){axis, x->shape->sizes[axis] - 1, -1};
    return value_inherit_column(call->graph, value_remap(call->graph, x, x->shape, map), x);
}

static bool require_count(Graph *graph, Span span, int64_t count, int64_t most) {
    return (count >= 0 && count <= most) ||
           graph_fail_at(graph, span, "this must be from 0 to %" PRId64 ", not %" PRId64, most,
                         count);
}

// `times` copies along an axis: of each element in turn, or of the `whole` axis.
static const Value *replicate(Graph *graph, const Value *x, int axis, int64_t times, bool whole) {
    Shape shape = *x->shape;
    if (__builtin_mul_overflow(shape.sizes[axis], times, &shape.sizes[axis]))
        shape.sizes[axis] = INT64_MAX;
    if (!ops_check_size(graph, &shape))
        return NULL;
    if (times == 1)
        return x;
    if (shape_count(&shape) == 0)
        return build_zeros(graph, &shape, value_type(x));
    if (x->shape->sizes[axis] == 1)
        return value_broadcast(graph, x, &shape);
    x = value_add_axes(graph, x, 1U << (axis + !whole));
    Shape copies = *x->shape;
    copies.sizes[axis + !whole] = times;
    return build_reshaped(graph, value_broadcast(graph, x, &copies), &shape);
}

static const Value *build_repeat(Call *call) {
    const Argument *repeats = call_argument(call, "repeats");
    int axis = 0;
    const Value *x = ops_read_along_axis(call, &axis);
    if (!x || !require_count(call->graph, repeats->span, repeats->integer, SHAPE_MAX_ELEMENTS))
        return NULL;
    return replicate(call->graph, x, axis, repeats->integer, false);
}

static const Value *build_tile(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Argument *reps = call_argument(call, "reps");
    int count = reps->integers.rank;
    x = value_add_axes(graph, x, axes_all((int)larger(count - x->shape->rank, 0)));
    for (int back = 1; x && back <= count; back++) {
        int64_t times = reps->integers.sizes[count - back];
        if (!require_count(graph, reps->span, times, SHAPE_MAX_ELEMENTS))
            return NULL;
        x = replicate(graph, x, x->shape->rank - back, times, true);
    }
    return x;
}

const Value *ops_of_neighbours(Graph *graph, ScalarOp op, const Value *x, int axis) {
    int64_t length = larger(x->shape->sizes[axis] - 1, 0);
    return build_binary(graph, op, value_slice(graph, x, axis, length > 0, length),
                        value_slice(graph, x, axis, 0, length));
}

static const Value *build_diff(Call *call) {
    enum { MOST_DIFFERENCES = 100 };
    Graph *graph = call->graph;
    const Argument *order = call_argument(call, "n");
    int axis = 0;
    const Value *given = ops_read_along_axis(call, &axis);
    if (!given || !require_count(graph, order->span, order->integer, MOST_DIFFERENCES))
        return NULL;
    ScalarOp op = value_kind(given) == KIND_BOOL ? SCALAR_NOT_EQUAL : SCALAR_SUBTRACT;
    const Value *x = given;
    for (int i = 0; i < order->integer; i++)
        x = ops_of_neighbours(graph, op, x, axis);
    return value_inherit_column(graph, x, given);
}

typedef enum PadMode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC, PAD_WRAP } PadMode;

static const char *const pad_words[] = {"constant", "edge", "reflect", "symmetric", "wrap", NULL};

// Where each place takes its element from. The places count from the first of the `size` given.
static const Value *pad_sources(Graph *graph, PadMode mode, const Value *places, int64_t size) {
    if (mode == PAD_EDGE || size == 1)
        return build_minimum(graph, build_maximum(graph, places, build_integer(graph, 0)),
                             build_integer(graph, size - 1));
    int64_t period = mode == PAD_WRAP ? size : mode == PAD_REFLECT ? 2 * size - 2 : 2 * size;
    places = build_binary(graph, SCALAR_REMAINDER, places, build_integer(graph, period));
    if (mode == PAD_WRAP)
        return places;
    const Value *mirror = build_integer(graph, period - (mode == PAD_SYMMETRIC));
    return build_minimum(graph, places, build_subtract(graph, mirror, places));
}

// The padded shape, and the window of it that the array takes.
static bool read_widths(const Call *call, Shape *shape, AxisSource *window) {
    const Argument *widths = call_argument(call, "pad_width");
    const Shape *given = widths->value->shape;
    Shape pairs = {2, {shape->rank, 2}};
    Shape joint;
    if (!shape_broadcast(given, &pairs, &joint) || !shape_equal(&joint, &pairs))
        return graph_fail_at(
            call->graph, widths->span,
            "'pad_width' must be a count, (before, after), or a pair for each axis");
    int row = given->rank > 0 ? (int)given->sizes[given->rank - 1] : 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        for (int side = 0; side < 2; side++) {
            int64_t width = 0;
            if (!ops_listed_integer(call, "pad_width", axis * row + side % row, &width) ||
                !require_count(call->graph, widths->span, width, SHAPE_MAX_ELEMENTS))
                return false;
            shape->sizes[axis] += width;
            if (side == 0)
                window[axis] = (AxisSource){axis, width, 1};
        }
    }
    return ops_check_size(call->graph, shape);
}

static const Value *build_pad(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Value *fill = call_argument(call, "constant_values")->value;
    PadMode mode = (PadMode)call_argument(call, "mode")->word;
    Shape shape = *x->shape;
    AxisSource window[SHAPE_MAX_RANK] = {0};
    if (!read_widths(call, &shape, window) || !ops_require_scalar(call, "constant_values") ||
        (value_kind(x) != KIND_COMPLEX && !ops_require_real(call, fill)))
        return NULL;
    if (mode == PAD_CONSTANT) {
        const Value *base = value_broadcast(graph, build_cast(graph, fill, value_type(x)), &shape);
        return build_update(graph, base, window, x);
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = x->shape->sizes[axis];
        if (size == shape.sizes[axis])
            continue;
        if (size == 0)
            return graph_fail(graph, "an empty axis can be padded only with a constant");
        const Value *places = build_subtract(graph, build_positions(graph, &shape, axis),
                                             build_integer(graph, window[axis].start));
        places = value_add_axes(graph, pad_sources(graph, mode, places, size), axes_all(axis));
        x = build_gather(graph, x, places, axis);
    }
    return x;
}

const Function rearrangement_functions[] = {
    {.name = "ravel",
     .help = "The elements as a vector, in row-major order.",
     .parameters = {ARRAY("x")},
     .build = build_ravel},
    {.name = "squeeze",
     .help = "x without these axes, or without all those of size 1. No copy.",
     .parameters = {ARRAY("x"), {"axis", PARAMETER_INTEGERS, .default_text = "None"}},
     .build = build_squeeze},
    {.name = "flip",
     .help = "x backwards along these axes, or along all. No copy.",
     .parameters = {ARRAY("x"), {"axis", PARAMETER_INTEGERS, .default_text = "None"}},
     .build = build_flip},
    {.name = "repeat",
     .help = "Each element that many times, along an axis or in the flattened array.",
     .parameters = {ARRAY("x"), INTEGER("repeats", NULL), INTEGER("axis", "None")},
     .build = build_repeat},
    {.name = "tile",
     .help = "The whole of x that many times along each of the last axes.",
     .parameters = {ARRAY("x"), {"reps", PARAMETER_INTEGERS}},
     .build = build_tile},
    {.name = "pad",
     .help = "x extended at both ends of each axis. pad_width is a count, (before, after), or a "
             "pair for each axis.",
     .parameters = {ARRAY("x"),
                    ARRAY_OR_LIST("pad_width"),
                    {"mode", PARAMETER_WORD, .default_text = "constant", .words = pad_words},
                    {"constant_values", .default_text = "0", .keyword_only = true,
                     .is_scalar = true}},
     .build = build_pad},
    {.name = "diff",
     .help = "The differences of neighbours along an axis, taken n times.",
     .parameters = {ARRAY("x"), INTEGER("n", "1"), AXIS("-1")},
     .build = build_diff},
    {0},
};
