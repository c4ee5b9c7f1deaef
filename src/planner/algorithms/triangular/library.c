// A triangular solve by the library: a call for each member, or one for the batch.
#include "planner/algorithms/counts.h"

static double waits(const Operation *operation) {
    return 0.1 * all_columns(operation);
}

static double batched_waits(const Operation *operation) {
    return 0.1 * (double)operation_order(operation);
}

const Algorithm trsm_library = {.name = "library",
                                .primitive = PRIMITIVE_TRSM,
                                .flops = triangle_flops,
                                .waits = waits,
                                .efficiency = 0.75,
                                .workspace = blas_workspace,
                                .layouts = &layouts_of_trsm};

const Algorithm trsm_batched = {.name = "batched",
                                .primitive = PRIMITIVE_TRSM,
                                .applies = is_batch,
                                .is_fastest = batched_is_fastest,
                                .flops = triangle_flops,
                                .waits = batched_waits,
                                .efficiency = 0.75,
                                .workspace = blas_workspace,
                                .leaf = LEAF_BATCHED,
                                .layouts = &layouts_of_trsm};
