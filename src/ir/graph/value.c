#include "ir/graph/value.h"

#include <complex.h>
#include <stdlib.h>
#include <string.h>

const AxisSource value_identity_map[SHAPE_MAX_RANK] = {
    {0, 0, 1}, {1, 0, 1}, {2, 0, 1}, {3, 0, 1}, {4, 0, 1},
    {5, 0, 1}, {6, 0, 1}, {7, 0, 1}, {8, 0, 1}, {9, 0, 1},
};

Value *value_remap(Graph *graph, const Value *value, const Shape *shape, const AxisSource *map) {
    int rank = value->source->shape->rank;
    AxisSource *composed = ARENA_NEW(graph->arena, AxisSource, rank);
    for (int axis = 0; axis < rank; axis++) {
        AxisSource inner = value->map[axis];
        AxisSource outer = inner.axis == NO_AXIS ? (AxisSource){.axis = NO_AXIS} : map[inner.axis];
        composed[axis] = (AxisSource){.axis = outer.axis,
                                      .start = inner.start + inner.step * outer.start,
                                      .step = outer.axis == NO_AXIS ? 0 : inner.step * outer.step};
    }
    Value *remapped = ARENA_COPY(graph->arena, value, 1);
    remapped->shape = graph_shape(graph, shape);
    remapped->map = composed;
    remapped->column_from_input = false;
    return remapped;
}

const Value *value_seen_through(Graph *graph, const Value *value, const Value *operand) {
    if (value->map == value_identity_map)
        return operand;
    Shape shape = *value->shape;
    AxisSource map[SHAPE_MAX_RANK];
    int rank = value->source->shape->rank;
    memcpy(map, value->map, (size_t)rank * sizeof *map);
    for (int axis = rank; axis < operand->shape->rank; axis++) {
        map[axis] = value_identity_map[shape.rank];
        shape.sizes[shape.rank++] = operand->shape->sizes[axis];
    }
    return value_remap(graph, operand, &shape, map);
}

const Value *value_permute(Graph *graph, const Value *value, const int *axes) {
    Shape shape = {.rank = value->shape->rank};
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = value->shape->sizes[axes[axis]];
        map[axes[axis]] = value_identity_map[axis];
    }
    return value_remap(graph, value, &shape, map);
}

const Value *value_reverse_axes(Graph *graph, const Value *value) {
    int axes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < value->shape->rank; axis++)
        axes[axis] = value->shape->rank - 1 - axis;
    return value_permute(graph, value, axes);
}

const Value *value_move_axis(Graph *graph, const Value *value, int from, int to) {
    int axes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < value->shape->rank; axis++) {
        next += axis != to && next == from;
        axes[axis] = axis == to ? from : next++;
    }
    return value_permute(graph, value, axes);
}

const Value *value_transpose(Graph *graph, const Value *value) {
    int rank = value->shape->rank;
    return rank < 2 ? value : value_move_axis(graph, value, rank - 2, rank - 1);
}

const Value *value_conjugate(Graph *graph, const Value *value) {
    if (!dtype_is_complex(value_dtype(value)))
        return value;
    Value *conjugate = ARENA_COPY(graph->arena, value, 1);
    conjugate->conjugated = !value->conjugated;
    return conjugate;
}

const Value *value_adjoint(Graph *graph, const Value *value) {
    return value_conjugate(graph, value_transpose(graph, value));
}

const Value *value_reflect(Graph *graph, const Value *value, bool hermitian) {
    return hermitian ? value_adjoint(graph, value) : value_transpose(graph, value);
}

const Value *value_broadcast(Graph *graph, const Value *value, const Shape *shape) {
    if (shape_equal(value->shape, shape))
        return value;
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < value->shape->rank; axis++) {
        int target = axis + shape->rank - value->shape->rank;
        map[axis] = value->shape->sizes[axis] == shape->sizes[target]
                        ? value_identity_map[target]
                        : (AxisSource){.axis = NO_AXIS};
    }
    return value_remap(graph, value, shape, map);
}

const Value *value_broadcast_batch(Graph *graph, const Value *matrix, const Shape *batch) {
    Shape shape =
        shape_join(*batch, shape_matrix(shape_rows(matrix->shape), shape_columns(matrix->shape)));
    return value_broadcast(graph, matrix, &shape);
}

const Value *value_add_axes(Graph *graph, const Value *value, Axes added) {
    Shape shape = {.rank = value->shape->rank + __builtin_popcount(added)};
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0, old = 0; axis < shape.rank; axis++) {
        shape.sizes[axis] = axes_have(added, axis) ? 1 : value->shape->sizes[old];
        if (!axes_have(added, axis))
            map[old++] = value_identity_map[axis];
    }
    return value_remap(graph, value, &shape, map);
}

const Value *value_append_axes(Graph *graph, const Value *value, int count) {
    return value_add_axes(graph, value, axes_all(count) << value->shape->rank);
}

const Value *value_select(Graph *graph, const Value *value, int axis, int64_t index) {
    Shape shape = shape_select(value->shape, ~(1U << axis));
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int old = 0; old < value->shape->rank; old++)
        map[old] = old == axis ? (AxisSource){.axis = NO_AXIS, .start = index}
                               : value_identity_map[old - (old > axis)];
    return value_remap(graph, value, &shape, map);
}

