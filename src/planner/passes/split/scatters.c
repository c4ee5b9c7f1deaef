// A scatter needs several words of workspace for each target. So a streamed job takes many targets
// a slice at a time, in their order, by a chain of scatters that each update the one before.
#include "ir/graph/value.h"
#include "ir/graph/walk.h"
#include "planner/passes/split/blocks.h"
#include "planner/passes/split/methods.h"

// Of a block. The largest workspace is then under four blocks.
enum { BYTES_PER_TARGET = 16 };

typedef struct ScatterChain {
    Splitter *splitter;
    const Node *model;
    int64_t most_targets;
    const Value *updated; // the base, after the slices so far
} ScatterChain;

static const Value *in_type(const ScatterChain *chain, const Value *value, DType dtype) {
    if (value_dtype(value) == dtype)
        return value;
    return nodes_add_cast(chain->splitter, site_after(chain->model),
                          nodes_plain(chain->splitter, value, node_device(chain->model)), dtype);
}

static void add_link(ScatterChain *chain, const Value *targets, const Value *values) {
    Splitter *splitter = chain->splitter;
    DType dtype = value_dtype(chain->updated);
    values = in_type(chain, values, dtype);
    Node *link = nodes_add_like(splitter, chain->model, chain->model->device);
    link->results[0].dtype = dtype;
    nodes_add_operand(splitter, link, chain->updated);
    nodes_add_operand(splitter, link, targets);
    nodes_add_operand(splitter, link, values);
    chain->updated = node_value(splitter->graph, link);
}

// The axes of the targets before `axis` have length 1.
static void add_slices(ScatterChain *chain, const Value *targets, const Value *values, int axis) {
    Graph *graph = chain->splitter->graph;
    int64_t count = shape_count(targets->shape);
    if (count <= chain->most_targets) {
        add_link(chain, targets, values);
        return;
    }
    bool is_one_row = values->shape->rank < chain->updated->shape->rank;
    int64_t size = targets->shape->sizes[axis];
    int64_t step = larger(chain->most_targets / (count / size), 1);
    for (int64_t first = 0; first < size; first += step) {
        int64_t length = smaller(step, size - first);
        add_slices(chain, value_slice(graph, targets, axis, first, length),
                   is_one_row ? values : value_slice(graph, values, axis, first, length), axis + 1);
    }
}

// The node takes the place of the chain's last, since its users name it.
static void replace_by_chain(Splitter *splitter, Node *node, int64_t most_targets) {
    splitter->node = node;
    const Value *base = node->operands.items[SCATTER_BASE];
    ScatterChain chain = {splitter, node, most_targets, base};
    // Single precision is summed in double, if there is room for that.
    DType total = dtype_of_kind(value_kind(base));
    if (node->call->settings.reduction == REDUCTION_SUM && dtype_is_inexact(total) &&
        result_bytes(node->results) <= splitter->block_bytes)
        chain.updated = in_type(&chain, base, total);
    add_slices(&chain, node->operands.items[SCATTER_TARGETS], node->operands.items[SCATTER_VALUES],
               0);
    const Node *last = in_type(&chain, chain.updated, node->results[0].dtype)->source->node;
    node->primitive = last->primitive;
    node->call = last->call;
    node->operands = last->operands;
    splitter->graph->nodes.items[splitter->graph->nodes.count - 1] = node;
}

void scatters_slice_targets(Splitter *splitter) {
    Graph *graph = splitter->graph;
    int64_t most_targets = larger((int64_t)splitter->block_bytes / BYTES_PER_TARGET, 1);
    Nodes nodes = graph->nodes;
    graph->nodes = (Nodes){0};
    NODES_EACH(node, nodes) {
        int64_t count = node_is_primitive(*node, PRIMITIVE_SCATTER)
                            ? shape_count((*node)->operands.items[SCATTER_TARGETS]->shape)
                            : 0;
        if (count > most_targets && count / most_targets < SPLIT_MAX_PIECES &&
            graph->nodes_made < SPLIT_MAX_NODES)
            replace_by_chain(splitter, *node, most_targets);
        else
            LIST_PUSH(graph->arena, graph->nodes, *node);
    }
}
