// A triangular solve with few right-hand sides, in one kernel that reads the triangle once.
#include "planner/algorithms/cost.h"
#include "planner/algorithms/panels.h"

#include <math.h>

// As in kernels/substitution.cu. A large batch has a warp for each system. Any other has a thread
// block for each tile of rows and each group of real columns.
enum { MANY_SYSTEMS = 512, TILE = 64, GROUP = 8, MAX_PROBES = 2 };

// One matrix may have more sides than a batch, until reading it for each group takes too long.
enum { MAX_SIDES = 16, MAX_GROUPS = 16, MAX_ROWS_READ = 100000 };

static int64_t count_groups(const Operation *operation) {
    int64_t sides =
        operation_sides(operation) + (operation->settings->error_growth ? MAX_PROBES : 0);
    int64_t columns = sides * (dtype_is_complex(operation->dtype) ? 2 : 1);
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

// A GPU reads only the triangle. A block takes as long over any tile as the chain over a step, so
// the chain counts several times if there are too many tiles to be done beside it.
static Estimate cost(const Operation *operation, const Machine *machine) {
    Effort effort = {operation->dtype, triangle_flops(operation), operation->bytes,
                     has_several_tiles(operation) ? 0.35 : 0.75, waits(operation)};
    if (has_several_tiles(operation) && machine->multiprocessors > 0) {
        double order = (double)operation_order(operation);
        double blocks =
            (double)(count_groups(operation) * operation_members(operation)) * order / TILE;
        double by_row = operation->dtype == DTYPE_COMPLEX128  ? 0.012
                        : operation->dtype == DTYPE_COMPLEX64 ? 0.008
                                                              : 0.0048;
        effort.waits = by_row * order * fmax(1, blocks / (2 * machine->multiprocessors));
        effort.bytes /= 2;
        effort.efficiency = 0.75;
    }
    return cost_of_effort(machine, effort);
}

// The blocks pass the unknowns on through it, in double precision.
static int64_t workspace(const Operation *operation) {
    int64_t rows = (operation_order(operation) - 1) / TILE * TILE * operation_members(operation);
    int64_t bytes = rows * count_groups(operation) * GROUP * (int64_t)sizeof(double);
    return has_several_tiles(operation) ? PRIMITIVE_ALIGNMENT + bytes : 0;
}

// It beats the batched routine too, whose crossover is only with the call for each member.
const Algorithm trsm_substitution = {.name = "substitution",
                                     .primitive = PRIMITIVE_TRSM,
                                     .applies = applies,
                                     .is_fastest = always_fastest,
                                     .flops = triangle_flops,
                                     .waits = waits,
                                     .cost = cost,
                                     .workspace = workspace,
                                     .leaf = LEAF_SUBSTITUTION,
                                     .layouts = &layouts_of_trsm};

static bool is_one_triangle(const Operation *operation, const Conditions *conditions) {
    return has_generated_kernels(conditions) && operation->settings->triangular &&
           operation->result->rank == 2 && has_several_tiles(operation);
}

// The same kernel, which then checks the triangle too.
const Algorithm gesv_substitution = {
    .name = "substitution",
    .primitive = PRIMITIVE_GESV,
    .applies = is_one_triangle,
    .is_fastest = always_fastest,
    .flops = triangle_flops,
    .waits = waits,
    .cost = cost,
    .workspace = workspace,
    .leaf = LEAF_SUBSTITUTION,
    .layouts = &(const Layouts){{ANY_MATRIX, {LAYOUT_MATRIX, FORM_SYMMETRIC}},
                                {LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE}}};
