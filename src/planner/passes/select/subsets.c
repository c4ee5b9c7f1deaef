// Finds how much of each eigh and svd the job uses. Slices are followed back through elementwise
// work, such as that of on_fail=nan, and through the triangular solve that ends a pencil's eigh.
#include "ir/graph/walk.h"
#include "planner/algorithms/spectra/partial.h"
#include "planner/passes/select/select.h"

// The pairs of one decomposition that are used.
typedef struct Subset {
    const Node *decomposition;
    int64_t first, end;
    int64_t long_end; // the same for the longer of an SVD's two sets of vectors alone
    enum { NARROWS_NOTHING, NARROWS_ALL, NARROWS_LONG_VECTORS } narrows;
} Subset;

// A node whose results have an axis that runs over the pairs.
typedef struct Derived {
    Subset *subset;
    int axis;     // of its first result
    bool is_long; // it comes from the longer singular vectors
} Derived;

typedef struct SubsetSearch {
    Selector *selector;
    Derived *derived; // by node
} SubsetSearch;

// Even as written, part of a sparse matrix's spectrum need not make it dense.
static bool is_decomposition(const Selector *selector, const Node *node) {
    return (node_is_primitive(node, PRIMITIVE_EIGH) || node_is_primitive(node, PRIMITIVE_SVD)) &&
           node->operands.items[0]->shape->rank == 2 &&
           (!selector->conditions.as_written || node->call->settings.entries > 0);
}

static int64_t pair_count(const Subset *subset) {
    return subset->decomposition->results[SPECTRUM_VALUES].shape->sizes[0];
}

// NO_AXIS for a result that has no such axis.
static int pair_axis(const SubsetSearch *search, const Result *result) {
    const Derived *derived = &search->derived[result->node->id];
    if (!derived->subset)
        return NO_AXIS;
    if (result->node != derived->subset->decomposition)
        return derived->axis;
    ptrdiff_t index = result - result->node->results;
    return index == SPECTRUM_FAULTS ? NO_AXIS : index == SPECTRUM_VECTORS;
}

static int long_vectors(const Node *svd) {
    return shape_is_wide(svd->operands.items[0]->shape) ? SVD_VH : SVD_U;
}

static bool is_long(const SubsetSearch *search, const Result *result) {
    const Node *node = result->node;
    return node_is_primitive(node, PRIMITIVE_SVD) ? result - node->results == long_vectors(node)
                                                  : search->derived[node->id].is_long;
}

static void note_use(void *context, const Value **use) {
    const SubsetSearch *search = context;
    int axis = pair_axis(search, (*use)->source);
    if (axis == NO_AXIS)
        return;
    Subset *subset = search->derived[(*use)->source->node->id].subset;
    Box box = value_is_empty(*use) ? (Box){0} : value_box(*use);
    int64_t end = value_is_empty(*use)
                      ? pair_count(subset)
                      : box.corner[axis] + (box.shape.sizes[axis] - 1) * box.step[axis] + 1;
    subset->first = smaller(subset->first, box.corner[axis]);
    subset->end = larger(subset->end, end);
    if (is_long(search, (*use)->source))
        subset->long_end = larger(subset->long_end, end);
}

// Whether each pair of the node's result needs only the same pair of that operand.
static bool passes_through(const Node *node, int operand, int axis) {
    if (node->results[0].meaning || node_is_fixed(node))
        return false;
    return node->kind == NODE_SCALAR ||
           (node_is_primitive(node, PRIMITIVE_TRSM) && operand == 1 && axis == 1 &&
            node->results[0].shape->rank == 2 && !node->call->settings.right && !node->call->solve);
}

static void note_operand(SubsetSearch *search, const Node *node, int index) {
    const Value **use = &node->operands.items[index];
    int axis = pair_axis(search, (*use)->source);
    if (axis == NO_AXIS)
        return;
    Subset *subset = search->derived[(*use)->source->node->id].subset;
    Derived *own = &search->derived[node->id];
    AxisSource from = (*use)->map[axis];
    bool runs_over_all = from.axis != NO_AXIS && from.start == 0 && from.step == 1 &&
                         (*use)->shape->sizes[from.axis] == pair_count(subset);
    // A swept param may choose the part, and then the whole serves every point.
    if (node_own_level(node) > subset->decomposition->level)
        *subset = (Subset){subset->decomposition, 0, pair_count(subset), pair_count(subset)};
    else if (runs_over_all && passes_through(node, index, from.axis) &&
             (!own->subset || (own->subset == subset && own->axis == from.axis)))
        *own = (Derived){subset, from.axis, own->is_long || is_long(search, (*use)->source)};
    else
        note_use(search, use);
}

// The call for the used pairs and all those between them and the nearer end of the spectrum, to
// which the subset is extended.
static PrimitiveCall partial_call(Subset *subset) {
    PrimitiveCall call = selector_call_of(subset->decomposition);
    bool is_svd = call.primitive == PRIMITIVE_SVD;
    call.primitive = is_svd ? PRIMITIVE_SVDS : PRIMITIVE_EIGSH;
    call.settings.upper = !is_svd && pair_count(subset) - subset->first < subset->end;
    subset->first = call.settings.upper ? subset->first : 0;
    subset->end = call.settings.upper ? pair_count(subset) : subset->end;
    for (int i = 0; i < call.result_count; i++)
        if (i != SPECTRUM_FAULTS)
            call.specs[i].shape.sizes[i == SPECTRUM_VECTORS] = subset->end - subset->first;
    return call;
}

