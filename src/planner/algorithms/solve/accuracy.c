// The computed solution solves (A + E) x = b, so its error is inv(A) E x. The elements of E are
// taken to be independent, of the size of the roundings in L U, and random probes stand for the
// rows of inv(A): the adjoint method of Cao and Petzold. Only the last step depends on x, so a loop
// that keeps its factors pays O(n) for each solve. Unlike a condition number, the estimate is not
// misled by scaling, and it sees the growth of elements in LU.
#include "planner/algorithms/solve/accuracy.h"

#include "ir/graph/trans.h"
#include "planner/algorithms/fallback.h"
#include "planner/algorithms/probes.h"
#include "planner/algorithms/solve/triangles.h"

#include <float.h>
#include <math.h>

// Of the magnitudes of a matrix: its rows with `from_last` 0, and its columns with 1.
static const Value *norms(Graph *graph, const Value *magnitudes, int from_last) {
    return build_reduce(graph, REDUCTION_NORM, magnitudes,
                        1U << (magnitudes->shape->rank - 1 - from_last));
}

// From this estimate on a solution is taken to have no correct digit. An exactly singular matrix
// gives about 2. One that was computed, such as X.T @ X, is singular only to several roundings of
// its elements, and the lower limit leaves room for those. Large random matrices in single
// precision give about epsilon n^2 / 2000, and one in a hundred a hundred times that, so they get
// the higher limit.
static double error_limit(DType dtype, int64_t order) {
    return fmin(fmax(dtype_epsilon(dtype) * (double)order * (double)order / 4, 0.04), 0.25);
}

// Scaled by epsilon from the start, a probe stays in range wherever the matrix does.
static const Value *rounding_probes(Graph *graph, const Value *matrix) {
    return probes_build(graph, matrix, build_real(graph, dtype_epsilon(value_dtype(matrix))));
}

const Value *accuracy_scales_of_matrix(Graph *graph, const Value *matrix) {
    const Value *diagonal = build_real_part(graph, value_diagonal(graph, matrix));
    const Value *scales = graph_add_opaque(graph, build_sqrt(graph, diagonal));
    // Fused into a later user, it would keep the matrix from being factored in place.
    scales->source->node->stands_alone = true;
    return scales;
}

// The magnitudes in one triangle, with zeros in the other.
static const Value *triangle_magnitudes(Graph *graph, const Value *matrix, Settings settings) {
    const Value *magnitudes = build_abs(graph, matrix);
    if (settings.unit)
        magnitudes = build_where(graph, build_diagonal_mask(graph, matrix->shape, 0),
                                 build_integer(graph, 1), magnitudes);
    return build_zero_unless(graph, build_triangle_mask(graph, matrix->shape, settings.upper, 0),
                             magnitudes);
}

const Value *accuracy_scales_of_factor(Graph *graph, const Value *lower) {
    return norms(graph, triangle_magnitudes(graph, lower, (Settings){0}), 0);
}

// The roundings of a Cholesky factorisation are about epsilon times the scales of their row and
// column, so with D for those scales the error is epsilon times the norm of D inv(A) D.
const Value *accuracy_cholesky_probes(Graph *graph, const Value *lower, const Value *scales) {
    // As rows, to keep their layout; and in one step, so that in a bundle they are ready with the
    // factor.
    const Value *rows = value_transpose(graph, rounding_probes(graph, lower));
    scales = value_transpose(graph, value_append_axes(graph, scales, 1));
    return value_transpose(graph, build_multiply(graph, rows, scales));
}

const Value *accuracy_of_cholesky(Graph *graph, const Value *lower, const Value *scales,
                                  const Value *solved) {
    if (!solved)
        solved =
            triangles_solve_cholesky(graph, lower, accuracy_cholesky_probes(graph, lower, scales));
    solved = build_multiply(graph, build_abs(graph, solved), value_append_axes(graph, scales, 1));
    // A plain sum will do: what underflows is harmless, and what overflows fails.
    const Value *square =
        build_reduce_last(graph, REDUCTION_SUM, build_multiply(graph, solved, solved), 2);
    return build_sqrt(graph, value_append_axes(graph, square, 1));
}

// The norms of the columns of diag(weights) @ triangle.
static const Value *weighted_columns(Graph *graph, const Value *weights, const Value *matrix,
                                     Settings settings) {
    return norms(graph,
                 build_multiply(graph, triangle_magnitudes(graph, matrix, settings),
                                value_append_axes(graph, weights, 1)),
                 1);
}

// As a column. A weight that has overflowed must still count, and vanish against a zero.
static const Value *finite_weights(Graph *graph, const Value *weights) {
    const Value *most =
        build_real(graph, value_dtype(weights) == DTYPE_FLOAT32 ? FLT_MAX : DBL_MAX);
    weights = build_where(graph, build_is_finite(graph, weights), weights, most);
    return value_append_axes(graph, weights, 1);
}

