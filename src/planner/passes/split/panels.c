// Splits LU into panels of whole columns, which the devices take in turn. A panel is the square
// tiles of U that are finished, and the rest below them in one piece. Rows are swapped by gathering
// that rest, and those of L only once, at the end. The factors come out in square tiles, as the
// triangular solves want them.
#include "ir/graph/value.h"
#include "planner/algorithms/cost.h"
#include "planner/algorithms/tiles.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

#include <math.h>

enum { FACTORS, PIVOTS, INFO, MATRIX };

enum {
    // Narrow panels shorten the path through their factorisations, and leave more to gemm.
    PANELS_PER_DEVICE = 8,
    LEAST_PANELS = 32,
    LEAST_WIDTH = 512, // of which gemm still runs at nearly its full rate
};

typedef struct ColumnPanel {
    int device;
    const Value *rest; // from the first unfinished tile down; NULL until it is first needed
    const Value *rows; // once it is factored: for each row of `rest`, the one that it was before
} ColumnPanel;

// One member of the batch.
typedef struct Panels {
    TiledMatrix matrix; // first, so that add_call can find the rest
    Splitter *splitter;
    const Space *space;
    Cell member;
    int batch; // the number of its axes
    const Cuts *cuts;
    ColumnPanel *panels;
    const Value *info;
} Panels;

static double member_bytes(const Node *node) {
    return result_bytes(node->results) / (double)matrix_members(node->results[0].shape);
}

bool panels_are_needed(const Splitter *splitter, const Node *node) {
    if (member_bytes(node) > splitter->block_bytes)
        return true;
    Estimate whole = cost_of_call(splitter->machine, node);
    return matrix_members(node->results[0].shape) == 1 &&
           shape_rows(node->results[0].shape) > 2 * (int64_t)LEAST_WIDTH &&
           whole.seconds > 2 * whole.serial_seconds;
}

static void describe(Splitter *splitter, Node *node, Space *space) {
    space_begin(splitter, space, node->results[0].shape);
    space_add_node(splitter, space, node);
    space->uncut = 1U << (space->shape.rank - 2);
    space->panel_axis = space->last_resort = 1U << (space->shape.rank - 1);
}

static void refine(Splitter *splitter, Node *node, Space *space) {
    (void)node;
    int axis = space->shape.rank - 1;
    Cuts *cuts = &space->grid.axes[axis];
    while (cuts->count > 1 && cuts->longest >= 2 * (int64_t)LEAST_WIDTH &&
           cuts->count < larger(PANELS_PER_DEVICE * (int64_t)space->spread[axis], LEAST_PANELS))
        *cuts = cuts_refine(splitter->scratch, cuts, 2);
}

static Cell cell_of(const Panels *panels, int row, int column) {
    Cell cell = panels->member;
    cell.at[panels->batch] = row;
    cell.at[panels->batch + 1] = column;
    return cell;
}

static Site site_of(const Panels *panels, int column) {
    return site_here(panels->splitter, panels->panels[column].device);
}

static const Value *rest_of(Panels *panels, int column) {
    ColumnPanel *panel = &panels->panels[column];
    if (panel->rest)
        return panel->rest;
    Cell cell = cell_of(panels, 0, column);
    const Value *block = space_fetch(panels->splitter, panels->space,
                                     &panels->space->arrays[MATRIX], &cell, panel->device);
    for (int axis = 0; axis < panels->batch; axis++)
        block = value_select(panels->splitter->graph, block, 0, 0);
    return panel->rest = nodes_plain(panels->splitter, block, panel->device);
}

// Records a block of a result, under the member's axes of size 1.
static void put(const Panels *panels, int result, int row, int column, const Value *block) {
    Splitter *splitter = panels->splitter;
    Cell cell = cell_of(panels, row, column);
    if (result == FACTORS)
        LIST_PUSH(splitter->scratch, splitter->tiles, block->source->node);
    blocks_put(tiling_of(splitter, &splitter->node->results[result]), &cell,
               value_add_axes(splitter->graph, block, axes_all(panels->batch)),
               node_device(block->source->node));
}

static const Value *in_order(const Panels *panels, const Value *value) {
    LIST_PUSH(panels->splitter->scratch, panels->splitter->prescheduled, value->source->node);
    return value;
}

static const Value *top(const Panels *panels, const Value *value, int64_t rows) {
    return value_slice(panels->splitter->graph, value, 0, 0, rows);
}

static const Value *below(const Panels *panels, const Value *value, int64_t rows) {
    return value_slice(panels->splitter->graph, value, 0, rows, value->shape->sizes[0] - rows);
}

