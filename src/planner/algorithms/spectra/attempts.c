// The first and the second attempt at an svd, eigh or eig.
#include "base/philox.h"
#include "planner/algorithms/spectra/spectra.h"

enum { PERTURBATION_SEED = 0x5eed };

// Whether that result of the call holds values or vectors.
static bool is_wanted(const PrimitiveCall *call, int index) {
    if (index == ITERATION_MATRIX)
        return call->primitive == PRIMITIVE_SYEVD && call->settings.vectors;
    return index != ITERATION_INFO;
}

void spectrum_set_values(Expansion *expansion, const PrimitiveCall *call, const Value *verified) {
    expansion->values[0] = verified;
    for (int i = 0, count = 1; i < call->result_count; i++)
        if (is_wanted(call, i))
            expansion->values[count++] = call->results[i];
}

void spectrum_begin(Expansion *expansion, ScaledMatrix scaled, const PrimitiveCall *call) {
    Spectrum *state = expansion->state = ARENA_NEW(expansion->graph->arena, Spectrum, 1);
    *state = (Spectrum){scaled, *call};
    expansion->subject = call->results[ITERATION_INFO];
    spectrum_set_values(expansion, call, NULL);
}

const Value *spectrum_guard(Expansion *expansion) {
    const Spectrum *state = expansion->state;
    expansion->values[0] =
        spectrum_verify(expansion->graph, state->scaled.matrix, &state->call, FIRST_RATIO);
    return expansion->values[0];
}

const Value *spectrum_drop_negligible(Graph *graph, const Value *matrix) {
    double epsilon = dtype_epsilon(value_dtype(matrix));
    const Value *is_negligible =
        build_less(graph, build_abs(graph, matrix), build_real(graph, epsilon * epsilon));
    const Value *zero = build_integer(graph, 0);
    const Value *is_off_diagonal =
        build_not_equal(graph, build_diagonal_numbers(graph, matrix->shape), zero);
    return build_where(graph, build_and(graph, is_negligible, is_off_diagonal), zero, matrix);
}

// Each element of a matrix whose largest is about 1 moves by a rounding of itself and 1/n of a
// rounding of 1. That is within the error of any method, and leaves no exact zeros, ties or
// dependences, from which the numbers that underflow arise.
static const Value *perturb(Graph *graph, const Value *matrix, bool hermitian) {
    int rank = matrix->shape->rank;
    const Value *row = build_positions(graph, matrix->shape, rank - 2);
    const Value *column = build_positions(graph, matrix->shape, rank - 1);
    const Value *arguments[] = {build_integer(graph, PERTURBATION_SEED),
                                hermitian ? build_minimum(graph, row, column) : row,
                                hermitian ? build_maximum(graph, row, column) : column};
    const Value *noise = build_subtract(graph, build_scalar(graph, SCALAR_UNIFORM, arguments),
                                        build_real(graph, 0.5 / PHILOX_UNIFORM_UNIT));
    noise = build_multiply(
        graph, noise,
        build_real(graph, 2 * PHILOX_UNIFORM_UNIT * dtype_epsilon(value_dtype(matrix))));
    const Value *sizes = build_add(graph, build_abs(graph, matrix),
                                   build_real(graph, 1 / (double)shape_rows(matrix->shape)));
    return build_add(graph, matrix, build_multiply(graph, sizes, noise));
}

static void sort_results(Graph *graph, PrimitiveCall *iteration) {
    const Value **results = iteration->results;
    bool is_svd = iteration->primitive == PRIMITIVE_GESVD;
    const Value *order = build_argsort(graph, results[ITERATION_VALUES], is_svd);
    int last = order->shape->rank - 1;
    results[ITERATION_VALUES] = build_gather(graph, results[ITERATION_VALUES], order, last);
    if (!iteration->settings.vectors)
        return;
    const Value **columns = &results[is_svd ? ITERATION_VECTORS : ITERATION_MATRIX];
    *columns = build_gather(graph, *columns, value_add_axes(graph, order, 1U << last), last + 1);
    if (is_svd)
        columns[1] = build_gather(graph, columns[1], value_append_axes(graph, order, 1), last);
}

PrimitiveCall spectrum_call_again(const Expansion *expansion, const Value *matrix) {
    Graph *graph = expansion->graph;
    PrimitiveCall again = ((const Spectrum *)expansion->state)->call;
    again.operands[0] =
        build_members_or_zero(graph, build_not(graph, expansion->passed),
                              perturb(graph, matrix, again.primitive == PRIMITIVE_SYEVD));
    again.settings.robust = true;
    build_primitive(graph, &again);
    return again;
}

void spectrum_retry(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = ((const Spectrum *)expansion->state)->scaled.matrix;
    PrimitiveCall again = spectrum_call_again(expansion, matrix);
    sort_results(graph, &again);
    spectrum_set_values(expansion, &again, spectrum_verify(graph, matrix, &again, LAST_RATIO));
}

PrimitiveCall spectrum_finish(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Spectrum *state = expansion->state;
    PrimitiveCall call = state->call;
    for (int i = 0, count = 1; i < call.result_count; i++)
        if (is_wanted(&call, i))
            call.results[i] = expansion->values[count++];
    const Value *values = build_multiply(graph, call.results[ITERATION_VALUES],
                                         value_append_axes(graph, state->scaled.scale, 1));
    const Value *bounded = build_members_finite(graph, value_append_axes(graph, values, 1));
    const Value *faults = faults_unless(graph, bounded, PIVOT_RESULT_NOT_FINITE, NULL);
    faults = faults_unless(graph, expansion->values[0], PIVOT_NOT_CONVERGED, faults);
    expansion->values[SPECTRUM_VALUES] = values;
    expansion->values[SPECTRUM_FAULTS] =
        faults_unless(graph, state->scaled.finite, PIVOT_MATRIX_NOT_FINITE, faults);
    return call;
}
