// Arrays made from a shape or a range. Real and complex ones are weak unless `dtype=` is given.

#include "planner/frontend/functions/conversion.h"
#include "planner/frontend/functions/ops.h"

#include <math.h>

static Type chosen_type(const Call *call, DType natural) {
    return conversion_chosen_type(call, (Type){natural, true});
}

bool constructors_check_shape(const Call *call, const Shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->sizes[axis] < 0)
            return graph_fail(call->graph, "%s cannot make shape %s: a size is negative",
                              call->function->name, shape_text(shape).chars);
    return ops_check_size(call->graph, shape);
}

static const Value *build_filled(Call *call) {
    const Shape *shape = &call->arguments[0].integers;
    if (!constructors_check_shape(call, shape))
        return NULL;
    return build_full(call->graph, shape, chosen_type(call, DTYPE_FLOAT64),
                      scalar_integer(call->function->variant));
}

static const Value *build_filled_like(Call *call) {
    const Value *model = call->arguments[0].value;
    Type type = conversion_chosen_type(call, value_type(model));
    const Value *filled =
        build_full(call->graph, model->shape, type, scalar_integer(call->function->variant));
    return value_inherit_column(call->graph, filled, model);
}

static const Value *build_repeated(Call *call) {
    const Shape *shape = &call->arguments[0].integers;
    const Argument *fill = call_argument(call, "value");
    Shape common;
    if (!constructors_check_shape(call, shape))
        return NULL;
    if (!shape_broadcast(shape, fill->value->shape, &common) || !shape_equal(&common, shape))
        return graph_fail_at(call->graph, fill->span, "full cannot broadcast shape %s to %s",
                             shape_text(fill->value->shape).chars, shape_text(shape).chars);
    const Value *value = conversion_apply(call, fill->value);
    return value ? value_broadcast(call->graph, value, shape) : NULL;
}

static const Value *build_eye(Call *call) {
    Graph *graph = call->graph;
    const Argument *columns = call_argument(call, "m");
    int64_t rows = call->arguments[0].integer;
    Shape shape = shape_matrix(rows, columns->present ? columns->integer : rows);
    if (!constructors_check_shape(call, &shape))
        return NULL;
    const Value *on_diagonal =
        build_diagonal_mask(graph, &shape, call_argument(call, "k")->integer);
    return build_cast(graph, on_diagonal, chosen_type(call, DTYPE_FLOAT64));
}

// The number of steps from start up to stop, not negative; NaN if there is no such number.
static double count_steps(Scalar start, Scalar stop, Scalar step, bool whole) {
    int64_t distance = 0;
    if (scalar_is(step, 0))
        return NAN;
    if (!whole) {
        double count = ceil((scalar_as_real(stop) - scalar_as_real(start)) / scalar_as_real(step));
        return count < 0 ? 0 : count;
    }
    if (__builtin_sub_overflow(stop.value.integer, start.value.integer, &distance) ||
        distance == INT64_MIN)
        return INFINITY;
    if ((distance < 0) != (step.value.integer < 0))
        return 0;
    return (double)divide_up(distance, step.value.integer);
}

static const Value *build_arange(Call *call) {
    Graph *graph = call->graph;
    const Argument *second = call_argument(call, "stop");
    Scalar start = second->present ? call->arguments[0].number : scalar_integer(0);
    Scalar stop = second->present ? second->number : call->arguments[0].number;
    Scalar step = call_argument(call, "step")->number;
    DType common = dtype_promote(dtype_promote(start.dtype, stop.dtype), step.dtype);
    bool whole = !dtype_is_inexact(common);
    double count = count_steps(start, stop, step, whole);
    if (isnan(count) || dtype_is_complex(common))
        return graph_fail(graph, "arange needs real numbers, and a step that is not 0");
    if (count > (double)SHAPE_MAX_ELEMENTS)
        return graph_fail(graph, "arange would make %g elements, which is too large", count);
    DType dtype = chosen_type(call, whole ? DTYPE_INT64 : DTYPE_FLOAT64).dtype;
    if (!dtype_is_inexact(dtype) && !whole)
        return graph_fail(graph, "arange needs integers to make %s values", dtype_names[dtype]);
    double last = scalar_as_real(start) + (count - 1) * scalar_as_real(step);
    if (dtype == DTYPE_INT32 && count > 0 &&
        (fmax(scalar_as_real(start), last) > INT32_MAX ||
         fmin(scalar_as_real(start), last) < INT32_MIN))
        return graph_fail(graph, "this range does not fit in int32");
    // NumPy steps by the distance between the first two elements, rounding and all.
    if (!whole && count > 1)
        step = scalar_real((scalar_as_real(start) + scalar_as_real(step)) - scalar_as_real(start));
    Type natural = {whole ? DTYPE_INT64 : DTYPE_FLOAT64, true};
    Shape shape = shape_vector((int64_t)count);
    const Value *values = build_cast(graph, build_positions(graph, &shape, 0), natural);
    if (!scalar_is(step, 1))
        values = build_multiply(graph, values, build_full(graph, &shape, natural, step));
    if (!scalar_is(start, 0))
        values = build_add(graph, values, build_full(graph, &shape, natural, start));
    return conversion_apply(call, values);
}

