// A cheap map of a large input, such as X - mean(X), need not be spilled until its later users run.
// Each can have a copy of the map, which reads the input again.
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

enum { MAX_CHAIN = 4 }; // of maps that are copied for one user

typedef struct MapFacts {
    int chain; // the maps that a copy takes, with this one; 0 if it is not to be copied
    bool has_user;
} MapFacts;

typedef struct Recomputation {
    Splitter *splitter;
    LIST(MapFacts) maps; // by node
} Recomputation;

static int chain_of(const Recomputation *self, const Node *node) {
    const Splitter *splitter = self->splitter;
    double memory = (double)splitter->machine->memory_bytes;
    if (!node_is_map(node) || origin_is_pinned(node->origin) ||
        result_bytes(node->results) <= SPLIT_RESIDENT_SHARE * memory)
        return 0;
    int chain = 1;
    const Node *large = NULL;
    LIST_EACH(operand, node->operands) {
        const Node *source = (*operand)->source->node;
        if (!source || source == large)
            continue;
        chain += self->maps.items[source->id].chain;
        if (value_distinct_bytes(*operand) <= splitter->block_bytes)
            continue;
        if (large || (source->kind != NODE_INPUT && self->maps.items[source->id].chain == 0))
            return 0;
        large = source;
    }
    return chain <= MAX_CHAIN ? chain : 0;
}

static MapFacts *facts_for(Recomputation *self, const Node *node) {
    while (self->maps.count <= node->id)
        LIST_PUSH(self->splitter->scratch, self->maps, (MapFacts){0});
    return &self->maps.items[node->id];
}

// Appends the node, after copies of those of its operands that an earlier node has used.
static void add_with_own_maps(Recomputation *self, Node *node) {
    Graph *graph = self->splitter->graph;
    LIST_EACH(use, node->operands) {
        const Node *map = (*use)->source->node;
        if (!map || facts_for(self, map)->chain == 0 || !facts_for(self, map)->has_user ||
            map->body != node->body || map->level != node->level)
            continue;
        Node *copy = graph_copy_node(graph, map);
        LIST_EACH(operand, map->operands)
            nodes_add_operand(self->splitter, copy, *operand);
        add_with_own_maps(self, copy);
        LIST_EACH(operand, node->operands)
            if ((*operand)->source == map->results)
                *operand = value_with_source(graph, *operand, copy->results);
    }
    LIST_EACH(operand, node->operands)
        if ((*operand)->source->node)
            facts_for(self, (*operand)->source->node)->has_user = true;
    int chain = chain_of(self, node);
    facts_for(self, node)->chain = chain;
    LIST_PUSH(graph->arena, graph->nodes, node);
}

bool recompute_maps(Splitter *splitter) {
    Graph *graph = splitter->graph;
    Recomputation self = {splitter};
    Nodes nodes = graph->nodes;
    graph->nodes = (Nodes){0};
    NODES_EACH(node, nodes)
        add_with_own_maps(&self, *node);
    return graph->nodes.count > nodes.count;
}
