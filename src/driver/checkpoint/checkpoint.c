#include "driver/checkpoint/checkpoint.h"

#include "base/system.h"

#include <limits.h>
#include <math.h>

// More frequent saves would flood a log.
enum { LOGGED_INTERVAL_SECONDS = 10 };

static const ResumeHook *resume(void *context) {
    WorkerCheckpoint *part = context;
    const Checkpoint *checkpoint = part->checkpoint;
    const SweepWorker *worker = part->worker;
    if (!checkpoint->is_saving)
        return NULL;
    part->previous.stale_level = (int)smaller(part->previous.stale_level, worker->executor->level);
    LIST_EACH(partial, checkpoint->earlier.partial_points) {
        if (partial->point != worker->executor->point)
            continue;
        const Resumption *resumption = resumption_new(
            worker->scratch, worker->executor->plan,
            checkpoint_plan_digest(worker->scratch, worker), &partial->snapshot, checkpoint->store);
        if (resumption->has_same_plan)
            part->previous = (PreviousSnapshot){&partial->snapshot, INT_MAX};
        checkpoint_report_skipped_steps(checkpoint, worker, resumption);
        return &resumption->hook;
    }
    return NULL;
}

static bool is_due(void *context) {
    const WorkerCheckpoint *part = context;
    return *part->checkpoint->options->stop_requested || system_seconds() >= part->due;
}

// A failed save is only a warning: the previous checkpoint is intact, and the run may well finish.
static Status save_or_stop(void *context, const SuspendedRun *suspended, Error *error) {
    WorkerCheckpoint *part = context;
    const DriverOptions *options = part->checkpoint->options;
    bool stops = *options->stop_requested;
    Status status = STATUS_OK;
    if (part->checkpoint->is_saving)
        status = checkpoint_save(part, snapshot_is_behind(suspended) ? NULL : suspended, error);
    if (stops)
        return status == STATUS_OK ? error_set(error, STATUS_STOPPED, "stopped by a signal")
                                   : status;
    if (status != STATUS_OK)
        events_message(&options->events, MESSAGE_WARNING, "%s; the run goes on", error->message);
    else if (options->checkpoint_seconds >= LOGGED_INTERVAL_SECONDS)
        events_message(&options->events, MESSAGE_LOG, "saved a checkpoint");
    part->due = system_seconds() + options->checkpoint_seconds;
    return STATUS_OK;
}

static Status require_same_run(Arena *arena, const Checkpoint *checkpoint, const Identity *own,
                               Error *error) {
    const char *difference =
        identity_difference(arena, &checkpoint->earlier.identity, "there", own, "here");
    if (difference)
        return error_set(error, STATUS_INVALID,
                         "the checkpoint in %s is of another run: %s; remove it, or name another "
                         "folder",
                         checkpoint->folder, difference);
    return STATUS_OK;
}

static Status read_earlier(Arena *arena, Checkpoint *checkpoint, Error *error) {
    const SweepAnalysis *analysis = checkpoint->plans->analysis;
    CheckpointIndex *earlier = &checkpoint->earlier;
    Identity own = identity_of(arena, analysis);
    Archive index;
    TRY(checkpoint_store_open(arena, checkpoint->folder, !checkpoint->options->no_sync,
                              &checkpoint->store, &index, error));
    *earlier = (CheckpointIndex){own, .diagnostics = {arena, &analysis->points}};
    if (index.bytes)
        checkpoint_index_archive(&index, checkpoint->store, earlier);
    if (index.bytes && (index.is_damaged || index.at != index.size))
        return checkpoint_store_damaged(checkpoint->store, "its index cannot be read", error);
    // Compare first without the checksums, which may take long to compute.
    TRY(require_same_run(arena, checkpoint, &own, error));
    TRY(identity_add_checksums(arena, analysis, checkpoint->plans->whole, &earlier->identity, &own,
                               error));
    TRY(require_same_run(arena, checkpoint, &own, error));
    earlier->identity = own;
    return index.bytes ? checkpoint_store_verify(arena, checkpoint->store, error) : STATUS_OK;
}

