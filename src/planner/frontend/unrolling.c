// What the front end needs to unroll a loop: which loops might gain by it, and their indices as
// numbers. loops.c builds the iterations.
#include "ir/graph/value.h"
#include "planner/frontend/scope.h"

#include <math.h>

enum {
    MOST_UNROLLED_NODES = 1 << 20, // of a whole graph
    MOST_INDEX_NODES = 64,         // that an index is computed by
};

static bool is_costly(const Node *node) {
    return node->kind == NODE_REDUCE ||
           (node->kind == NODE_PRIMITIVE && node->primitive != PRIMITIVE_PROGRAM &&
            node->primitive != PRIMITIVE_SCATTER);
}

// The bytes of the array of which the node reads or writes the part that the iteration picks.
static double indexed_bytes(const Node *node, const Body *loop) {
    bool places =
        node_is_primitive(node, PRIMITIVE_PROGRAM) && node->call->settings.program->is_placed;
    if (!places && node->kind != NODE_GATHER)
        return 0;
    const Value *indices = node->operands.items[node->operands.count - 1];
    return indices->source->node->varies & loop->bit
               ? result_bytes(places ? node->results : node->operands.items[0]->source)
               : 0;
}

void unrolling_note(Graph *graph, const Loop *loop, const Body *dry_run) {
    int first = body_condition(dry_run)->id;
    int count = graph->nodes_made - first;
    UnrollableLoop found = {loop, (double)count * (double)dry_run->iterations};
    if (found.nodes > MOST_UNROLLED_NODES)
        return;
    bool *needs_state = ARENA_NEW(graph->arena, bool, count);
    bool has_free_work = false;
    bool has_bound_work = false;
    for (int i = (int)larger(graph->nodes.count - count, 0); i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->id < first)
            continue;
        bool *needs = &needs_state[node->id - first];
        *needs = node->kind == NODE_CARRY && node->owner == dry_run &&
                 node != dry_run->carries.items[CARRY_ITERATION];
        LIST_EACH(operand, node->operands) {
            const Node *source = (*operand)->source->node;
            *needs |= source && source->id >= first && needs_state[source->id - first];
        }
        has_bound_work |= *needs && (is_costly(node) || node->kind == NODE_FINAL);
        has_free_work |= !*needs && is_costly(node) && node->varies & dry_run->bit;
        found.indexed_bytes = fmax(found.indexed_bytes, indexed_bytes(node, dry_run));
    }
    found.is_independent = has_free_work && !has_bound_work;
    if (found.is_independent || found.indexed_bytes > 0)
        LIST_PUSH(graph->arena, graph->unrollable, found);
}

const UnrollableLoop *unrolling_wanted(const Scope *scope, const Loop *loop) {
    return LIST_FIND(wanted, scope->unrolled,
                     wanted->loop == loop &&
                         scope->graph->nodes_made + wanted->nodes <= MOST_UNROLLED_NODES);
}

static const Value *fold(Graph *graph, const Value *value, int *nodes_left) {
    const Node *node = value->source->node;
    if (node->kind == NODE_CONSTANT)
        return value;
    if (node->kind != NODE_SCALAR || value->source->shape->rank > 0 || --*nodes_left < 0)
        return NULL;
    const Value *arguments[SCALAR_MAX_ARITY] = {0};
    for (int i = 0; i < node->operands.count; i++) {
        arguments[i] = fold(graph, node->operands.items[i], nodes_left);
        if (!arguments[i])
            return NULL;
    }
    return build_cast(
        graph, node->op == SCALAR_CAST ? arguments[0] : build_scalar(graph, node->op, arguments),
        value_type(value));
}

const Value *unrolling_known_index(const Scope *scope, const Value *index, int64_t most) {
    if (!scope->iterations || !index || !index->weak || index->shape->rank > 0 ||
        value_kind(index) != KIND_INTEGER)
        return NULL;
    const Value *folded = fold(scope->graph, index, &(int){MOST_INDEX_NODES});
    Scalar known;
    return folded && value_constant(folded, &known) && known.value.integer >= 0 &&
                   known.value.integer <= most
               ? folded
               : NULL;
}
