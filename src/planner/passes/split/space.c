#include "planner/passes/split/space.h"

#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"

#include <math.h>

void space_begin(Splitter *splitter, Space *space, const Shape *shape) {
    space->shape = *shape;
    space->array_count = 0;
    space->uncut = space->serial = space->tied_axes = space->last_resort = space->panel_axis = 0;
    space->is_triangle = space->only_moves_data = false;
    space->band_axis = NO_AXIS;
    space->tile = 0;
    space->grid = grid_whole(splitter->scratch, shape);
}

void space_add_array(Space *space, const Value *value, const int *axes, bool is_result) {
    SpaceArray *array = &space->arrays[space->array_count++];
    *array = (SpaceArray){.value = value, .is_result = is_result, .run_axis = NO_AXIS};
    // Positions are never stored.
    Axes varying = value->source->node ? value_varying_axes(value) : 0;
    array->point_bytes = value->source->node ? (double)dtype_size(value_dtype(value)) : 0;
    array->bytes = value->source->node ? value_distinct_bytes(value) : 0;
    for (int axis = 0; axis < value->shape->rank; axis++) {
        array->axes[axis] = axes ? axes[axis] : axis < space->shape.rank ? axis : NO_AXIS;
        if (axes_have(varying, axis) && array->axes[axis] == NO_AXIS)
            array->point_bytes *= (double)value->shape->sizes[axis];
        else if (axes_have(varying, axis))
            array->spanned |= 1U << array->axes[axis];
    }
    for (int stored = 0; stored < value->source->shape->rank; stored++) {
        int axis = value->map[stored].axis;
        if (axis == NO_AXIS || !axes_have(varying, axis))
            continue;
        array->run_axis = array->axes[axis];
        const Node *source = value->source->node;
        if (source->kind == NODE_INPUT && source->chunk && array->run_axis != NO_AXIS)
            array->chunk[array->run_axis] =
                (double)source->chunk->sizes[stored] /
                fabs((double)(value->map[stored].step *
                              (source->box ? source->box->step[stored] : 1)));
    }
}

void space_add_node(Splitter *splitter, Space *space, const Node *node) {
    for (int i = 0; i < node->result_count; i++)
        space_add_array(space, graph_result(splitter->graph, &node->results[i], false), NULL, true);
    LIST_EACH(operand, node->operands)
        space_add_array(space, *operand, NULL, false);
}

void space_of_result(Splitter *splitter, Node *node, Space *space) {
    space_begin(splitter, space, node->results[0].shape);
    space_add_array(space, node_value(splitter->graph, node), NULL, true);
    space->only_moves_data = true;
}

void space_set_cuts(Space *space, int axis, Cuts cuts) {
    Axes alike = space_tied_to(space, axis);
    for (int other = 0; other < space->shape.rank; other++)
        if (axes_have(alike, other))
            space->grid.axes[other] = cuts;
}

Grid space_array_grid(Splitter *splitter, const Space *space, const SpaceArray *array) {
    Grid grid = {.rank = array->value->shape->rank};
    for (int axis = 0; axis < grid.rank; axis++)
        grid.axes[axis] = array->axes[axis] == NO_AXIS
                              ? cuts_none(splitter->scratch, array->value->shape->sizes[axis])
                              : space->grid.axes[array->axes[axis]];
    return grid;
}

const Value *space_slice(Splitter *splitter, const Space *space, const SpaceArray *array,
                         const Cell *cell) {
    Shape shape = *array->value->shape;
    AxisSource map[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        int along = array->axes[axis];
        map[axis] = value_identity_map[axis];
        if (along == NO_AXIS)
            continue;
        map[axis].start = grid_corner(&space->grid, cell, along);
        shape.sizes[axis] = cuts_length(&space->grid.axes[along], cell->at[along]);
    }
    return value_remap(splitter->graph, array->value, &shape, map);
}

const Value *space_fetch(Splitter *splitter, const Space *space, const SpaceArray *array,
                         const Cell *cell, int device) {
    return blocks_fetch(splitter, space_slice(splitter, space, array, cell), device);
}

void space_put(Splitter *splitter, const Space *space, const SpaceArray *array, const Cell *cell,
               const Value *block) {
    const Value *value = array->value;
    ResultTiling *tiling = tiling_of(splitter, value->source);
    if (!tiling) {
        Grid seen = space_array_grid(splitter, space, array);
        Grid stored = seen;
        for (int axis = 0; axis < seen.rank; axis++)
            stored.axes[axis] = seen.axes[value->map[axis].axis];
        tiling = blocks_new_tiling(splitter, value->source, &stored);
    }
    Cell own = {0};
    for (int axis = 0; axis < value->shape->rank; axis++) {
        int along = array->axes[value->map[axis].axis];
        own.at[axis] = along == NO_AXIS ? 0 : cell->at[along];
    }
    int last = value->shape->rank - 1;
    bool is_transposed = last > 0 && value->map[last].axis != last;
    blocks_put(tiling, &own, is_transposed ? value_transpose(splitter->graph, block) : block,
               node_device(block->source->node));
}

Axes space_matrix_axes(const Space *space) {
    const SpaceArray *result = &space->arrays[0];
    int rank = result->value->shape->rank;
    if (rank < 2 || result->axes[rank - 1] == NO_AXIS || result->axes[rank - 2] == NO_AXIS)
        return 0;
    Axes axes = 1U << result->axes[rank - 1] | 1U << result->axes[rank - 2];
    return axes & space->uncut ? 0 : axes;
}

int space_spread_over(const Space *space, Axes axes) {
    int devices = 1;
    for (int axis = 0; axis < space->shape.rank; axis++)
        devices *= axes_have(axes, axis) ? space->spread[axis] : 1;
    return devices;
}

int space_device(Splitter *splitter, const Space *space, const Cell *cell) {
    if (space->anchor)
        return blocks_device(splitter, space_slice(splitter, space, space->anchor, cell));
    if (space->first_device < 0)
        return ANY_DEVICE;
    int offset = 0;
    for (int axis = 0; axis < space->shape.rank; axis++) {
        int spread = space->spread[axis];
        const Cuts *cuts = &space->grid.axes[axis];
        int64_t middle = cuts->bounds[cell->at[axis]] + cuts_length(cuts, cell->at[axis]) / 2;
        // Reversing every other round evens out work that grows along the axis.
        int phase =
            space->tile ? (int)(middle / space->tile % spread) : cell->at[axis] % (2 * spread);
        offset = offset * spread + (axes_have(space->cyclic, axis)
                                        ? (int)smaller(phase, 2 * spread - 1 - phase)
                                        : (int)(middle * spread / space->shape.sizes[axis]));
    }
    return space->first_device + offset;
}

bool space_next(const Splitter *splitter, const Space *space, Axes axes, Cell *cell) {
    return grid_next(&space->grid, axes, cell) && !splitter_is_exhausted(splitter);
}