// diag(weights) @ abs(X).
static const Value *weighted_solution(Graph *graph, const Value *weights, const Value *solution) {
    return build_multiply(graph, finite_weights(graph, weights), build_abs(graph, solution));
}

const Value *accuracy_by_equation(Graph *graph, const Value *matrix, Settings settings,
                                  bool is_lu) {
    const Value *adjoint = value_adjoint(graph, matrix);
    const Value *solved =
        build_triangle_solve(graph, adjoint, rounding_probes(graph, matrix),
                             (Settings){.upper = !settings.upper, .unit = settings.unit});
    if (is_lu)
        solved = build_triangle_solve(graph, adjoint, solved,
                                      (Settings){.upper = settings.upper, .unit = !settings.unit});
    return norms(graph, build_abs(graph, solved), 0);
}

const Value *accuracy_of_solution(Graph *graph, const Value *matrix, Settings settings, bool is_lu,
                                  const Value *by_equation, const Value *solution) {
    Settings last = {.upper = settings.upper, .unit = settings.unit};
    Settings first = {.upper = !last.upper, .unit = !last.unit};
    // How far a rounding in each unknown's terms moves the solution.
    const Value *by_unknown = weighted_columns(
        graph, is_lu ? weighted_columns(graph, by_equation, matrix, first) : by_equation, matrix,
        last);
    const Value *independent = norms(graph, weighted_solution(graph, by_unknown, solution), 1);
    // The roundings of the pivots may add up: a Laplacian's are alike in each row, and a Gram
    // matrix has its largest there.
    const Value *by_pivot = build_multiply(graph, by_equation, build_real(graph, 2));
    if (is_lu || !last.unit)
        by_pivot = build_multiply(graph, by_pivot, build_abs(graph, value_diagonal(graph, matrix)));
    const Value *alike =
        build_reduce(graph, REDUCTION_SUM, weighted_solution(graph, by_pivot, solution),
                     1U << (solution->shape->rank - 2));
    // A solution that is not finite may have its right-hand side to blame. It fails only if the
    // matrix is so singular that rounding errors alone could have overflowed.
    const Value *heaviest = build_reduce(graph, REDUCTION_MAX, finite_weights(graph, by_pivot),
                                         1U << (matrix->shape->rank - 2));
    heaviest =
        build_multiply(graph, heaviest, build_real(graph, dtype_epsilon(value_dtype(matrix))));
    if (is_lu || !last.unit) {
        // A pivot that is zero or NaN has a check of its own.
        const Value *pivots = build_abs(graph, value_diagonal(graph, matrix));
        const Value *least = build_reduce_last(graph, REDUCTION_MIN, pivots, 1);
        const Value *is_regular = build_less(graph, build_integer(graph, 0), least);
        heaviest = build_zero_unless(graph, value_append_axes(graph, is_regular, 1), heaviest);
    }
    const Value *size = norms(graph, build_abs(graph, solution), 1);
    // NaN, which is no failure, for a solution that is zero.
    return build_where(graph, build_is_finite(graph, size),
                       build_divide(graph, build_maximum(graph, independent, alike), size),
                       heaviest);
}

static const Value *is_within_limit(Graph *graph, const Value *bound, const Solve *solve) {
    double limit = error_limit(value_dtype(bound), 1) / fmax(solve->growth, 1);
    return build_less(graph, bound, build_real(graph, limit));
}

// Each of the two triangles multiplies a weight by at most its largest element, and a norm adds up
// at most n of them.
const Value *accuracy_passes_bound(Graph *graph, const Value *lu, const Value *by_equation,
                                   const Solve *solve) {
    const Value *largest = build_reduce_last(graph, REDUCTION_MAX, build_abs(graph, lu), 2);
    const Value *multipliers = node_is_primitive(lu->source->node, PRIMITIVE_GETRF)
                                   ? build_real(graph, M_SQRT2)
                                   : build_maximum(graph, largest, build_real(graph, 1));
    largest =
        build_multiply(graph, build_maximum(graph, largest, build_real(graph, 1)), multipliers);
    const Value *bound = build_multiply(graph, norms(graph, by_equation, 0), largest);
    double root = fmax(sqrt((double)shape_rows(lu->shape)), 2);
    return is_within_limit(graph, build_multiply(graph, bound, build_real(graph, root)), solve);
}

// A bound on the norm of the inverse of L, whose elements partial pivoting keeps small; or 0. It
// doubles with each row, and so serves only the smallest matrices.
static double bound_on_inverse_of_l(const Value *lu, Settings with_pivots) {
    enum { MAX_ORDER = 4 };
    const Node *node = lu->source->node;
    Trans trans = TRANS_NONE;
    if (shape_rows(lu->shape) > MAX_ORDER || !node_is_primitive(node, PRIMITIVE_GETRF) ||
        node->call->settings.unpivoted || !trans_of(lu, &trans) ||
        with_pivots.upper == ((trans & TRANS_TRANSPOSE) != 0))
        return 0;
    double multiplier = dtype_is_complex(value_dtype(lu)) ? M_SQRT2 : 1;
    return pow(1 + multiplier, (double)shape_rows(lu->shape) - 1);
}

