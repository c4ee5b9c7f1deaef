// Splits a primitive along the axes on which its work is independent.
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

static void describe(Splitter *splitter, Node *node, Space *space) {
    Shape batch =
        shape_leading(node->operands.items[0]->shape, primitives[node->primitive].core_rank);
    space_begin(splitter, space, &batch);
    space_add_node(splitter, space, node);
}

void batches_emit(Splitter *splitter, Node *node, Space *space) {
    Cell cell = {0};
    do {
        int device = space_device(splitter, space, &cell);
        Values operands = {0};
        for (int i = node->result_count; i < space->array_count; i++) {
            const Value *operand = space_fetch(splitter, space, &space->arrays[i], &cell, device);
            LIST_PUSH(splitter->graph->arena, operands, operand);
        }
        Node *piece = nodes_add_like(splitter, node, device);
        piece->operands = operands;
        for (int i = 0; i < node->result_count; i++) {
            const SpaceArray *array = &space->arrays[i];
            piece->results[i].shape = space_slice(splitter, space, array, &cell)->shape;
            space_put(splitter, space, array, &cell,
                      graph_result(splitter->graph, &piece->results[i], false));
        }
    } while (space_next(splitter, space, axes_all(space->shape.rank), &cell));
}

const SplitMethod method_batch = {describe, batches_emit};

static void describe_scan(Splitter *splitter, Node *node, Space *space) {
    space_begin(splitter, space, node->results[0].shape);
    space->uncut = 1U << node->call->settings.axis;
    space_add_node(splitter, space, node);
}

const SplitMethod method_scan = {describe_scan, batches_emit};

// The transformed axes are no part of the space, since a half spectrum is shorter than its signal.
static void describe_fourier(Splitter *splitter, Node *node, Space *space) {
    const Shape *shape = node->results[0].shape;
    Axes transformed = node->call->settings.reduced;
    Shape batch = shape_select(shape, ~transformed);
    int axes[SHAPE_MAX_RANK] = {0};
    for (int axis = 0, next = 0; axis < shape->rank; axis++)
        axes[axis] = axes_have(transformed, axis) ? NO_AXIS : next++;
    space_begin(splitter, space, &batch);
    for (int i = 0; i < node->result_count; i++)
        space_add_array(space, graph_result(splitter->graph, &node->results[i], false), axes, true);
    space_add_array(space, node->operands.items[0], axes, false);
}

const SplitMethod method_fourier = {describe_fourier, batches_emit};

// The indices pick along the first axes, so the axes after those are a batch.
static void describe_scatter(Splitter *splitter, Node *node, Space *space) {
    const Value *result = node_value(splitter->graph, node);
    space_begin(splitter, space, result->shape);
    space->uncut = 1;
    space_add_array(space, result, NULL, true);
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        int axes[SHAPE_MAX_RANK] = {0};
        for (int axis = 0; axis < operand->shape->rank; axis++) {
            int along = axis + result->shape->rank - operand->shape->rank;
            bool follows = i == SCATTER_BASE || (i == SCATTER_VALUES && along > 0);
            axes[axis] = follows ? along : NO_AXIS;
        }
        space_add_array(space, operand, axes, false);
    }
}

const SplitMethod method_scatter = {describe_scatter, batches_emit};
