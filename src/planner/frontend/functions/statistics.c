// Quantiles, covariances and counts.
#include "ir/graph/meaning.h"
#include "ir/graph/means.h"
#include "planner/frontend/functions/picks.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

// The elements of the reduced axes, in order along one last axis. NULL after an error.
static const Value *sorted_lines(const Call *call, Axes *axes) {
    Graph *graph = call->graph;
    const Value *x = call->arguments[0].value;
    if (!ops_require_real(call, x) || !ops_axes(call, x->shape, axes))
        return NULL;
    Shape lines = shape_join(shape_select(x->shape, ~*axes), shape_vector(reduced_count(x, *axes)));
    for (int axis = x->shape->rank - 1; axis >= 0; axis--)
        if (axes_have(*axes, axis))
            x = value_move_axis(graph, x, axis, x->shape->rank - 1);
    x = build_inexact(graph, build_reshaped(graph, x, &lines));
    if (lines.sizes[lines.rank - 1] > 0)
        return build_sorted(graph, x, false);
    lines.sizes[lines.rank - 1] = 1;
    return build_full(graph, &lines, value_type(x), scalar_real(NAN));
}

// A line with NaN has it last.
static const Value *unless_nan(Graph *graph, const Value *sorted, const Value *statistic) {
    int last = sorted->shape->rank - 1;
    const Value *largest = value_select(graph, sorted, last, sorted->shape->sizes[last] - 1);
    return build_where(graph, build_is_nan(graph, largest), largest, statistic);
}

// low + fraction * (high - low), which stays right where that difference is not finite.
static const Value *interpolate(Graph *graph, const Value *low, const Value *high,
                                const Value *fraction) {
    const Value *rest = build_subtract(graph, build_integer(graph, 1), fraction);
    const Value *gap = build_subtract(graph, high, low);
    const Value *from_nearer =
        build_where(graph, build_less(graph, fraction, rest),
                    build_add(graph, low, build_multiply(graph, gap, fraction)),
                    build_subtract(graph, high, build_multiply(graph, gap, rest)));
    const Value *weighted =
        build_add(graph, build_multiply(graph, low, rest), build_multiply(graph, high, fraction));
    return build_where(graph, build_equal(graph, fraction, build_integer(graph, 0)), low,
                       build_where(graph, build_is_finite(graph, gap), from_nearer, weighted));
}

static const Value *build_median(Call *call) {
    Graph *graph = call->graph;
    Axes axes = 0;
    const Value *sorted = sorted_lines(call, &axes);
    if (!sorted)
        return NULL;
    int last = sorted->shape->rank - 1;
    int64_t count = sorted->shape->sizes[last];
    const Value *low = value_select(graph, sorted, last, (count - 1) / 2);
    const Value *high = value_select(graph, sorted, last, count / 2);
    const Value *half = build_real(graph, 0.5);
    const Value *sum = build_add(graph, low, high);
    const Value *middle = build_where(
        graph, build_is_finite(graph, sum), build_multiply(graph, sum, half),
        build_add(graph, build_multiply(graph, low, half), build_multiply(graph, high, half)));
    return ops_keep_axes(call, unless_nan(graph, sorted, middle), axes);
}

// The variant is the largest q.
static const Value *build_quantile(Call *call) {
    Graph *graph = call->graph;
    int most = call->function->variant;
    const char *message =
        graph_message(graph, "%s: q must be from 0 to %d", call->function->name, most);
    const Argument *given = call_argument(call, "q");
    Axes axes = 0;
    const Value *sorted = sorted_lines(call, &axes);
    if (!sorted || !ops_require_real(call, given->value))
        return NULL;
    int last = sorted->shape->rank - 1;
    int q_rank = given->value->shape->rank;
    if (q_rank > 1)
        return graph_fail_at(graph, given->span, "q must be a scalar or a vector, not shape %s",
                             shape_text(given->value->shape).chars);
    Scalar known;
    LIST_EACH(item, given->values)
        if (value_constant(*item, &known) &&
            !(scalar_as_real(known) >= 0 && scalar_as_real(known) <= most))
            return graph_fail_at(graph, given->span, "%s", message);
    const Value *q = build_cast(graph, given->value, (Type){DTYPE_FLOAT64, given->value->weak});
    q = most == 1 ? q : build_divide(graph, q, build_integer(graph, most));
    const Value *place =
        build_multiply(graph, q, build_integer(graph, sorted->shape->sizes[last] - 1));
    const Value *whole = build_unary(graph, SCALAR_FLOOR, place);
    const Value *ends[] = {whole, build_unary(graph, SCALAR_CEIL, place)};
    for (int i = 0; i < 2; i++) {
        Pick pick = {.indices = build_cast(graph, ends[i], (Type){DTYPE_INT64, true})};
        ends[i] = pick_read(graph, &pick, sorted, last);
        ends[i] = q_rank > 0 ? value_move_axis(graph, ends[i], last, 0) : ends[i];
    }
    const Value *fraction = value_append_axes(graph, build_subtract(graph, place, whole), last);
    const Value *result = unless_nan(graph, sorted, interpolate(graph, ends[0], ends[1], fraction));
    const Value *is_valid = build_and(graph, build_less_equal(graph, build_integer(graph, 0), q),
                                      build_less_equal(graph, q, build_integer(graph, 1)));
    build_check_none(graph, build_not(graph, is_valid),
                     (Check){.status = STATUS_NUMERICAL, .message = message, .unit = "element"},
                     result);
    return ops_keep_axes(call, result, axes << q_rank);
}

