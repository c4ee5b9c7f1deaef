// Splits a reshape where a row of the result and one of the operand begin together. Its axes fall
// into runs that are reshaped independently, as (a, b, c) is to (a, b c) in two, and the leading
// axis of each run can be cut.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

// A group is the fewest whole rows of the result that are whole rows of the operand.
typedef struct Groups {
    int axis, operand_axis; // the first of a run that are longer than 1
    int64_t rows, operand_rows;
} Groups;

// The runs that have more than one group.
typedef struct AxisRuns {
    int count;
    Groups groups[SHAPE_MAX_RANK];
} AxisRuns;

static AxisRuns runs_of(const Node *node) {
    const Shape *shape = node->results[0].shape;
    const Shape *operand = node->operands.items[0]->shape;
    AxisRuns runs = {0};
    int64_t before = 1; // the product of the sizes of the result's earlier axes
    int64_t operand_before = 1;
    for (int axis = 0, from = 0; axis < shape->rank; before *= shape->sizes[axis++]) {
        while (from < operand->rank && (operand_before < before || operand->sizes[from] == 1))
            operand_before *= operand->sizes[from++];
        int64_t count = from < operand->rank && operand_before == before
                            ? common_divisor(shape->sizes[axis], operand->sizes[from])
                            : 1;
        if (count > 1)
            runs.groups[runs.count++] =
                (Groups){axis, from, shape->sizes[axis] / count, operand->sizes[from] / count};
    }
    return runs;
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
    const Value *operand = node->operands.items[0];
    Grid seen = blocks_are_worth_following(splitter, operand)
                    ? blocks_grid(splitter, operand)
                    : grid_whole(splitter->scratch, operand->shape);
    AxisRuns runs = runs_of(node);
    space->uncut = ~0U;
    for (const Groups *groups = runs.groups; groups < runs.groups + runs.count; groups++) {
        space->uncut &= ~(1U << groups->axis);
        // An input can be read in any boxes, and the first run's suit most users.
        if (groups > runs.groups && operand->source->node->kind == NODE_INPUT)
            continue;
        space->grid.axes[groups->axis] =
            convert(splitter->scratch, &seen.axes[groups->operand_axis], groups->operand_rows,
                    groups->rows);
    }
}

// An input is then read in these blocks by its other users too, and so perhaps only once. A
// streamed map is made in them, so that none of its blocks has to wait for a second user.
static void pass_preference_on(Splitter *splitter, Node *node, Space *space) {
    const Value *operand = node->operands.items[0];
    const ShardingPreference *own = preferences_for_node(splitter, space);
    const Node *source = operand->source->node;
    bool gains = source->kind == NODE_INPUT
                     ? facts_of(splitter, source)->uses > 1
                     : node_is_map(source) && result_bytes(operand->source) > splitter->block_bytes;
    if (!own || !gains || grid_count(&space->grid) == 1 || space->anchor)
        return;
    Grid grid = grid_whole(splitter->scratch, operand->shape);
    AxisRuns runs = runs_of(node);
    for (const Groups *groups = runs.groups; groups < runs.groups + runs.count; groups++)
        grid.axes[groups->operand_axis] = convert(
            splitter->scratch, &space->grid.axes[groups->axis], groups->rows, groups->operand_rows);
    preferences_record(
        splitter, operand,
        (ShardingPreference){grid, space->devices, space->first_device, .seconds = own->seconds});
}

static const Value *operand_of_cell(Graph *graph, const Value *operand, const AxisRuns *runs,
                                    const Grid *grid, const Cell *cell) {
    for (const Groups *groups = runs->groups; groups < runs->groups + runs->count; groups++) {
        int64_t first = grid_corner(grid, cell, groups->axis) / groups->rows;
        int64_t count =
            cuts_length(&grid->axes[groups->axis], cell->at[groups->axis]) / groups->rows;
        operand = value_slice(graph, operand, groups->operand_axis, first * groups->operand_rows,
                              count * groups->operand_rows);
    }
    return operand;
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    AxisRuns runs = runs_of(node);
    for (const Groups *groups = runs.groups; groups < runs.groups + runs.count; groups++) {
        Cuts *cuts = &space->grid.axes[groups->axis];
        *cuts = convert(splitter->scratch, cuts, groups->rows, groups->rows);
    }
    Cell cell = {0};
    do {
        const Value *operand =
            operand_of_cell(splitter->graph, node->operands.items[0], &runs, &space->grid, &cell);
        int device = node->origin->device >= 0 ? ANY_DEVICE : blocks_device(splitter, operand);
        device = device < 0 ? space_device(splitter, space, &cell) : device;
        operand = blocks_fetch(splitter, operand, device);
        Node *block = nodes_add_block(splitter, node, &space->grid, &cell, device);
        graph_resize_program(splitter->graph, block, operand->shape);
        nodes_add_operand(splitter, block, operand);
        space_put(splitter, space, space->arrays, &cell, node_value(splitter->graph, block));
    } while (space_next(splitter, space, axes_all(space->shape.rank), &cell));
}

const SplitMethod method_reshape = {describe, emit, pass_preference_on};
