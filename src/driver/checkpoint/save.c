#include "base/hash.h"
#include "base/system.h"
#include "driver/checkpoint/checkpoint.h"

#include <limits.h>

uint64_t checkpoint_plan_digest(Arena *arena, const SweepWorker *worker) {
    int count = worker->executor->plans->level_count;
    Level *levels = ARENA_NEW(arena, Level, count);
    levels_summarise(arena, worker->executor->plan, levels, count);
    uint64_t digest =
        hash_string(hash_string(HASH_START, LAPIPE_VERSION), worker->target.backend->name);
    for (int level = 0; level < count; level++)
        digest = hash_bytes(digest, &levels[level].digest, sizeof digest);
    return digest;
}

typedef struct PendingSave {
    WorkerCheckpoint *part;
    const SuspendedRun *suspended;
    Arena *arena;
    CheckpointIndex own;
} PendingSave;

static Status add_new_ranges(PendingSave *save, Error *error) {
    const Checkpoint *checkpoint = save->part->checkpoint;
    int end = save->part->worker->point;
    for (int point = save->part->saved_until; point < end; point++) {
        FinishedRange range = {{point}};
        for (; point < end && !checkpoint->is_finished[point]; point++)
            range.points.count++;
        if (range.points.count == 0)
            continue;
        TRY(finished_range_copy(&range, false, checkpoint->plans->first, checkpoint->file,
                                checkpoint->store, error));
        LIST_PUSH(save->arena, save->own.finished, range);
    }
    return STATUS_OK;
}

static Status collect_worker_state(PendingSave *save, Error *error) {
    const WorkerCheckpoint *part = save->part;
    const SweepWorker *worker = part->worker;
    CheckpointIndex so_far = {.finished = part->saved.finished,
                              .failed_points = worker->failed_points,
                              .diagnostics = worker->diagnostics};
    save->own.diagnostics = (SweepDiagnostics){save->arena, worker->diagnostics.points};
    checkpoint_index_add_finished(save->arena, &save->own, &so_far);
    TRY(add_new_ranges(save, error));
    if (!save->suspended)
        return STATUS_OK;
    PartialPoint partial = {worker->point, {checkpoint_plan_digest(save->arena, worker)}};
    TRY(snapshot_take(save->arena, save->suspended, part->previous, part->checkpoint->store,
                      &partial.snapshot, error));
    LIST_PUSH(save->arena, save->own.partial_points, partial);
    return STATUS_OK;
}

// Whether this save has the point finished, or further along.
static bool supersedes(const PendingSave *save, const PartialPoint *earlier) {
    const SweepWorker *worker = save->part->worker;
    return earlier->point >= worker->partition.first &&
           earlier->point < worker->point + (save->suspended != NULL);
}

static Status write_all(void *context, Error *error) {
    PendingSave *save = context;
    Arena *arena = save->arena;
    const Checkpoint *checkpoint = save->part->checkpoint;
    const CheckpointIndex *earlier = &checkpoint->earlier;
    TRY(collect_worker_state(save, error));
    CheckpointIndex all = {earlier->identity, earlier->runs + 1,
                           earlier->milliseconds +
                               (int64_t)(1e3 * (system_seconds() - checkpoint->options->started)),
                           .diagnostics = {arena, earlier->diagnostics.points}};
    checkpoint_index_add_finished(arena, &all, earlier);
    for (int i = 0; i < earlier->partial_points.count; i++)
        if (!checkpoint->is_superseded[i] && !supersedes(save, &earlier->partial_points.items[i]))
            LIST_PUSH(arena, all.partial_points, earlier->partial_points.items[i]);
    for (const WorkerCheckpoint *part = checkpoint->parts;
         part < checkpoint->parts + checkpoint->part_count; part++) {
        const CheckpointIndex *latest = part == save->part ? &save->own : &part->saved;
        checkpoint_index_add_finished(arena, &all, latest);
        LIST_EXTEND(arena, all.partial_points, latest->partial_points);
    }
    Archive index = {arena};
    checkpoint_index_archive(&index, checkpoint->store, &all);
    return checkpoint_store_commit(checkpoint->store, &index, error);
}

static void apply_save(const PendingSave *save) {
    WorkerCheckpoint *part = save->part;
    Checkpoint *checkpoint = part->checkpoint;
    for (int i = 0; i < checkpoint->earlier.partial_points.count; i++)
        checkpoint->is_superseded[i] |=
            supersedes(save, &checkpoint->earlier.partial_points.items[i]);
    part->previous = (PreviousSnapshot){
        save->suspended ? &save->own.partial_points.items[0].snapshot : NULL, INT_MAX};
    part->saved = save->own;
    part->saved_until = part->worker->point;
    part->spare_arena = part->arena;
    part->arena = save->arena;
}

Status checkpoint_save(WorkerCheckpoint *part, const SuspendedRun *suspended, Error *error) {
    PendingSave save = {part, suspended, part->spare_arena};
    SCOPED_LOCK(&part->checkpoint->lock);
    arena_reset(save.arena);
    Status status = arena_run(save.arena, write_all, &save, error);
    if (status == STATUS_OK)
        apply_save(&save);
    else
        checkpoint_store_abandon(part->checkpoint->store);
    return status;
}
