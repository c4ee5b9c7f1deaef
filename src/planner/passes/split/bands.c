#include "planner/passes/split/choose.h"

#include "ir/graph/value.h"
#include "ir/graph/walk.h"

#include <math.h>

// The replicated matrices together may take this share of a device's memory.
#define REPLICATED_SHARE 0.125
// Each band reads all of the replicated matrix, which may take this share of the time of its
// arithmetic.
#define READING_SHARE 0.5

// An operand so much smaller than the result is cheap to bring, however it is cut.
enum { MINOR_RATIO = 8 };

typedef struct BandAnalysis {
    Splitter *splitter;
    Nodes products;
    Axes *unbanded; // by node: the axes along which it would not arrive in bands
} BandAnalysis;

static bool is_matrix_product(const Node *node) {
    return node_is_gemm(node) && node->results[0].shape->rank == 2;
}

// With the left factor replicated, the right one and the result are in bands of columns.
static int band_axis(int replicated) {
    return 1 - replicated;
}

// NULL if the factor is only a part of a result.
static SplitFacts *facts_of_factor(const Splitter *splitter, const Node *product, int side) {
    const Value *factor = product->operands.items[side];
    bool is_all = factor->source == factor->source->node->results &&
                  value_distinct_bytes(factor) == result_bytes(factor->source);
    return is_all ? facts_of(splitter, factor->source->node) : NULL;
}

static Axes unbanded_axes(const BandAnalysis *analysis, const Value *value) {
    const Result *source = value->source;
    Axes axes = 0;
    for (int axis = 0; source->node && axis < source->shape->rank; axis++)
        if (value->map[axis].axis != NO_AXIS &&
            axes_have(analysis->unbanded[source->node->id], axis))
            axes |= 1U << value->map[axis].axis;
    return axes;
}

// Counts the products whose other factor arrives in bands.
static void count_reuses(const BandAnalysis *analysis) {
    const Splitter *splitter = analysis->splitter;
    LIST_EACH(product, analysis->products)
        for (int side = 0; side < 2; side++)
            facts_of(splitter, (*product)->operands.items[side]->source->node)->reuses = 0;
    LIST_EACH(product, analysis->products) {
        const Value *const *factors = (*product)->operands.items;
        for (int side = 0; side < 2 && factors[0]->source != factors[1]->source; side++) {
            SplitFacts *facts = facts_of_factor(splitter, *product, side);
            if (facts && !axes_have(unbanded_axes(analysis, factors[1 - side]), band_axis(side)))
                facts->reuses += facts_of(splitter, *product)->runs / facts->runs;
        }
    }
}

static Axes find_unbanded(const BandAnalysis *analysis, const Node *node) {
    if (node->kind == NODE_INPUT)
        return 0;
    if (node_is_carried(node))
        return unbanded_axes(analysis, carry_next(node->kind == NODE_CARRY ? node : node->partner));
    bool is_product = is_matrix_product(node);
    int replicated = is_product ? bands_replicated_factor(analysis->splitter, node) : NO_FACTOR;
    if (replicated == NO_FACTOR && !node_is_map(node))
        return ~0U;
    Axes axes = is_product ? ~(1U << band_axis(replicated)) : 0;
    for (int i = is_product ? 2 : 0; i < node->operands.count; i++)
        if (MINOR_RATIO * value_distinct_bytes(node->operands.items[i]) >
            result_bytes(node->results))
            axes |= unbanded_axes(analysis, node->operands.items[i]);
    return axes;
}

static void reserve_memory(Splitter *splitter) {
    double room = REPLICATED_SHARE * (double)splitter->machine->memory_bytes;
    LIST_EACH(node, splitter->graph->nodes) {
        SplitFacts *facts = facts_of(splitter, *node);
        if (facts->reuses > 1 && result_bytes((*node)->results) <= room)
            room -= result_bytes((*node)->results);
        else
            facts->reuses = 0;
    }
}

void bands_analyse(Splitter *splitter) {
    // When memory is short, a replica could be evicted.
    if (splitter->machine->device_count == 1 || isfinite(splitter->block_bytes))
        return;
    const Graph *graph = splitter->graph;
    BandAnalysis analysis = {splitter,
                             .unbanded = ARENA_NEW(splitter->scratch, Axes, splitter->old_count)};
    LIST_EACH(node, graph->nodes)
        if (is_matrix_product(*node))
            LIST_PUSH(splitter->scratch, analysis.products, *node);
    if (analysis.products.count == 0)
        return;
    // First as if no chain were broken. A carry learns of its next value in a second walk.
    count_reuses(&analysis);
    reserve_memory(splitter);
    for (int walks = graph->bodies.count > 0 ? 2 : 1; walks > 0; walks--)
        NODES_EACH(node, graph->nodes)
            analysis.unbanded[(*node)->id] = find_unbanded(&analysis, *node);
    count_reuses(&analysis);
    reserve_memory(splitter);
}

// The alternative is a grid of devices with fewer bands, in which the devices of a band exchange
// the other factor, or partial sums, at every step.
static bool is_worth_replicating(const Splitter *splitter, const Node *product, int side) {
    const Machine *machine = splitter->machine;
    const SplitFacts *facts = facts_of_factor(splitter, product, side);
    if (!facts || facts->reuses <= 1)
        return false;
    int devices = machine->device_count;
    double replicated = value_distinct_bytes(product->operands.items[side]);
    double exchanged = fmin(value_distinct_bytes(product->operands.items[1 - side]),
                            result_bytes(product->results));
    return replicated * devices / smallest_factor(devices) <= facts->reuses * exchanged &&
           replicated / machine->bytes_per_second <=
               READING_SHARE * facts_of(splitter, product)->seconds / devices;
}

int bands_replicated_factor(const Splitter *splitter, const Node *product) {
    for (int side = 1; side >= 0 && is_matrix_product(product); side--)
        if (is_worth_replicating(splitter, product, side))
            return side;
    return NO_FACTOR;
}
