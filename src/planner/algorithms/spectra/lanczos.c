// Where a spectrum lies, from a few steps of Lanczos. The Ritz values and the squares of their
// vectors' first elements are a Gauss quadrature of the density of eigenvalues.
#include "planner/algorithms/probes.h"
#include "planner/algorithms/spectra/partial.h"

typedef struct Tridiagonal {
    const Value *diagonal;
    const Value *below; // its last element is the norm of what the last step left over
} Tridiagonal;

static const Value *normalise(Graph *graph, const Value *column, const Value *norm) {
    const Value *is_positive = build_less(graph, build_real(graph, 0), norm);
    return build_zero_unless(graph, is_positive, build_divide(graph, column, norm));
}

// Without reorthogonalisation, which would only remove copies of Ritz values.
static Tridiagonal tridiagonalise(Graph *graph, const Operator *op) {
    const Value *matrix = op->matrix;
    Shape steps = shape_vector(LANCZOS_STEPS);
    const Value *none = build_zeros(graph, &steps, (Type){DTYPE_FLOAT64, true});
    const Value *start =
        value_transpose(graph, probes_rows(graph, 1, shape_columns(matrix->shape)));
    start = build_cast(graph, start, value_type(matrix));
    start = normalise(graph, start, build_member_norms(graph, start));

    WhileLoop loop = while_loop_open(graph, build_bool(graph, true), LANCZOS_STEPS);
    const Value *v = body_add_named_carry(graph, loop.body, start, "Lanczos vector");
    const Value *previous = body_add_named_carry(
        graph, loop.body, build_zeros(graph, start->shape, value_type(start)), "Lanczos term");
    Tridiagonal t = {body_add_named_carry(graph, loop.body, none, "Lanczos diagonal"),
                     body_add_named_carry(graph, loop.body, none, "Lanczos subdiagonal")};
    // beta v' = A v - alpha v - previous
    const Value *w = build_subtract(graph, operator_apply(graph, op, v), previous);
    const Value *terms = build_multiply(graph, value_conjugate(graph, v), w);
    const Value *alpha = build_reduce_last(graph, REDUCTION_SUM, build_real_part(graph, terms), 2);
    w = build_subtract(graph, w, build_multiply(graph, alpha, v));
    const Value *beta = build_member_norms(graph, w);
    body_set_next(graph, previous, build_multiply(graph, beta, v));
    body_set_next(graph, v, normalise(graph, w, beta));
    const Value *is_current = build_equal(graph, build_positions(graph, &steps, 0), loop.iteration);
    t.diagonal =
        body_set_next(graph, t.diagonal,
                      build_where(graph, is_current, as_weak_double(graph, alpha), t.diagonal));
    t.below = body_set_next(graph, t.below,
                            build_where(graph, is_current, as_weak_double(graph, beta), t.below));
    while_loop_close(graph, &loop,
                     build_less(graph, loop.next_iteration, build_integer(graph, LANCZOS_STEPS)));
    return t;
}

static const Value *as_matrix(Graph *graph, Tridiagonal t) {
    Shape shape = shape_matrix(LANCZOS_STEPS, LANCZOS_STEPS);
    const Value *lower = build_zero_unless(graph, build_diagonal_mask(graph, &shape, -1), t.below);
    const Value *whole = build_where(graph, build_diagonal_mask(graph, &shape, 0), t.diagonal,
                                     build_add(graph, lower, value_transpose(graph, lower)));
    return value_with_weakness(graph, whole, false);
}

// The largest node, or else the least, above which the weights add up to `share`. By the
// Chebyshev-Markov-Stieltjes inequalities the true density has no less above it.
static const Value *quantile(Graph *graph, const Value *nodes, const Value *weights, double share) {
    Shape shape = shape_matrix(LANCZOS_STEPS, LANCZOS_STEPS);
    const Value *above = build_reduce_last(
        graph, REDUCTION_SUM,
        build_zero_unless(graph, build_triangle_mask(graph, &shape, true, 1), weights), 1);
    const Value *suffices = build_less_equal(graph, build_real(graph, share), above);
    return build_reduce_last(graph, REDUCTION_MAX,
                             build_where(graph, suffices, nodes, value_select(graph, nodes, 0, 0)),
                             1);
}

SpectrumBounds lanczos_bounds(const Expansion *expansion, const Operator *op, int64_t count) {
    enum { LAST = LANCZOS_STEPS - 1 };
    Graph *graph = expansion->graph;
    Tridiagonal t = tridiagonalise(graph, op);
    PrimitiveCall eigh = eigh_call(as_matrix(graph, t), true);
    expansion_build(expansion, &eigh);
    const Value *nodes = as_weak_double(graph, eigh.results[SPECTRUM_VALUES]);
    const Value *vectors = as_weak_double(graph, eigh.results[SPECTRUM_VECTORS]);
    const Value *firsts = value_select(graph, vectors, 0, 0);
    const Value *residuals =
        build_abs(graph, build_multiply(graph, value_select(graph, t.below, 0, LAST),
                                        value_select(graph, vectors, 0, LAST)));
    return (SpectrumBounds){
        .lower = value_select(graph, build_subtract(graph, nodes, residuals), 0, 0),
        .upper = value_select(graph, build_add(graph, nodes, residuals), 0, LAST),
        .least = value_select(graph, nodes, 0, 0),
        .greatest = value_select(graph, nodes, 0, LAST),
        .cutoff = quantile(graph, nodes, build_multiply(graph, firsts, firsts),
                           (double)count / (double)shape_columns(op->matrix->shape))};
}
