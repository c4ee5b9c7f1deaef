// LU with partial pivoting by the library, and by lapipe's kernel for small members, which is
// priced as the batched routine.
#include "planner/algorithms/counts.h"

#include <math.h>

// A panel has more rows than columns.
static double flops(const Operation *operation) {
    double tallness = (double)shape_rows(operation->result) / (double)operation_order(operation);
    return (3 - 1 / tallness) * (triangle_flops(operation) / 3);
}

// The search for a pivot is a tree.
static double batched_waits(const Operation *operation) {
    int64_t order = operation_order(operation);
    return 0.084 * log2((double)larger(shape_rows(operation->result), 2)) * (double)order;
}

static double waits(const Operation *operation) {
    if (operation->settings->unpivoted)
        return 0.13 * (double)operation_order(operation);
    return batched_waits(operation) * (double)operation_members(operation);
}

static double efficiency(const Operation *operation) {
    return operation->settings->unpivoted ? 0.84 : 0.71;
}

// A complex batch has an exponent for each column; see kernels/column_scaling.h.
static int64_t workspace(const Operation *operation) {
    int64_t columns = operation_members(operation) * operation_order(operation);
    return factor_workspace(operation) +
           (dtype_is_complex(operation->dtype) ? 4 * columns + PRIMITIVE_ALIGNMENT : 0);
}

const Algorithm getrf_library = {.name = "library",
                                 .primitive = PRIMITIVE_GETRF,
                                 .flops = flops,
                                 .waits = waits,
                                 .efficiency_of = efficiency,
                                 .workspace = workspace,
                                 .layouts = &layouts_of_factorisation};

const Algorithm getrf_batched = {.name = "batched",
                                 .primitive = PRIMITIVE_GETRF,
                                 .applies = is_batch,
                                 .is_fastest = batched_is_fastest,
                                 .flops = flops,
                                 .waits = batched_waits,
                                 .efficiency = 0.71,
                                 .workspace = workspace,
                                 .leaf = LEAF_BATCHED,
                                 .layouts = &layouts_of_factorisation};

const Algorithm getrf_small = {.name = "small",
                               .primitive = PRIMITIVE_GETRF,
                               .applies = has_small_members,
                               .is_fastest = has_many_members,
                               .flops = flops,
                               .waits = batched_waits,
                               .efficiency = 0.71,
                               .workspace = workspace,
                               .leaf = LEAF_SMALL,
                               .layouts = &layouts_of_factorisation};
