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
#include <math.h>

enum {
    MOST_CANCELLATION = 8, // of the terms' size over the result's, which is 1 for random data
    DOUBLED_COST = 256,    // of a product in doubled precision, over that of a gemm
    MEMORY_SHARE = 16,     // the written order may keep a matrix of at most this part
};

// The sum of the squares of all the terms is a product of squared factors with a vector. It is
// found in one sweep over the factors, whose weights are rows; NULL is all ones. Squares that leave
// the range of double precision make the guard fail, which costs only time.
typedef struct Sweep {
    Graph *graph;
    bool from_the_left;
} Sweep;

static const Value *squares(Graph *graph, const Value *value) {
    value = build_widened(graph, value);
    if (value_kind(value) != KIND_COMPLEX)
        return build_multiply(graph, value, value);
    return build_add(graph, squares(graph, build_real_part(graph, value)),
                     squares(graph, build_imaginary_part(graph, value)));
}

static const Value *larger_weights(Graph *graph, const Value *a, const Value *b) {
    return a ? build_maximum(graph, a, b) : b;
}

// Below the normal numbers, a rounding error no longer shrinks with its value.
static const Value *at_least_normal(Graph *graph, const Value *squared, DType dtype) {
    bool is_single = dtype_is_single(dtype);
    return build_maximum(graph, squared,
                         build_real(graph, is_single ? (double)FLT_MIN * FLT_MIN : DBL_MIN));
}

static const Value *sweep_matrix(Sweep sweep, const Value *matrix, const Value *weights) {
    Graph *graph = sweep.graph;
    matrix = sweep.from_the_left ? value_transpose(graph, matrix) : matrix;
    const Value *terms = squares(graph, matrix);
    terms = weights ? build_multiply(graph, terms, weights) : terms;
    const Value *sums = build_reduce_last(graph, REDUCTION_SUM, terms, 1);
    return value_transpose(graph, value_append_axes(graph, sums, 1));
}

static const Value *sweep_factor(Sweep sweep, const Factor *factor, const Value *weights) {
    Graph *graph = sweep.graph;
    if (factor->kind == FACTOR_DIAGONAL)
        return build_binary(graph, factor->divides ? SCALAR_DIVIDE : SCALAR_MULTIPLY,
                            weights ? weights : build_real(graph, 1),
                            squares(graph, value_transpose(graph, factor->value)));
    if (factor->kind != FACTOR_SUM)
        return sweep_matrix(sweep, factor->value, weights);
    const Value *largest = NULL;
    LIST_EACH(term, factor->sum->terms) {
        const Value *own = weights;
        for (int i = 0, last = term->factors.count - 1; i <= last; i++)
            own =
                sweep_factor(sweep, &term->factors.items[sweep.from_the_left ? i : last - i], own);
        own = build_multiply(graph, own, build_real(graph, pow(cabs(term->coefficient), 2)));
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
static const Value *squares_of_terms(Algebra *algebra, const Reordering *reordering) {
    Graph *graph = algebra->graph;
    const Term *term = &reordering->term;
    Sweep sweep = {graph, sweeps_from_the_left(algebra->rewriter, term)};
    int count = term->factors.count;
    // After so many factors.
    const Value **weights = ARENA_NEW(algebra->rewriter->scratch, const Value *, count + 1);
    for (int done = 1; done <= count; done++) {
        int index = sweep.from_the_left ? done - 1 : count - done;
        weights[done] = sweep_factor(sweep, &term->factors.items[index], weights[done - 1]);
        LIST_EACH(part, reordering->subproducts) {
            if ((sweep.from_the_left ? part->last : part->first) != index)
                continue;
            const Value *before = weights[done - (part->last - part->first + 1)];
            weights[done] =
                larger_weights(graph, weights[done], sweep_matrix(sweep, part->value, before));
        }
        if (done < count)
            weights[done] = at_least_normal(graph, weights[done], algebra->formula->dtype);
    }
    return build_reduce_last(graph, REDUCTION_SUM, weights[count], 2);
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
    double scale = pow(cabs(reordering->term.coefficient) / MOST_CANCELLATION, 2);
    const Value *terms =
        build_multiply(graph, squares_of_terms(algebra, reordering), build_real(graph, scale));
    const Value *size = build_reduce_last(graph, REDUCTION_SUM, squares(graph, value), 2);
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
