// The Hermitian eigenproblem by syevd, verified.
#include "planner/algorithms/spectra/spectra.h"

// cuSOLVER loses orthogonality where squares underflow. In a matrix whose largest element is about
// 1, those under epsilon squared are negligible beside the rounding errors. The diagonal is kept,
// for the sake of the smallest eigenvalues of a graded matrix.
static const Value *drop_negligible(Graph *graph, const Value *matrix) {
    double epsilon = dtype_epsilon(value_dtype(matrix));
    const Value *is_negligible =
        build_less(graph, build_abs(graph, matrix), build_real(graph, epsilon * epsilon));
    const Value *zero = build_integer(graph, 0);
    const Value *is_off_diagonal =
        build_not_equal(graph, build_diagonal_numbers(graph, matrix->shape), zero);
    return build_where(graph, build_and(graph, is_negligible, is_off_diagonal), zero, matrix);
}

static PrimitiveCall syevd_call(const Expansion *expansion, const Value *matrix) {
    return (PrimitiveCall){.primitive = PRIMITIVE_SYEVD,
                           .settings = expansion->call->settings,
                           .operands = {matrix},
                           .specs = {{value_dtype(matrix), *matrix->shape},
                                     expansion->call->specs[SPECTRUM_VALUES],
                                     {DTYPE_INT32, shape_leading(matrix->shape, 2)}},
                           .result_count = 3};
}

static void expand(Expansion *expansion) {
    Graph *graph = expansion->graph;
    const Value *matrix = expansion->call->operands[0];
    ScaledMatrix scaled = scaling_by_member(graph, matrix);
    scaled.matrix = drop_negligible(graph, scaled.matrix);
    PrimitiveCall syevd = syevd_call(expansion, scaled.matrix);
    build_primitive(graph, &syevd);
    spectrum_begin(expansion, scaled, &syevd);
}

static void finish(Expansion *expansion) {
    PrimitiveCall syevd = spectrum_finish(expansion);
    expansion->values[SPECTRUM_VECTORS] = syevd.results[ITERATION_MATRIX];
}

static Price price(const Operation *operation, const Conditions *conditions) {
    return algorithm_price_call(PRIMITIVE_SYEVD, operation->settings, operation->dtype,
                                operation->operands[0], conditions);
}

static bool is_small(const Operation *operation, const Conditions *conditions) {
    return conditions->forced != &eigh_perturbed &&
           spectrum_has_small_leaf(PRIMITIVE_SYEVD, operation, operation->operands[0], conditions);
}

static void expand_small(Expansion *expansion) {
    PrimitiveCall syevd = syevd_call(expansion, expansion->call->operands[0]);
    spectrum_call_small(expansion, &syevd);
    expansion->values[SPECTRUM_VECTORS] = syevd.results[ITERATION_MATRIX];
}

const Algorithm eigh_small = {.name = "small",
                              .primitive = PRIMITIVE_EIGH,
                              .applies = is_small,
                              .price = price,
                              .expand = expand_small};

const Algorithm eigh_verified = {.name = "verified",
                                 .primitive = PRIMITIVE_EIGH,
                                 .price = price,
                                 .expand = expand,
                                 .guard = spectrum_guard,
                                 .fallback = &eigh_perturbed,
                                 .guards_members = true,
                                 .finish = finish};

const Algorithm eigh_perturbed = {.name = "perturbed",
                                  .primitive = PRIMITIVE_EIGH,
                                  .expand = spectrum_retry,
                                  .is_fallback = true};
