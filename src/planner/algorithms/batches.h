// Where the GPU's kernels for batches of square matrices serve, and what they cost. Those of
// LEAF_SMALL take members of up to 32 rows, and those of LEAF_BLOCKED up to a few hundred.
#pragma once

#include "planner/algorithms/counts.h"

// Whether the device suits the products of kernels/tiles.cuh.
bool batch_has_tiles(const Operation *operation, const Conditions *conditions);

// Each of these looks at the first operand.
bool batch_fits_small(const Operation *operation, const Conditions *conditions);
bool batch_fits_blocked(const Operation *operation, const Conditions *conditions);

// Whether it is a batch whose members may each be taken whole, with their checks.
bool batch_can_fuse(const Operation *operation, const Conditions *conditions);

// Whether it is such a batch, on a GPU, that one of the two fits.
bool batch_has_kernel(const Operation *operation, const Conditions *conditions);

// Whether no bundle could take the operation along with the work around it.
bool batch_needs_launch(const Operation *operation);

// Of a gesv, a factor or a gedet; the rest is for either leaf of them.
double batch_flops(const Operation *operation);
double batch_small_efficiency(const Operation *operation);
double batch_blocked_efficiency(const Operation *operation);
double batch_waits(const Operation *operation);
int64_t batch_blocked_workspace(const Operation *operation);
extern const Layouts batch_layouts;

#define SMALL_LEAF(of)                                                                             \
    {                                                                                              \
        "small", (of), .applies = batch_fits_small, .is_fastest = always_fastest,                  \
                       .flops = batch_flops, .efficiency_of = batch_small_efficiency,              \
                       .leaf = LEAF_SMALL, .layouts = &batch_layouts                               \
    }

#define BLOCKED_LEAF(of)                                                                           \
    {                                                                                              \
        "blocked", (of),                                                                           \
            .flops = batch_flops, .waits = batch_waits, .efficiency_of = batch_blocked_efficiency, \
            .workspace = batch_blocked_workspace, .leaf = LEAF_BLOCKED, .layouts = &batch_layouts  \
    }
