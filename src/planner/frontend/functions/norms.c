// Vector and matrix norms.
#include "planner/frontend/functions/decompositions.h"

#include <math.h>

typedef enum NormWord { NORM_FROBENIUS, NORM_NUCLEAR } NormWord;

static const char *const norm_words[] = {"fro", "nuc", NULL};

// The largest for a positive order, the smallest for a negative one.
static const Value *extreme(Graph *graph, double order, const Value *magnitudes, Axes axes) {
    if (order < 0 && value_is_empty(magnitudes))
        return graph_fail(graph, "a norm of negative order needs elements, and shape %s has none",
                          shape_text(magnitudes->shape).chars);
    return build_reduce(graph, order > 0 ? REDUCTION_MAX : REDUCTION_MIN, magnitudes, axes);
}

// sum(magnitudes ** order) ** (1 / order), in double precision.
static const Value *root_of_powers(Graph *graph, double order, const Value *magnitudes, Axes axes) {
    const Value *powers = build_binary(graph, SCALAR_POWER, magnitudes, build_real(graph, order));
    const Value *sum = build_reduce(graph, REDUCTION_SUM, build_widened(graph, powers), axes);
    return build_binary(graph, SCALAR_POWER, sum, build_real(graph, 1 / order));
}

// Powers of a small order are in range as they are. For any other, the magnitudes are divided by
// the one with the largest power.
static const Value *power_norm(Graph *graph, double order, const Value *x, Axes axes) {
    const Value *magnitudes = build_abs(graph, x);
    Type type = value_type(magnitudes);
    if (fabs(order) <= 0.5 || value_is_empty(magnitudes))
        return build_cast(
            graph, root_of_powers(graph, order, build_widened(graph, magnitudes), axes), type);
    // Each reduction computes the magnitudes itself, so that they need not be stored.
    const Value *scale = extreme(graph, order, build_abs(graph, x), axes);
    const Value *is_usable = build_is_finite(graph, build_unary(graph, SCALAR_LOGB, scale));
    scale = build_where(graph, is_usable, scale, build_real(graph, 1));
    const Value *ratios = build_divide(graph, magnitudes, value_add_axes(graph, scale, axes));
    const Value *root = root_of_powers(graph, order, ratios, axes);
    return build_cast(graph, build_multiply(graph, root, scale), type);
}

static const Value *vector_norm(Graph *graph, double order, const Value *x, Axes axes) {
    const Value *magnitudes = build_abs(graph, x);
    Type type = value_type(magnitudes);
    if (isinf(order))
        return extreme(graph, order, magnitudes, axes);
    if (order == 1 || order == 2)
        return build_reduce(graph, order == 1 ? REDUCTION_SUM : REDUCTION_NORM, magnitudes, axes);
    if (order == 0) {
        const Value *nonzero = build_cast(graph, magnitudes, (Type){DTYPE_BOOL, type.weak});
        return build_reduce(graph, REDUCTION_SUM, build_cast(graph, nonzero, type), axes);
    }
    if (order > 0 || value_kind(x) != KIND_COMPLEX)
        return power_norm(graph, order, x, axes);
    // This norm is below every magnitude, so it can be in range where they are not.
    const Value *halves = build_multiply(graph, x, build_real(graph, 0.5));
    return build_multiply(graph, power_norm(graph, order, halves, axes), build_real(graph, 2));
}

// The matrices are on the last two axes.
static const Value *matrix_norm(const Call *call, const Argument *ord, double order,
                                const Value *matrices) {
    Graph *graph = call->graph;
    int rows = matrices->shape->rank - 2;
    if (ord->word == NORM_NUCLEAR || fabs(order) == 2) {
        const Value *values = ops_factor_svd(call, matrices, false).values;
        // The first alone is part of a spectrum, for which a matrix can stay sparse.
        if (order == 2 && rows == 0 && value_is_sparse(matrices))
            return value_select(graph, values, 0, 0);
        return ord->word == NORM_NUCLEAR ? build_reduce(graph, REDUCTION_SUM, values, 1U << rows)
                                         : extreme(graph, order, values, 1U << rows);
    }
    if (fabs(order) != 1 && !isinf(order))
        return graph_fail_at(graph, ord->span,
                             "the order of a matrix norm is fro, nuc, 1, 2, inf, -1, -2 or -inf");
    const Value *sums = build_reduce(graph, REDUCTION_SUM, build_abs(graph, matrices),
                                     1U << (isinf(order) ? rows + 1 : rows));
    return extreme(graph, order, sums, 1U << rows);
}

