#include "ir/graph/results.h"

#include "ir/graph/value.h"

typedef struct Following {
    Graph *graph;
    Primitive primitive;
} Following;

Result *graph_add_second_result(Graph *graph, Node *node, DType dtype, const Shape *shape) {
    Result both[] = {node->results[0],
                     {.node = node, .shape = graph_shape(graph, shape), .dtype = dtype}};
    node->results = ARENA_COPY(graph->arena, both, COUNT_OF(both));
    node->result_count = COUNT_OF(both);
    return &node->results[1];
}

static void follow(void *context, const Value **use) {
    const Following *following = context;
    const Result *source = (*use)->source;
    const Node *node = source->node;
    if (node && node_is_primitive(node, following->primitive) && source != node->results &&
        source != node->results + node->result_count - 1)
        *use = value_with_source(following->graph, *use, node->results);
}

void graph_follow_first_results(Graph *graph, Primitive primitive) {
    graph_each_use(graph, follow, &(Following){graph, primitive});
}
