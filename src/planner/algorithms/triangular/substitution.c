// A triangular solve with few right-hand sides, in one kernel that reads the triangle once.
#include "planner/algorithms/panels.h"

// As in kernels/substitution.cu. A large batch has a warp for each system. Any other has a thread
// block for each tile of rows and each group of real columns.
enum { MANY_SYSTEMS = 512, TILE = 64, GROUP = 8 };

// One matrix may have more sides than a batch, until reading it for each group takes too long.
enum { MAX_SIDES = 16, MAX_GROUPS = 16, MAX_ROWS_READ = 100000 };

static int64_t count_groups(const Operation *operation) {
    int64_t columns = operation_sides(operation) * (dtype_is_complex(operation->dtype) ? 2 : 1);
    return round_up(columns, GROUP) / GROUP;
}

static bool has_several_tiles(const Operation *operation) {
    return operation_order(operation) > TILE && operation_members(operation) < MANY_SYSTEMS;
}

// The conditions are NULL where trsm_small asks, whose triangles are within a tile.
static bool applies(const Operation *operation, const Conditions *conditions) {
    if (operation->settings->scaling != SCALING_NONE)
        return false;
    bool has_few_sides = operation_sides(operation) <= MAX_SIDES;
    if (!has_several_tiles(operation) || !has_generated_kernels(conditions))
        return has_few_sides;
    int64_t groups = count_groups(operation);
    return panels_apply(&trsm_substitution, conditions) &&
           (has_few_sides || (operation_members(operation) == 1 && groups <= MAX_GROUPS &&
                              groups * operation_order(operation) <= MAX_ROWS_READ));
}

static double waits(const Operation *operation) {
    return (dtype_is_complex(operation->dtype) ? 0.018 : 0.011) *
           (double)operation_order(operation);
}

// The tensor cores wait for the triangle, which each group reads.
static double efficiency(const Operation *operation) {
    return has_several_tiles(operation) ? 0.35 : 0.75;
}

// The blocks pass the unknowns on through it, in double precision.
static int64_t workspace(const Operation *operation) {
    int64_t rows = (operation_order(operation) - 1) / TILE * TILE * operation_members(operation);
    int64_t bytes = rows * count_groups(operation) * GROUP * (int64_t)sizeof(double);
    return has_several_tiles(operation) ? PRIMITIVE_ALIGNMENT + bytes : 0;
}

// It beats the batched routine too, whose crossover is only with the call for each member.
const Algorithm trsm_substitution = {
    .name = "substitution",
    .primitive = PRIMITIVE_TRSM,
    .applies = applies,
    .is_fastest = always_fastest,
    .flops = triangle_flops,
    .waits = waits,
    .efficiency_of = efficiency,
    .workspace = workspace,
    .leaf = LEAF_SUBSTITUTION,
    .layouts = &(const Layouts){{ANY_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};