// Moves the two axes that `axis=` names to the end, in the order in which it names them.
static const Value *matrices_last(const Call *call, const Value *x) {
    const Shape *named = &call_argument(call, "axis")->integers;
    int rank = x->shape->rank;
    if (named->rank == 0)
        return x;
    int rows = (int)(named->sizes[0] + rank) % rank;
    int columns = (int)(named->sizes[1] + rank) % rank;
    x = value_move_axis(call->graph, x, rows, rank - 1);
    return value_move_axis(call->graph, x, columns - (columns > rows), rank - 1);
}

static const Value *build_norm(Call *call) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    const Argument *ord = call_argument(call, "ord");
    Axes axes = 0;
    if (!ops_axes(call, x->shape, &axes))
        return NULL;
    int count = __builtin_popcount(axes);
    if (count > 2) {
        graph_error(graph, graph->span, "the norm over %d axes of shape %s is ambiguous", count,
                    shape_text(x->shape).chars);
        return graph_fail_with_hint(graph, "write axis=(-2, -1) for each matrix, axis=-1 for each "
                                           "vector, or norm(norm(x, axis=(-2, -1))) for it all");
    }
    bool numbered = ord->present && ord->word < 0;
    double order = numbered ? scalar_as_real(ord->number) : NAN;
    if (numbered && (isnan(order) || dtype_is_complex(ord->number.dtype)))
        return graph_fail_at(graph, ord->span, "the order of a norm must be a real number");
    if (ord->word >= 0 && count < 2)
        return graph_fail_at(graph, ord->span, "'%s' is a norm of matrices, not of vectors",
                             norm_words[ord->word]);
    x = build_inexact(graph, x);
    const Value *norm = count == 2 && ord->present && ord->word != NORM_FROBENIUS
                            ? matrix_norm(call, ord, order, matrices_last(call, x))
                            : vector_norm(graph, numbered ? order : 2, x, axes);
    return ops_keep_axes(call, norm, axes);
}

enum { MOST_UNROLLED_COORDINATES = 4 };

// For a few real coordinates, a formula is quicker than a reduction.
static const Value *unrolled_distances(Graph *graph, const Value *const *points) {
    int64_t coordinates = shape_columns(points[0]->shape);
    const Value *zero = build_cast(graph, build_real(graph, 0), value_type(points[0]));
    const Value *gaps[MOST_UNROLLED_COORDINATES + 1] = {zero, zero, zero, zero, zero};
    for (int64_t i = 0; i < coordinates; i++)
        gaps[i] =
            build_subtract(graph, value_select(graph, points[0], points[0]->shape->rank - 1, i),
                           value_select(graph, points[1], points[1]->shape->rank - 1, i));
    if (coordinates == 1)
        return build_abs(graph, gaps[0]);
    // The norm of the first three takes the place of the third.
    gaps[2] = ops_elementwise(graph, "cdist", SCALAR_NORM3, gaps);
    return coordinates <= 3 ? gaps[2] : ops_elementwise(graph, "cdist", SCALAR_NORM3, gaps + 2);
}

// A copy with each coordinate's values together, so that neighbouring threads read neighbours.
static const Value *stored_by_coordinates(Graph *graph, const Value *points) {
    const Value *columns = value_transpose(graph, points);
    return value_transpose(graph,
                           build_reshaped(graph, ops_flatten(graph, columns), columns->shape));
}