// No solution's estimate is above epsilon times the norm of the inverse, times the sum of all the
// magnitudes in the factor that has the pivots; those in L are at most 1. Each element of the
// probes' solutions is tested by itself, so that one reduction gives the verdict.
const Value *accuracy_passes_screen(Graph *graph, const Value *matrix, Settings settings,
                                    bool is_lu, const Solve *solve) {
    enum { MARGIN = 4 }; // for probes that are not those of the estimate
    Settings last = {.upper = settings.upper, .unit = settings.unit};
    Settings first = {.upper = !last.upper, .unit = !last.unit};
    const Value *solved = rounding_probes(graph, matrix);
    // Swapped as the right-hand sides are, the probes are solved for at the same time as they.
    // Broadcast first, the rows are converted within each gather, and not in a step before both.
    if (solve->swaps)
        solved = build_gather(graph, solved, value_broadcast(graph, solve->swaps, solved->shape),
                              solved->shape->rank - 2);
    Settings with_pivots = is_lu && last.unit ? first : last;
    // With one triangle to solve for and not two, the verdict is ready with the solution.
    double growth = is_lu ? bound_on_inverse_of_l(matrix, with_pivots) : 0;
    if (is_lu && growth == 0)
        solved = build_triangle_solve(graph, matrix, solved, first);
    solved = build_abs(
        graph, build_triangle_solve(graph, matrix, solved, growth > 0 ? with_pivots : last));
    const Value *factor = triangle_magnitudes(graph, matrix, with_pivots);
    const Value *total =
        value_append_axes(graph, build_reduce_last(graph, REDUCTION_SUM, factor, 2), 2);
    double root = sqrt((double)(shape_rows(solved->shape) * shape_columns(solved->shape)));
    solved = build_multiply(graph, solved, build_real(graph, MARGIN * root * fmax(growth, 1)));
    return is_within_limit(graph, build_multiply(graph, solved, total), solve);
}

const Value *accuracy_has_margin(Graph *graph, const Value *errors, int growth) {
    const Value *limit = build_real(graph, error_limit(value_dtype(errors), 1) / growth);
    return build_not(graph, build_less(graph, limit, errors));
}

static const Value *unless_passed(Graph *graph, const Value *passes, const Value *value,
                                  Scalar if_passed) {
    const Value *chosen =
        build_full(graph, value->shape, (Type){value_dtype(value), false}, if_passed);
    Fallback fallback = fallback_open(graph, passes, &chosen, 1);
    chosen = value_with_weakness(graph, value, false);
    fallback_close(graph, &fallback, &chosen);
    return chosen;
}

const Value *accuracy_errors_unless_passed(Graph *graph, ErrorEstimate estimate) {
    const Value *errors = estimate.errors;
    if (!estimate.passes)
        return errors;
    errors = build_where(graph, build_unary(graph, SCALAR_ISNAN, errors), build_integer(graph, 0),
                         errors);
    errors = value_append_axes(graph, build_reduce_last(graph, REDUCTION_MAX, errors, 1), 1);
    return unless_passed(graph, estimate.passes, errors, scalar_integer(0));
}

const Value *accuracy_check(Graph *graph, const CallSite *site, ErrorEstimate estimate,
                            const Value *solution) {
    const Value *errors = site->on_fail == ON_FAIL_NAN
                              ? accuracy_errors_unless_passed(graph, estimate)
                              : estimate.errors;
    const Value *failed = build_less(
        graph, build_real(graph, error_limit(value_dtype(solution), shape_rows(solution->shape))),
        errors);
    if (site->on_fail == ON_FAIL_NAN) {
        failed = build_reduce_last(graph, REDUCTION_MAX, failed, 1);
        Check check = {
            .message = graph_message(graph, "%s had no correct digit and gave NaN", site->function),
            .unit = "batch member"};
        build_check_none(graph, failed, check, solution);
        return failed;
    }
    Check check = {
        .kind = CHECK_ACCURACY,
        .status = STATUS_NUMERICAL,
        .message = graph_message(graph, "the result of %s has no correct digit", site->function),
        .hint = faults_singular_hint,
        .batch = shape_leading(errors->shape, 1),
        .size = CHECK_ERROR_CODES,
        .value_count = 1,
        .epsilon = dtype_epsilon(value_dtype(solution))};
    const Value *steps =
        build_multiply(graph, build_cast(graph, errors, (Type){DTYPE_FLOAT64, true}),
                       build_real(graph, 1 / CHECK_ERROR_STEP));
    steps = build_minimum(graph, steps, build_real(graph, CHECK_ERROR_CODES - 1));
    const Value *verdict = faults_first_code(graph, check.size, failed,
                                             build_cast(graph, steps, (Type){DTYPE_INT64, true}));
    if (estimate.passes)
        verdict = unless_passed(graph, estimate.passes, verdict, check_passing_verdict(&check));
    graph_add_check(graph, check, &verdict, solution);
    return NULL;
}
