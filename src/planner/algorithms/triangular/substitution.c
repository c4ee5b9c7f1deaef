// A triangular solve with few right-hand sides, in one kernel that reads the triangle once.
#include "planner/algorithms/counts.h"

enum { MAX_SIDES = 16 };

static bool applies(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return operation->settings->scaling == SCALING_NONE && operation_sides(operation) <= MAX_SIDES;
}

static double waits(const Operation *operation) {
    return 0.02 * (double)operation_order(operation);
}

// At most a counter for each right-hand side of a member, and one more.
static int64_t workspace(const Operation *operation) {
    return 64 * (operation_members(operation) + 1);
}

// It beats the batched routine too, whose crossover is only with the call for each member.
const Algorithm trsm_substitution = {
    .name = "substitution",
    .primitive = PRIMITIVE_TRSM,
    .applies = applies,
    .is_fastest = always_fastest,
    .flops = triangle_flops,
    .waits = waits,
    .efficiency = 0.75,
    .workspace = workspace,
    .leaf = LEAF_SUBSTITUTION,
    .layouts = &(const Layouts){{ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
