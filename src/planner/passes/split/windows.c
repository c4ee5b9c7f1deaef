// Splits writes into a part of an array. A block that the window misses is the base's own, and one
// that it covers is the values' own, so only the blocks on its edge are written.
//
// A concatenation is a chain of windows, which is split as one when its last link is reached.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

Node *windows_earlier_link(const Splitter *splitter, const Node *node) {
    const Value *base = node_window_base(node);
    if (!base || base->conjugated || !value_is_identity(base))
        return NULL;
    Node *earlier = base->source->node;
    return earlier->destination == DESTINATION_WINDOW && facts_of(splitter, earlier)->uses == 1 &&
                   earlier->origin == node->origin && earlier->body == node->body &&
                   earlier->level == node->level
               ? earlier
               : NULL;
}

// The last link first.
static Nodes links_of(Splitter *splitter, Node *node) {
    Nodes links = {0};
    for (; node; node = windows_earlier_link(splitter, node))
        LIST_PUSH(splitter->scratch, links, node);
    return links;
}

// Cuts where the large parts and their blocks begin and end, so that these need no copy.
static void follow_parts(Splitter *splitter, const Nodes *links, Space *space) {
    Arena *arena = splitter->scratch;
    Bounds bounds[SHAPE_MAX_RANK] = {0};
    Shape shortest = space->shape;
    LIST_EACH(link, *links) {
        const Value *values = (*link)->operands.items[PROGRAM_VALUES];
        bool is_tiled = blocks_are_worth_following(splitter, values);
        if (!is_tiled && (space->arrays[0].bytes <= splitter->block_bytes ||
                          value_distinct_bytes(values) * SLIVERS_PER_PIECE < splitter->block_bytes))
            continue;
        Grid grid = is_tiled ? blocks_grid(splitter, values) : grid_whole(arena, values->shape);
        for (int axis = 0; axis < space->shape.rank; axis++) {
            AxisSource to = (*link)->call->window[axis];
            if (to.axis == NO_AXIS || axes_have(space->uncut, axis))
                continue;
            const Cuts *cuts = &grid.axes[to.axis];
            shortest.sizes[axis] = smaller(shortest.sizes[axis], cuts->longest);
            for (int i = 0; i <= cuts->count; i++)
                LIST_PUSH(arena, bounds[axis],
                          to.start + to.step * cuts->bounds[i] + (to.step < 0));
        }
    }
    for (int axis = 0; axis < space->shape.rank; axis++)
        space->grid.axes[axis] = cuts_at(arena, &bounds[axis], space->shape.sizes[axis],
                                         shortest.sizes[axis] / SLIVERS_PER_PIECE);
}

static void describe(Splitter *splitter, Node *node, Space *space) {
    space_of_result(splitter, node, space);
    Nodes links = links_of(splitter, node);
    LIST_EACH(link, links)
        for (int axis = 0; axis < space->shape.rank; axis++)
            if ((*link)->call->window[axis].axis == (*link)->call->settings.program->space.rank)
                space->uncut |= 1U << axis;
    const Value *base = node_window_base(links.items[links.count - 1]);
    if (base)
        space_add_array(space, base, NULL, false);
    // A carry that is in one piece is written where it is, however the parts are cut.
    if (!base || (!tiling_of(splitter, base->source) && base->source->node->kind != NODE_CARRY))
        follow_parts(splitter, &links, space);
}

// Whether the values are the block, element for element.
static bool is_whole_block(const Node *link, const Value *values, const Shape *block) {
    bool is_same = shape_equal(values->shape, block) && value_is_whole(values) &&
                   link->call->settings.program->length == 1 &&
                   !link->call->settings.program->is_placed && !origin_is_pinned(link->origin);
    for (int axis = 0; axis < block->rank; axis++)
        is_same &= link->call->window[axis].axis == axis && link->call->window[axis].step == 1;
    return is_same;
}