static Status restore_points(Checkpoint *checkpoint, int64_t spare_bytes, Error *error) {
    PointRange whole = checkpoint->plans->whole;
    LIST_EACH(range, checkpoint->earlier.finished) {
        PointRange points = range->points;
        if (points.first < whole.first || points.first + points.count > whole.first + whole.count)
            return checkpoint_store_damaged(checkpoint->store,
                                            "it holds points that are not this run's", error);
        TRY(result_create(checkpoint->file, spare_bytes, error));
        TRY(finished_range_copy(range, true, checkpoint->plans->first, checkpoint->file,
                                checkpoint->store, error));
        for (int i = 0; i < points.count; i++)
            checkpoint->is_finished[points.first + i] = true;
    }
    return STATUS_OK;
}

static void make_hooks(Arena *arena, Checkpoint *checkpoint, WorkerPool *pool) {
    checkpoint->hooks = ARENA_NEW(arena, CheckpointHook, pool->count);
    checkpoint->parts = ARENA_NEW(arena, WorkerCheckpoint, pool->count);
    checkpoint->part_count = pool->count;
    double seconds = checkpoint->options->checkpoint_seconds;
    for (int i = 0; i < pool->count; i++) {
        checkpoint->parts[i] = (WorkerCheckpoint){checkpoint,
                                                  &pool->workers[i],
                                                  system_seconds() + seconds,
                                                  pool->workers[i].partition.first,
                                                  .arena = arena_nested(arena),
                                                  .spare_arena = arena_nested(arena)};
        checkpoint->hooks[i] =
            (CheckpointHook){resume, is_due, save_or_stop, &checkpoint->parts[i], seconds};
    }
}

Status checkpoint_open(Arena *arena, const DriverOptions *options, WorkerPool *pool,
                       SweepRun *sweep_run, Checkpoint **made, Error *error) {
    Shard shard = options->overrides.shard;
    const char *folder = options->checkpoint;
    if (shard.count > 0)
        folder = arena_format(arena, "%s/shard-%d-of-%d", folder, shard.index, shard.count);
    Checkpoint *checkpoint = *made =
        ARENA_MAKE(arena, Checkpoint, folder, options, pool->plans, pool->file,
                   .is_finished = ARENA_NEW(arena, bool, pool->plans->analysis->points.count),
                   .is_saving = true, .lock = PTHREAD_MUTEX_INITIALIZER);
    TRY(read_earlier(arena, checkpoint, error));
    TRY(restore_points(checkpoint, sweep_run->spare_bytes, error));
    checkpoint->is_superseded = ARENA_NEW(arena, bool, checkpoint->earlier.partial_points.count);
    checkpoint_report_skipped_points(checkpoint);
    sweep_run->is_skipped = checkpoint->is_finished;
    sweep_run->earlier_diagnostics = &checkpoint->earlier.diagnostics;
    make_hooks(arena, checkpoint, pool);
    sweep_run->checkpoint_hooks = checkpoint->hooks;
    return STATUS_OK;
}

Status checkpoint_save_finished(Checkpoint *checkpoint, Error *error) {
    for (WorkerCheckpoint *part = checkpoint->parts;
         part < checkpoint->parts + checkpoint->part_count; part++)
        if (part->worker->point == part->worker->partition.first + part->worker->partition.count)
            TRY(checkpoint_save(part, NULL, error));
    return STATUS_OK;
}

const CheckpointHook *checkpoint_stop_saving(Checkpoint *checkpoint) {
    if (!checkpoint)
        return NULL;
    checkpoint->is_saving = false;
    for (int i = 0; i < checkpoint->part_count; i++)
        checkpoint->parts[i].due = checkpoint->hooks[i].interval_seconds = INFINITY;
    return checkpoint->hooks;
}
