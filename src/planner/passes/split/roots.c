// The ends of the graph: what is read, saved, checked or waited for.
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

// With so many chunks along a block, the one that it shares with the next hardly counts.
enum { NEGLIGIBLE_CHUNKS = 32 };

// The grid only makes the input's users ask for the same boxes.
static void emit_input(Splitter *splitter, Node *node, Space *space) {
    ResultTiling *tiling = blocks_new_tiling(splitter, node->results, &space->grid);
    Cell cell = {0};
    do
        blocks_put(tiling, &cell, NULL, space_device(splitter, space, &cell));
    while (grid_next(&space->grid, axes_all(space->shape.rank), &cell));
    // A user that cannot be split may still want all of it.
    LIST_PUSH(splitter->graph->arena, splitter->graph->nodes, node);
}

// Moves the cuts to the edges of chunks, where a block holds one or more, and makes no block
// longer. Each chunk is then decoded once.
static void follow_chunks(Splitter *splitter, Node *node, Space *space) {
    for (int axis = 0; node->chunk && axis < space->shape.rank; axis++) {
        Cuts *cuts = &space->grid.axes[axis];
        int64_t chunk = node->chunk->sizes[axis];
        int64_t length = cuts->longest / chunk * chunk;
        if (cuts->count == 1 || chunk == 1 || length == 0 || length >= NEGLIGIBLE_CHUNKS * chunk ||
            (node->box && node->box->step[axis] != 1))
            continue;
        Bounds bounds = {0};
        for (int64_t bound = length - (node->box ? node->box->corner[axis] % chunk : 0);
             bound < space->shape.sizes[axis]; bound += length)
            LIST_PUSH(splitter->scratch, bounds, bound);
        *cuts = cuts_at(splitter->scratch, &bounds, space->shape.sizes[axis], 1);
    }
}

const SplitMethod method_input = {space_of_result, emit_input, follow_chunks};

// The blocks as they are, but cut further if a copy of one in the file's order would be too large.
static Grid output_grid(Splitter *splitter, const Value *value) {
    Arena *arena = splitter->scratch;
    Grid grid = blocks_are_worth_following(splitter, value) ? blocks_grid(splitter, value)
                                                            : grid_whole(arena, value->shape);
    for (int axis = 0; axis < grid.rank && grid_count(&grid) <= SPLIT_MAX_PIECES;) {
        double bytes = (double)dtype_size(value_dtype(value));
        for (int other = 0; other < grid.rank; other++)
            bytes *= (double)grid.axes[other].longest;
        if (bytes > splitter->block_bytes && grid.axes[axis].longest > 1)
            grid.axes[axis] = cuts_refine(arena, &grid.axes[axis], 2);
        else
            axis++;
    }
    return grid;
}

static bool split_output(Splitter *splitter, GraphOutput output) {
    Graph *graph = splitter->graph;
    const Value *value = output.value;
    Origin *origin = ARENA_MAKE(splitter->graph->arena, Origin, .step = output.origin->step,
                                .device = ANY_DEVICE);
    Node saver = {.origin = origin};
    splitter->node = &saver;
    Grid grid = output_grid(splitter, value);
    Cell cell = {0};
    bool fits = grid_count(&grid) <= SPLIT_MAX_PIECES;
    for (bool more = fits; more; more = fits && grid_next(&grid, axes_all(grid.rank), &cell)) {
        const Value *piece = grid_count(&grid) > 1 ? grid_slice(graph, &grid, &cell, value) : value;
        output.value = blocks_fetch(splitter, piece, blocks_device(splitter, piece));
        if (grid_count(&grid) > 1)
            output.box = grid_cell_box(graph->arena, &grid, &cell, value->shape);
        LIST_PUSH(splitter->graph->arena, graph->outputs, output);
        fits = !splitter_is_exhausted(splitter);
    }
    splitter->node = NULL;
    return fits;
}

bool roots_split_outputs(Splitter *splitter, const Origin **refused) {
    Graph *graph = splitter->graph;
    __typeof__(graph->outputs) outputs = graph->outputs;
    graph->outputs = (__typeof__(outputs)){0};
    LIST_EACH(output, outputs) {
        *refused = output->origin;
        if (value_is_empty(output->value))
            LIST_PUSH(splitter->graph->arena, graph->outputs, *output);
        else if (!split_output(splitter, *output))
            return false;
    }
    return true;
}

// The host reads a check's values when a task ends, and they must last until then.
static const Value *checkable(Splitter *splitter, const Value *value) {
    if (!tiling_of(splitter, value->source))
        return value;
    const Node *old = value->source->node;
    Site site = site_after(old);
    site.device = blocks_device(splitter, value);
    splitter->node = old;
    value = blocks_fetch(splitter, value, site.device);
    const Node *node = value->source->node;
    bool is_own = node->kind == NODE_PRIMITIVE && node->destination == DESTINATION_WHOLE &&
                  node->id >= splitter->old_count && shape_count(value->source->shape) == 1;
    return is_own ? value : nodes_add_copy(splitter, site, value);
}

void roots_redirect_checks(Splitter *splitter) {
    LIST_EACH(check, splitter->graph->checks) {
        // The check is needed, even if its subject's node is replaced.
        check->subject = NULL;
        check->body = NULL;
        for (int i = 0; i < check->check.value_count; i++)
            check->values[i] = checkable(splitter, check->values[i]);
    }
}

// One small node waits for all the blocks, so that many waiting for many need few edges.
static const Value *add_join_node(Splitter *splitter, const Value *value,
                                  const ResultTiling *tiling) {
    const Node *old = value->source->node;
    const Value *whole = graph_result(splitter->graph, value->source, false);
    Origin *origin = ARENA_MAKE(splitter->graph->arena, Origin, .step = old->origin->step,
                                .device = old->origin->device);
    Cell cell = {0};
    do {
        int index = grid_index(&tiling->grid, &cell);
        const Value *block = tiling->blocks[index];
        if (!block)
            block = blocks_fetch(splitter, grid_slice(splitter->graph, &tiling->grid, &cell, whole),
                                 tiling->devices[index]);
        LIST_PUSH(splitter->graph->arena, origin->after, block);
    } while (grid_next(&tiling->grid, axes_all(tiling->grid.rank), &cell));
    Site site = site_after(old);
    site.origin = origin;
    return nodes_add_fill(splitter, site, scalar_bool(true), &(Shape){0});
}

void roots_redirect_after(Splitter *splitter, const Origin *origin) {
    LIST_EACH(earlier, origin->after) {
        const ResultTiling *tiling = tiling_of(splitter, (*earlier)->source);
        if (tiling)
            *earlier = add_join_node(splitter, *earlier, tiling);
    }
}
