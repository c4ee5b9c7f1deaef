// A batch of small triangular solves, with each triangle in the registers of a few lanes.
#include "planner/algorithms/counts.h"

// All the right-hand sides of a member fall to one warp, so they must not outnumber the members.
static bool is_fastest(const Operation *operation) {
    const Shape *sides = operation->result;
    return has_many_members(operation) &&
           larger(shape_rows(sides), shape_columns(sides)) <= operation_members(operation);
}

// The kernel has no fitted cost, so it is priced as the one that it replaces.
static const Algorithm *replaced(const Operation *operation) {
    return trsm_substitution.applies(operation, NULL) ? &trsm_substitution : &trsm_batched;
}

static double waits(const Operation *operation) {
    return replaced(operation)->waits(operation);
}

static int64_t workspace(const Operation *operation) {
    return replaced(operation)->workspace(operation);
}

const Algorithm trsm_small = {.name = "small",
                              .primitive = PRIMITIVE_TRSM,
                              .applies = has_small_members,
                              .is_fastest = is_fastest,
                              .flops = triangle_flops,
                              .waits = waits,
                              .efficiency = 0.75,
                              .workspace = workspace,
                              .leaf = LEAF_SMALL,
                              .layouts = &layouts_of_trsm};
