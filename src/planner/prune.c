#include "planner/graph.h"
#include "planner/passes.h"

// Marks the value's node and all that it needs, with its own stack since chains may be long.
static void mark(Arena *arena, Nodes *stack, const Value *root) {
    LIST_PUSH(arena, *stack, root->source->node);
    while (stack->count > 0) {
        Node *node = stack->items[--stack->count];
        if (node->live)
            continue;
        node->live = true;
        LIST_EACH(operand, node->operands)
            LIST_PUSH(arena, *stack, (*operand)->source->node);
        LIST_EACH(earlier, node->origin->after)
            LIST_PUSH(arena, *stack, (*earlier)->source->node);
    }
}

static bool is_due(const GraphCheck *check) {
    return !check->subject || check->subject->live;
}

Status pass_prune(Planning *planning, Error *error) {
    (void)error;
    Graph *graph = planning->graph;
    Nodes stack = {0};
    LIST_EACH(output, graph->outputs)
        if (!value_is_empty(output->value))
            mark(graph->arena, &stack, output->value);
    // Last first: what a check needs can only make earlier checks due.
    for (int i = graph->checks.count - 1; i >= 0; i--) {
        const GraphCheck *check = &graph->checks.items[i];
        for (int j = 0; is_due(check) && j < check->check.value_count; j++)
            mark(graph->arena, &stack, check->values[j]);
    }
    int kept = 0;
    LIST_EACH(check, graph->checks)
        if (is_due(check) && check->values[0]->source->node->live)
            graph->checks.items[kept++] = *check;
    graph->checks.count = kept;
    kept = 0;
    LIST_EACH(node, graph->nodes)
        if ((*node)->live)
            graph->nodes.items[kept++] = *node;
    graph->nodes.count = kept;
    return STATUS_OK;
}
