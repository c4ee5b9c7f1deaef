// Changes of shape, and arrays put together from others.
#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/ops.h"

#include <inttypes.h>
#include <string.h>

const Value *ops_flatten(Graph *graph, const Value *value) {
    Shape vector = shape_vector(shape_count(value->shape));
    return build_reshaped(graph, value, &vector);
}

static const Value *build_reshape(Call *call) {
    const Value *value = call->arguments[0].value;
    const Argument *argument = &call->arguments[1];
    Shape shape = argument->integers;
    int unknown = NO_AXIS;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] >= 0)
            continue;
        if (shape.sizes[axis] != -1 || unknown != NO_AXIS)
            return graph_fail_at(call->graph, argument->span,
                                 "shape %s has negative sizes, and only one may be, as -1",
                                 shape_text(&argument->integers).chars);
        unknown = axis;
        shape.sizes[axis] = 1;
    }
    if (!ops_check_size(call->graph, &shape))
        return NULL;
    int64_t count = shape_count(value->shape);
    int64_t known = shape_count(&shape);
    if (unknown != NO_AXIS && known > 0)
        shape.sizes[unknown] = count / known;
    if (shape_count(&shape) != count || (unknown != NO_AXIS && known == 0))
        return graph_fail(call->graph, "cannot reshape %s, which has %" PRId64 " element%s, to %s",
                          shape_text(value->shape).chars, count, plural(count),
                          shape_text(&argument->integers).chars);
    return build_reshaped(call->graph, value, &shape);
}

static const Value *build_transpose(Call *call) {
    Graph *graph = call->graph;
    const Value *value = call->arguments[0].value;
    const Argument *given = &call->arguments[1];
    if (!given->present)
        return value_reverse_axes(graph, value);
    int axes[SHAPE_MAX_RANK] = {0};
    Axes named = 0;
    for (int i = 0; i < given->integers.rank; i++) {
        if (!ops_axis(graph, given->span, given->integers.sizes[i], value->shape, &axes[i]))
            return NULL;
        named |= 1U << axes[i];
    }
    if (given->integers.rank != value->shape->rank || named != axes_all(value->shape->rank))
        return graph_fail_at(graph, given->span, "axes %s must name each axis of shape %s once",
                             shape_text(&given->integers).chars, shape_text(value->shape).chars);
    return value_permute(graph, value, axes);
}

static const Value *build_swapaxes(Call *call) {
    const Value *value = call->arguments[0].value;
    int swapped[2] = {0};
    for (int i = 0; i < 2; i++)
        if (!ops_axis(call->graph, call->arguments[i + 1].span, call->arguments[i + 1].integer,
                      value->shape, &swapped[i]))
            return NULL;
    int axes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < value->shape->rank; axis++)
        axes[axis] = axis == swapped[0] ? swapped[1] : axis == swapped[1] ? swapped[0] : axis;
    return value_permute(call->graph, value, axes);
}

static const Value *build_len(Call *call) {
    const Value *value = call->arguments[0].value;
    if (value->shape->rank == 0)
        return graph_fail_at(call->graph, call->arguments[0].span, "a scalar has no length");
    graph_use_level(call->graph, value->source->node->level);
    return build_integer(call->graph, value->shape->sizes[0]);
}

const Value *ops_join(Graph *graph, const char *label, const Values *parts, int axis) {
    Shape shape = *parts->items[0]->shape;
    shape.sizes[axis] = 0;
    LIST_EACH(part, *parts) {
        shape.sizes[axis] += (*part)->shape->sizes[axis];
        if (!ops_check_size(graph, &shape))
            return NULL;
    }
    if (shape_count(&shape) == 0)
        return build_reshaped(graph, parts->items[0], &shape);
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    const Value *joined = NULL;
    LIST_EACH(part, *parts) {
        if (shape_equal((*part)->shape, &shape))
            return *part;
        if (!value_is_empty(*part))
            joined = build_window(graph, joined, &shape, map, *part, label);
        map[axis].start += (*part)->shape->sizes[axis];
    }
    return joined;
}