// The result's users see `part` where it lies in the whole, and look nowhere else.
static void replace_by_part(const SubsetSearch *search, const Result *result, const Value *part) {
    Rewriter *rewriter = &search->selector->rewriter;
    int axis = pair_axis(search, result);
    AxisSource map[SHAPE_MAX_RANK];
    for (int i = 0; i < SHAPE_MAX_RANK; i++)
        map[i] = value_identity_map[i];
    if (axis != NO_AXIS)
        map[axis].start = -search->derived[result->node->id].subset->first;
    rewriter_replace(rewriter, result, value_remap(rewriter->graph, part, result->shape, map));
}

// False if the whole is best.
static bool choose_call(Subset *subset, const Conditions *conditions, PrimitiveCall *call) {
    PrimitiveCall whole = selector_call_of(subset->decomposition);
    Operation operation = operation_of_call(&whole);
    bool has_qr = whole.primitive == PRIMITIVE_SVD &&
                  projection_pays(&operation, subset->long_end, conditions);
    bool projects = has_qr && subset->long_end > 0;
    // The iteration would read a streamed matrix many times, but it needs no SVD of R.
    double r_bytes = (double)pair_count(subset) * (double)pair_count(subset) *
                     (double)dtype_size(operation.dtype);
    if (!has_qr || r_bytes > (double)conditions->block_bytes || whole.settings.entries > 0) {
        *call = partial_call(subset);
        operation = operation_of_call(call);
        subset->narrows =
            partial_spectrum_pays(&operation, conditions) ? NARROWS_ALL : NARROWS_NOTHING;
    }
    if (subset->narrows || !projects)
        return subset->narrows;
    *subset = (Subset){subset->decomposition, 0, subset->long_end, .narrows = NARROWS_LONG_VECTORS};
    int index = long_vectors(subset->decomposition);
    *call = whole;
    call->primitive = PRIMITIVE_SVDS;
    call->specs[index].shape.sizes[index == SVD_U] = subset->end;
    return true;
}

static void narrow_decomposition(const SubsetSearch *search, const Node *node, Subset *subset) {
    Graph *graph = search->selector->rewriter.graph;
    PrimitiveCall call;
    if (subset->first >= subset->end || !choose_call(subset, &search->selector->conditions, &call))
        return;
    Node *partial = build_primitive(graph, &call)->source->node;
    partial->stands_alone = node->stands_alone;
    partial->call->written_in = node->call->written_in;
    partial->call->written_level = node->call->written_level;
    for (int i = 0; i < node->result_count; i++)
        replace_by_part(search, &node->results[i], call.results[i]);
}

static void narrow_derived(const SubsetSearch *search, const Node *node, Derived derived) {
    Graph *graph = search->selector->rewriter.graph;
    int64_t count = derived.subset->end - derived.subset->first;
    Node *narrow = graph_copy_node(graph, node);
    for (int i = 0; i < node->operands.count; i++) {
        const Value *operand = node->operands.items[i];
        if (node->kind == NODE_SCALAR || i == 1)
            operand = value_slice(graph, operand, derived.axis, derived.subset->first, count);
        graph_add_operand(graph, narrow, operand);
    }
    Shape shape = *node->results[0].shape;
    shape.sizes[derived.axis] = count;
    narrow->results[0].shape = graph_shape(graph, &shape);
    LIST_PUSH(graph->arena, graph->nodes, narrow);
    replace_by_part(search, node->results, node_value(graph, narrow));
}

static void narrow(void *context, Node *node) {
    const SubsetSearch *search = context;
    Derived derived = search->derived[node->id];
    if (derived.subset && derived.subset->decomposition == node)
        narrow_decomposition(search, node, derived.subset);
    else if (derived.subset && (derived.subset->narrows == NARROWS_ALL ||
                                (derived.subset->narrows && derived.is_long)))
        narrow_derived(search, node, derived);
}

void select_subsets(Selector *selector) {
    Rewriter *rewriter = &selector->rewriter;
    Graph *graph = rewriter->graph;
    bool has_any = false;
    NODES_EACH(node, graph->nodes)
        has_any |= is_decomposition(selector, *node);
    if (!has_any)
        return;
    SubsetSearch search = {selector, ARENA_NEW(rewriter->scratch, Derived, graph->nodes_made)};
    NODES_EACH(node, graph->nodes) {
        for (int i = 0; i < (*node)->operands.count; i++)
            note_operand(&search, *node, i);
        LIST_EACH(earlier, (*node)->origin->after)
            note_use(&search, earlier);
        if (is_decomposition(selector, *node))
            search.derived[(*node)->id].subset =
                ARENA_MAKE(rewriter->scratch, Subset, *node, .first = INT64_MAX);
    }
    graph_each_root(graph, note_use, &search);
    rewriter_sweep(rewriter, narrow, &search);
    pass_prune(rewriter->planning);
}
