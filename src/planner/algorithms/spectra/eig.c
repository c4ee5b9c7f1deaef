// The general eigenproblem by geev, verified.
#include "planner/algorithms/spectra/spectra.h"

#include <math.h>

// Two stable sorts, the deciding one last.
static const Value *sorting_order(Graph *graph, const Value *values) {
    int last = values->shape->rank - 1;
    const Value *order = build_argsort(graph, build_imaginary_part(graph, values), false);
    const Value *reals = build_real_part(graph, build_gather(graph, values, order, last));
    return build_gather(graph, order, build_argsort(graph, reals, false), last);
}

static const Value *take_columns(Graph *graph, const Value *matrix, const Value *columns) {
    int last = columns->shape->rank;
    return build_gather(graph, matrix, value_add_axes(graph, columns, 1U << (last - 1)), last);
}

// For a real matrix the libraries store a conjugate pair of vectors as two columns: the real and
// the imaginary part of the one whose eigenvalue is above the real axis, which comes first.
static const Value *unpack_pairs(Graph *graph, const Value *packed, const Value *order,
                                 const Value *sorted_values) {
    const Value *zero = build_integer(graph, 0);
    const Value *side = build_unary(graph, SCALAR_SIGN, build_imaginary_part(graph, sorted_values));
    const Value *first = build_subtract(graph, order, build_less(graph, side, zero));
    const Value *second = build_add(graph, order, build_less(graph, zero, side));
    const Value *imaginary =
        build_multiply(graph, take_columns(graph, packed, second),
                       value_add_axes(graph, side, 1U << (side->shape->rank - 1)));
    imaginary = build_multiply(graph, imaginary, build_constant(graph, scalar_complex(0, 1)));
    return build_add(graph, take_columns(graph, packed, first), imaginary);
}

const Value *eig_vectors(Graph *graph, const PrimitiveCall *geev, const Value *order) {
    const Value *values = geev->results[ITERATION_VALUES];
    const Value *packed = geev->results[ITERATION_VECTORS];
    int last = values->shape->rank - 1;
    if (value_kind(packed) == KIND_COMPLEX)
        return order ? take_columns(graph, packed, order) : packed;
    if (order)
        return unpack_pairs(graph, packed, order, build_gather(graph, values, order, last));
    order = value_broadcast(graph, build_positions(graph, values->shape, last), values->shape);
    return unpack_pairs(graph, packed, order, values);
}

// H @ matrix, for a fixed Householder reflection H that mixes all the rows.
static const Value *reflect(Graph *graph, const Value *matrix) {
    int axis = matrix->shape->rank - 2;
    const Value *u =
        build_binary(graph, SCALAR_REMAINDER, build_positions(graph, matrix->shape, axis),
                     build_integer(graph, 3));
    u = build_add(graph, u, build_real(graph, 1.5));
    const Value *square =
        build_reduce(graph, REDUCTION_SUM, build_multiply(graph, u, u), axes_all(2));
    const Value *shares =
        build_reduce(graph, REDUCTION_SUM, build_multiply(graph, u, matrix), 1U << axis);
    u = build_divide(graph, build_add(graph, u, u), square);
    return build_subtract(graph, matrix,
                          build_multiply(graph, u, value_add_axes(graph, shares, 1U << axis)));
}

// Puts geev's first eigenvalues, with repaired vectors, in the place of the second attempt's
// results wherever they pass. Gives for each member whether they did.
static const Value *prefer_repaired(Graph *graph, const Value *matrix, PrimitiveCall first,
                                    PrimitiveCall *again) {
    // Small residuals do not show that no eigenvalue is missing.
    first.settings.vectors = false;
    const Value *verified = spectrum_verify(graph, matrix, &first, LAST_RATIO);
    first.settings.vectors = true;
    double roundings = FIRST_RATIO * dtype_epsilon(value_dtype(matrix));
    const Value *most_residual =
        build_multiply(graph, build_member_norms(graph, matrix), build_real(graph, roundings));
    first.results[ITERATION_VECTORS] = eig_repair_vectors(
        graph, matrix, &first,
        build_where(graph, verified, most_residual, build_real(graph, INFINITY)));
    verified = build_and(graph, verified, spectrum_verify(graph, matrix, &first, LAST_RATIO));
    for (int axes = 1; axes <= 2; axes++) {
        int i = axes == 1 ? ITERATION_VALUES : ITERATION_VECTORS;
        again->results[i] = build_where(graph, value_append_axes(graph, verified, axes),
                                        first.results[i], again->results[i]);
    }
    return verified;
}

