// Runs the points of a plan set: one worker for each partition, each with its own thread and
// execution. The results and diagnostics are those of one worker that took the points in order.
//
// With MPI, the leader has a worker for every partition; one for another rank's device only
// collects the results. A follower has workers for the partitions that use its devices.
#pragma once

#include "driver/events.h"
#include "driver/sweep/diagnostics.h"
#include "driver/sweep/executor.h"
#include "exec/sinks.h"

// During pool_run, only the worker's own thread touches it and its arenas, `is_cancelled` aside.
typedef struct SweepWorker {
    struct WorkerPool *pool;
    Arena *arena;
    Arena *scratch; // emptied before each point
    int index;
    PointRange partition;
    Target target;
    SweepExecutor *executor;
    // These describe the latest pool_run.
    Collector *collector;
    SweepDiagnostics diagnostics;
    Indices failed_points;
    double compute_seconds;
    Status status;
    int point; // the current one; the end of the partition once all are done
    Error error;
    atomic_bool is_cancelled;
} SweepWorker;

typedef struct WorkerPool {
    Arena *arena;
    const Events *events;
    const PlanSet *plans;
    ResultFile *file;
    SweepWorker *workers;
    int count;
    const struct SweepRun *current_run; // during pool_run
} WorkerPool;

// One run through all the points.
typedef struct SweepRun {
    RunPurpose purpose;
    int64_t spare_bytes; // see Collector
    // Optional. Called on the worker's thread.
    Status (*after_point)(void *context, SweepWorker *worker, Error *error);
    void *context;
    const SharedResult *shared; // see Collector
    // These are NULL without checkpoints.
    const CheckpointHook *checkpoint_hooks;      // by worker
    const bool *is_skipped;                      // by point
    const SweepDiagnostics *earlier_diagnostics; // of the skipped points
} SweepRun;

// Starts nothing yet, and copies only the target. Releasing the arena ends the executions.
WorkerPool *pool_new(Arena *arena, const Events *events, const PlanSet *plans, const Target *target,
                     ResultFile *file);

// Returns when all workers have, and reports their diagnostics. Of several failures, it returns
// that of the earliest point.
Status pool_run(WorkerPool *pool, const SweepRun *sweep_run, Error *error);

// Adds the error or the warning of a check that failed at the worker's latest point.
void worker_report_check(SweepWorker *worker, int check, SweepDiagnostics *collected);

double pool_compute_seconds(const WorkerPool *pool); // of the busiest worker, in the latest run
SessionReport pool_report(const WorkerPool *pool);
