#include "planner/frontend/functions/picks.h"
#include "ir/graph/means.h"

#include <inttypes.h>

bool pick_require_integers(Graph *graph, Span span, const Value *indices) {
    if (value_kind(indices) == KIND_INTEGER)
        return true;
    graph_error(graph, span, "an index must be an integer, not %s",
                dtype_names[value_dtype(indices)]);
    return graph_fail_with_hint(
        graph, "%s",
        value_kind(indices) == KIND_BOOL
            ? "sizes are fixed before the run, so multiply by the mask instead"
        : indices->shape->rank > 0 ? "astype(x, int64) converts whole numbers"
                                   : "'//' divides integers");
}

static const Value *widen(Graph *graph, const Value *indices) {
    return build_cast(graph, indices, (Type){DTYPE_INT64, true});
}

static const Value *is_negative(Graph *graph, const Value *indices) {
    return build_less(graph, indices, build_integer(graph, 0));
}

static const Value *is_outside(Graph *graph, const Value *indices, int64_t size) {
    return build_or(graph, build_less(graph, indices, build_integer(graph, -size)),
                    build_less_equal(graph, build_integer(graph, size), indices));
}

static const Value *count_from_start(Graph *graph, const Value *indices, int64_t size) {
    return build_where(graph, is_negative(graph, indices),
                       build_add(graph, indices, build_integer(graph, size)), indices);
}

// Whether the way in which the indices are made keeps them from 0 to below `size`.
static bool is_known_inside(const Value *indices, int64_t size) {
    const Node *node = indices->source->node;
    Scalar divisor;
    if (node_is_primitive(node, PRIMITIVE_SORT) && !node->call->settings.gives_keys)
        return node->results[0].shape->sizes[node->results[0].shape->rank - 1] <= size;
    if (node->kind == NODE_REDUCE && reduction_gives_position(node->reduction))
        return reduced_count(node->operands.items[0], node->reduced) <= size;
    return node->kind == NODE_SCALAR && node->op == SCALAR_REMAINDER &&
           value_constant(node->operands.items[1], &divisor) && divisor.value.integer > 0 &&
           divisor.value.integer <= size;
}

static const char *describe_range(Graph *graph, const Shape *shape, int axis) {
    return arena_format(graph->arena, "out of range for axis %d of shape %s", axis,
                        shape_text(shape).chars);
}

bool pick_from_indices(Graph *graph, Span span, const Value *indices, const Shape *shape, int axis,
                       Pick *pick) {
    if (!pick_require_integers(graph, span, indices))
        return false;
    int64_t size = shape->sizes[axis];
    const char *fault = describe_range(graph, shape, axis);
    Scalar known;
    if (!value_is_empty(indices) && value_constant(indices, &known) &&
        (known.value.integer < -size || known.value.integer >= size)) {
        graph_error(graph, span, "index %" PRId64 " is %s", known.value.integer, fault);
        if (known.value.integer == size)
            graph_hint(graph, "indices start at 0, and -1 is the last");
        return false;
    }
    if (!value_is_empty(indices) && size == 0)
        return graph_fail_at(graph, span, "every index is %s", fault);
    const Value *given = indices;
    bool is_inside = is_known_inside(given, size);
    indices = widen(graph, indices);
    *pick =
        (Pick){.weak = given->weak,
               .given = given,
               .size = size,
               .indices = is_inside ? indices : count_from_start(graph, indices, size),
               .may_repeat = indices->shape->rank > 0,
               .offending = is_inside ? build_bool(graph, false) : is_outside(graph, indices, size),
               .message = graph_message(graph, "an index is %s", fault),
               .span = span};
    return true;
}

// The slice must be the one that Python would take: all inside, and with both bounds counted from
// the same end.
bool pick_from_slice(Graph *graph, Span span, MovingSlice slice, const Shape *shape, int axis,
                     Pick *pick) {
    int64_t size = shape->sizes[axis];
    const char *fault = describe_range(graph, shape, axis);
    int64_t distance = clamp(slice.distance, -2 * SHAPE_MAX_ELEMENTS, 2 * SHAPE_MAX_ELEMENTS);
    int64_t step = clamp(slice.step, -2 * SHAPE_MAX_ELEMENTS, 2 * SHAPE_MAX_ELEMENTS);
    Shape vector = shape_vector(step > 0 ? divide_up(larger(distance, 0), step)
                                         : divide_up(larger(-distance, 0), -step));
    if (vector.sizes[0] > 0 && (vector.sizes[0] - 1) * larger(step, -step) >= size)
        return graph_fail_at(graph, span, "wherever it starts, a slice this long is %s", fault);
    const Value *start = widen(graph, slice.start);
    const Value *stop = widen(graph, slice.stop);
    const Value *last = build_add(graph, start, build_integer(graph, (vector.sizes[0] - 1) * step));
    const Value *outside = vector.sizes[0] == 0 ? build_bool(graph, false)
                                                : build_or(graph, is_outside(graph, start, size),
                                                           is_outside(graph, last, size));
    const Value *faults[] = {
        build_not_equal(graph, is_negative(graph, start), is_negative(graph, stop)),
        // An int32 bound may have wrapped.
        build_not_equal(graph, build_subtract(graph, stop, start),
                        build_integer(graph, slice.distance)),
    };
    const Value *offsets =
        build_multiply(graph, build_positions(graph, &vector, 0), build_integer(graph, step));
    *pick = (Pick){.weak = slice.start->weak && slice.stop->weak,
                   .size = size,
                   .indices = build_add(graph, count_from_start(graph, start, size), offsets),
                   .offending = outside,
                   .message = graph_message(graph, "a slice is %s", fault),
                   .hint = "computed bounds are not clipped, and must be both negative or neither",
                   .span = span};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        pick->offending = build_or(graph, pick->offending, faults[i]);
    return true;
}