// Balancing can make the smallest elements count, so they must not underflow first. As in LAPACK, a
// large matrix is scaled down only as far as the root of the largest number, times epsilon.
static void build_first_geev(Graph *graph, const ScaledMatrix *scaled, PrimitiveCall *geev) {
    bool single = dtype_is_single(value_dtype(scaled->matrix));
    const Value *largest =
        build_minimum(graph, scaled->scale, build_real(graph, single ? 0x1p39 : 0x1p458));
    largest = build_maximum(graph, largest, build_real(graph, 1));
    const Value *factor = build_divide(graph, largest, scaled->scale);
    geev->operands[0] = build_members_or_zero(
        graph, scaled->finite,
        build_multiply(graph, scaled->original, value_append_axes(graph, factor, 2)));
    build_primitive(graph, geev);
    geev->results[ITERATION_VALUES] =
        build_divide(graph, geev->results[ITERATION_VALUES], value_append_axes(graph, largest, 1));
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    ResultSpec square = {value_dtype(matrix), *matrix->shape};
    ScaledMatrix scaled = scaling_by_member(graph, matrix);
    PrimitiveCall geev = {.primitive = PRIMITIVE_GEEV,
                          .settings = expansion->call->settings,
                          .specs = {square,
                                    expansion->call->specs[SPECTRUM_VALUES],
                                    {DTYPE_INT32, shape_leading(matrix->shape, 2)},
                                    square},
                          .result_count = expansion->call->result_count + 1};
    build_first_geev(graph, &scaled, &geev);
    spectrum_begin(expansion, scaled, &geev);
}

// geev balances a graded matrix, which can spoil its vectors. H A H is balanced already.
static void retry_reflected(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Spectrum *state = expansion->state;
    const Value *matrix = state->scaled.matrix;
    PrimitiveCall again = spectrum_call_again(
        expansion,
        value_transpose(graph, reflect(graph, value_transpose(graph, reflect(graph, matrix)))));
    if (again.settings.vectors)
        again.results[ITERATION_VECTORS] = reflect(graph, again.results[ITERATION_VECTORS]);
    const Value *verified = spectrum_verify(graph, matrix, &again, LAST_RATIO);
    if (again.settings.vectors)
        verified = build_or(graph, verified, prefer_repaired(graph, matrix, state->call, &again));
    spectrum_set_values(expansion, &again, verified);
}

static void finish(Expansion *expansion) {
    Graph *graph = expansion->graph;
    PrimitiveCall geev = spectrum_finish(expansion);
    const Value **values = &expansion->values[SPECTRUM_VALUES];
    const Value *order = sorting_order(graph, *values);
    if (geev.settings.vectors)
        expansion->values[SPECTRUM_VECTORS] = eig_vectors(graph, &geev, order);
    *values = build_gather(graph, *values, order, order->shape->rank - 1);
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_GEEV, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

const Algorithm eig_verified = {.name = "verified",
                                .primitive = PRIMITIVE_EIG,
                                .price = price,
                                .expand = expand,
                                .guard = spectrum_guard,
                                .fallback = &eig_reflected,
                                .guards_members = true,
                                .finish = finish};

const Algorithm eig_reflected = {.name = "reflected",
                                 .primitive = PRIMITIVE_EIG,
                                 .expand = retry_reflected,
                                 .is_fallback = true};
