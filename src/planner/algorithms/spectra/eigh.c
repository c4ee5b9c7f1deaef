// The Hermitian eigenproblem by syevd, verified.
#include "planner/algorithms/spectra/spectra.h"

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
    scaled.matrix = spectrum_drop_negligible(graph, scaled.matrix);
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
    bool is_distributed =
        conditions->machine->distributed == DISTRIBUTED_ALWAYS && operation->operands[0]->rank == 2;
    return conditions->forced != &eigh_perturbed && !is_distributed &&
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