const Value *value_as_scalar(Graph *graph, const Value *value) {
    if (!value || value->shape->rank != 2 || shape_count(value->shape) != 1)
        return value;
    return value_select(graph, value_select(graph, value, 0, 0), 0, 0);
}

const Value *value_slice(Graph *graph, const Value *value, int axis, int64_t start,
                         int64_t length) {
    Shape shape = *value->shape;
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    shape.sizes[axis] = length;
    map[axis].start = start;
    return value_remap(graph, value, &shape, map);
}

const Value *value_flip_last_axis(Graph *graph, const Value *value) {
    int last = value->shape->rank - 1;
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    map[last] = (AxisSource){last, value->shape->sizes[last] - 1, -1};
    return value_remap(graph, value, value->shape, map);
}

const Value *value_diagonal(Graph *graph, const Value *value) {
    Shape shape = shape_leading(value->shape, 1);
    AxisSource map[SHAPE_MAX_RANK];
    memcpy(map, value_identity_map, sizeof map);
    shape.sizes[shape.rank - 1] = smaller(shape_rows(value->shape), shape_columns(value->shape));
    map[shape.rank] = map[shape.rank - 1];
    return value_remap(graph, value, &shape, map);
}

const Value *value_with_source(Graph *graph, const Value *value, Result *source) {
    Value *changed = ARENA_COPY(graph->arena, value, 1);
    changed->source = source;
    return changed;
}

const Value *value_with_weakness(Graph *graph, const Value *value, bool weak) {
    if (value->weak == weak)
        return value;
    Value *changed = ARENA_COPY(graph->arena, value, 1);
    changed->weak = weak;
    return changed;
}

const Value *value_inherit_column(Graph *graph, const Value *value, const Value *operand) {
    if (!operand->column_from_input || value->shape->rank != 2 || shape_columns(value->shape) != 1)
        return value;
    Value *column = ARENA_COPY(graph->arena, value, 1);
    column->column_from_input = true;
    return column;
}

bool value_is_whole(const Value *value) {
    const Shape *stored = value->source->shape;
    Axes taken = 0;
    for (int axis = 0; axis < stored->rank; axis++) {
        AxisSource from = value->map[axis];
        if (stored->sizes[axis] == 1)
            continue;
        if (from.axis == NO_AXIS || from.step != 1 || axes_have(taken, from.axis) ||
            value->shape->sizes[from.axis] != stored->sizes[axis])
            return false;
        taken |= 1U << from.axis;
    }
    return shape_count(value->shape) == shape_count(stored);
}

bool value_is_identity(const Value *value) {
    if (!shape_equal(value->shape, value->source->shape))
        return false;
    for (int axis = 0; axis < value->shape->rank; axis++)
        if (value->shape->sizes[axis] != 1 &&
            (value->map[axis].axis != axis || value->map[axis].step != 1))
            return false;
    return true;
}

Axes value_varying_axes(const Value *value) {
    Axes axes = 0;
    for (int axis = 0; axis < value->source->shape->rank; axis++) {
        AxisSource from = value->map[axis];
        if (from.axis != NO_AXIS && from.step != 0 && value->shape->sizes[from.axis] > 1)
            axes |= 1U << from.axis;
    }
    return axes;
}

int64_t value_distinct_count(const Value *value) {
    int64_t count = 1;
    for (Axes axes = value_varying_axes(value); axes; axes &= axes - 1)
        count *= value->shape->sizes[__builtin_ctz(axes)];
    return count;
}

double value_distinct_bytes(const Value *value) {
    return (double)value_distinct_count(value) * (double)dtype_size(value_dtype(value));
}

Box value_box(const Value *value) {
    Box box = box_whole(value->source->shape);
    for (int axis = 0; axis < box.shape.rank; axis++) {
        AxisSource from = value->map[axis];
        int64_t steps =
            from.axis == NO_AXIS || from.step == 0 ? 0 : value->shape->sizes[from.axis] - 1;
        box.shape.sizes[axis] = steps + 1;
        box.corner[axis] = smaller(from.start, from.start + from.step * steps);
        box.step[axis] = steps > 0 ? llabs(from.step) : 1;
    }
    return box;
}

bool value_equal(const Value *a, const Value *b) {
    if (a->source != b->source || a->conjugated != b->conjugated ||
        !shape_equal(a->shape, b->shape))
        return false;
    for (int axis = 0; axis < a->source->shape->rank; axis++)
        if (a->map[axis].axis != b->map[axis].axis || a->map[axis].start != b->map[axis].start ||
            a->map[axis].step != b->map[axis].step)
            return false;
    return true;
}

bool value_constant(const Value *value, Scalar *constant) {
    if (value->source->node->kind != NODE_CONSTANT)
        return false;
    *constant = value->source->node->constant;
    if (value->conjugated)
        constant->value.pair = conj(constant->value.pair);
    return true;
}

View value_view(const Value *value) {
    const View *stored = value->source->view;
    View view = {.buffer = stored->buffer,
                 .dtype = stored->dtype,
                 .conjugated = value->conjugated,
                 .shape = *value->shape,
                 .offset = stored->offset};
    for (int axis = 0; axis < stored->shape.rank; axis++) {
        AxisSource from = value->map[axis];
        view.offset += from.start * stored->strides[axis];
        if (from.axis != NO_AXIS)
            view.strides[from.axis] += from.step * stored->strides[axis];
    }
    return view;
}
