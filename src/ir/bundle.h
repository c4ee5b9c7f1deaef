// A bundle is a run of consecutive tasks in a loop that a GPU does in one launch, whole bodies
// included. Other backends ignore it.
//
// Its kernel goes through a list of stages, with barriers between those that depend on each other.
// Each block keeps its own copy of the resident buffers in shared memory, and does for itself every
// stage that writes them; so scalars and short vectors pass between tasks without grid-wide
// synchronisation. A stage that writes the device's memory is spread over the blocks instead.
#pragma once

#include "base/arena.h"
#include "base/view.h"
#include "ir/program.h"

#include <stdbool.h>
#include <stdint.h>

enum {
    BUNDLE_WARPS = 16, // in a block
    BUNDLE_THREADS = 512,
    BUNDLE_ALIGNMENT = 16, // of residents
    BUNDLE_LEAST_SCRATCH_BYTES = BUNDLE_THREADS * PROGRAM_PARTIAL_BYTES,
    ALL_WARPS = -1,
};

typedef enum StageKind {
    STAGE_TASK,  // all of a task
    STAGE_PARTS, // a reduction or a product, as far as partial results in its workspace
    STAGE_JOIN,  // the rest of that
    STAGE_LOAD,  // fills a resident from the device's memory
    STAGE_STORE, // and the reverse
} StageKind;

typedef enum Barrier { BARRIER_NONE, BARRIER_BLOCK, BARRIER_GRID } Barrier;

typedef struct Stage {
    StageKind kind;
    int task;   // unless it loads or stores
    int buffer; // if it does
    int parts;
    bool spread;
    int tile_warps; // that share the terms of each tile of a product on the tensor cores; else 0
    // A matrix times a vector in which each block has a band of the rows, and keeps so many of them
    // in shared memory, from that offset on.
    bool uses_bands;
    int cached_rows;
    int64_t cache_offset;
    int warp;        // the one that does it while others do other stages, or ALL_WARPS
    Barrier barrier; // before it
    // At that barrier the block also signals its arrival at the next grid barrier, since it uses
    // only residents until then. This hides the grid barrier's latency.
    bool arrives;
} Stage;

typedef struct Resident {
    int buffer;
    int64_t offset;               // in shared memory
    int64_t row_bytes, gap_bytes; // a gap follows each row, unless both are 0
} Resident;

typedef struct Bundle {
    int index;
    int first, count;
    // Its last task ends a body that began before it, and tells the CUDA Graph whether that runs
    // again.
    bool closes;
    // The points of a loop that each can run alone (ir/pointwise.h), if the bundle is one; else 0.
    // Its residents are then in the registers of each point's thread, and it has no barriers.
    int64_t points;
    int blocks;
    // Shared memory begins with scratch, for a partial result of each thread or for a matrix that
    // is being factored. The residents follow.
    int64_t shared_bytes, scratch_bytes;
    LIST(Resident) residents;
    LIST(Stage) stages;
} Bundle;

// NULL if the buffer stays in the device's memory.
static inline const Resident *bundle_resident(const Bundle *bundle, int buffer) {
    return LIST_FIND(resident, bundle->residents, resident->buffer == buffer);
}

// Gives a view of the resident's buffer as it lies in shared memory; false if strides cannot.
bool resident_view(const Resident *resident, const View *given, View *padded);

struct Plan;
struct Task;

// The shared memory that it takes, with its gaps.
int64_t resident_bytes(const struct Plan *plan, const Resident *resident);

// Whether resident_view succeeds for every view that the bundle has of the buffer.
bool resident_suits_views(const struct Plan *plan, const Bundle *bundle, const Resident *resident);

// How many of the task's uses, from the first, the kernel touches.
int bundle_view_count(const struct Task *task);

// Whether one of its tasks writes the buffer.
bool bundle_writes(const struct Plan *plan, const Bundle *bundle, int buffer);

// The matrix of a single gemm with a vector for its result, if its terms are adjacent in memory;
// transposed if it is the second factor. Otherwise a view without a buffer.
View bundle_matvec_matrix(const struct Task *task);

// At [a * count + b], the barrier that stages a and b need between them because one writes memory
// that the other uses.
const Barrier *bundle_conflicts(Arena *arena, const struct Plan *plan, const Bundle *bundle);

// Whether the stage uses only residents, and does not begin or end a body.
bool bundle_is_private(Arena *arena, const struct Plan *plan, const Bundle *bundle,
                       const Stage *stage);

// Whether its blocks must all run at the same time.
static inline bool bundle_is_cooperative(const Bundle *bundle) {
    return (bundle->points > 0 && bundle->blocks > 1) ||
           LIST_ANY(stage, bundle->stages, stage->barrier == BARRIER_GRID);
}

static inline bool stage_copies(const Stage *stage) {
    return stage->kind == STAGE_LOAD || stage->kind == STAGE_STORE;
}
