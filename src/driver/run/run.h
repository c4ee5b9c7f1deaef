// A whole run of a job, in three calls. The caller may read the JobRun between them.
#pragma once

#include "driver/checkpoint/checkpoint.h"
#include "driver/run/load.h"
#include "driver/sweep/statistics.h"

typedef struct JobRun {
    Arena *arena;
    const DriverOptions *options;
    LoadedJob *loaded;
    Target target;
    PlanSet *plans;
    WorkerPool *pool;
    Checkpoint *checkpoint; // or NULL
    ResultFile *file;
    RunStatistics statistics; // without the repeats
    double compute_seconds;   // the median of the repeats, if there are any
    Record record;
    const char *path; // of the committed result
    // For --verify. A failure of the reference run must not lose the result, so it waits here.
    Target reference_target;
    PlanSet *reference_plans;
    Status verify_status;
    Error verify_error;
} JobRun;

// Loads, plans and computes the job at `path`, with any repeats and verification. The saved values
// can then be read from `run->file`. `run` and `options` must stay in place until the arena is
// released. On a follower rank this is the whole run.
Status run_compute(Arena *arena, const char *path, const DriverOptions *options, JobRun *run,
                   Error *error);

// Gives the result its final name, and removes the checkpoint.
Status run_commit(JobRun *run, Error *error);

// After the commit: a failure if a point failed, or the reference run did.
Status run_status(const JobRun *run, Error *error);

// The stages of run_compute that have files of their own.

// Collective. Creates the leader's file, unless there is only one process; `*made` then stays.
Status mpi_share_result(const JobRun *run, const SharedResult **made, Error *error);

Status repeat_run(JobRun *run, Error *error);

// Comes before any computing, so that a job too large for the CPU is refused early.
Status verify_plan(JobRun *run, Error *error);
Status verify_run(JobRun *run, Error *error);

Record provenance_record(const JobRun *run);
int64_t provenance_bytes(const JobRun *run); // an upper bound, known before the run
