// Turns a plan into the scheduler's actions for one run. Reading needs only a device's memory, so
// it overlaps with starting the libraries, compiling the kernels and building the CUDA Graphs.
#pragma once

#include "exec/compute.h"
#include "exec/prefetch.h"
#include "exec/run_state.h"

// transfers.c: the actions that move what the plan has computed: between devices, to and from the
// host's memory and the scratch file, from other ranks, and into the sink.

enum { NO_LINK = -1 };

// The link that a task uses, or NO_LINK unless it copies between two devices of this rank.
int transfer_link(const RunState *run, const Task *task);

// For a transfer or a write.
Action transfer_action(RunState *run, int id);

// spill_pages.c: faults in the host's memory for the spills that are sure to run, which would
// otherwise go at a third of their rate. It may have no pieces.
Action populate_action(const RunState *run);

// start_up.c: the actions that make the devices ready for a plan.

// What earlier runs have done.
typedef struct Readiness {
    bool has_started;  // the devices have
    bool is_prepared;  // the plan's kernels are compiled, and its segments prepared
    int kept_levels;   // if not, those of an earlier plan's segments that are still valid
    bool holds_inputs; // the inputs of level 0 that survive a run of this plan are on the devices
} Readiness;

// Each is an action, or NO_ACTION where an earlier run has done its work.
typedef struct StartUp {
    int compiled;   // the last kernels
    int *started;   // by device
    int *connected; // by link
    int *prepared;  // by segment
    int joined;     // the ranks have connected; it must follow the opening of the files
    // After all the others, and before any loop. Loading a kernel or pinning memory may wait for
    // the device while it holds a lock of the driver, and then nothing could stop a running loop.
    int completed;
    // So the staging buffers of this many threads are pinned first. Set it before the schedule
    // runs.
    int staging_users;
    Resources *resources;
} StartUp;

// The result is in the run's arena.
StartUp *start_up_add(const RunState *run, const Readiness *readiness, Schedule *schedule);

struct ActionGraph {
    Schedule *schedule;
    int *action_of; // by task; NO_ACTION for one whose result an earlier run has left
    int connection; // the action for RankHook's, or NO_ACTION
    bool is_brief;  // threads would cost more than they could save
};

// Allocates in the run's arena. `compute`, the prefetcher and its loader have begun the run.
ActionGraph action_graph_build(Compute *compute, Prefetcher *prefetcher,
                               const Readiness *readiness);