// The arrays of the call in their common type. Their shapes may differ only on the `free` axes.
static bool read_parts(const Call *call, Axes free, Values *parts) {
    Graph *graph = call->graph;
    const Values *given = &call->arguments[0].values;
    const Shape *first = given->items[0]->shape;
    Shape fixed = shape_select(first, ~free);
    Type type = build_common_type(given->items, given->count);
    LIST_EACH(part, *given) {
        const Shape *shape = (*part)->shape;
        Shape own = shape_select(shape, ~free);
        if (shape->rank != first->rank || !shape_equal(&own, &fixed))
            return graph_fail(graph, "shapes %s and %s do not fit in %s: they must be equal%s",
                              shape_text(first).chars, shape_text(shape).chars,
                              call->function->name, free ? " on all other axes" : "");
        const Value *promoted = conversion_promote(graph, graph->span, *part, type);
        if (!promoted)
            return false;
        LIST_PUSH(graph->arena, *parts, promoted);
    }
    return true;
}

static bool require_list(const Call *call) {
    const Argument *arrays = &call->arguments[0];
    if (!arrays->is_list)
        return graph_fail_at(call->graph, arrays->span,
                             "%s needs a list of arrays, as in %s([a, b])", call->function->name,
                             call->function->name);
    if (arrays->values.count > 0)
        return true;
    return graph_fail_at(call->graph, arrays->span, "%s needs at least one array",
                         call->function->name);
}

static const Value *concatenated(const Call *call, int axis) {
    Values parts = {0};
    if (!read_parts(call, 1U << axis, &parts))
        return NULL;
    const Value *joined = ops_join(call->graph, call->function->name, &parts, axis);
    const Values *given_parts = &call->arguments[0].values;
    for (int i = 0; joined && i < given_parts->count; i++)
        joined = value_inherit_column(call->graph, joined, given_parts->items[i]);
    return joined;
}

static const Value *build_concatenate(Call *call) {
    const Argument *given = &call->arguments[1];
    int axis = 0;
    if (!require_list(call))
        return NULL;
    LIST_EACH(part, call->arguments[0].values)
        *part = given->present ? *part : ops_flatten(call->graph, *part);
    return ops_axis(call->graph, given->span, given->integer,
                    call->arguments[0].values.items[0]->shape, &axis)
               ? concatenated(call, axis)
               : NULL;
}

enum { HSTACK, VSTACK, COLUMN_STACK };

static const Value *build_stack_variant(Call *call) {
    int variant = call->function->variant;
    const Values *parts = &call->arguments[0].values;
    if (!require_list(call))
        return NULL;
    LIST_EACH(part, *parts) {
        int missing = (int)larger((variant == HSTACK ? 1 : 2) - (*part)->shape->rank, 0);
        *part = variant == VSTACK ? value_add_axes(call->graph, *part, axes_all(missing))
                                  : value_append_axes(call->graph, *part, missing);
    }
    return concatenated(call, variant != VSTACK && parts->items[0]->shape->rank > 1);
}

static const Value *build_stack(Call *call) {
    Graph *graph = call->graph;
    const Argument *given = &call->arguments[1];
    Values members = {0};
    if (!require_list(call) || !read_parts(call, 0, &members))
        return NULL;
    int rank = members.items[0]->shape->rank + 1;
    if (given->integer < -rank || given->integer >= rank)
        return graph_fail_at(graph, given->span,
                             "there is no axis %" PRId64 " in a stack of arrays of shape %s",
                             given->integer, shape_text(members.items[0]->shape).chars);
    int axis = (int)(given->integer < 0 ? given->integer + rank : given->integer);
    Values parts = {0};
    LIST_EACH(member, members)
        LIST_PUSH(graph->arena, parts, value_add_axes(graph, *member, 1U << axis));
    const Value *stack = ops_join(call->graph, call->function->name, &parts, axis);
    if (stack && axis == 0 && members.count > 1 && !value_is_empty(stack))
        stack->source->node->call->stacked = members;
    return stack;
}