// source[index] along its first axis, at each point of a space that has its other axes. The index
// is clamped.
static int draft_gather(Draft *draft, Graph *graph, const Value *source, const Shape *space,
                        int index) {
    Shape extended = shape_join(*space, shape_vector(source->shape->sizes[0]));
    AxisSource map[] = {value_identity_map[space->rank], value_identity_map[1]};
    return draft_access(
        draft,
        (Instruction){INSTRUCTION_GATHER, .arguments = {draft_cast(draft, index, DTYPE_INT64)}},
        value_remap(graph, source, &extended, map));
}

static int draft_shifted(Draft *draft, int argument, int64_t shift) {
    Scalar constant = scalar_convert(scalar_integer(shift), draft->code[argument].dtype);
    return draft_binary(draft, SCALAR_ADD, argument, draft_constant(draft, constant));
}

// matrix[rows], on that panel's device.
static const Value *gather_rows(const Panels *panels, int column, const Value *matrix,
                                const Value *rows) {
    Graph *graph = panels->splitter->graph;
    Shape shape = shape_matrix(rows->shape->sizes[0], shape_columns(matrix->shape));
    Draft draft;
    draft_begin(&draft);
    draft_gather(&draft, graph, matrix, &shape,
                 draft_load(&draft, value_remap(graph, rows, &shape, value_identity_map)));
    const Value *gathered =
        nodes_add_map(panels->splitter, site_of(panels, column), &draft, &shape);
    gathered->source->node->call->label = "swap";
    return gathered;
}

// The permutation of a panel's rows by its pivots, which count from 1.
static const Value *add_permutation(const Panels *panels, int column, const Value *pivots) {
    Graph *graph = panels->splitter->graph;
    Shape shape = shape_vector(shape_rows(panels->panels[column].rest->shape));
    Draft draft;
    draft_begin(&draft);
    int row = draft_position(&draft, graph, &shape, 0);
    int has_pivot = draft_binary(&draft, SCALAR_LESS, row,
                                 draft_constant(&draft, scalar_integer(pivots->shape->sizes[0])));
    int pivot = draft_shifted(&draft, draft_gather(&draft, graph, pivots, &shape, row), -1);
    draft_where(&draft, has_pivot, pivot, draft_cast(&draft, row, DTYPE_INT32));
    const Value *swaps = nodes_add_map(panels->splitter, site_of(panels, column), &draft, &shape);
    Node *node = graph_add_call(graph, PRIMITIVE_PERMUTATION, &swaps, 1, DTYPE_INT32, &shape);
    return node_value(graph, nodes_place(node, site_of(panels, column)));
}

static void factor_panel(Panels *panels, int column) {
    Splitter *splitter = panels->splitter;
    Graph *graph = splitter->graph;
    ColumnPanel *panel = &panels->panels[column];
    const Value *rest = rest_of(panels, column);
    int64_t offset = panels->cuts->bounds[column];
    Shape width = shape_vector(shape_columns(rest->shape));
    Node *node = nodes_add_like(splitter, splitter->node, panel->device);
    nodes_add_operand(splitter, node, rest);
    node->results[FACTORS].shape = rest->shape;
    node->results[PIVOTS].shape = graph_shape(graph, &width);
    node->results[INFO].shape = graph_shape(graph, &(Shape){0});
    panel->rest = node_value(graph, node);
    const Value *pivots = graph_result(graph, &node->results[PIVOTS], false);
    panel->rows = in_order(panels, add_permutation(panels, column, pivots));

    Draft draft;
    draft_begin(&draft);
    draft_shifted(&draft, draft_load(&draft, pivots), offset);
    put(panels, PIVOTS, column, 0,
        nodes_add_map(splitter, site_of(panels, column), &draft, &width));
    panels->info = tiles_join_info(splitter, panels->info,
                                   graph_result(graph, &node->results[INFO], false), offset);
    const Value *diagonal =
        nodes_add_copy(splitter, site_of(panels, column), top(panels, panel->rest, width.sizes[0]));
    put(panels, FACTORS, column, column, in_order(panels, diagonal));
}

// With the rows swapped, U[finished, column] = inv(L11) A1, and the rest becomes A2 - L21 U.
static void update_panel(Panels *panels, int column, int finished) {
    const ColumnPanel *by = &panels->panels[finished];
    ColumnPanel *panel = &panels->panels[column];
    int64_t width = cuts_length(panels->cuts, finished);
    const Value *rest = rest_of(panels, column);
    const Value *first = gather_rows(panels, column, rest, top(panels, by->rows, width));
    const Value *others = gather_rows(panels, column, rest, below(panels, by->rows, width));
    const Value *upper = calls_add(panels->splitter, &(BlockCall){PRIMITIVE_TRSM,
                                                                  {.unit = true},
                                                                  top(panels, by->rest, width),
                                                                  first,
                                                                  .alpha = coefficient_of(1),
                                                                  .shape = *first->shape,
                                                                  .device = panel->device});
    put(panels, FACTORS, finished, column, upper);
    panel->rest =
        in_order(panels, calls_add(panels->splitter,
                                   &(BlockCall){PRIMITIVE_GEMM, .a = below(panels, by->rest, width),
                                                upper, others, coefficient_of(-1),
                                                coefficient_of(1), *others->shape, panel->device}));
}

