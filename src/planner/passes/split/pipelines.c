
#include "ir/graph/value.h"
#include "planner/passes/split/choose.h"

#include <math.h>

// Smaller or thinner bands would leave multiprocessors idle. They are whole rows of the dataset,
// since a file takes scattered pieces more slowly.
enum { MOST_BANDS = 8, LEAST_BAND_ROWS = 512 };
#define LEAST_BAND_BYTES (64 * MIB)
#define LEAST_BAND_SECONDS 0.002

static int bands_allowed(const Value *value) {
    if (value->shape->rank != 2 || !value->source->node)
        return 1;
    return (int)fmin(value_distinct_bytes(value) / LEAST_BAND_BYTES,
                     (double)smaller(shape_rows(value->shape) / LEAST_BAND_ROWS, MOST_BANDS));
}

bool pipelines_are_possible(const Graph *graph) {
    return LIST_ANY(output, graph->outputs, bands_allowed(output->value) > 1);
}

// A second user might need it in one piece, which would take a copy.
static bool is_own(const Splitter *splitter, const Value *value) {
    const Node *node = value->source->node;
    return node && !node->body && facts_of(splitter, node)->uses == 1 &&
           value_distinct_bytes(value) == result_bytes(value->source);
}

// Of the product that the value is, or of those that it is an elementwise function of.
static double product_seconds(const Splitter *splitter, const Value *value) {
    if (!is_own(splitter, value))
        return 0;
    const Node *node = value->source->node;
    if (!node_is_map(node))
        return node_is_gemm(node) ? facts_of(splitter, node)->seconds : 0;
    double seconds = 0;
    LIST_EACH(operand, node->operands)
        if (is_own(splitter, *operand) && node_is_gemm((*operand)->source->node) &&
            2 * value_distinct_bytes(*operand) >= value_distinct_bytes(value))
            seconds += facts_of(splitter, (*operand)->source->node)->seconds;
    return seconds;
}

bool pipelines_add_preferences(Splitter *splitter) {
    bool any = false;
    LIST_EACH(output, splitter->graph->outputs) {
        const Value *value = output->value;
        int bands = bands_allowed(value);
        if (bands > 1)
            bands = (int)fmin(bands, product_seconds(splitter, value) / LEAST_BAND_SECONDS);
        if (bands < 2)
            continue;
        Grid grid = grid_whole(splitter->scratch, value->shape);
        grid.axes[0] = cuts_refine(splitter->scratch, &grid.axes[0], bands);
        preferences_record(
            splitter, value,
            (ShardingPreference){.grid = grid, .is_mandatory = true, .seconds = INFINITY});
        any = true;
    }
    return any;
}

static bool is_read(const Node *node) {
    return node->kind == NODE_INPUT || (node_is_map(node) && node->operands.count == 1 &&
                                        dtype_is_narrow(value_dtype(node->operands.items[0])));
}

bool pipelines_reach(const Splitter *splitter, const Value *operand) {
    const Node *source = operand->source->node;
    const Node *user = splitter->node;
    // A product's third operand is what it adds to.
    bool is_elementwise =
        node_is_map(user) || (user->operands.count > 2 && operand == user->operands.items[2]);
    return is_own(splitter, operand) &&
           (is_read(source) || (is_elementwise && node_is_gemm(source)));
}
