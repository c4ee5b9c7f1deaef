// Sums along the rows or columns of a product, taken of its outer factor before it is multiplied.
#include "planner/passes/rewrite/rewriter.h"

enum { MAX_DEPTH = 8 }; // of the products that are opened; the chain's ordering does the rest

// Whether it is a product that only its one user needs, and if so with which trans that sees it.
static bool can_open(Rewriter *rewriter, const Value *value, Trans *trans) {
    const Node *node = value->source->node;
    if (!node_is_product(node) || node_is_fixed(node) || value->source->bracketed)
        return false;
    const RewriteFacts *facts = rewriter_facts(rewriter, node);
    return facts->uses == 1 && !facts->is_subject && trans_of(value, trans);
}

// The two factors of a product that can be opened, as its user sees them.
static void open_product(Graph *graph, const Value *product, Trans trans, const Value **factors) {
    const Node *node = product->source->node;
    bool swaps = trans & TRANS_TRANSPOSE;
    graph_use_level(graph, node_own_level(node));
    for (int i = 0; i < 2; i++)
        factors[i] =
            trans_apply(graph, matrix_unbroadcast(graph, node->operands.items[i ^ swaps]), trans);
}

static bool is_inverse(const Value *matrix) {
    return meaning_of(matrix->source, MEANING_INVERSE);
}

// matrix @ column, where the column is in double precision, and so is the result. The written sum
// averages out the roundings of its terms, which one product in single precision would not.
static const Value *times_column(Rewriter *rewriter, const Value *matrix, const Value *column,
                                 int depth) {
    Graph *graph = rewriter->graph;
    Trans trans = TRANS_NONE;
    bool opens = can_open(rewriter, matrix, &trans);
    if (is_inverse(matrix) || (opens && depth >= MAX_DEPTH)) {
        column = build_cast(graph, column, (Type){value_dtype(matrix), false});
        return build_widened(graph, build_matmul(graph, matrix, column));
    }
    if (opens) {
        const Value *factors[2];
        open_product(graph, matrix, trans, factors);
        column = times_column(rewriter, factors[1], column, depth + 1);
        return times_column(rewriter, factors[0], column, depth + 1);
    }
    const Value *terms = build_multiply(graph, matrix, value_transpose(graph, column));
    Axes last = 1U << (terms->shape->rank - 1);
    return value_add_axes(graph, build_reduce(graph, REDUCTION_SUM, terms, last), last);
}

// The sums of the rows as a column in double precision. They are over `*divisor`, which this
// multiplies, so that they are no larger than the elements.
static const Value *row_sums(Rewriter *rewriter, const Value *matrix, double *divisor, int depth) {
    Graph *graph = rewriter->graph;
    Trans trans = TRANS_NONE;
    bool opens = can_open(rewriter, matrix, &trans);
    if (opens && depth < MAX_DEPTH && dtype_is_single(value_dtype(matrix))) {
        const Value *factors[2];
        open_product(graph, matrix, trans, factors);
        return times_column(rewriter, factors[0],
                            row_sums(rewriter, factors[1], divisor, depth + 1), depth + 1);
    }
    Axes last = 1U << (matrix->shape->rank - 1);
    double own = reduction_divisor(REDUCTION_SCALED_SUM, matrix->shape, last);
    *divisor *= own;
    if (!is_inverse(matrix) && (!opens || dtype_is_single(value_dtype(matrix))))
        return value_add_axes(
            graph, build_reduce(graph, REDUCTION_SCALED_SUM, build_widened(graph, matrix), last),
            last);
    // A reduction would need the explicit inverse, and a solve does not. A product in double
    // precision is left to the ordering of chains, which guards it against cancellation.
    Shape shape = shape_matrix(shape_columns(matrix->shape), 1);
    const Value *weights =
        build_full(graph, &shape, (Type){value_dtype(matrix), false}, scalar_real(1 / own));
    return build_widened(graph, build_matmul(graph, matrix, weights));
}

// For each matrix one column, or one row if only the columns are summed; see row_sums.
static const Value *sum_first(Rewriter *rewriter, const Value *product, Axes axes,
                              double *divisor) {
    Graph *graph = rewriter->graph;
    if (axes_have(axes, product->shape->rank - 1))
        return row_sums(rewriter, product, divisor, 0);
    return value_transpose(graph, row_sums(rewriter, value_transpose(graph, product), divisor, 0));
}

// A mean widens its terms first.
static const Value *before_widening(Rewriter *rewriter, const Value *terms) {
    const Node *node = terms->source->node;
    bool widens = node->kind == NODE_SCALAR && node->op == SCALAR_CAST && !node_is_fixed(node) &&
                  value_dtype(terms) == dtype_of_kind(value_kind(node->operands.items[0]));
    return widens && value_is_identity(terms) && !terms->conjugated &&
                   facts_of(rewriter, terms)->uses == 1
               ? node->operands.items[0]
               : terms;
}

static void move_sum(void *context, Node *node) {
    Rewriter *rewriter = context;
    Graph *graph = rewriter->graph;
    if (node->kind != NODE_REDUCE || node_is_fixed(node) ||
        (node->reduction != REDUCTION_SUM && node->reduction != REDUCTION_SCALED_SUM))
        return;
    const Value *product = before_widening(rewriter, node->operands.items[0]);
    const Shape *shape = product->shape;
    Trans trans = TRANS_NONE;
    // A product that is a vector costs no more than the sum of its factor would.
    if (!can_open(rewriter, product, &trans) || shape_rows(shape) == 1 ||
        shape_columns(shape) == 1 || !(node->reduced >> (shape->rank - 2)))
        return;
    int first_built = graph->nodes.count;
    double factor = 1 / reduction_divisor(node->reduction, shape, node->reduced);
    const Value *sums = sum_first(rewriter, product, node->reduced, &factor);
    if (factor != 1)
        sums = build_multiply(graph, sums, build_real(graph, factor));
    Shape batch = shape_leading(shape, 2);
    sums = build_reduce(graph, REDUCTION_SUM, value_broadcast_batch(graph, sums, &batch),
                        node->reduced);
    rewriter_replace(rewriter, node->results,
                     build_cast(graph, sums, (Type){node->results[0].dtype, false}));
    // A product that is still there is for the ordering of chains to save.
    Cost written = cost_of_node(rewriter, node);
    if (dtype_is_single(value_dtype(product)))
        written = cost_add(written, cost_of_node(rewriter, product->source->node));
    rewriter_note(rewriter, "sum", "summed a factor instead of the product",
                  cost_subtract(written, cost_of_nodes_from(rewriter, first_built)));
}

void rewrite_sums(Rewriter *rewriter) {
    rewriter_sweep(rewriter, move_sum, rewriter);
}
