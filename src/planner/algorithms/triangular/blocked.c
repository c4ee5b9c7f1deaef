// A batch of triangular solves, with a thread block for each and the sums on the tensor cores.
#include "planner/algorithms/batches.h"

// With fewer members, the algorithms that spread one over the GPU are faster.
enum { MIN_MEMBERS = 64 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    return is_batch(operation, conditions) && operation->settings->scaling == SCALING_NONE &&
           batch_fits_blocked(operation, conditions);
}

static bool is_fastest(const Operation *operation) {
    return operation_order(operation) > SMALL_MAX_ORDER &&
           operation_members(operation) >= larger(MIN_MEMBERS, operation_sides(operation) / 4);
}

static double waits(const Operation *operation) {
    return 0.04 * (double)operation_order(operation);
}

const Algorithm trsm_blocked = {.name = "blocked",
                                .primitive = PRIMITIVE_TRSM,
                                .applies = applies,
                                .is_fastest = is_fastest,
                                .flops = triangle_flops,
                                .waits = waits,
                                .efficiency_of = batch_blocked_efficiency,
                                .leaf = LEAF_BLOCKED,
                                .layouts = &layouts_of_trsm};