const Value *ops_roll(Graph *graph, const Value *value, const Value *shift, int axis) {
    const Value *size = build_integer(graph, value->shape->sizes[axis]);
    // The shift is reduced first, so that no shift overflows the subtraction.
    shift = build_binary(graph, SCALAR_REMAINDER, shift, size);
    // With no division, and short enough to be computed wherever it is used.
    const Value *positions = build_positions(graph, value->shape, axis);
    const Value *indices =
        build_add(graph, positions,
                  build_where(graph, build_less(graph, positions, shift),
                              build_subtract(graph, size, shift), build_negate(graph, shift)));
    return build_gather(graph, value, value_add_axes(graph, indices, axes_all(axis)), axis);
}

static const Value *build_roll(Call *call) {
    Graph *graph = call->graph;
    const Value *value = call->arguments[0].value;
    const Argument *shifts = &call->arguments[1];
    const Argument *axes = &call->arguments[2];
    LIST_EACH(shift, shifts->values)
        if ((*shift)->shape->rank != 0 || value_kind(*shift) != KIND_INTEGER)
            return graph_fail_at(
                graph, shifts->span, "a shift must be one integer, not %s of shape %s",
                dtype_names[value_dtype(*shift)], shape_text((*shift)->shape).chars);
    int count = axes->present ? axes->integers.rank : 1;
    if (shifts->values.count != 1 && shifts->values.count != count)
        return graph_fail_at(graph, shifts->span,
                             "roll needs one shift, or one for each axis that axis= names");
    const Value *rolled = axes->present ? value : ops_flatten(graph, value);
    for (int i = 0; i < count; i++) {
        int axis = 0;
        if (axes->present &&
            !ops_axis(graph, axes->span, axes->integers.sizes[i], value->shape, &axis))
            return NULL;
        const Value *shift = shifts->values.items[shifts->values.count == 1 ? 0 : i];
        if (!value_is_empty(value))
            rolled =
                ops_roll(graph, rolled, build_cast(graph, shift, (Type){DTYPE_INT64, true}), axis);
    }
    return value_inherit_column(graph, build_reshaped(graph, rolled, value->shape), value);
}

const Function shape_functions[] = {
    {.name = "reshape",
     .help = "The same elements, in row-major order, in another shape. One size may be -1.",
     .parameters = {ARRAY("x"), {"shape", PARAMETER_INTEGERS}},
     .build = build_reshape},
    {.name = "transpose",
     .help = "Axis i of the result is axis axes[i] of x; without axes, all are reversed. No copy.",
     .parameters = {ARRAY("x"), {"axes", PARAMETER_INTEGERS, .default_text = "None"}},
     .build = build_transpose},
    {.name = "swapaxes",
     .help = "x with two axes exchanged. No copy.",
     .parameters = {ARRAY("x"), INTEGER("axis1", NULL), INTEGER("axis2", NULL)},
     .build = build_swapaxes},
    {.name = "len",
     .help = "x.shape[0].",
     .parameters = {ARRAY("x")},
     .gives_size = true,
     .build = build_len},
    {.name = "concatenate",
     .help = "A list of arrays joined along an existing axis.",
     .parameters = {{"arrays", PARAMETER_ARRAYS}, AXIS_OR_NONE("0")},
     .build = build_concatenate},
    {.name = "stack",
     .help = "A list of arrays of one shape joined along a new axis.",
     .parameters = {{"arrays", PARAMETER_ARRAYS}, AXIS("0")},
     .build = build_stack},
    {.name = "hstack",
     .help = "Vectors joined end to end, or matrices side by side.",
     .parameters = {{"arrays", PARAMETER_ARRAYS}},
     .variant = HSTACK,
     .build = build_stack_variant},
    {.name = "vstack",
     .help = "Matrices one below another. A vector is a row.",
     .parameters = {{"arrays", PARAMETER_ARRAYS}},
     .variant = VSTACK,
     .build = build_stack_variant},
    {.name = "column_stack",
     .help = "Matrices side by side. A vector is a column.",
     .parameters = {{"arrays", PARAMETER_ARRAYS}},
     .variant = COLUMN_STACK,
     .build = build_stack_variant},
    {.name = "roll",
     .help = "x shifted cyclically along an axis, or as if flattened. The shift may be computed.",
     .parameters = {ARRAY("x"), {"shift", PARAMETER_ARRAYS, .is_scalar = true}, AXES},
     .build = build_roll},
    {0},
};
