#include "planner/graph/body.h"
#include "planner/passes.h"

// Marks the node and all that it needs, with its own stack since chains may be long.
static void mark(Arena *arena, Nodes *stack, Node *root) {
    LIST_PUSH(arena, *stack, root);
    while (stack->count > 0) {
        Node *node = stack->items[--stack->count];
        if (node->live)
            continue;
        node->live = true;
        LIST_EACH(operand, node->operands)
            if ((*operand)->source->node)
                LIST_PUSH(arena, *stack, (*operand)->source->node);
        LIST_EACH(earlier, node->origin->after)
            LIST_PUSH(arena, *stack, (*earlier)->source->node);
        if (node_is_carried(node)) {
            LIST_PUSH(arena, *stack, node->partner);
            for (int i = 0; i < body_own_carries(node->owner); i++)
                LIST_PUSH(arena, *stack, node->owner->carries.items[i]);
        }
    }
}

static bool is_due(const GraphCheck *check) {
    return !check->subject ||
           (check->subject->live && (!check->body || body_condition(check->body)->live));
}

static void mark_check(Arena *arena, Nodes *stack, const GraphCheck *check) {
    for (int i = 0; i < check->check.value_count; i++)
        mark(arena, stack, check->values[i]->source->node);
    for (const Body *body = check->body; body; body = body->written_in)
        mark(arena, stack, body_condition(body));
}

static void keep_live(Nodes *nodes) {
    int kept = 0;
    LIST_EACH(node, *nodes)
        if ((*node)->live)
            nodes->items[kept++] = *node;
    nodes->count = kept;
}

Status pass_prune(Planning *planning, Error *error) {
    (void)error;
    Graph *graph = planning->graph;
    Nodes stack = {0};
    LIST_EACH(node, graph->nodes)
        (*node)->live = false;
    LIST_EACH(output, graph->outputs)
        if (!value_is_empty(output->value))
            mark(planning->scratch, &stack, output->value->source->node);
    // Last first: what a check needs can only make earlier checks due.
    for (int i = graph->checks.count - 1; i >= 0; i--)
        if (is_due(&graph->checks.items[i]))
            mark_check(planning->scratch, &stack, &graph->checks.items[i]);
    int kept = 0;
    LIST_EACH(check, graph->checks)
        if (is_due(check) && check->values[0]->source->node->live)
            graph->checks.items[kept++] = *check;
    graph->checks.count = kept;
    kept = 0;
    LIST_EACH(body, graph->bodies) {
        if (body_condition(*body)->live) {
            keep_live(&(*body)->carries);
            graph->bodies.items[kept++] = *body;
        }
    }
    graph->bodies.count = kept;
    keep_live(&graph->nodes);
    return STATUS_OK;
}
