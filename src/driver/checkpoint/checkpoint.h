// --checkpoint: saves a run's progress at intervals and on request, and resumes from it. Each
// worker saves by itself; the index that it writes includes the latest save of every other.
#pragma once

#include "driver/options.h"
#include "driver/sweep/diagnostics.h"
#include "driver/sweep/identity.h"
#include "driver/sweep/plan_set.h"
#include "driver/sweep/pool.h"
#include "exec/checkpoint/snapshot.h"
#include "io/output/result.h"

// index.c: the index of a checkpoint says what is finished, what is under way, and where their data
// are stored.

// Consecutive finished points. The blob holds all the saved values of each point in turn.
typedef struct FinishedRange {
    PointRange points;
    Blob results;
} FinishedRange;

// A point that is under way.
typedef struct PartialPoint {
    int point;
    Snapshot snapshot;
} PartialPoint;

typedef struct CheckpointIndex {
    Identity identity;
    int64_t runs, milliseconds; // totals over the runs that contributed
    LIST(FinishedRange) finished;
    Indices failed_points;
    SweepDiagnostics diagnostics; // at the finished points
    LIST(PartialPoint) partial_points;
} CheckpointIndex;

// Reads or writes the index. Before reading, set the arena and the points of its diagnostics.
void checkpoint_index_archive(Archive *archive, CheckpointStore *store, CheckpointIndex *index);

// Adds the finished ranges of `more`, with their failed points and diagnostics.
void checkpoint_index_add_finished(Arena *arena, CheckpointIndex *index,
                                   const CheckpointIndex *more);

// Copies a range's results from the result file to the store, or back if it `restores`. `plan` may
// be that of any variant.
Status finished_range_copy(FinishedRange *range, bool restores, const Plan *plan, ResultFile *file,
                           CheckpointStore *store, Error *error);

// One worker's part of the checkpoint.
typedef struct WorkerCheckpoint {
    struct Checkpoint *checkpoint;
    SweepWorker *worker;
    double due;                // the time of its next save
    int saved_until;           // the points of its partition before this one are saved
    PreviousSnapshot previous; // the previous snapshot, whose unchanged data the next one reuses
    // Guarded by the checkpoint's lock. A save fills the spare arena, and then the two are swapped.
    CheckpointIndex saved;
    Arena *arena, *spare_arena;
} WorkerCheckpoint;

typedef struct Checkpoint {
    const char *folder;
    const DriverOptions *options;
    const PlanSet *plans;
    ResultFile *file;
    CheckpointStore *store;
    CheckpointIndex earlier; // what this run found in the folder
    bool *is_finished;       // by point: `earlier` has its results
    bool *is_superseded;     // by partial point of `earlier`; guarded by the lock
    bool is_saving;
    WorkerCheckpoint *parts; // by worker
    CheckpointHook *hooks;   // by worker
    int part_count;
    pthread_mutex_t lock;
} Checkpoint;

// Reads what an earlier run left, and fails if that was another job. Copies the finished points to
// the pool's file, and makes `sweep_run` skip them and save checkpoints.
Status checkpoint_open(Arena *arena, const DriverOptions *options, WorkerPool *pool,
                       SweepRun *sweep_run, Checkpoint **made, Error *error);

// After that run: saves the points of the workers that completed their partitions.
Status checkpoint_save_finished(Checkpoint *checkpoint, Error *error);

// For repeats and verification: from now on the hooks only stop the run on request. Returns them,
// or NULL for NULL.
const CheckpointHook *checkpoint_stop_saving(Checkpoint *checkpoint);

// save.c

// Saves the worker's finished points, and a snapshot of its suspended run unless that is NULL.
// After a failure the previous checkpoint is intact.
Status checkpoint_save(WorkerCheckpoint *part, const SuspendedRun *suspended, Error *error);

// Identifies the worker's current plan, with the backend and the version that run it.
uint64_t checkpoint_plan_digest(Arena *arena, const SweepWorker *worker);

// resume_messages.c
void checkpoint_report_skipped_points(const Checkpoint *checkpoint);
void checkpoint_report_skipped_steps(const Checkpoint *checkpoint, const SweepWorker *worker,
                                     const Resumption *resumption);
