// Keeps a product that is computed in another order as accurate as the written one. All orders have
// one error bound, but the written order may do far better than that: with a difference matrix D,
// D @ X removes an offset from X exactly, while D @ (X @ v) first rounds the offset into X @ v.
//
// That matters only if the result is much smaller than its terms. The guard tests for this, and the
// fallback computes the formula again: as written if that is affordable, or in doubled precision.
#include "planner/algorithms/fallback.h"
#include "planner/passes/rewrite/formula.h"

#include <complex.h>
#include <float.h>

enum {
    MOST_CANCELLATION = 8, // of the terms' size over the result's, which is 1 for random data
    DOUBLED_COST = 256,    // of a product in doubled precision, over that of a gemm
    MEMORY_SHARE = 16,     // the written order may keep a matrix of at most this part
};

// The size of the terms is the root of the sum of their squares. It is found as a product of
// magnitudes with a vector, in one sweep over the factors, whose weights are rows; NULL is all
// ones.
typedef struct Sweep {
    Graph *graph;
    bool from_the_left;
} Sweep;

static const Value *weighted(Graph *graph, const Value *magnitudes, const Value *weights) {
    return weights ? build_multiply(graph, magnitudes, weights) : magnitudes;
}

static const Value *larger_weights(Graph *graph, const Value *a, const Value *b) {
    return a ? build_maximum(graph, a, b) : b;
}

static const Value *sweep_matrix(Sweep sweep, const Value *matrix, const Value *weights) {
    Graph *graph = sweep.graph;
    matrix = sweep.from_the_left ? value_transpose(graph, matrix) : matrix;
    const Value *norms = build_reduce_last(graph, REDUCTION_NORM,
                                           weighted(graph, build_abs(graph, matrix), weights), 1);
    return value_transpose(graph, value_append_axes(graph, norms, 1));
}

static const Value *sweep_factor(Sweep sweep, const Factor *factor, const Value *weights) {
    Graph *graph = sweep.graph;
    if (factor->kind == FACTOR_DIAGONAL)
        return build_binary(graph, factor->divides ? SCALAR_DIVIDE : SCALAR_MULTIPLY,
                            weights ? weights : build_real(graph, 1),
                            build_abs(graph, value_transpose(graph, factor->value)));
    if (factor->kind != FACTOR_SUM)
        return sweep_matrix(sweep, factor->value, weights);
    const Value *largest = NULL;
    LIST_EACH(term, factor->sum->terms) {
        const Value *own = weights;
        for (int i = 0, last = term->factors.count - 1; i <= last; i++)
            own =
                sweep_factor(sweep, &term->factors.items[sweep.from_the_left ? i : last - i], own);
        own = build_multiply(graph, own, build_real(graph, cabs(term->coefficient)));
        largest = larger_weights(graph, largest, own);
    }
    return largest;
}

// From the end that changes less often, so that most of the sweep leaves a loop. Otherwise from
// where the product starts, so that a streamed factor is read once for both.
static bool sweeps_from_the_left(const Rewriter *rewriter, const Term *term) {
    const Factor *first = &term->factors.items[0];
    const Factor *last = &term->factors.items[term->factors.count - 1];
    double left = cost_runs(rewriter, first->varies, first->level);
    double right = cost_runs(rewriter, last->varies, last->level);
    return left != right ? left < right : shape_rows(&first->shape) < shape_columns(&last->shape);
}

// For each member. A subproduct counts as well as its terms, since they may all have one sign.
static const Value *size_of_terms(Algebra *algebra, const Reordering *reordering) {
    Graph *graph = algebra->graph;
    const Term *term = &reordering->term;
    Sweep sweep = {graph, sweeps_from_the_left(algebra->rewriter, term)};
    bool is_single = dtype_real_part(algebra->formula->dtype) == DTYPE_FLOAT32;
    int count = term->factors.count;
    // After so many factors.
    const Value **weights = ARENA_NEW(algebra->rewriter->scratch, const Value *, count + 1);
    for (int done = 1; done <= count; done++) {
        int index = sweep.from_the_left ? done - 1 : count - done;
        weights[done] = sweep_factor(sweep, &term->factors.items[index], weights[done - 1]);
        LIST_EACH(part, reordering->subproducts) {
            if ((sweep.from_the_left ? part->last : part->first) != index)
                continue;
            // Below the normal numbers, a rounding error no longer shrinks with its value.
            const Value *size = build_maximum(graph, build_abs(graph, part->value),
                                              build_real(graph, is_single ? FLT_MIN : DBL_MIN));
            size = sweep_matrix(sweep, size, weights[done - (part->last - part->first + 1)]);
            weights[done] = larger_weights(graph, weights[done], size);
        }
    }
    return build_reduce_last(graph, REDUCTION_NORM, weights[count], 2);
}

static bool is_affordable(const Rewriter *rewriter, int first_node, double most_flops) {
    const Nodes *nodes = &rewriter->graph->nodes;
    for (int i = first_node; i < nodes->count; i++)
        if (MEMORY_SHARE * result_bytes(nodes->items[i]->results) >
            (double)rewriter->machine->memory_bytes)
            return false;
    return cost_of_nodes_from(rewriter, first_node).flops <= most_flops;
}

static const Value *compute_again(Algebra *algebra, const Sum *written, const Value *value,
                                  double flops) {
    Graph *graph = algebra->graph;
    int first_node = graph->nodes.count;
    FormulaRegion *formula = algebra->formula;
    FormulaRegion before = *formula;
    formula->keeps_order = true;
    const Value *again = emit_sum(algebra, written, true, 0);
    *formula = before;
    if (is_affordable(algebra->rewriter, first_node, DOUBLED_COST * flops) ||
        value->shape->rank == SHAPE_MAX_RANK)
        return again;
    graph->nodes.count = first_node;
    again = doubled_build(graph, written, formula->dtype);
    // Doubled precision turns an infinity into NaN.
    return build_where(graph, build_is_finite(graph, again), again, value);
}

const Value *guard_reordering(Algebra *algebra, const Reordering *reordering, const Value *value) {
    Graph *graph = algebra->graph;
    if (value_is_constant(value))
        return value;
    double flops = cost_of_nodes_from(algebra->rewriter, reordering->first_node).flops;
    const Value *terms =
        build_multiply(graph, size_of_terms(algebra, reordering),
                       build_real(graph, cabs(reordering->term.coefficient) / MOST_CANCELLATION));
    // False too if they have overflowed, or underflowed to zero.
    const Value *size = build_member_norms(graph, value);
    const Value *passed =
        build_and(graph, build_less(graph, terms, size), build_is_finite(graph, size));
    Fallback fallback = fallback_open(graph, passed, &value, 1);
    int first_node = graph->nodes.count;
    const Value *again = compute_again(algebra, reordering->written, value, flops);
    // Shared with another formula's fallback, they would run outside both.
    for (int i = first_node; i < graph->nodes.count; i++) {
        Node *node = graph->nodes.items[i];
        node->stands_alone |= node->kind == NODE_PRIMITIVE || node->kind == NODE_REDUCE;
    }
    again = value_broadcast(graph, again, value->shape);
    fallback_close(graph, &fallback, &again);
    algebra->formula->fallbacks =
        cost_add(algebra->formula->fallbacks, cost_of_nodes_from(algebra->rewriter, first_node));
    return again;
}