// With a variable in each row.
static const Value *read_variables(const Call *call, const Argument *argument, Type type) {
    Graph *graph = call->graph;
    const Value *x = argument->value;
    if (x->shape->rank < 1 || x->shape->rank > 2)
        return graph_fail_at(graph, argument->span, "%s needs a vector or a matrix, not shape %s",
                             call->function->name, shape_text(x->shape).chars);
    x = build_cast(graph, x, type);
    if (x->shape->rank == 1)
        return value_add_axes(graph, x, 1);
    return call_argument(call, "rowvar")->integer ? x : value_transpose(graph, x);
}

// The variables of both arguments, in double precision as NumPy has them.
static const Value *joined_variables(const Call *call) {
    Graph *graph = call->graph;
    const Argument *given = call->arguments;
    Type type = build_inexact_type((const Value *[]){given[0].value, given[1].value},
                                   given[1].present ? 2 : 1);
    type.dtype = dtype_of_kind(dtype_kind(type.dtype));
    const Value *x = read_variables(call, &given[0], type);
    if (x && given[1].present) {
        const Value *y = read_variables(call, &given[1], type);
        if (!y)
            return NULL;
        if (shape_columns(x->shape) != shape_columns(y->shape))
            return graph_fail(
                graph, "shapes %s and %s do not fit in %s: they need equally many observations",
                shape_text(given[0].value->shape).chars, shape_text(given[1].value->shape).chars,
                call->function->name);
        x = ops_join(graph, call->function->name, &(Values){(const Value *[]){x, y}, 2}, 0);
    }
    return x;
}

// The sums of products of the centred variables, each over a power of two, so that none overflows
// or underflows. cov and corrcoef of the same data share them.
typedef struct Comoments {
    const Value *sums;
    const Value *exponents; // of those powers, as a column
    int64_t observations;
} Comoments;

static bool find_comoments(const Call *call, Comoments *found) {
    Graph *graph = call->graph;
    const Value *x = joined_variables(call);
    if (!x)
        return false;
    Shape column = shape_matrix(shape_rows(x->shape), 1);
    const Value *exponents = build_zeros(graph, &column, (Type){DTYPE_FLOAT64, true});
    if (!value_is_empty(x)) {
        exponents = build_unary(graph, SCALAR_LOGB, build_largest_part(graph, x, 1U << 1));
        exponents = build_maximum(graph, exponents, build_real(graph, DBL_MIN_EXP));
        exponents = value_append_axes(graph, exponents, 1);
    }
    const Value *factors =
        build_binary(graph, SCALAR_LDEXP, build_real(graph, 1), build_negate(graph, exponents));
    const Value *means = value_append_axes(graph, build_mean(graph, x, 1U << 1), 1);
    x = build_subtract(graph, build_multiply(graph, x, factors),
                       build_multiply(graph, means, factors));
    *found = (Comoments){ops_matmul(graph, x, value_adjoint(graph, x)), exponents,
                         shape_columns(x->shape)};
    return found->sums;
}

// That of a single variable is a scalar.
static const Value *finish_covariance(Graph *graph, const Value *matrix) {
    return shape_rows(matrix->shape) == 1
               ? value_select(graph, value_select(graph, matrix, 0, 0), 0, 0)
               : matrix;
}

static const Value *build_cov(Call *call) {
    Graph *graph = call->graph;
    Comoments moments;
    if (!find_comoments(call, &moments))
        return NULL;
    const Argument *ddof = call_argument(call, "ddof");
    double lost = ddof->present ? (double)ddof->integer : !call_argument(call, "bias")->integer;
    const Value *freedom = build_real(graph, fmax((double)moments.observations - lost, 0));
    const Value *matrix = build_binary(
        graph, SCALAR_LDEXP, build_divide(graph, moments.sums, freedom),
        build_add(graph, moments.exponents, value_transpose(graph, moments.exponents)));
    meaning_declare(graph, matrix,
                    TRAIT_HERMITIAN | TRAIT_DEFINITE |
                        (value_kind(matrix) == KIND_REAL ? TRAIT_SYMMETRIC : 0));
    return finish_covariance(graph, matrix);
}

