// A large carry becomes one for each block, on one device from its start to its final.
#include "ir/graph/value.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/choose.h"
#include "planner/passes/split/methods.h"

#include <math.h>

// Of a carry with its start, or of a final with its next value.
static void describe(Splitter *splitter, Node *node, Space *space) {
    space_of_result(splitter, node, space);
    for (int i = 0; i < node->operands.count; i++)
        space_add_array(space, node->operands.items[i], NULL, false);
    // Cuts across an axis that the body indexes would make each iteration assemble the blocks.
    Axes needed_whole = node->kind == NODE_CARRY ? facts_of(splitter, node)->needed_whole : 0;
    Shape least = shape_select(&space->shape, needed_whole);
    if ((double)shape_count(&least) * space->arrays[0].point_bytes <= splitter->block_bytes)
        space->uncut = needed_whole;
}

static const CarryLabel *label_block(Splitter *splitter, const Node *carry, const Grid *grid,
                                     const Cell *cell) {
    if (!carry->carry_label)
        return NULL;
    Arena *arena = splitter->graph->arena;
    return ARENA_MAKE(arena, CarryLabel, carry->carry_label->name,
                      grid_cell_box(arena, grid, cell, carry->results[0].shape));
}

static void add_carries(Splitter *splitter, const Node *carry, const Space *space) {
    ResultTiling *tiling = blocks_new_tiling(splitter, carry->results, &space->grid);
    Cell cell = {0};
    do {
        int device = space_device(splitter, space, &cell);
        const Value *start = carry->operands.count > 0
                                 ? space_fetch(splitter, space, &space->arrays[1], &cell, device)
                                 : NULL;
        Node *block = nodes_add_block(splitter, carry, &space->grid, &cell, device);
        block->carry_label = label_block(splitter, carry, &space->grid, &cell);
        if (start)
            nodes_add_operand(splitter, block, start);
        blocks_put(tiling, &cell, node_value(splitter->graph, block), device);
    } while (grid_next(&space->grid, axes_all(space->shape.rank), &cell));
}

static void emit_carry(Splitter *splitter, Node *carry, Space *space) {
    add_carries(splitter, carry, space);
    // Any other cuts would make each iteration assemble its blocks again.
    uint64_t devices = tiling_of(splitter, carry->results)->device_set;
    preferences_record(
        splitter, carry_next(carry),
        (ShardingPreference){.grid = space->grid,
                             .devices = __builtin_popcountll(devices),
                             .first_device = devices ? __builtin_ctzll(devices) : ANY_DEVICE,
                             .cyclic = space->cyclic != 0,
                             .seconds = INFINITY});
}

// A next value is a whole result that is made in the body, on the carry's device.
static const Value *fetch_next_value(Splitter *splitter, const Node *carry, const Value *next) {
    next = blocks_fetch(splitter, next, node_device(carry));
    Node *source = next->source->node;
    if (source == carry && value_is_identity(next) && !next->conjugated)
        return next;
    bool is_made_here = source->kind != NODE_CARRY && node_result_body(source) == carry->owner;
    if (is_made_here && value_is_whole(next) &&
        (carry->device < 0 || node_device(source) == carry->device))
        return next;
    return nodes_add_copy(splitter, site_here(splitter, carry->device), next);
}

void carries_finish(Splitter *splitter, Node *final) {
    const Value *next = final->operands.items[FINAL_NEXT];
    const ResultTiling *carried = tiling_of(splitter, final->partner->results);
    if (!carried) {
        if (tiling_of(splitter, next->source))
            final->operands.items[FINAL_NEXT] = fetch_next_value(splitter, final->partner, next);
        LIST_PUSH(splitter->graph->arena, splitter->graph->nodes, final);
        return;
    }
    ResultTiling *tiling = blocks_new_tiling(splitter, final->results, &carried->grid);
    Cell cell = {0};
    do {
        const Value *value = carried->blocks[grid_index(&carried->grid, &cell)];
        Node *carry = value->source->node;
        const Value *piece = fetch_next_value(
            splitter, carry, grid_slice(splitter->graph, &carried->grid, &cell, next));
        Node *block = nodes_add_block(splitter, final, &carried->grid, &cell, carry->device);
        nodes_add_operand(splitter, block, piece);
        nodes_add_operand(splitter, block, value);
        block->partner = carry;
        carry->partner = block;
        blocks_put(tiling, &cell, node_value(splitter->graph, block), carry->device);
    } while (grid_next(&carried->grid, axes_all(carried->grid.rank), &cell) &&
             !splitter_is_exhausted(splitter));
}

// A carry without a start waits for its final, and is cut as its next value turned out to be.
static void emit_final(Splitter *splitter, Node *final, Space *space) {
    add_carries(splitter, final->partner, space);
    carries_finish(splitter, final);
}

const SplitMethod method_carry = {describe, emit_carry};
const SplitMethod method_final = {describe, emit_final};

void carries_list_blocks(Splitter *splitter) {
    LIST_EACH(body, splitter->graph->bodies) {
        Nodes carries = {0};
        LIST_EACH(carry, (*body)->carries) {
            const ResultTiling *tiling = tiling_of(splitter, (*carry)->results);
            int count = tiling ? (int)grid_count(&tiling->grid) : 1;
            for (int i = 0; i < count; i++)
                LIST_PUSH(splitter->graph->arena, carries,
                          tiling ? tiling->blocks[i]->source->node : *carry);
        }
        (*body)->carries = carries;
    }
}
