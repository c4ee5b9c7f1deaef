// A triangular solve with few right-hand sides, in one kernel that reads the triangle once.
#include "planner/algorithms/counts.h"

enum { MAX_SIDES = 16 };
enum { TILE = 64, WIDTH = 4, MANY_SYSTEMS = 512 }; // as in kernels/substitution.cu

static bool applies(const Operation *operation, const Conditions *conditions) {
    (void)conditions;
    return operation->settings->scaling == SCALING_NONE && operation_sides(operation) <= MAX_SIDES;
}

static double waits(const Operation *operation) {
    return 0.02 * (double)operation_order(operation);
}

// Thread blocks pass the unknowns on through it. A large batch has a warp for each system instead.
static int64_t workspace(const Operation *operation) {
    int64_t sides = operation_members(operation) * round_up(operation_sides(operation), WIDTH);
    int64_t passed = (operation_order(operation) - 1) / TILE * TILE;
    return (1 + smaller(sides, MANY_SYSTEMS * WIDTH) * passed) * dtype_size(operation->dtype);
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
