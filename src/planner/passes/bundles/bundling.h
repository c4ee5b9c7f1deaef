// What the files that make bundles share.
#pragma once

#include "ir/gpu.h"
#include "ir/plan.h"

// The first and the last task that use a buffer. A buffer that a check reads outlives every task.
typedef struct Lifetime {
    int first, last;
    int carried_by; // the last end of a body that has it as a carry, or NO_TASK
} Lifetime;

// cycles.c

// Roughly the instructions that the task adds to the kernel, and so to the time to compile it.
int bundle_code_weight(const Task *task);
// The thread blocks that the task can keep busy.
int bundle_blocks_wanted(const Task *task);
// The parts into which to cut the long sums of a product or a reduction, as its workspace allows.
int bundle_parts_wanted(const Plan *plan, const Task *task, int blocks);
// Whether it is a product with so short a result that each block had better fetch all of it, as the
// join of a single part. What follows can then stay within the blocks.
bool bundle_can_gather(const Plan *plan, const Task *task);
// Whether it is a product that so many blocks of any GPU compute fastest with a warp to a tile.
bool bundle_suits_tensor_cores(const Task *task, int blocks);
// The stage's `tile_warps`, once it is scheduled.
int bundle_tile_warps(const Plan *plan, const Bundle *bundle, const Stage *stage);
// Whether the stage is small enough for a single warp.
bool bundle_fits_warp(const Plan *plan, const Stage *stage);

// Whether it is a reduction that one warp does in about the time of a triangular solve.
bool bundle_is_short_sum(const Plan *plan, const Stage *stage);
// Sets the seconds of the bundle's tasks.
void bundle_predict(Plan *plan, const Bundle *bundle);

// residents.c: chooses the blocks and the residents, and lists the stages in the tasks' order.
void bundle_map_to_blocks(Arena *arena, const Plan *plan, const Lifetime *lifetimes,
                          Bundle *bundle);

// The same for a bundle that has `points`.
void bundle_map_to_registers(Arena *arena, const Plan *plan, const Lifetime *lifetimes,
                             Bundle *bundle);

// matvec.c

// Whether it is a matrix times a vector that is fastest with a band of the rows for each block.
bool bundle_suits_bands(const Task *task);
// Marks those stages. In a loop, shares out what is left of `shared_bytes` among their matrices.
void bundle_choose_bands(const Plan *plan, Bundle *bundle, int64_t shared_bytes);

// padding.c: pads the rows of residents within `spare_bytes`, before they have offsets.
void bundle_pad(const Plan *plan, Bundle *bundle, int64_t spare_bytes);

// barriers.c: sorts the stages, and sets their barriers and warps.
void bundle_schedule(Arena *arena, const Plan *plan, Bundle *bundle);
