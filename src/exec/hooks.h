// How checkpoints (exec/checkpoint) and MPI ranks (exec/ranks) attach to an execution. The core
// calls them only through these tables, and they call its lower files directly.
#pragma once

#include "exec/scheduler.h"
#include "exec/staging.h"

typedef struct RunState RunState;       // run_state.h
typedef struct Compute Compute;         // compute.h
typedef struct ActionGraph ActionGraph; // action_graph.h

enum { NOT_SKIPPED = -1 };

// What a run takes from a checkpoint. It skips groups of consecutive tasks, and restores their
// results instead, at the same place in the plan's order.
typedef struct ResumeHook {
    int *skipped_group;  // by task, or NOT_SKIPPED
    int64_t *iterations; // by body: how many are done already
    // Gives the outcome the values of the checks of skipped tasks.
    void (*restore_checks)(const RunState *run);
    // The action that replaces a skipped group.
    Action (*restore_group)(RunState *run, int group);
    // Before an outermost loop first runs: overwrites its carries, if they were saved.
    Status (*restore_loop)(RunState *run, const PlanBody *loop, Error *error);
} ResumeHook;

// `resume` may be NULL.
static inline bool resume_skips(const ResumeHook *resume, int task) {
    return resume && resume->skipped_group[task] != NOT_SKIPPED;
}

static inline bool resume_skips_with_previous(const ResumeHook *resume, int task) {
    return task > 0 && resume_skips(resume, task) &&
           resume->skipped_group[task - 1] == resume->skipped_group[task];
}

// A run in which no action is running, and all that is done has its predecessors done.
typedef struct SuspendedRun {
    RunState *run;
    const bool *is_done;   // by task; of a body only its last task counts
    const bool *has_begun; // by body, for outermost loops
} SuspendedRun;

// Decides when the runs of a checkpointed plan are saved, and saves them.
typedef struct CheckpointHook {
    // Before each run: what it resumes from, or NULL.
    const ResumeHook *(*resume)(void *context);
    // Is called very often, from any thread. Once it is true, the run is suspended.
    bool (*is_due)(void *context);
    // Is then called, while the run's own thread does nothing else. The run goes on unless it
    // fails.
    Status (*save)(void *context, const SuspendedRun *suspended, Error *error);
    void *context;
    double interval_seconds; // the expected time between saves
} CheckpointHook;

// Runs one plan on several processes. Each has the whole action graph, with a proxy for each task
// that another one does. An implementation's own state begins with this.
typedef struct RankHook RankHook;
struct RankHook {
    Reservation local; // in which only this process's devices are used
    int rank;          // this process
    // The rank of each, for the current run.
    int *task_owner, *buffer_owner;

    // Before the action graph is built: sets the owners, and gives every rank what rank 0 resumes
    // from. `compute` lasts as long as the execution.
    Status (*assign)(RankHook *rank_hook, Compute *compute, Error *error);
    // For a task, or the tasks that begin with it. `local` is what one process would do, and does
    // not count if another rank has the task.
    Action (*action_for)(RankHook *rank_hook, int task, Action local);
    // In a plan's first run: what the ranks do together once their devices have started. It has no
    // pieces if there is nothing to do.
    Action (*connection)(RankHook *rank_hook);
    // May add actions, and `end_run` must follow. Only rank 0 has a hook, which is then called from
    // here for all ranks.
    void (*begin_run)(RankHook *rank_hook, const ActionGraph *graph, const CheckpointHook *hook);
    // As resources_read and resources_write, for another rank's memory.
    Status (*read)(RankHook *rank_hook, int rank, Place from, int64_t length, ByteHandler drain,
                   void *context, Error *error);
    Status (*write)(RankHook *rank_hook, int rank, Place to, int64_t length, ByteHandler fill,
                    void *context, Error *error);
    // Takes this rank's status, and returns when all ranks have ended the run. Rank 0 then has the
    // outcome of them all, with the failures concluded, and the first error of any.
    Status (*end_run)(RankHook *rank_hook, Status status, Error *error);
    // On rank 0, adds the other ranks' reports.
    void (*join_reports)(const RankHook *rank_hook, SessionReport *total);
};
