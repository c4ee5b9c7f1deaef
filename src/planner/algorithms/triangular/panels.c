// A triangular solve in which a thread block takes each tile of the unknowns as soon as those
// before it are known. With many right-hand sides, most of the work is left to the library's gemm.
#include "planner/algorithms/panels.h"

#include <math.h>

enum { MIN_ORDER = 128 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    return operation->settings->scaling == SCALING_NONE && panels_apply(&trsm_panels, conditions);
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) >= MIN_ORDER;
}

// With few right-hand sides the products are done while each step waits for the one before, and
// with many those waits are hidden.
static double waits(const Operation *operation) {
    double hidden = fmin(0.9, (double)shape_count(operation->result) / 1e7);
    return (dtype_is_complex(operation->dtype) ? 0.09 : 0.04) * (1 - hidden) *
           all_columns(operation);
}

const Algorithm trsm_panels = {.name = "panels",
                               .primitive = PRIMITIVE_TRSM,
                               .applies = applies,
                               .is_fastest = is_fastest,
                               .flops = triangle_flops,
                               .waits = waits,
                               .efficiency = 0.8,
                               .workspace = panels_workspace,
                               .leaf = LEAF_PANELS,
                               .layouts = &layouts_of_trsm};
