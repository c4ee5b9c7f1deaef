// Splits a reshape along the leading axis, where a row of the result and one of the operand begin
// together.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

// A group is the fewest whole rows of the result that are whole rows of the operand.
typedef struct Groups {
    int axis, operand_axis; // the first that are longer than 1
    int64_t count, rows, operand_rows;
} Groups;

static int leading_axis(const Shape *shape) {
    int axis = 0;
    while (axis < shape->rank - 1 && shape->sizes[axis] == 1)
        axis++;
    return axis;
}

static Groups groups_of(const Node *node) {
    const Shape *shape = node->results[0].shape;
    const Shape *operand = node->operands.items[0]->shape;
    Groups groups = {leading_axis(shape), leading_axis(operand)};
    groups.count = common_divisor(shape->sizes[groups.axis], operand->sizes[groups.operand_axis]);
    groups.rows = shape->sizes[groups.axis] / groups.count;
    groups.operand_rows = operand->sizes[groups.operand_axis] / groups.count;
    return groups;
}

// From cuts with `from` rows to a group to the nearest with `to` rows to a group.
static Cuts convert(Arena *arena, const Cuts *cuts, int64_t from, int64_t to) {
    Bounds bounds = {0};
    for (int piece = 1; piece < cuts->count; piece++)
        LIST_PUSH(arena, bounds, (cuts->bounds[piece] + from / 2) / from * to);
    return cuts_at(arena, &bounds, cuts->bounds[cuts->count] / from * to, 1);
}

static void describe(Splitter *splitter, Node *node, Space *space) {
    space_of_result(splitter, node, space);
    Groups groups = groups_of(node);
    space->uncut = groups.count > 1 ? ~(1U << groups.axis) : ~0U;
    const Value *operand = node->operands.items[0];
    if (!blocks_are_worth_following(splitter, operand))
        return;
    Grid seen = blocks_grid(splitter, operand);
    space->grid.axes[groups.axis] = convert(splitter->scratch, &seen.axes[groups.operand_axis],
                                            groups.operand_rows, groups.rows);
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    Groups groups = groups_of(node);
    Cuts *cuts = &space->grid.axes[groups.axis];
    *cuts = convert(splitter->scratch, cuts, groups.rows, groups.rows);
    Cell cell = {0};
    do {
        int piece = cell.at[groups.axis];
        const Value *operand =
            value_slice(splitter->graph, node->operands.items[0], groups.operand_axis,
                        cuts->bounds[piece] / groups.rows * groups.operand_rows,
                        cuts_length(cuts, piece) / groups.rows * groups.operand_rows);
        int device = node->origin->device >= 0 ? ANY_DEVICE : blocks_device(splitter, operand);
        device = device < 0 ? space_device(splitter, space, &cell) : device;
        operand = blocks_fetch(splitter, operand, device);
        Node *block = nodes_add_block(splitter, node, &space->grid, &cell, device);
        graph_resize_program(splitter->graph, block, operand->shape);
        nodes_add_operand(splitter, block, operand);
        space_put(splitter, space, space->arrays, &cell, node_value(splitter->graph, block));
    } while (space_next(splitter, space, 1U << groups.axis, &cell));
}

const SplitMethod method_reshape = {describe, emit};
