// The fallback of lstsq where the SVD of R would not fit: the shortest solution, from triangular
// solves and thin products alone.
//
// A column that depends on those before it leaves a tiny pivot in R. Let T be R with 1 for each
// such pivot, and E those columns of the identity. The null spaces of R and R.H then lie within
// inv(T) E and inv(T.H) E. If R takes all of the first to noise, and T has full rank, that settles
// R's rank. Any other matrix, such as Kahan's, is a fault.
#include "planner/algorithms/lstsq/lstsq.h"

#include <math.h>

enum { MOST_NULLITY = 512 };

// R's pseudoinverse is (I - right @ share) @ inv(triangle) @ (I - left @ left.H).
typedef struct NullSpaces {
    const Value *triangle;
    const Value *kept;         // for each column of those below; the others are zero, and come last
    const Value *right, *left; // orthonormal
    const Value *share;
} NullSpaces;

static const Value *solve(Graph *graph, const Value *upper, const Value *right, bool adjoint) {
    return build_triangle_solve(graph, adjoint ? value_adjoint(graph, upper) : upper, right,
                                (Settings){.upper = !adjoint});
}

// (I - a @ b) @ x, in that order.
static const Value *project(Graph *graph, const Value *a, const Value *b, const Value *x) {
    return build_subtract(graph, x, build_matmul(graph, a, build_matmul(graph, b, x)));
}

static PrimitiveCall factor(const Expansion *expansion, const Value *columns, const Value *kept) {
    Graph *graph = expansion->graph;
    PrimitiveCall qr = qr_call(columns, NULL);
    expansion_build(expansion, &qr);
    qr.results[QR_Q] = build_zero_unless(graph, kept, qr.results[QR_Q]);
    return qr;
}

static NullSpaces find_null_spaces(const Expansion *expansion, const Value *r, double tiny) {
    Graph *graph = expansion->graph;
    int last = r->shape->rank - 2;
    int64_t order = shape_rows(r->shape);
    const Value *pivots = build_abs(graph, value_diagonal(graph, r));
    const Value *smallest = value_slice(graph, build_argsort(graph, pivots, false), last, 0,
                                        smaller(order, MOST_NULLITY));
    const Value *is_tiny = build_less(graph, pivots, build_real(graph, tiny));
    const Value *kept = as_row(graph, build_gather(graph, is_tiny, smallest, last));
    const Value *rows = as_column(graph, build_positions(graph, pivots->shape, last));
    const Value *units =
        build_cast(graph, build_and(graph, kept, build_equal(graph, rows, as_row(graph, smallest))),
                   value_type(r));
    const Value *is_chosen = build_reduce_last(graph, REDUCTION_MAX, build_abs(graph, units), 1);
    const Value *is_replaced =
        build_and(graph, build_diagonal_mask(graph, r->shape, 0),
                  as_column(graph, build_less(graph, build_integer(graph, 0), is_chosen)));
    const Value *triangle = build_where(graph, is_replaced, build_integer(graph, 1), r);
    const Value *bases[2];
    for (int side = 0; side < 2; side++)
        bases[side] = factor(expansion, solve(graph, triangle, units, side), kept).results[QR_Q];
    // Orthonormalising amplifies the noise in nearly parallel vectors, which a correction removes.
    for (int side = 0; side < 2; side++) {
        const Value *image = build_matmul(graph, side ? value_adjoint(graph, r) : r, bases[side]);
        image = project(graph, bases[!side], value_adjoint(graph, bases[!side]), image);
        const Value *corrected =
            build_subtract(graph, bases[side], solve(graph, triangle, image, side));
        bases[side] = factor(expansion, corrected, kept).results[QR_Q];
    }
    return (NullSpaces){triangle, kept, bases[0], bases[1]};
}

// What of each null vector is to be taken from z for the least norm of z / weights. Weights too far
// apart for the type leave the unweighted solution, which fits as well.
static const Value *weighted_share(const Expansion *expansion, const NullSpaces *null,
                                   const Value *weights, double epsilon) {
    Graph *graph = expansion->graph;
    weights = as_column(graph, weights);
    PrimitiveCall qr = factor(expansion, build_divide(graph, null->right, weights), null->kept);
    const Value *r = build_where(graph, null->kept, qr.results[QR_R],
                                 build_identity(graph, shape_columns(null->kept->shape)));
    const Value *share = solve(
        graph, r, value_adjoint(graph, build_divide(graph, qr.results[QR_Q], weights)), false);
    const Value *holds =
        build_less(graph, build_member_norms(graph, share), build_real(graph, 1 / cbrt(epsilon)));
    return build_where(graph, value_append_axes(graph, holds, 2), share,
                       value_adjoint(graph, null->right));
}

static const Value *shortest(Graph *graph, const LeastSquares *state, const NullSpaces *null) {
    const Value *lengths = as_column(graph, state->scaled.lengths);
    const Value *left_adjoint = value_adjoint(graph, null->left);
    if (state->is_wide) {
        const Value *x =
            project(graph, value_adjoint(graph, null->share), value_adjoint(graph, null->right),
                    build_divide(graph, state->right, lengths));
        return project(graph, null->left, left_adjoint, solve(graph, null->triangle, x, true));
    }
    const Value *x =
        solve(graph, null->triangle, project(graph, null->left, left_adjoint, state->right), false);
    return build_divide(graph, project(graph, null->right, null->share, x), lengths);
}

// The largest singular value is at least 1, and a pivot may exceed the smallest one many times.
static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const LeastSquares *state = expansion->state;
    const UnitColumns *scaled = &state->scaled;
    int64_t order = shape_rows(scaled->r->shape);
    double cutoff = scaled->noise.absolute + scaled->noise.relative;
    NullSpaces null = find_null_spaces(expansion, scaled->r, sqrt(cutoff));
    const Value *inverse_norm = lstsq_inverse_norm(graph, null.triangle);
    const Value *uncertainty = build_multiply(graph, build_real(graph, cutoff), inverse_norm);
    null.share = weighted_share(expansion, &null,
                                lstsq_weigh_unknowns(graph, scaled, null.right, uncertainty),
                                scaled->epsilon);
    expansion->values[LSTSQ_SOLUTION] = shortest(graph, state, &null);

    const Value *nullity = build_reduce_last(
        graph, REDUCTION_SUM, build_cast(graph, null.kept, (Type){DTYPE_INT64, false}), 2);
    expansion->values[LSTSQ_RANK] = build_subtract(graph, build_integer(graph, order), nullity);
    const Value *images = value_transpose(graph, build_matmul(graph, scaled->r, null.right));
    const Value *largest =
        build_reduce_last(graph, REDUCTION_MAX,
                          build_reduce_last(graph, REDUCTION_NORM, build_abs(graph, images), 1), 1);
    const Value *holds =
        build_and(graph, build_less(graph, largest, build_real(graph, cutoff)),
                  build_less(graph, inverse_norm,
                             build_real(graph, rank_inverse_limit(scaled->noise, order))));
    const Value **faults = &expansion->values[LSTSQ_FAULTS];
    *faults = faults_unless(graph, holds, PIVOT_NOT_CONVERGED, *faults);
}

const Algorithm lstsq_deflated = {
    .name = "deflated", .primitive = PRIMITIVE_LSTSQ, .expand = expand, .is_fallback = true};