static const Value *build_corrcoef(Call *call) {
    Graph *graph = call->graph;
    Comoments moments;
    if (!find_comoments(call, &moments))
        return NULL;
    const Value *norms =
        build_sqrt(graph, build_real_part(graph, value_diagonal(graph, moments.sums)));
    const Value *matrix = build_divide(
        graph, moments.sums, build_multiply(graph, value_append_axes(graph, norms, 1), norms));
    if (value_kind(matrix) == KIND_REAL)
        matrix = build_minimum(graph, build_maximum(graph, matrix, build_integer(graph, -1)),
                               build_integer(graph, 1));
    return finish_covariance(graph, matrix);
}

const Value *ops_count_in_bins(Graph *graph, const Pick *pick, const Value *weights) {
    Shape bins = shape_vector(pick->size);
    const Value *terms = weights
                             ? build_widened(graph, build_inexact(graph, weights))
                             : value_broadcast(graph, build_integer(graph, 1), pick->given->shape);
    const Value *counts = build_zeros(graph, &bins, (Type){value_dtype(terms), false});
    return value_is_empty(terms) ? counts : pick_write(graph, pick, counts, 0, terms, true);
}

static const Value *build_bincount(Call *call) {
    Graph *graph = call->graph;
    const Argument *x = &call->arguments[0];
    const Argument *weights = call_argument(call, "weights");
    Shape bins = shape_vector(call_argument(call, "minlength")->integer);
    if (!ops_require_vector(call, x) || !constructors_check_shape(call, &bins) ||
        !ops_require_weights(call, x->value->shape))
        return NULL;
    const Value *places =
        value_kind(x->value) == KIND_BOOL ? ops_summable(graph, x->value) : x->value;
    Pick pick;
    if (!pick_from_indices(graph, x->span, places, &bins, 0, &pick))
        return NULL;
    const Value *counts = ops_count_in_bins(graph, &pick, weights->value);
    places = build_converted(graph, places, DTYPE_INT64);
    pick.offending = build_or(graph, build_less(graph, places, build_integer(graph, 0)),
                              build_less_equal(graph, build_integer(graph, pick.size), places));
    pick.message = graph_message(graph, "bincount: a value is out of the range 0 to %" PRId64,
                                 bins.sizes[0] - 1);
    pick.hint = "sizes are fixed before the run, so minlength is the number of bins";
    pick_check(graph, &pick, counts);
    return counts;
}

#define VARIABLES                                                                                  \
    ARRAY("x"), OPTIONAL("y"), {                                                                   \
        "rowvar", PARAMETER_FLAG, .default_text = "true"                                           \
    }

const Function statistics_functions[] = {
    {.name = "median",
     .help = "The middle element, or the mean of the middle two; NaN if there is one.",
     .parameters = {ARRAY("x"), AXES, FLAG("keepdims")},
     .build = build_median},
    {.name = "quantile",
     .help = "The quantiles q, from 0 to 1, by linear interpolation. Several make the first axis.",
     .parameters = {ARRAY("x"), ARRAY_OR_LIST("q"), AXES, FLAG("keepdims")},
     .variant = 1,
     .build = build_quantile},
    {.name = "percentile",
     .help = "As quantile, with q from 0 to 100.",
     .parameters = {ARRAY("x"), ARRAY_OR_LIST("q"), AXES, FLAG("keepdims")},
     .variant = 100,
     .build = build_quantile},
    {.name = "cov",
     .help = "The covariance matrix of the rows of x and y, or of their columns, in double "
             "precision. It divides by n - 1, by n with bias, or by n - ddof.",
     .parameters = {VARIABLES, FLAG("bias"), INTEGER("ddof", "None")},
     .build = build_cov},
    {.name = "corrcoef",
     .help = "Pearson's correlation coefficients, of the same variables as in cov.",
     .parameters = {VARIABLES},
     .build = build_corrcoef},
    {.name = "bincount",
     .help = "How often each of 0 to minlength - 1 is in x, or the sums of their weights. Any "
             "other value fails the run.",
     .parameters = {ARRAY("x"),
                    OPTIONAL("weights"),
                    {"minlength", PARAMETER_INTEGER, .keyword_only = true}},
     .build = build_bincount},
    {0},
};
