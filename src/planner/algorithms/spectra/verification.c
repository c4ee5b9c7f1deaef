// Verifies each member of an eigh, svd or eig in O(n^2). cuSOLVER reports success with wrong
// vectors when squares underflow within it, and LAPACK's divide and conquer can lose orthogonality
// on clustered values.
#include "planner/algorithms/probes.h"
#include "planner/algorithms/spectra/spectra.h"

#include <math.h>

typedef struct EigenCheck {
    Graph *graph;
    const Value *matrix;
    double tolerance; // of the Frobenius norm of V.H V - I
    const Value *verified;
} EigenCheck;

// In the order written, which the rewriter leaves alone.
static const Value *product(Graph *graph, const Value *a, const Value *b) {
    const Value *result = build_matmul(graph, a, b);
    result->source->node->stands_alone = node_is_gemm(result->source->node);
    return result;
}

// `scale` is for each member, or NULL for 1. NaN fails.
static void require_small(EigenCheck *tests, const Value *error, double factor,
                          const Value *scale) {
    Graph *graph = tests->graph;
    const Value *limit = build_real(graph, factor * tests->tolerance);
    const Value *holds =
        build_less_equal(graph, error, scale ? build_multiply(graph, limit, scale) : limit);
    tests->verified = build_and(graph, tests->verified, holds);
}

static void require_equal_numbers(EigenCheck *tests, const Value *a, const Value *b, double factor,
                                  const Value *scale) {
    Graph *graph = tests->graph;
    require_small(tests, build_abs(graph, build_subtract(graph, a, b)), factor, scale);
}

static void require_equal_matrices(EigenCheck *tests, const Value *a, const Value *b, double factor,
                                   const Value *scale) {
    Graph *graph = tests->graph;
    require_small(tests, build_member_norms(graph, build_subtract(graph, a, b)), factor, scale);
}

// The Frobenius norm of the matrix is up to this much above its largest singular value.
static double root_of_size(const EigenCheck *tests) {
    return sqrt((double)shape_columns(tests->matrix->shape));
}

// V.H V Z = Z, where `image` is V Z.
static void require_orthonormal(EigenCheck *tests, const Value *vectors, const Value *probes,
                                const Value *image) {
    Graph *graph = tests->graph;
    require_equal_matrices(tests, product(graph, value_adjoint(graph, vectors), image), probes, 1,
                           NULL);
}

// A V Z = U diag(values) Z, where `image` is V Z.
static void require_residual(EigenCheck *tests, const Value *image, const Value *u,
                             const Value *values, const Value *probes, const Value *norm) {
    Graph *graph = tests->graph;
    const Value *matrix = build_cast(graph, tests->matrix, value_type(u));
    const Value *scaled = build_multiply(graph, value_append_axes(graph, values, 1), probes);
    require_equal_matrices(tests, product(graph, matrix, image), product(graph, u, scaled),
                           1 / root_of_size(tests), norm);
}

static const Value *norm_of_values(Graph *graph, const Value *values) {
    return build_reduce_last(graph, REDUCTION_NORM, values, 1);
}

// Without vectors, what is left to compare are the sums that the reductions should preserve.
static void require_trace(EigenCheck *tests, const Value *values, const Value *norm) {
    Graph *graph = tests->graph;
    require_equal_numbers(
        tests, build_reduce_last(graph, REDUCTION_SUM, values, 1),
        build_reduce_last(graph, REDUCTION_SUM, value_diagonal(graph, tests->matrix), 1), 1, norm);
}

static void require_norm(EigenCheck *tests, const Value *norm) {
    require_equal_numbers(tests, norm, build_member_norms(tests->graph, tests->matrix),
                          1 / root_of_size(tests), norm);
}

// cuSOLVER has been seen to leave close values out of order.
static void require_order(EigenCheck *tests, const Value *values, bool descending) {
    Graph *graph = tests->graph;
    int last = values->shape->rank - 1;
    int64_t pairs = values->shape->sizes[last] - 1;
    if (pairs == 0)
        return;
    const Value *in_order =
        build_less_equal(graph, value_slice(graph, values, last, descending, pairs),
                         value_slice(graph, values, last, !descending, pairs));
    tests->verified =
        build_and(graph, tests->verified, build_reduce_last(graph, REDUCTION_MIN, in_order, 1));
}

