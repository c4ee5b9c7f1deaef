// A triangular solve in which a thread block takes each tile of the unknowns as soon as those
// before it are known. With many right-hand sides, most of the work is left to the library's gemm.
#include "planner/algorithms/panels.h"

enum { MIN_ORDER = 128 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    return operation->settings->scaling == SCALING_NONE && panels_apply(&trsm_panels, conditions);
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) >= MIN_ORDER;
}

static double waits(const Operation *operation) {
    return 0.025 * all_columns(operation);
}

const Algorithm trsm_panels = {.name = "panels",
                               .primitive = PRIMITIVE_TRSM,
                               .applies = applies,
                               .is_fastest = is_fastest,
                               .flops = triangle_flops,
                               .waits = waits,
                               .efficiency = 0.85,
                               .workspace = panels_workspace,
                               .leaf = LEAF_PANELS,
                               .layouts =
                                   &(const Layouts){{ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