void pick_check(Graph *graph, const Pick *pick, const Value *subject) {
    Span outer = graph->span;
    graph->span = pick->span;
    Check check = {.status = STATUS_NUMERICAL,
                   .message = pick->message,
                   .hint = pick->hint,
                   .unit = "element"};
    build_check_none(graph, pick->offending, check, subject);
    graph->span = outer;
}

Shape pick_shape(const Pick *pick, const Shape *shape, int axis) {
    Shape before = shape_select(shape, axes_all(axis));
    Shape after = shape_select(shape, ~axes_all(axis + 1));
    return shape_join(shape_join(before, *pick->indices->shape), after);
}

const Value *pick_read(Graph *graph, const Pick *pick, const Value *source, int axis) {
    int rank = pick->indices->shape->rank;
    if (rank == 0)
        return value_select(graph, build_gather(graph, source, pick->indices, axis), axis, 0);
    const Value *indices = value_append_axes(graph, pick->indices, source->shape->rank - 1 - axis);
    source = value_add_axes(graph, source, axes_all(rank - 1) << axis);
    return build_gather(graph, source, indices, axis + rank - 1);
}

const Value *pick_place(Graph *graph, const Pick *pick, const Value *base, const AxisSource *map,
                        int axis, const Value *values) {
    const Shape *space = values->shape;
    int rank = pick->indices->shape->rank;
    AxisSource window[SHAPE_MAX_RANK] = {0};
    for (int i = 0; i < base->shape->rank; i++) {
        window[i] = map[i];
        if (map[i].axis >= axis)
            window[i].axis = map[i].axis == axis ? space->rank : map[i].axis + rank - 1;
    }
    const Value *places = value_append_axes(graph, pick->indices, space->rank - axis - rank);
    Node *node = graph_add_window(graph, values, base, base->shape, window, "update");
    graph_resize_program(graph, node, space)->is_placed = true;
    node->call->place_count = pick->size;
    graph_add_operand(graph, node, value_broadcast(graph, places, space));
    return graph_result(graph, node->results, base->weak && values->weak);
}

static const Value *scatter(Graph *graph, const Value *base, const Value *targets,
                            const Value *values, bool adds) {
    PrimitiveCall call = {.primitive = PRIMITIVE_SCATTER,
                          .settings = {.reduction = adds ? REDUCTION_SUM : REDUCTION_NONE},
                          .operands = {base, targets, values},
                          .specs = {{value_dtype(base), *base->shape}},
                          .result_count = 1};
    return build_primitive(graph, &call);
}

// Adds one row for each of the targets, by counting them: integers may be added in any order.
static const Value *add_multiples(Graph *graph, const Value *base, const Value *targets,
                                  const Value *row) {
    Shape bins = shape_vector(base->shape->sizes[0]);
    const Value *counts = scatter(graph, build_zeros(graph, &bins, (Type){DTYPE_INT64, false}),
                                  targets, build_integer(graph, 1), true);
    counts = value_append_axes(graph, counts, base->shape->rank - 1);
    const Value *sums = build_add(graph, base, build_multiply(graph, counts, row));
    return build_where(graph, build_equal(graph, counts, build_integer(graph, 0)), base,
                       build_converted(graph, sums, value_dtype(base)));
}

// Each place gathers the last value that is meant for it, so nothing has to be transposed.
static const Value *set_by_gathering(Graph *graph, const Pick *pick, const Value *base, int axis,
                                     const Value *values) {
    Shape bins = shape_vector(pick->size);
    const Value *none = build_full(graph, &bins, (Type){DTYPE_INT64, true}, scalar_integer(-1));
    const Value *lasts =
        scatter(graph, none, pick->given, build_positions(graph, pick->given->shape, 0), false);
    lasts = value_append_axes(graph, lasts, base->shape->rank - 1 - axis);
    return build_where(graph, is_negative(graph, lasts), base,
                       build_gather(graph, values, lasts, axis));
}

const Value *pick_write(Graph *graph, const Pick *pick, const Value *base, int axis,
                        const Value *values, bool adds) {
    int rank = pick->given->shape->rank;
    // That passes over the whole base, where a scatter may update a small part in place.
    if (!adds && axis > 0 && rank == 1 && shape_count(pick->given->shape) >= pick->size / 8)
        return value_with_weakness(graph, set_by_gathering(graph, pick, base, axis, values),
                                   base->weak);
    for (int i = 0; i < rank; i++)
        values = value_move_axis(graph, values, axis + i, i);
    base = value_move_axis(graph, base, axis, 0);
    bool is_one_row = !(value_varying_axes(values) & axes_all(rank));
    for (int i = 0; is_one_row && i < rank; i++)
        values = value_select(graph, values, 0, 0);
    bool counts = is_one_row && adds && value_kind(base) == KIND_REAL &&
                  pick->size <= shape_count(pick->given->shape);
    const Value *written = counts ? add_multiples(graph, base, pick->given, values)
                                  : scatter(graph, base, pick->given, values, adds);
    return value_move_axis(graph, value_with_weakness(graph, written, base->weak), 0, axis);
}
