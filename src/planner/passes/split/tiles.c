// Splits a factorisation of a triangle by the algorithm that works on tiles. A tile stays on one
// device through all its updates.
#include "planner/algorithms/tiles.h"
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

enum { FACTOR, INFO, MATRIX };

// One member of the batch.
typedef struct Tiles {
    TiledMatrix matrix; // first, so that add_call can find the rest
    Splitter *splitter;
    const Space *space;
    Cell member;
    const Value **current; // by row and column; NULL until the tile is first needed
    const Value *info;
} Tiles;

static void describe(Splitter *splitter, Node *node, Space *space) {
    space_begin(splitter, space, node->results[0].shape);
    space_add_node(splitter, space, node);
    space->tied_axes = space->last_resort = 3U << (space->shape.rank - 2);
    space->is_triangle = true;
}

static Cell cell_of(const Tiles *tiles, int row, int column) {
    Cell cell = tiles->member;
    cell.at[tiles->space->shape.rank - 2] = row;
    cell.at[tiles->space->shape.rank - 1] = column;
    return cell;
}

static int owner(const Tiles *tiles, int row, int column) {
    Cell cell = cell_of(tiles, row, column);
    return space_device(tiles->splitter, tiles->space, &cell);
}

static const Value **tile(const Tiles *tiles, int row, int column) {
    const Value **value = &tiles->current[row * tiles->matrix.side + column];
    Cell cell = cell_of(tiles, row, column);
    if (!*value)
        *value = space_fetch(tiles->splitter, tiles->space, &tiles->space->arrays[MATRIX], &cell,
                             owner(tiles, row, column));
    return value;
}

// It names the first pivot that fails, counting from 1 in the whole matrix.
const Value *tiles_join_info(Splitter *splitter, const Value *earlier, const Value *info,
                             int64_t offset) {
    if (!earlier)
        return info;
    Draft draft;
    draft_begin(&draft);
    int zero = draft_constant(&draft, scalar_convert(scalar_integer(0), DTYPE_INT32));
    int shift = draft_constant(&draft, scalar_convert(scalar_integer(offset), DTYPE_INT32));
    int first = draft_load(&draft, earlier);
    int own = draft_load(&draft, info);
    int shifted = draft_binary(&draft, SCALAR_ADD, own, shift);
    own = draft_where(&draft, draft_binary(&draft, SCALAR_EQUAL, own, zero), zero, shifted);
    draft_where(&draft, draft_binary(&draft, SCALAR_EQUAL, first, zero), own, first);
    return nodes_add_map(splitter, site_here(splitter, info->source->node->device), &draft,
                         info->shape);
}

static void factor_tile(Tiles *tiles, const Value **target, int column, int device) {
    Splitter *splitter = tiles->splitter;
    Node *node = nodes_add_like(splitter, splitter->node, device);
    nodes_add_operand(splitter, node, *target);
    Shape batch = shape_leading((*target)->shape, 2);
    node->results[FACTOR].shape = (*target)->shape;
    node->results[INFO].shape = graph_shape(splitter->graph, &batch);
    *target = node_value(splitter->graph, node);
    const Grid *grid = &tiles->space->grid;
    tiles->info = tiles_join_info(splitter, tiles->info,
                                  graph_result(splitter->graph, &node->results[INFO], false),
                                  grid->axes[grid->rank - 1].bounds[column]);
}

static const Value *operand_of(const Tiles *tiles, TileIndex operand) {
    const Value *value = *tile(tiles, operand.row, operand.column);
    return operand.adjoint ? value_adjoint(tiles->splitter->graph, value) : value;
}

static bool add_call(TiledMatrix *matrix, TileCall call) {
    Tiles *tiles = (Tiles *)matrix;
    Splitter *splitter = tiles->splitter;
    const Value **target = tile(tiles, call.target.row, call.target.column);
    int device = owner(tiles, call.target.row, call.target.column);
    if (call.primitive == splitter->node->primitive) {
        factor_tile(tiles, target, call.target.column, device);
        return !splitter_is_exhausted(splitter);
    }
    bool solves = call.primitive == PRIMITIVE_TRSM;
    BlockCall block = {call.primitive,
                       call.settings,
                       .a = operand_of(tiles, call.a),
                       .alpha = coefficient_of(solves ? 1 : -1),
                       .beta = coefficient_of(1),
                       .shape = *(*target)->shape,
                       .device = device};
    *(solves ? &block.b : &block.c) = *target;
    if (call.primitive == PRIMITIVE_GEMM)
        block.b = operand_of(tiles, call.b);
    *target = calls_add(splitter, &block);
    LIST_PUSH(splitter->scratch, splitter->prescheduled, (*target)->source->node);
    return !splitter_is_exhausted(splitter);
}

const Algorithm *tiles_begin(Splitter *splitter, Node *node, Space *space) {
    for (int axis = 0; axis < space->shape.rank - 2; axis++)
        while (space->grid.axes[axis].longest > 1)
            space->grid.axes[axis] = cuts_refine(splitter->scratch, &space->grid.axes[axis], 2);
    const Algorithm *algorithm = algorithm_on_tiles(node->primitive);
    const char **path = &node->call->expansion;
    *path = *path ? arena_format(splitter->graph->arena, "%s/%s", *path, algorithm->name)
                  : algorithm->name;
    return algorithm;
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    int batch = space->shape.rank - 2;
    int side = space->grid.axes[batch].count;
    if (side == 1) {
        batches_emit(splitter, node, space);
        return;
    }
    const Algorithm *algorithm = tiles_begin(splitter, node, space);
    Cell member = {0};
    do {
        Tiles tiles = {{side, node->results[FACTOR].dtype, space->devices > 1, add_call},
                       splitter,
                       space,
                       member,
                       ARENA_NEW(splitter->scratch, const Value *, (size_t)side *(size_t)side)};
        algorithm->factor_tiles(&tiles.matrix);
        space_put(splitter, space, &space->arrays[INFO], &member, tiles.info);
        // Above the diagonal they are the matrix's own, and are pruned if nothing reads them.
        for (int i = 0; i < side * side; i++) {
            Cell cell = cell_of(&tiles, i / side, i % side);
            const Value *block = nodes_plain(splitter, *tile(&tiles, i / side, i % side),
                                             owner(&tiles, i / side, i % side));
            space_put(splitter, space, &space->arrays[FACTOR], &cell, block);
        }
    } while (space_next(splitter, space, axes_all(batch), &member));
}

const SplitMethod method_tiles = {describe, emit};