static void verify_syevd(EigenCheck *tests, const PrimitiveCall *syevd) {
    Graph *graph = tests->graph;
    const Value *values = syevd->results[ITERATION_VALUES];
    const Value *norm = norm_of_values(graph, values);
    require_order(tests, values, false);
    if (!syevd->settings.vectors) {
        require_trace(tests, values, norm);
        require_norm(tests, norm);
        return;
    }
    const Value *v = syevd->results[ITERATION_MATRIX];
    const Value *probes = probes_build(graph, v, NULL);
    const Value *image = product(graph, v, probes);
    require_orthonormal(tests, v, probes, image);
    require_residual(tests, image, v, values, probes, norm);
}

static void verify_gesvd(EigenCheck *tests, const PrimitiveCall *gesvd) {
    Graph *graph = tests->graph;
    const Value *values = gesvd->results[ITERATION_VALUES];
    const Value *norm = norm_of_values(graph, values);
    require_order(tests, values, true);
    // Those of the polar decomposition are eigenvalues, which roundings can take below zero.
    const Value *least = build_reduce_last(graph, REDUCTION_MIN, values, 1);
    tests->verified =
        build_and(graph, tests->verified, build_less_equal(graph, build_real(graph, 0), least));
    if (!gesvd->settings.vectors) {
        require_norm(tests, norm);
        return;
    }
    const Value *u = gesvd->results[ITERATION_VECTORS];
    const Value *v = value_adjoint(graph, gesvd->results[ITERATION_VECTORS + 1]);
    const Value *probes = probes_build(graph, v, NULL);
    const Value *image = product(graph, v, probes);
    require_orthonormal(tests, u, probes, product(graph, u, probes));
    require_orthonormal(tests, v, probes, image);
    require_residual(tests, image, u, values, probes, norm);
}

static void verify_geev(EigenCheck *tests, const PrimitiveCall *geev) {
    Graph *graph = tests->graph;
    const Value *matrix = tests->matrix;
    const Value *values = geev->results[ITERATION_VALUES];
    const Value *norm = build_member_norms(graph, matrix);
    if (!geev->settings.vectors) {
        require_trace(tests, values, norm);
        const Value *terms = build_multiply(graph, matrix, value_transpose(graph, matrix));
        require_equal_numbers(
            tests,
            build_reduce_last(graph, REDUCTION_SUM, build_multiply(graph, values, values), 1),
            build_reduce_last(graph, REDUCTION_SUM, terms, 2), 2,
            build_multiply(graph, norm, norm));
        return;
    }
    const Value *v = eig_vectors(graph, geev, NULL);
    const Value *probes = probes_build(graph, v, NULL);
    // The vectors need not be orthogonal, and the roundings of all of them add up.
    require_residual(tests, product(graph, v, probes), v, values, probes, norm);
    require_equal_numbers(tests, build_member_norms(graph, v),
                          build_real(graph, root_of_size(tests)), 1, NULL);
}

const Value *spectrum_verify(Graph *graph, const Value *matrix, const PrimitiveCall *iteration,
                             double ratio) {
    double roundings =
        (double)shape_columns(matrix->shape) + sqrt((double)shape_rows(matrix->shape)) + 4;
    EigenCheck tests = {
        graph, matrix, ratio * roundings * dtype_epsilon(value_dtype(matrix)),
        build_equal(graph, iteration->results[ITERATION_INFO], build_integer(graph, 0))};
    int first_node = graph->nodes.count;
    (iteration->primitive == PRIMITIVE_SYEVD   ? verify_syevd
     : iteration->primitive == PRIMITIVE_GESVD ? verify_gesvd
                                               : verify_geev)(&tests, iteration);
    probes_label_calls(graph, first_node);
    return tests.verified;
}