// From the differences themselves: |a|^2 + |b|^2 - 2 a.b would lose the digits of near points.
static const Value *build_cdist(Call *call) {
    Graph *graph = call->graph;
    const Value *given[] = {call->arguments[0].value, call->arguments[1].value};
    Shape batch;
    if (!ops_require_matrix(call, &call->arguments[0]) ||
        !ops_require_matrix(call, &call->arguments[1]) ||
        !ops_broadcast_batches(graph, "cdist", given[0], given[1], &batch))
        return NULL;
    if (shape_columns(given[0]->shape) != shape_columns(given[1]->shape))
        return graph_fail(graph,
                          "shapes %s and %s do not fit in cdist: they need equally many columns",
                          shape_text(given[0]->shape).chars, shape_text(given[1]->shape).chars);
    Type type = build_inexact_type(given, 2);
    int64_t coordinates = shape_columns(given[0]->shape);
    bool is_unrolled = coordinates > 0 && coordinates <= MOST_UNROLLED_COORDINATES &&
                       !dtype_is_complex(type.dtype);
    // The copy must be repaid by many uses.
    if (!is_unrolled && shape_rows(given[0]->shape) >= 64 && shape_rows(given[1]->shape) >= 64)
        given[1] = stored_by_coordinates(graph, given[1]);
    const Value *points[2];
    for (int i = 0; i < 2; i++)
        points[i] = value_add_axes(graph, build_cast(graph, given[i], type),
                                   1U << (given[i]->shape->rank - 1 - i));
    const Value *gaps = ops_elementwise(graph, "cdist", SCALAR_SUBTRACT, points);
    if (gaps && is_unrolled)
        return unrolled_distances(graph, points);
    return gaps ? vector_norm(graph, 2, gaps, 1U << (gaps->shape->rank - 1)) : NULL;
}

// The inverse comes from the SVD, which a singular matrix does not fail.
static const Value *norm_times_that_of_inverse(const Call *call, const Argument *p, double order,
                                               const Value *matrix, Svd svd) {
    Graph *graph = call->graph;
    const Value *scaled = build_divide(graph, svd.vh, value_append_axes(graph, svd.values, 1));
    const Value *inverse =
        ops_matmul(graph, value_adjoint(graph, scaled), value_adjoint(graph, svd.u));
    const Value *norm = inverse ? matrix_norm(call, p, order, matrix) : NULL;
    return norm ? build_multiply(graph, norm, matrix_norm(call, p, order, inverse)) : NULL;
}

static const Value *build_cond(Call *call) {
    Graph *graph = call->graph;
    const Argument *p = call_argument(call, "p");
    double order = !p->present ? 2 : p->word < 0 ? scalar_as_real(p->number) : NAN;
    const Value *matrix = fabs(order) == 2 ? ops_matrix_argument(call) : ops_square_argument(call);
    if (!matrix)
        return NULL;
    if (shape_rows(matrix->shape) == 0 || shape_columns(matrix->shape) == 0)
        return graph_fail(graph, "an empty matrix has no condition number");
    Svd svd = ops_factor_svd(call, matrix, fabs(order) != 2 && p->word < 0);
    Axes last = 1U << (svd.values->shape->rank - 1);
    const Value *cond = NULL;
    if (svd.u) {
        cond = norm_times_that_of_inverse(call, p, order, matrix, svd);
    } else if (p->word < 0) {
        const Value *ends[] = {build_reduce(graph, REDUCTION_MAX, svd.values, last),
                               build_reduce(graph, REDUCTION_MIN, svd.values, last)};
        cond = build_divide(graph, ends[order < 0], ends[order > 0]);
    } else {
        double power = p->word == NORM_NUCLEAR ? 1 : 2;
        const Value *inverses = build_divide(graph, build_integer(graph, 1), svd.values);
        cond = build_multiply(graph, vector_norm(graph, power, svd.values, last),
                              vector_norm(graph, power, inverses, last));
    }
    if (!cond)
        return NULL;
    cond = build_where(graph, build_is_nan(graph, cond), build_real(graph, INFINITY), cond);
    return faults_blank(graph, cond, svd.failed, 0);
}

const Function norm_functions[] = {
    {.name = "norm",
     .help =
         "A vector norm (one axis) or matrix norm (two axes); Euclidean or Frobenius by default.",
     .parameters = {ARRAY("x"),
                    {"ord", PARAMETER_NUMBER, .default_text = "None", .words = norm_words},
                    AXES,
                    FLAG("keepdims")},
     .build = build_norm},
    {.name = "cond",
     .help = "The condition number in a matrix norm, by default the 2-norm, from the SVD.",
     .parameters = {ARRAY("A"),
                    {"p", PARAMETER_NUMBER, .default_text = "None", .words = norm_words},
                    ON_FAIL},
     .build = build_cond},
    {.name = "cdist",
     .help =
         "The Euclidean distance from each row of XA to each row of XB, accurate for near points.",
     .parameters = {ARRAY("XA"), ARRAY("XB")},
     .build = build_cdist},
    {0},
};
