// Finds a call that no cuts could make fit, before any time is spent on cutting the rest.
#include "ir/graph/walk.h"
#include "planner/algorithms/distributed.h"
#include "planner/passes/split/methods.h"

// A routine of LAPACK's that has no algorithm on tiles.
static bool needs_whole_members(const Node *node) {
    return node->kind == NODE_PRIMITIVE && primitives[node->primitive].core_rank == 2 &&
           primitives[node->primitive].overwritten == 1 && !algorithm_on_tiles(node->primitive);
}

static int64_t aligned(int64_t bytes) {
    return round_up(bytes, PRIMITIVE_ALIGNMENT);
}

// What one member of the call takes on a device.
static int64_t least_bytes(const Splitter *splitter, const Node *node, const Operation *member,
                           const Conditions *conditions) {
    const BlockCyclic *layout = facts_of(splitter, node)->block_cyclic;
    if (layout)
        return (int64_t)distributed_price(member, layout, splitter->machine).bytes;
    const Algorithm *leaf = algorithm_choose_leaf(member, conditions);
    int64_t bytes = leaf->workspace ? aligned(leaf->workspace(member)) : 0;
    for (const Result *result = node->results; result < node->results + node->result_count;
         result++)
        bytes += aligned(shape_bytes(result->shape, result->dtype) /
                         matrix_members(node->results[0].shape));
    return bytes;
}

Shortfall least_memory_shortfall(const Splitter *splitter, bool as_written) {
    const Machine *machine = splitter->machine;
    Conditions conditions = {machine, NULL, (int64_t)splitter->block_bytes, as_written};
    Shortfall worst = {.needed_bytes = machine->memory_bytes};
    NODES_EACH(entry, splitter->graph->nodes) {
        const Node *node = *entry;
        if (!needs_whole_members(node))
            continue;
        const Shape *batch = node->results[0].shape;
        Shape shape = shape_matrix(shape_rows(batch), shape_columns(batch));
        Operation member = {
            node->primitive, &node->call->settings, node->results[0].dtype, {&shape}, &shape};
        int64_t bytes = least_bytes(splitter, node, &member, &conditions);
        if (bytes > worst.needed_bytes)
            worst = (Shortfall){SHORTFALL_TASK, node->origin->step, node->call->label, bytes,
                                batch->rank == 2 ? distributed_ranks_needed(&member, machine) : 0};
    }
    return worst;
}
