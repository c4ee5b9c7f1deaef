// The passes, one to a file. planner.c lists them in order.
#pragma once

#include "ir/plan.h"

// What differs between the plans that are tried for one job.
typedef struct Strategy {
    // Once the job has been found not to fit whole, the size to which arrays are cut; otherwise 0.
    int64_t block_bytes;
    bool is_pipelined;  // large saved products are made in bands; see split/pipelines.c
    bool readers_widen; // the host widens every narrow input, so pass_widen does nothing
    bool has_no_groups; // a streamed product makes one block at a time; see split/groups.c
    bool recomputes;    // large maps are computed again, not spilled; see split/recompute.c
} Strategy;

typedef enum ShortfallKind {
    SHORTFALL_NONE,
    SHORTFALL_PEAK, // whole arrays that are alive at once take too much; blocks are tried next
    SHORTFALL_TASK, // one task does, and cannot be split further
    SHORTFALL_BLOCK_COUNT, // the blocks would be too many; this one has no `op` and no bytes
} ShortfallKind;

// Why a strategy does not fit the devices' memory.
typedef struct Shortfall {
    ShortfallKind kind;
    const char *step, *op;
    int64_t needed_bytes; // on one device
    int ranks;            // that could make the call together instead, or 0
} Shortfall;

typedef struct Planning {
    Arena *arena;   // of the graph and the plan
    Arena *scratch; // emptied after each pass
    struct Graph *graph;
    Plan *plan;
    bool as_written;
    Strategy strategy;
    Error *error; // for any failure but a shortfall
    Shortfall shortfall;
    bool has_groups; // set by pass_split
    // By number of devices: a time that no plan on so many is expected to beat, or 0 if the job
    // cannot take that number. pass_split sets these where it has the choice.
    double least_seconds[MACHINE_MAX_DEVICES + 1];
} Planning;

// For a pass to return. The planner then tries another strategy, or writes the error.
static inline Status planning_does_not_fit(Planning *planning, Shortfall shortfall) {
    planning->shortfall = shortfall;
    return STATUS_MACHINE;
}

// Whether the job has one device, and room there for each array in one piece.
static inline bool planning_keeps_arrays_whole(const Planning *planning) {
    return planning->plan->machine.device_count == 1 && planning->strategy.block_bytes == 0;
}

// A smaller array is copied within a cache, which is not worth a larger plan to avoid.
#define LEAST_SPARED_BYTES (256 * KIB)

// Drops the nodes and checks that nothing saved or asserted needs.
Status pass_prune(Planning *planning);

// For a pass after pass_fuse that has given nodes other operands. Sorts and prunes, and keeps every
// check, since its subject may be computed within another node now.
Status pass_prune_replaced(Planning *planning);

// Has the products, reductions and diagonals of sparse matrices work on their entries alone.
Status pass_sparse(Planning *planning);

// The same for those that pass_select and pass_rewrite have made. It lists what is left dense.
Status pass_sparse_again(Planning *planning);

// Expands each whole operation but the solves by the algorithm that is best for it. The rewrites
// then work on those nodes as on the job's own.
Status pass_select(Planning *planning);

// Replaces formulas by cheaper ones of the same meaning, and leaves the graph sorted and pruned.
Status pass_rewrite(Planning *planning);

// Expands LU and the solves by their algorithms, and adds the checks of their accuracy.
Status pass_select_solves(Planning *planning);

// Moves each node to the body in which it is best run, and carries each check's values out of the
// bodies.
Status pass_nest(Planning *planning);

// Turns elementwise nodes and reductions into scalar programs, joining them where it is free.
Status pass_fuse(Planning *planning);

// Narrows each input to the parts of it that are used.
Status pass_trim_inputs(Planning *planning);

// Leaves large inputs of narrow types for their devices to widen.
Status pass_widen(Planning *planning);

// Cuts large operations into operations on blocks, for several devices or too little memory, and
// sets the number of devices that the plan uses.
Status pass_split(Planning *planning);

// Has programs on a GPU do the gathers that they would read the results of.
Status pass_fuse_gathers(Planning *planning);

// Puts two iterations in the body of a loop, where that spares the copy of a carry.
Status pass_ping_pong(Planning *planning);

// Has programs write their values straight into updates and concatenations.
Status pass_fuse_windows(Planning *planning);

// Joins programs and thin products that work on the same rows into row programs.
Status pass_fuse_rows(Planning *planning);

// Records how the backend is to run each call, now that the blocks have their sizes.
Status pass_select_leaves(Planning *planning);

// Has a large scatter on a GPU count the targets that are out of range, for their check.
Status pass_fuse_range_checks(Planning *planning);

// Has a large sparse product on a GPU sum the parts of a dot product with its result.
Status pass_fuse_dots(Planning *planning);

// Orders the nodes by level and by body, and so that carries can be updated in place.
Status pass_order(Planning *planning);

// Gives each result its strides, decides what is overwritten in place, and adds the copies that
// primitives need.
Status pass_choose_layouts(Planning *planning);

// Makes buffers and tasks, with reads and writes among them, and the edges that the data imply.
Status pass_make_tasks(Planning *planning);

// Gives each task a device, and leaves out the last devices if they get none.
Status pass_place(Planning *planning);

// Puts each buffer where its tasks are, with transfers between the copies. If the job does not fit
// whole, it also evicts, and assigns the memory as it goes.
Status pass_move(Planning *planning);

// Gives each buffer an offset, unless pass_move has, and adds an edge for each reuse of memory.
Status pass_assign_memory(Planning *planning);

// Redirects each edge that crosses the boundary of a body to the body's first or last task.
Status pass_route_body_edges(Planning *planning);

// Groups the compute tasks into segments, which need nothing from the host while they run.
Status pass_cut_segments(Planning *planning);

// Groups the tasks of loops into what a GPU does in one launch.
Status pass_make_bundles(Planning *planning);

Status pass_predict(Planning *planning);
