// Puts operands before their users. The finals of a body stay together, after all that any of them
// needs, so that a walk from the end meets every user of a body before anything in it.
#include "ir/graph/body.h"
#include "ir/graph/walk.h"

typedef struct Sorter {
    Arena *scratch;
    VisitState *state; // by node
    Nodes stack, sorted;
} Sorter;

static void push(Sorter *sorter, const Values *values) {
    for (int i = values->count - 1; i >= 0; i--) {
        Node *node = values->items[i]->source->node;
        if (node && sorter->state[node_leader(node)->id] != LISTED)
            LIST_PUSH(sorter->scratch, sorter->stack, node_leader(node));
    }
}

static void push_needs(Sorter *sorter, const Node *node) {
    push(sorter, &node->origin->after);
    if (node->kind != NODE_FINAL) {
        push(sorter, &node->operands);
        return;
    }
    for (int i = node->owner->carries.count - 1; i >= 0; i--)
        push(sorter, &node->owner->carries.items[i]->partner->operands);
}

static void inherit(Node *node, const Values *values) {
    LIST_EACH(value, *values) {
        const Node *source = (*value)->source->node;
        if (!source)
            continue;
        node->varies |= source->varies;
        node->level = (int)larger(node->level, source->level);
    }
}

static void list(Sorter *sorter, Node *node) {
    if (node->kind == NODE_FINAL) {
        body_summarise(node->owner);
        LIST_EACH(carry, node->owner->carries)
            LIST_PUSH(sorter->scratch, sorter->sorted, (*carry)->partner);
        return;
    }
    node->varies = node->kind == NODE_CARRY ? node->owner->bit : 0;
    inherit(node, &node->operands);
    inherit(node, &node->origin->after);
    LIST_PUSH(sorter->scratch, sorter->sorted, node);
}

void graph_sort(Graph *graph, Arena *scratch) {
    Sorter sorter = {scratch, ARENA_NEW(scratch, VisitState, graph->nodes_made)};
    LIST_START(scratch, sorter.sorted, graph->nodes.count);
    NODES_EACH(root, graph->nodes) {
        LIST_PUSH(scratch, sorter.stack, node_leader(*root));
        while (sorter.stack.count > 0) {
            Node *node = sorter.stack.items[sorter.stack.count - 1];
            VisitState *state = &sorter.state[node->id];
            if (*state == UNSEEN) {
                *state = OPENED;
                push_needs(&sorter, node);
                continue;
            }
            sorter.stack.count--;
            if (*state == OPENED)
                list(&sorter, node);
            *state = LISTED;
        }
    }
    graph->nodes.count = 0;
    LIST_EXTEND(graph->arena, graph->nodes, sorter.sorted);
}
