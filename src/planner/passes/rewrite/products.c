// Builds each formula anew, and keeps the new nodes if they cost less than the written ones.
#include "planner/passes/rewrite/formula.h"

static const struct {
    const char *rule, *description;
} changes[CHANGE_COUNT] = {
    [CHANGE_SUM] = {"sum", "summed a factor instead of the product"},
    [CHANGE_SOLVE] = {"solve", "solved instead of inverting"},
    [CHANGE_GRAM] = {"gram", "computed one triangle of a symmetric product"},
    [CHANGE_DISTRIBUTE] = {"distribute", "distributed a product over a sum"},
    [CHANGE_FACTOR] = {"factor", "took a common factor out of a sum"},
    [CHANGE_DIAGONAL] = {"diagonal", "scaled instead of multiplying by a diagonal"},
    [CHANGE_TRIANGLE] = {"triangle", "skipped the zeros of a triangle"},
    [CHANGE_ORDER] = {"order", "reordered a chain of products"},
    [CHANGE_SHARE] = {"share", "reused a product"},
    [CHANGE_FOLD] = {"fold", "folded a scaling or a sum into the BLAS call"},
};

static void note_changes(Algebra *algebra, Cost saved) {
    unsigned made = algebra->formula->changes ? algebra->formula->changes : 1U << CHANGE_ORDER;
    Label text = {0};
    for (Change change = 0; change < CHANGE_COUNT; change++)
        if (made >> change & 1U)
            label_append(&text, "%s%s", text.chars[0] ? ", " : "", changes[change].description);
    rewriter_note(algebra->rewriter, changes[__builtin_ctz(made)].rule,
                  arena_format(algebra->graph->arena, "%s", text.chars), saved);
}

// The cost of the formula's last node that falls on its users.
static Cost cost_of_storing(Algebra *algebra, const Node *last) {
    Rewriter *rewriter = algebra->rewriter;
    const Result *result = &last->results[0];
    if ((last->kind != NODE_SCALAR && last->kind != NODE_GATHER) ||
        !rewriter_facts(rewriter, algebra->formula->root)->is_stored)
        return (Cost){0};
    double elements = (double)shape_count(result->shape);
    return (Cost){0, elements * (double)dtype_size(result->dtype),
                  cost_runs(rewriter, last->varies, last->level) *
                      cost_task(rewriter, PRIMITIVE_PROGRAM, result->dtype, 0, elements)};
}

static Cost cost_as_written(Algebra *algebra) {
    Cost cost = cost_of_storing(algebra, algebra->formula->root);
    LIST_EACH(node, algebra->formula->inlined) {
        FormulaNode *place = &algebra->nodes[(*node)->id];
        if (!place->is_counted)
            cost = cost_add(cost, place->role == ROLE_INVERSE
                                      ? cost_of_inverse(algebra->rewriter, (*node)->results)
                                      : cost_of_node(algebra->rewriter, *node));
        place->is_counted = true;
    }
    return cost;
}

// A gain that is lost in the estimate's noise is not worth moving work from one step to another.
static bool pays(const Algebra *algebra, Cost cost, Cost saved) {
    double noise = saved.flops > cost.flops / 16 ? 0 : algebra->rewriter->machine->task_seconds / 4;
    return saved.seconds > noise + 1e-9 * cost.seconds;
}

static void keep_as_written(Algebra *algebra) {
    FormulaRegion *rejected = algebra->formula;
    algebra->formula = ARENA_MAKE(algebra->rewriter->scratch, FormulaRegion, rejected->root);
    rejected->is_rejected = true;
    LIST_EACH(entry, rejected->inlined) {
        Node *node = *entry;
        if (node_is_product(node))
            ordering_remember(algebra, node->operands.items[0], node->operands.items[1],
                              graph_result(algebra->graph, node->results, false));
    }
}

// NULL if the formula has no product.
static Sum *read_formula(Algebra *algebra, const Value *whole) {
    algebra->formula = ARENA_MAKE(algebra->rewriter->scratch, FormulaRegion, whole->source->node,
                                  value_dtype(whole));
    Sum *sum = whole->shape->rank >= 2 ? formula_read(algebra, whole) : NULL;
    if (LIST_ANY(node, algebra->formula->inlined, algebra->nodes[(*node)->id].role == ROLE_PRODUCT))
        return sum;
    return NULL;
}

static void replace_root(Algebra *algebra, Node *root, const Value *whole, const Value *value) {
    Graph *graph = algebra->graph;
    Node *last = value->source->node;
    value = value_broadcast(graph, value, whole->shape);
    if (whole->shape->rank > root->results[0].shape->rank)
        value = value_select(graph, value, value->shape->rank - 1, 0);
    if (last->id < algebra->node_count)
        algebra->nodes[last->id].is_inlined = false;
    last->stands_alone |= root->stands_alone;
    structure_learn(algebra->rewriter, value,
                    structure_of(algebra->rewriter, graph_result(graph, root->results, false)));
    rewriter_replace(algebra->rewriter, root->results, value);
}

static void rewrite_formula(void *context, Node *root) {
    Algebra *algebra = context;
    Graph *graph = algebra->graph;
    const FormulaNode *place = &algebra->nodes[root->id];
    const RewriteFacts *facts = rewriter_facts(algebra->rewriter, root);
    if (!place->has_product || place->is_inlined || place->role == ROLE_INVERSE)
        return;
    int first_built = graph->nodes.count;
    int body_count = graph->bodies.count;
    const Value *whole = graph_result(graph, root->results, false);
    Sum *sum = read_formula(algebra, whole);
    // The last axis may hold vectors, which were columns in their products.
    if (!sum) {
        whole = value_append_axes(graph, whole, 1);
        sum = read_formula(algebra, whole);
    }
    if (!sum)
        return;
    int first_id = graph->nodes_made;
    const Value *value = matrix_unbroadcast(graph, emit_sum(algebra, sum, facts->is_stored, 0));
    const Node *last = value->source->node;
    bool is_new = last->id >= first_id && last->kind != NODE_CONSTANT;
    Cost cost = cost_subtract(cost_of_nodes_from(algebra->rewriter, first_built),
                              algebra->formula->fallbacks);
    cost = is_new ? cost_add(cost, cost_of_storing(algebra, last)) : cost;
    Cost saved = cost_subtract(cost_as_written(algebra), cost);
    // A pinned step needs a task of its own, and so does the subject of a check.
    bool fits = is_new || !(node_is_fixed(root) || facts->is_subject);
    if (!fits || !(pays(algebra, cost, saved) || algebra->formula->is_mandatory)) {
        graph->nodes.count = first_built;
        graph->bodies.count = body_count;
        keep_as_written(algebra);
        return;
    }
    replace_root(algebra, root, whole, value);
    note_changes(algebra, saved);
}

void rewrite_products(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    Algebra algebra = {rewriter, graph,
                       .products = lookup_make(rewriter->scratch, 2 * graph->nodes.count)};
    regions_choose(&algebra);
    rewriter_sweep(rewriter, rewrite_formula, &algebra);
}
