// Users come after their operands, so one walk from the end finds nearly all that is needed. What
// is found only after the walk has passed it, such as the values of a check, is followed at once.
#include "ir/graph/body.h"
#include "ir/graph/walk.h"
#include "planner/passes/passes.h"

typedef struct Liveness {
    Arena *scratch;
    const Graph *graph;
    bool *is_live, *is_passed; // by node
    int *last_check;           // by node, plus one: of those whose subject it is
    int *earlier_check;        // by check, plus one: of the same subject
    Nodes stack;               // live nodes whose dependencies are yet to be marked
} Liveness;

static void mark(Liveness *liveness, Node *node) {
    if (!node || liveness->is_live[node->id])
        return;
    liveness->is_live[node->id] = true;
    if (liveness->is_passed[node->id])
        LIST_PUSH(liveness->scratch, liveness->stack, node);
}

static bool is_due(const Liveness *liveness, const GraphCheck *check) {
    return !check->subject ||
           (liveness->is_live[check->subject->id] &&
            (!check->body || liveness->is_live[body_condition(check->body)->id]));
}

static void mark_if_due(Liveness *liveness, const GraphCheck *check) {
    if (!is_due(liveness, check))
        return;
    for (int i = 0; i < check->check.value_count; i++)
        mark(liveness, check->values[i]->source->node);
    for (const Body *body = check->body; body; body = body->written_in)
        mark(liveness, body_condition(body));
}

static void mark_needs(Liveness *liveness, const Node *node) {
    LIST_EACH(operand, node->operands)
        mark(liveness, (*operand)->source->node);
    LIST_EACH(earlier, node->origin->after)
        mark(liveness, (*earlier)->source->node);
    if (node->kind == NODE_PRIMITIVE)
        mark(liveness, node->call->next_member);
    if (node_is_carried(node)) {
        mark(liveness, node->partner);
        for (int i = 0; i < body_own_carries(node->owner); i++)
            mark(liveness, node->owner->carries.items[i]);
    }
    for (int check = liveness->last_check[node->id]; check > 0;
         check = liveness->earlier_check[check - 1])
        mark_if_due(liveness, &liveness->graph->checks.items[check - 1]);
}

static void follow(Liveness *liveness) {
    while (liveness->stack.count > 0)
        mark_needs(liveness, liveness->stack.items[--liveness->stack.count]);
}

static void mark_all(Liveness *liveness) {
    const Graph *graph = liveness->graph;
    LIST_EACH(output, graph->outputs)
        if (!value_is_empty(output->value))
            mark(liveness, output->value->source->node);
    for (int i = 0; i < graph->checks.count; i++) {
        const GraphCheck *check = &graph->checks.items[i];
        if (!check->subject) {
            mark_if_due(liveness, check);
            continue;
        }
        liveness->earlier_check[i] = liveness->last_check[check->subject->id];
        liveness->last_check[check->subject->id] = i + 1;
    }
    NODES_EACH_BACKWARDS(i, graph->nodes) {
        const Node *node = graph->nodes.items[i];
        liveness->is_passed[node->id] = true;
        if (liveness->is_live[node->id])
            mark_needs(liveness, node);
        follow(liveness);
    }
    // A body may prove live after the subject of a check in it. Last first: what a check needs can
    // only make earlier checks due.
    for (int i = graph->checks.count - 1; i >= 0; i--) {
        if (graph->checks.items[i].body)
            mark_if_due(liveness, &graph->checks.items[i]);
        follow(liveness);
    }
}

Status pass_prune(Planning *planning) {
    Graph *graph = planning->graph;
    Arena *scratch = planning->scratch;
    size_t count = (size_t)graph->nodes_made;
    Liveness liveness = {.scratch = scratch,
                         .graph = graph,
                         .is_live = ARENA_NEW(scratch, bool, count),
                         .is_passed = ARENA_NEW(scratch, bool, count),
                         .last_check = ARENA_NEW(scratch, int, count),
                         .earlier_check = ARENA_NEW(scratch, int, graph->checks.count)};
    mark_all(&liveness);
    const bool *is_live = liveness.is_live;
    LIST_FILTER(check, graph->checks,
                is_due(&liveness, check) && is_live[check->values[0]->source->node->id]);
    LIST_FILTER(body, graph->bodies, is_live[body_condition(*body)->id]);
    LIST_EACH(body, graph->bodies)
        LIST_FILTER(carry, (*body)->carries, is_live[(*carry)->id]);
    LIST_FILTER(node, graph->nodes, is_live[(*node)->id]);
    return STATUS_OK;
}

Status pass_prune_replaced(Planning *planning) {
    LIST_EACH(check, planning->graph->checks)
        check->subject = NULL;
    graph_sort(planning->graph, planning->scratch);
    return pass_prune(planning);
}
