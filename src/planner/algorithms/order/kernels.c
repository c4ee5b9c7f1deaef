// Scans, sorts and merges, by the kernels that kernels/order.h declares.
#include "planner/algorithms/counts.h"

// The GPU keeps a total for each tile of a long row, or for each 64 elements of a column.
static int64_t scan_workspace(const Operation *operation) {
    const Shape *shape = operation->operands[0];
    bool is_last = operation->settings->axis == shape->rank - 1;
    return shape_count(shape) / (is_last ? 16 : 1) + 4 * KIB;
}

// Two arrays of keys and two of 32-bit indices, and the counts of digits.
static int64_t sort_workspace(const Operation *operation) {
    return 29 * shape_count(operation->operands[0]) + 4 * KIB;
}

const Algorithm scan_kernel = {.name = "kernel",
                               .primitive = PRIMITIVE_SCAN,
                               .flops = weighted_elements,
                               .efficiency = 1,
                               .workspace = scan_workspace,
                               .layouts = &layouts_dense};

const Algorithm sort_kernel = {.name = "kernel",
                               .primitive = PRIMITIVE_SORT,
                               .efficiency = 1,
                               .workspace = sort_workspace,
                               .layouts = &layouts_dense};

// Where each tile of over 2,048 elements starts.
static int64_t merge_workspace(const Operation *operation) {
    return shape_count(operation->result) / 256 + KIB;
}

const Algorithm merge_kernel = {.name = "kernel",
                                .primitive = PRIMITIVE_MERGE,
                                .efficiency = 1,
                                .workspace = merge_workspace,
                                .layouts = &layouts_dense};