// Always in 64 bits, where every position is exact. The ends are copied, so they are exact too.
const Value *constructors_space_evenly(Graph *graph, const Value *start, const Value *stop,
                                       const Shape *shape, bool endpoint) {
    Type wide = build_inexact_type((const Value *[]){start, stop}, 2);
    wide.dtype = dtype_promote(wide.dtype, DTYPE_FLOAT64);
    start = build_cast(graph, start, wide);
    stop = build_cast(graph, stop, wide);
    if (shape->sizes[0] <= 1)
        return value_broadcast(graph, start, shape);
    const Value *intervals = build_integer(graph, shape->sizes[0] - endpoint);
    const Value *step = build_divide(graph, build_subtract(graph, stop, start), intervals);
    const Value *positions = build_positions(graph, shape, 0);
    const Value *points = build_add(graph, build_multiply(graph, positions, step), start);
    points = build_where(graph, build_equal(graph, positions, intervals), stop, points);
    return build_where(graph, positions, points, start);
}

// The variant is whether the points are exponents.
static const Value *build_spaced(Call *call) {
    Graph *graph = call->graph;
    bool exponents = call->function->variant;
    const Value *given[] = {call_argument(call, "start")->value, call_argument(call, "stop")->value,
                            call_argument(call, "base")->value};
    Shape shape = shape_vector(call_argument(call, "num")->integer);
    if (!ops_require_scalar(call, "start") || !ops_require_scalar(call, "stop") ||
        !ops_require_scalar(call, "base") || !constructors_check_shape(call, &shape))
        return NULL;
    const Value *points = constructors_space_evenly(graph, given[0], given[1], &shape,
                                                    call_argument(call, "endpoint")->integer);
    Type natural = build_inexact_type(given, 2 + exponents);
    DType chosen = conversion_chosen_type(call, natural).dtype;
    if (exponents)
        points = build_binary(graph, SCALAR_POWER, given[2], points);
    else if (dtype_kind(chosen) == KIND_INTEGER && value_kind(points) == KIND_REAL)
        points = build_unary(graph, SCALAR_FLOOR, points);
    return call_argument(call, "dtype")->present ? conversion_apply(call, points)
                                                 : build_cast(graph, points, natural);
}

static const Value *build_array(Call *call) {
    return conversion_apply(call, call->arguments[0].value);
}

static const char *const indexing_words[] = {"xy", "ij", NULL};

static const Value *build_meshgrid(Call *call) {
    const Values *given = &call->arguments[0].values;
    if (given->count != 2 && given->count != 3)
        return graph_fail(call->graph, "meshgrid needs two or three vectors");
    bool swaps = call_argument(call, "indexing")->word == 0;
    int axes[] = {swaps, !swaps, 2};
    Shape shape = {.rank = given->count};
    for (int i = 0; i < given->count; i++)
        shape.sizes[axes[i]] = shape_count(given->items[i]->shape);
    if (!ops_check_size(call->graph, &shape))
        return NULL;
    for (int i = 0; i < given->count; i++)
        call->results[i] = value_broadcast(
            call->graph,
            value_append_axes(call->graph, ops_flatten(call->graph, given->items[i]),
                              shape.rank - 1 - axes[i]),
            &shape);
    return call->results[0];
}

// r (r + 1) / 2
static const Value *triangular_number(Graph *graph, const Value *r) {
    const Value *twice = build_multiply(graph, r, build_add(graph, r, build_integer(graph, 1)));
    return build_binary(graph, SCALAR_FLOOR_DIVIDE, twice, build_integer(graph, 2));
}

// The row of each position in a triangle whose rows have 1, 2, 3, ... elements. A root gives it but
// for its rounding.
static const Value *triangle_row(Graph *graph, const Value *position) {
    const Value *root = build_sqrt(graph, build_multiply(graph, position, build_real(graph, 2)));
    const Value *row = build_converted(graph, root, DTYPE_INT64);
    return build_subtract(graph, row, build_less(graph, position, triangular_number(graph, row)));
}