static bool add_call(TiledMatrix *matrix, TileCall call) {
    Panels *panels = (Panels *)matrix;
    if (call.primitive == PRIMITIVE_GETRF)
        factor_panel(panels, call.target.column);
    else
        update_panel(panels, call.target.column, call.a.column);
    return !splitter_is_exhausted(panels->splitter);
}

// The panel's own permutation, followed by `later`, which moves the rows below its diagonal tile.
static const Value *compose(const Panels *panels, int column, const Value *later) {
    Graph *graph = panels->splitter->graph;
    const Value *rows = panels->panels[column].rows;
    int64_t width = cuts_length(panels->cuts, column);
    Draft draft;
    draft_begin(&draft);
    int row = draft_position(&draft, graph, rows->shape, 0);
    int stays =
        draft_binary(&draft, SCALAR_LESS, row, draft_constant(&draft, scalar_integer(width)));
    int moved = draft_gather(&draft, graph, later, rows->shape, draft_shifted(&draft, row, -width));
    moved = draft_shifted(&draft, draft_cast(&draft, moved, DTYPE_INT64), width);
    draft_gather(&draft, graph, rows, rows->shape, draft_where(&draft, stays, row, moved));
    return nodes_add_map(panels->splitter, site_of(panels, column), &draft, rows->shape);
}

// Cuts L into tiles, with the swaps of all later panels. The last panels are still in memory, and
// the check's solve with the adjoint of L can use each tile as it is made.
static void finish_lower(const Panels *panels) {
    const int64_t *bounds = panels->cuts->bounds;
    int side = panels->matrix.side;
    const Value *later = panels->panels[side - 1].rows;
    for (int column = side - 2; column >= 0 && !splitter_is_exhausted(panels->splitter); column--) {
        const Value *lower =
            below(panels, panels->panels[column].rest, cuts_length(panels->cuts, column));
        for (int row = side - 1; row > column; row--) {
            const Value *rows =
                value_slice(panels->splitter->graph, later, 0, bounds[row] - bounds[column + 1],
                            cuts_length(panels->cuts, row));
            put(panels, FACTORS, row, column,
                in_order(panels, gather_rows(panels, column, lower, rows)));
        }
        later = compose(panels, column, later);
    }
}

// If they do not all fit, a group is finished at once, and must then wait to be spilled in the
// memory that resident blocks leave free, or the next group would wait for it.
static int count_held_panels(const Splitter *splitter, const Space *space) {
    int axis = space->shape.rank - 1;
    const Cuts *cuts = &space->grid.axes[axis];
    double bytes =
        member_bytes(splitter->node) * (double)cuts->longest / (double)space->shape.sizes[axis];
    double room = (double)splitter->machine->memory_bytes / bytes;
    if (isinf(splitter->block_bytes) ||
        SPLIT_RESIDENT_SHARE * room * space->spread[axis] >= cuts->count)
        return cuts->count;
    return (int)fmax((1 - SPLIT_RESIDENT_SHARE) * room, 1) * space->spread[axis];
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    int batch = space->shape.rank - 2;
    const Cuts *cuts = &space->grid.axes[batch + 1];
    if (cuts->count == 1) {
        batches_emit(splitter, node, space);
        return;
    }
    const Algorithm *algorithm = tiles_begin(splitter, node, space);
    Grid grid = space->grid;
    grid.axes[batch] = *cuts;
    if (!splitter_may_make(splitter, grid_count(&grid)))
        return;
    for (int result = FACTORS; result <= INFO; result++, grid.rank--)
        blocks_new_tiling(splitter, &node->results[result], &grid);
    Cell member = {0};
    do {
        Panels panels = {
            {cuts->count, .add = add_call, .held_panels = count_held_panels(splitter, space)},
            splitter,
            space,
            member,
            batch,
            cuts,
            ARENA_NEW(splitter->scratch, ColumnPanel, cuts->count)};
        for (int column = 0; column < cuts->count; column++) {
            Cell cell = cell_of(&panels, 0, column);
            panels.panels[column].device = space_device(splitter, space, &cell);
        }
        algorithm->factor_tiles(&panels.matrix);
        if (splitter_is_exhausted(splitter))
            return;
        put(&panels, INFO, 0, 0, panels.info);
        finish_lower(&panels);
    } while (space_next(splitter, space, axes_all(batch), &member));
}

const SplitMethod method_panels = {describe, emit, refine};
