// Sums along the rows or columns of a product, taken of its outer factor before it is multiplied.
#include "planner/rewrite/rewriter.h"

enum { MAX_DEPTH = 8 }; // of the products that are opened; the chain's ordering does the rest

typedef struct Summer {
    Rewriter *rewriter;
    int node_count;
    bool *holds_product; // by node: it is a product or an inverse, or elementwise work on one
} Summer;

static bool holds_product(const Summer *summer, const Value *value) {
    int id = value->source->node->id;
    return id >= summer->node_count || summer->holds_product[id];
}

// Whether it is a product that only its one user needs, and if so how that sees it turned.
static bool can_open(Rewriter *rewriter, const Value *value, Turn *turn) {
    const Node *node = value->source->node;
    if (!node_is_product(node) || node_is_fixed(node) || value->source->bracketed)
        return false;
    const Facts *facts = rewriter_facts(rewriter, node);
    return facts->uses == 1 && !facts->is_subject && turn_of(value, turn);
}

// One row, one column, or with both a single element, for each matrix.
static const Value *sum_first(const Summer *summer, const Value *matrix, bool over_rows,
                              bool over_columns, int depth) {
    Graph *graph = summer->rewriter->graph;
    Turn turn = TURN_NONE;
    if (!over_rows && !over_columns)
        return matrix;
    if (depth < MAX_DEPTH && can_open(summer->rewriter, matrix, &turn)) {
        const Node *node = matrix->source->node;
        bool swaps = turn & TURN_TRANSPOSE;
        const Value *left = matrix_unbroadcast(graph, node->operands.items[swaps]);
        const Value *right = matrix_unbroadcast(graph, node->operands.items[!swaps]);
        graph_use_level(graph, node_own_level(node));
        left = sum_first(summer, turn_apply(graph, left, turn), over_rows, false, depth + 1);
        right = sum_first(summer, turn_apply(graph, right, turn), false, over_columns, depth + 1);
        return ops_multiply_matrices(graph, left, right);
    }
    if (!holds_product(summer, matrix)) {
        Axes axis = 1U << (matrix->shape->rank - (over_rows ? 2 : 1));
        return value_add_axes(graph, build_reduce(graph, REDUCTION_SUM, matrix, axis), axis);
    }
    // A reduction would have it formed, which a product with ones need not.
    Shape shape = over_rows ? shape_matrix(1, shape_rows(matrix->shape))
                            : shape_matrix(shape_columns(matrix->shape), 1);
    const Value *ones =
        build_full(graph, &shape, (Type){value_dtype(matrix), false}, scalar_integer(1));
    return over_rows ? ops_multiply_matrices(graph, ones, matrix)
                     : ops_multiply_matrices(graph, matrix, ones);
}

static void move_sum(void *context, Node *node) {
    Summer *summer = context;
    Rewriter *rewriter = summer->rewriter;
    Graph *graph = rewriter->graph;
    bool *holds = &summer->holds_product[node->id];
    *holds = node_is_product(node) || meaning_of(node->results, MEANING_INVERSE);
    for (int i = 0; node->kind == NODE_SCALAR && i < node->operands.count; i++)
        *holds |= holds_product(summer, node->operands.items[i]);
    if (node->kind != NODE_REDUCE || node->reduction != REDUCTION_SUM || node_is_fixed(node))
        return;
    const Value *product = node->operands.items[0];
    const Shape *shape = product->shape;
    Turn turn = TURN_NONE;
    // A product that is a vector costs no more than the sum of its factor would.
    if (!can_open(rewriter, product, &turn) || shape_rows(shape) == 1 ||
        shape_columns(shape) == 1 || !(node->reduced >> (shape->rank - 2)))
        return;
    int first_built = graph->nodes.count;
    const Value *sums = sum_first(summer, product, axes_have(node->reduced, shape->rank - 2),
                                  axes_have(node->reduced, shape->rank - 1), 0);
    Shape batch = shape_leading(shape, 2);
    sums = value_broadcast_batch(graph, sums, &batch);
    rewriter_replace(rewriter, node->results,
                     build_reduce(graph, REDUCTION_SUM, sums, node->reduced));
    Cost written =
        cost_add(cost_of_node(rewriter, node), cost_of_node(rewriter, product->source->node));
    rewriter_note(rewriter, "sum", "summed a factor instead of the product",
                  cost_subtract(written, cost_of_nodes_from(rewriter, first_built)));
}

void rewrite_sums(Rewriter *rewriter) {
    Graph *graph = rewriter->graph;
    Summer summer = {rewriter, graph->nodes_made,
                     ARENA_NEW(rewriter->scratch, bool, (size_t)graph->nodes_made)};
    rewriter_sweep(rewriter, move_sum, &summer);
}