// The variant is whether the triangle is the upper, which is the lower one backwards.
static const Value *build_triangle_indices(Call *call) {
    Graph *graph = call->graph;
    bool upper = call->function->variant;
    const Argument *k = call_argument(call, "k");
    int64_t n = call->arguments[0].integer;
    Shape square = shape_matrix(n, n);
    if (!constructors_check_shape(call, &square))
        return NULL;
    int64_t gap = (upper ? 1 : -1) * clamp(k->integer, -n - 1, n + 1); // from the diagonal
    if (gap < 0)
        return graph_fail_at(graph, k->span, "k must be 0 or %s, since this takes a triangle",
                             upper ? "more" : "less");
    int64_t rows = larger(n - gap, 0);
    Shape shape = shape_vector(rows * (rows + 1) / 2);
    const Value *position = build_positions(graph, &shape, 0);
    if (upper)
        position = build_subtract(graph, build_integer(graph, shape.sizes[0] - 1), position);
    const Value *row = triangle_row(graph, position);
    call->results[1] = build_subtract(graph, position, triangular_number(graph, row));
    call->results[0] = build_add(graph, row, build_integer(graph, gap));
    for (int i = 0; upper && i < 2; i++)
        call->results[i] = build_subtract(graph, build_integer(graph, n - 1), call->results[i]);
    for (int i = 0; i < 2; i++)
        call->results[i] = value_with_weakness(graph, call->results[i], false);
    return call->results[0];
}

#define ENDPOINT                                                                                   \
    { "endpoint", PARAMETER_FLAG, .default_text = "true" }
#define SPACING SCALAR("start"), SCALAR("stop"), INTEGER("num", "50"), ENDPOINT

const Function constructor_functions[] = {
    {.name = "array",
     .help = "Nested lists of scalars, which may be computed, as an array.",
     .parameters = {ARRAY_OR_LIST("items"), DTYPE},
     .build = build_array},
    {.name = "zeros",
     .help = "An array of zeros.",
     .parameters = {SHAPE, DTYPE},
     .variant = 0,
     .build = build_filled},
    {.name = "ones",
     .help = "An array of ones.",
     .parameters = {SHAPE, DTYPE},
     .variant = 1,
     .build = build_filled},
    {.name = "full",
     .help = "An array that repeats a value, which may be computed.",
     .parameters = {SHAPE, SCALAR("value"), DTYPE},
     .build = build_repeated},
    {.name = "zeros_like",
     .help = "Zeros in the shape and type of x.",
     .parameters = {ARRAY("x"), DTYPE},
     .variant = 0,
     .build = build_filled_like},
    {.name = "ones_like",
     .help = "Ones in the shape and type of x.",
     .parameters = {ARRAY("x"), DTYPE},
     .variant = 1,
     .build = build_filled_like},
    {.name = "eye",
     .help = "An n x n or n x m matrix with ones on diagonal k and zeros elsewhere.",
     .parameters = {{"n", PARAMETER_INTEGER}, INTEGER("m", "None"), INTEGER("k", "0"), DTYPE},
     .build = build_eye},
    {.name = "arange",
     .help =
         "Evenly spaced numbers from start to stop, which is excluded; arange(n) gives 0 to n - 1.",
     .parameters = {{.name = "start", .kind = PARAMETER_NUMBER},
                    {"stop", PARAMETER_NUMBER, .default_text = "None"},
                    {"step", PARAMETER_NUMBER, .default_text = "1"},
                    DTYPE},
     .build = build_arange},
    {.name = "linspace",
     .help =
         "num evenly spaced numbers from start to stop, which is excluded if endpoint is false.",
     .parameters = {SPACING, DTYPE},
     .variant = false,
     .build = build_spaced},
    {.name = "logspace",
     .help = "base ** linspace(start, stop, num).",
     .parameters = {SPACING,
                    {"base", PARAMETER_ARRAY, .default_text = "10", .is_scalar = true},
                    DTYPE},
     .variant = true,
     .build = build_spaced},
    {.name = "meshgrid",
     .help = "A grid for each of two or three vectors, without a copy. With xy the first two axes "
             "are swapped.",
     .parameters = {{"vectors", PARAMETER_REST}, WORD("indexing", indexing_words, "xy")},
     .results = {"X", "Y", "Z"},
     .build = build_meshgrid},
    {.name = "triu_indices",
     .help = "The rows and columns of an n x n matrix on and above diagonal k, for k >= 0.",
     .parameters = {{"n", PARAMETER_INTEGER}, INTEGER("k", "0")},
     .results = {"i", "j"},
     .variant = true,
     .build = build_triangle_indices},
    {.name = "tril_indices",
     .help = "The same on and below diagonal k, for k <= 0.",
     .parameters = {{"n", PARAMETER_INTEGER}, INTEGER("k", "0")},
     .results = {"i", "j"},
     .variant = false,
     .build = build_triangle_indices},
    {0},
};
