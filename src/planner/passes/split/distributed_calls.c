// Splits a factorisation into the members of a distributed call; see ir/block_cyclic.h. Each device
// copies its tiles into a local matrix, and the tiles of the result are views of that.
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/algorithms/distributed.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

#include <math.h>

bool distributed_calls_choose(Splitter *splitter) {
    bool has_any = false;
    NODES_EACH(node, splitter->graph->nodes) {
        if ((*node)->kind != NODE_PRIMITIVE || (*node)->origin->device >= 0)
            continue;
        SplitFacts *facts = facts_of(splitter, *node);
        Operation call = operation_of_node(*node);
        BlockCyclic layout;
        if (!distributed_applies(&call, splitter->machine, &layout) ||
            !distributed_is_better(&call, &layout, splitter->machine,
                                   facts->share == splitter->machine->device_count))
            continue;
        facts->block_cyclic = ARENA_COPY(splitter->graph->arena, &layout, 1);
        has_any = true;
    }
    return has_any;
}

static Cuts cuts_of(Splitter *splitter, CyclicAxis axis) {
    Bounds bounds = {0};
    for (int64_t bound = axis.block; bound < axis.length; bound += axis.block)
        LIST_PUSH(splitter->scratch, bounds, bound);
    return cuts_at(splitter->scratch, &bounds, axis.length, 1);
}

static Grid tiles_of(Splitter *splitter, const BlockCyclic *layout) {
    return (Grid){2, {cuts_of(splitter, layout->rows), cuts_of(splitter, layout->columns)}};
}

void distributed_calls_record_preference(Splitter *splitter, const Node *node) {
    const SplitFacts *facts = facts_of(splitter, node);
    preferences_record(splitter, node->operands.items[0],
                       (ShardingPreference){.grid = tiles_of(splitter, facts->block_cyclic),
                                            .devices = splitter->machine->device_count,
                                            .cyclic = true,
                                            .tile = facts->block_cyclic->rows.block,
                                            .seconds = INFINITY});
}

typedef struct Collective {
    Splitter *splitter;
    const Node *whole;
    const BlockCyclic *layout;
    Grid tiles;
    Node *members[MACHINE_MAX_DEVICES];
} Collective;

// Where a tile is stored.
typedef struct TilePlace {
    int device;
    AxisSource window[2]; // in that device's local matrix
} TilePlace;

static TilePlace place_of(const Collective *call, const Cell *cell) {
    int64_t row = grid_corner(&call->tiles, cell, 0);
    int64_t column = grid_corner(&call->tiles, cell, 1);
    return (TilePlace){block_cyclic_owner(call->layout, row, column),
                       {{0, cyclic_local_index(call->layout->rows, row), 1},
                        {1, cyclic_local_index(call->layout->columns, column), 1}}};
}

static Shape local_shape(const BlockCyclic *layout, int device) {
    return shape_matrix(cyclic_local_length(layout->rows, block_cyclic_row(layout, device)),
                        cyclic_local_length(layout->columns, block_cyclic_column(layout, device)));
}

static bool is_ignored(const Collective *call, const Cell *cell) {
    return call->whole->primitive == PRIMITIVE_POTRF && cell->at[0] < cell->at[1];
}

static const Value *fetch_tile(const Collective *call, const Cell *cell, int device) {
    Splitter *splitter = call->splitter;
    return blocks_fetch(
        splitter, grid_slice(splitter->graph, &call->tiles, cell, call->whole->operands.items[0]),
        device);
}

// Sets each device's local matrix. One that has only ignored tiles gets its first all the same.
static void fill_local_matrices(const Collective *call, const Value **locals) {
    Splitter *splitter = call->splitter;
    Cell cell = {0};
    do {
        TilePlace place = place_of(call, &cell);
        const Value **local = &locals[place.device];
        if (*local && is_ignored(call, &cell))
            continue;
        Shape shape = local_shape(call->layout, place.device);
        Node *window =
            nodes_add_window(splitter, site_here(splitter, place.device),
                             fetch_tile(call, &cell, place.device), *local, &shape, place.window);
        LIST_PUSH(splitter->scratch, splitter->prescheduled, window);
        *local = node_value(splitter->graph, window);
    } while (grid_next(&call->tiles, axes_all(2), &cell));
}

// Each member comes after the operands of them all. So whatever follows one may follow them all,
// and pass_move can put them side by side.
static void add_members(Collective *call, const Value *const *locals) {
    Splitter *splitter = call->splitter;
    Graph *graph = splitter->graph;
    int count = block_cyclic_ranks(call->layout);
    Origin *origin = ARENA_COPY(graph->arena, call->whole->origin, 1);
    origin->after = (Values){0};
    LIST_EXTEND(graph->arena, origin->after, call->whole->origin->after);
    const Value *scales[MACHINE_MAX_DEVICES] = {0}; // of orgqr's reflectors
    for (int device = 0; device < count; device++) {
        LIST_PUSH(graph->arena, origin->after, locals[device]);
        if (call->whole->operands.count == 1)
            continue;
        scales[device] =
            nodes_add_copy(splitter, site_here(splitter, device),
                           blocks_fetch(splitter, call->whole->operands.items[1], device));
        LIST_PUSH(graph->arena, origin->after, scales[device]);
    }
    for (int device = 0; device < count; device++) {
        Node *member = call->members[device] = nodes_add_like(splitter, call->whole, device);
        member->origin = origin;
        member->call->settings.block_cyclic = call->layout;
        member->results[0].shape = locals[device]->shape;
        nodes_add_operand(splitter, member, locals[device]);
        if (scales[device])
            nodes_add_operand(splitter, member, scales[device]);
    }
    for (int device = 0; device < count; device++)
        call->members[device]->call->next_member = call->members[(device + 1) % count];
}

static const Value *result_on(const Collective *call, int device, int index) {
    return graph_result(call->splitter->graph, &call->members[device]->results[index], false);
}

// The ignored tiles are the matrix's own, and are pruned if nothing reads them.
static void put_matrix(const Collective *call) {
    Splitter *splitter = call->splitter;
    ResultTiling *tiling = blocks_new_tiling(splitter, call->whole->results, &call->tiles);
    Cell cell = {0};
    do {
        TilePlace place = place_of(call, &cell);
        Shape shape = grid_cell_shape(&call->tiles, &cell);
        const Value *tile =
            is_ignored(call, &cell)
                ? nodes_plain(splitter, fetch_tile(call, &cell, place.device), place.device)
                : value_remap(splitter->graph, result_on(call, place.device, 0), &shape,
                              place.window);
        blocks_put(tiling, &cell, tile, place.device);
    } while (grid_next(&call->tiles, axes_all(2), &cell));
}

void distributed_calls_emit(Splitter *splitter, const Node *node) {
    const BlockCyclic *layout = facts_of(splitter, node)->block_cyclic;
    Collective call = {splitter, node, layout, tiles_of(splitter, layout)};
    const Value *locals[MACHINE_MAX_DEVICES] = {0};
    fill_local_matrices(&call, locals);
    add_members(&call, locals);
    put_matrix(&call);
    for (int index = 1; index < node->result_count; index++) {
        Grid whole = grid_whole(splitter->scratch, node->results[index].shape);
        blocks_put(blocks_new_tiling(splitter, &node->results[index], &whole), &(Cell){0},
                   result_on(&call, 0, index), 0);
    }
}
