// The Cholesky factorisation with a thread block for each tile, which starts on its updates as soon
// as their factors are known. A large matrix is done so by panels, with the library's gemm between.
#include "planner/algorithms/panels.h"

enum { MIN_ORDER = 128 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    (void)operation;
    return panels_apply(&potrf_panels, conditions);
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) >= MIN_ORDER;
}

static double flops(const Operation *operation) {
    return potrf_library.flops(operation);
}

static double waits(const Operation *operation) {
    return (dtype_is_complex(operation->dtype) ? 0.12 : 0.065) * all_columns(operation);
}

const Algorithm potrf_panels = {.name = "panels",
                                .primitive = PRIMITIVE_POTRF,
                                .applies = applies,
                                .is_fastest = is_fastest,
                                .flops = flops,
                                .waits = waits,
                                .efficiency = 0.92,
                                .workspace = panels_workspace,
                                .leaf = LEAF_PANELS,
                                .layouts = &layouts_of_factorisation};
