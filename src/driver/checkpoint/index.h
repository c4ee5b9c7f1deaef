// The index of a checkpoint: what is finished, what is under way, and where their data are stored.
#pragma once

#include "driver/sweep/diagnostics.h"
#include "driver/sweep/identity.h"
#include "driver/sweep/plan_set.h"
#include "exec/checkpoint/snapshot.h"
#include "io/output/result.h"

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
