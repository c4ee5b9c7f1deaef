// The fallback of lstsq where the rank may be short: the shortest solution, from the singular
// values of R.
#include "planner/algorithms/lstsq/lstsq.h"

#include <math.h>

// An unknown that no dependence involves has one value whatever its weight. It gets the largest, or
// the rounding errors in the null space would tie it to the others.
const Value *lstsq_weigh_unknowns(Graph *graph, const UnitColumns *scaled, const Value *null_space,
                                  const Value *uncertainty) {
    uncertainty = build_minimum(graph, uncertainty, build_real(graph, cbrt(scaled->epsilon)));
    const Value *shares = build_reduce_last(graph, REDUCTION_NORM, build_abs(graph, null_space), 1);
    const Value *is_involved = build_less(graph, as_column(graph, uncertainty), shares);
    const Value *largest = build_reduce_last(
        graph, REDUCTION_MAX, build_zero_unless(graph, is_involved, scaled->lengths), 1);
    return build_where(graph, is_involved,
                       build_divide(graph, scaled->lengths, as_column(graph, largest)),
                       build_integer(graph, 1));
}

// Y with V.H Y = I in the `kept` columns, and the least norm of inv(W) Y. With W V = Q R it is
// W Q inv(R.H). The kept columns come first, so the others do not reach them.
static const Value *weighted_inverse(const Expansion *expansion, const Value *v, const Value *kept,
                                     const Value *weights, double epsilon) {
    Graph *graph = expansion->graph;
    weights = as_column(graph, weights);
    PrimitiveCall qr =
        qr_call(build_multiply(graph, weights, build_zero_unless(graph, kept, v)), NULL);
    expansion_build(expansion, &qr);
    const Value *identity = build_identity(graph, shape_rows(v->shape));
    const Value *r = build_where(graph, kept, qr.results[QR_R], identity);
    const Value *q = build_zero_unless(graph, kept, qr.results[QR_Q]);
    const Value *solved =
        build_triangle_solve(graph, r, value_adjoint(graph, q), (Settings){.upper = true});
    const Value *inverse = build_multiply(graph, weights, value_adjoint(graph, solved));
    // Weights too far apart for the type leave the unweighted solution, which fits as well.
    const Value *gaps =
        build_subtract(graph, build_matmul(graph, value_adjoint(graph, v), inverse), identity);
    gaps = build_zero_unless(graph, value_transpose(graph, kept), gaps);
    const Value *holds =
        build_less(graph, build_member_norms(graph, gaps), build_real(graph, cbrt(epsilon)));
    return build_where(graph, value_append_axes(graph, holds, 2), inverse, v);
}

// With R = U S V.H D, less the singular values at the noise, the pseudoinverse is inv(D) Y inv(S)
// U.H.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    // A gels leaves no factors.
    const LeastSquares *state = expansion->state ? expansion->state : lstsq_factor(expansion);
    const UnitColumns *scaled = &state->scaled;
    const Value *doubtful = build_not(graph, expansion->passed);
    PrimitiveCall svd = svd_call(build_members_or_zero(graph, doubtful, scaled->r), true);
    expansion_build(expansion, &svd);
    const Value *values = svd.results[SPECTRUM_VALUES];
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, values, 1);
    const Value *cutoff =
        build_add(graph, build_real(graph, scaled->noise.absolute),
                  build_multiply(graph, largest, build_real(graph, scaled->noise.relative)));
    const Value *kept = build_less(graph, as_column(graph, cutoff), values);
    const Value *reciprocals =
        build_zero_unless(graph, kept, build_divide(graph, build_integer(graph, 1), values));
    const Value *v = value_adjoint(graph, svd.results[SVD_VH]);
    const Value *null_space = build_zero_where(graph, as_row(graph, kept), v);
    const Value *uncertainty =
        build_multiply(graph, cutoff, build_reduce_last(graph, REDUCTION_MAX, reciprocals, 1));
    const Value *y = weighted_inverse(expansion, v, as_row(graph, kept),
                                      lstsq_weigh_unknowns(graph, scaled, null_space, uncertainty),
                                      scaled->epsilon);
    y = build_divide(graph, build_multiply(graph, y, as_row(graph, reciprocals)),
                     as_column(graph, scaled->lengths));
    const Value *rank = build_reduce_last(graph, REDUCTION_SUM,
                                          build_cast(graph, kept, (Type){DTYPE_INT64, false}), 1);
    const Value *inverse = build_matmul(graph, y, value_adjoint(graph, svd.results[SVD_U]));
    const Value *is_short = build_less(graph, rank, build_integer(graph, shape_rows(v->shape)));
    const Value **solution = &expansion->values[LSTSQ_SOLUTION];
    *solution = build_where(
        graph, value_append_axes(graph, is_short, 2),
        build_matmul(graph, state->is_wide ? value_adjoint(graph, inverse) : inverse, state->right),
        *solution);
    expansion->values[LSTSQ_FAULTS] = svd.results[SPECTRUM_FAULTS];
    expansion->values[LSTSQ_RANK] = rank;
}

const Algorithm lstsq_svd = {
    .name = "svd", .primitive = PRIMITIVE_LSTSQ, .expand = expand, .is_fallback = true};