static const Value *base_block(Splitter *splitter, const Space *space, const Cell *cell,
                               int device) {
    return space->array_count > 1 ? space_fetch(splitter, space, &space->arrays[1], cell, device)
                                  : NULL;
}

// Writes one cell of `pieces`, which is a grid over the link's reach.
static void write_piece(Splitter *splitter, const Space *space, Node *link, const Value *reach,
                        const Grid *pieces, const Cell *piece) {
    Graph *graph = splitter->graph;
    ResultTiling *tiling = tiling_of(splitter, splitter->node->results);
    const Value *target = grid_slice(graph, pieces, piece, reach);
    Cell cell = {0};
    grid_locate(&space->grid, target, &cell);
    Shape shape = grid_cell_shape(&space->grid, &cell);
    Grid written = *pieces;
    written.rank = link->call->settings.program->space.rank;
    const Value *values = grid_slice(graph, &written, piece, link->operands.items[PROGRAM_VALUES]);
    const Value *block = tiling->blocks[grid_index(&space->grid, &cell)];
    int device = block ? node_device(block->source->node) : space_device(splitter, space, &cell);
    device = device < 0 ? blocks_device(splitter, values) : device;
    values = blocks_fetch(splitter, values, device);
    if (is_whole_block(link, values, &shape)) {
        blocks_put(tiling, &cell, values, node_device(values->source->node));
        return;
    }
    const Program *program = link->call->settings.program;
    if (!program->is_placed && shape_count(values->shape) == shape_count(&shape))
        block = NULL;
    else if (!block)
        block = base_block(splitter, space, &cell, device);
    const Value *places =
        program->is_placed
            ? blocks_fetch(splitter,
                           grid_slice(graph, &written, piece, link->operands.items[PROGRAM_PLACES]),
                           device)
            : NULL;
    AxisSource window[SHAPE_MAX_RANK] = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        window[axis] = target->map[axis];
        window[axis].start -= grid_corner(&space->grid, &cell, axis);
    }
    Node *node =
        nodes_add_window(splitter, site_here(splitter, device), values, block, &shape, window);
    node->call->settings.program = program;
    graph_resize_program(graph, node, values->shape);
    node->call->label = link->call->label;
    node->call->place_count = link->call->place_count;
    if (places)
        nodes_add_operand(splitter, node, places);
    blocks_put(tiling, &cell, node_value(splitter->graph, node), device);
}

static void emit(Splitter *splitter, Node *node, Space *space) {
    ResultTiling *tiling = blocks_new_tiling(splitter, node->results, &space->grid);
    Nodes links = links_of(splitter, node);
    for (int i = links.count - 1; i >= 0 && !splitter_is_exhausted(splitter); i--) {
        const Value *reach = graph_window_reach(splitter->graph, links.items[i]);
        Grid pieces = grid_through(splitter->scratch, &space->grid, reach);
        Grid finer = pieces;
        if (blocks_cut_at_edges(splitter, links.items[i]->operands.items[PROGRAM_VALUES], &finer,
                                SLIVERS_PER_PIECE * grid_count(&pieces)))
            pieces = finer;
        Cell piece = {0};
        do
            write_piece(splitter, space, links.items[i], reach, &pieces, &piece);
        while (grid_next(&pieces, axes_all(pieces.rank), &piece) &&
               !splitter_is_exhausted(splitter));
    }
    Cell cell = {0};
    do {
        if (tiling->blocks[grid_index(&space->grid, &cell)])
            continue;
        Site site = site_here(splitter, space_device(splitter, space, &cell));
        const Value *block = base_block(splitter, space, &cell, site.device);
        Shape shape = grid_cell_shape(&space->grid, &cell);
        // Without a base, a later window will cover it.
        if (!block)
            block = nodes_add_fill(
                splitter, site, scalar_convert(scalar_integer(0), node->results[0].dtype), &shape);
        space_put(splitter, space, space->arrays, &cell, nodes_plain(splitter, block, site.device));
    } while (space_next(splitter, space, axes_all(space->shape.rank), &cell));
}

const SplitMethod method_window = {describe, emit};
