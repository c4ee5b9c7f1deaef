// The copy of a member on which the kernel of a gesv, a factor or a gedet of LEAF_BLOCKED works;
// see kernels/blocked_factors.cuh.
#pragma once

#include "ir/operation.h"

enum {
    BLOCKED_MAX_ORDER = 512,
    BLOCKED_PROBES = 4,
    // A narrow panel has less sequential work, and a wide one fewer passes over the copy.
    BLOCKED_SHARED_PANEL = 8,
    BLOCKED_WORKSPACE_PANEL = 16,
    BLOCKED_SURELY_SHARED_BYTES = 48 * 1024, // a smaller copy fits in any card's shared memory
};

// Its rows have the matrix, and from `first_side` on the right-hand sides and the probes.
typedef struct BlockedCopy {
    int64_t first_side, pitch, bytes;
} BlockedCopy;

static inline BlockedCopy blocked_copy(const Operation *operation, bool is_shared) {
    const Shape *sides = operation->operands[1];
    int64_t order = shape_rows(operation->operands[0]);
    int64_t size = dtype_size(operation->dtype);
    int64_t panel = is_shared ? BLOCKED_SHARED_PANEL : BLOCKED_WORKSPACE_PANEL;
    int64_t first_side = operation->settings->triangular && !is_shared ? 0 : round_up(order, panel);
    int64_t bytes = (first_side + (sides ? shape_columns(sides) + BLOCKED_PROBES : 0)) * size;
    // Rows that are an odd number of 16 bytes apart lie in different banks.
    bytes = is_shared ? (divide_up(bytes, 16) | 1) * 16 : round_up(bytes, 64);
    return (BlockedCopy){first_side, bytes / size, order * bytes};
}

static inline bool blocked_needs_workspace(const Operation *operation) {
    return blocked_copy(operation, true).bytes > BLOCKED_SURELY_SHARED_BYTES;
}
