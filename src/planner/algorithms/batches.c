#include "planner/algorithms/batches.h"

#include "ir/blocked.h"

#include <math.h>

const Layouts batch_layouts = {{ANY_MATRIX, ANY_MATRIX},
                               {LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE}};

static int64_t count_members(const Operation *operation) {
    return matrix_members(operation->operands[0]);
}

// The CPU has one routine for both leaves, which needs no workspace.
bool batch_fits_small(const Operation *operation, const Conditions *conditions) {
    return !has_generated_kernels(conditions) || operation_order(operation) <= SMALL_MAX_ORDER;
}

// Their sums are in double precision.
bool batch_has_tiles(const Operation *operation, const Conditions *conditions) {
    return has_generated_kernels(conditions) &&
           machine_has_fast_doubles(conditions->machine, operation->dtype);
}

bool batch_fits_blocked(const Operation *operation, const Conditions *conditions) {
    return batch_has_tiles(operation, conditions) &&
           operation_order(operation) <= BLOCKED_MAX_ORDER;
}

// The kernels take whole members, while the library's calls can be cut into tiles.
static bool members_fit_blocks(const Operation *operation, const Conditions *conditions) {
    int64_t order = operation_order(operation);
    return conditions->block_bytes == 0 ||
           order * order * dtype_size(operation->dtype) <= conditions->block_bytes;
}

bool batch_can_fuse(const Operation *operation, const Conditions *conditions) {
    return !conditions->as_written && count_members(operation) > 1 &&
           members_fit_blocks(operation, conditions);
}

bool batch_has_kernel(const Operation *operation, const Conditions *conditions) {
    return has_generated_kernels(conditions) && batch_can_fuse(operation, conditions) &&
           (batch_fits_small(operation, conditions) || batch_fits_blocked(operation, conditions));
}

bool batch_needs_launch(const Operation *operation) {
    return operation->is_launched || count_members(operation) >= SMALL_MIN_MEMBERS ||
           operation_order(operation) > BUNDLE_MAX_ORDER;
}

double batch_flops(const Operation *operation) {
    const Settings *settings = operation->settings;
    double order = (double)operation_order(operation);
    double sides = operation->operands[1] ? (double)shape_columns(operation->operands[1]) : 0;
    double each =
        settings->triangular ? sides : 2 * sides + (settings->definite ? 1 : 2) * order / 3;
    return each * (double)shape_count(operation->operands[0]) *
           (dtype_is_complex(operation->dtype) ? 4 : 1);
}

// The smaller a member, the more of its time goes on moving it and on finding pivots. Its team of
// lanes is a power of two, of which some may idle.
double batch_small_efficiency(const Operation *operation) {
    double order = (double)operation_order(operation);
    double lanes = exp2(ceil(log2(order)));
    return 0.053 * order / (order + 9) * (0.25 + 0.75 * order / lanes);
}

// The larger a member, the more of its work is in products; but it has only one multiprocessor.
double batch_blocked_efficiency(const Operation *operation) {
    double order = (double)operation_order(operation);
    return 0.07 * order / (order + 60) * fmin((double)count_members(operation) / 132, 1);
}

double batch_waits(const Operation *operation) {
    return 0.15 * (double)operation_order(operation);
}

int64_t batch_blocked_workspace(const Operation *operation) {
    return blocked_needs_workspace(operation)
               ? count_members(operation) * blocked_copy(operation, false).bytes
               : 0;
}
