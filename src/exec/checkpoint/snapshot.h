// What a checkpoint holds of a suspended run, and how a later run resumes from it.
//
// The state of a loop is saved by name, so any plan of the job can resume it. The rest refers to
// one plan's tasks and buffers, and any other plan does that work again.
#pragma once

#include "exec/checkpoint/save_policy.h"
#include "exec/run_state.h"
#include "io/output/checkpoint_store.h"

// So much passes between a checkpoint and the sink at a time.
#define SINK_PART_BYTES (16 * MIB)

typedef struct SavedValue {
    UnitOutput output;
    Blob blob;
} SavedValue;

// A block of what a loop carries, as it lay in its buffer.
typedef struct SavedCarry {
    const char *name;
    DType dtype;
    Box box;
    int64_t strides[SHAPE_MAX_RANK];
    Blob blob;
} SavedCarry;

typedef struct SavedLoop {
    const char *step;
    bool shares_name; // with another outermost loop of its plan
    int body;
    int64_t iterations; // that are done
    LIST(SavedCarry) carries;
} SavedLoop;

typedef struct Snapshot {
    uint64_t plan;              // a digest
    LIST(ResumeAction) actions; // by unit
    LIST(SavedValue) values;    // in the order of their outputs
    LIST(char) checks;          // the bytes of the outcome's
    LIST(SavedLoop) loops;
} Snapshot;

// Values that are in the checkpoint store already: those below `stale_level`, if the plan is the
// same.
typedef struct PreviousSnapshot {
    const Snapshot *snapshot; // or NULL
    int stale_level;
} PreviousSnapshot;

// snapshot.c: these two are for a CheckpointHook's `save`.

// Whether a run that was resumed has not yet caught up with its checkpoint.
bool snapshot_is_behind(const SuspendedRun *suspended);

// Appends the data to the checkpoint store. `snapshot` is all zeros but for its digest.
Status snapshot_take(Arena *arena, const SuspendedRun *suspended, PreviousSnapshot previous,
                     CheckpointStore *store, Snapshot *snapshot, Error *error);

// carries.c: restores the saved state of a loop, in whatever blocks and order the plan now has it.

// Without the data.
SavedCarry carry_describe(const Operand *carry);

bool loop_shares_name(const Plan *plan, const PlanBody *loop);

// Whether what was saved fills these carries, and they hold all that was saved.
bool carries_fit(const Plan *plan, const Carries *carries, const SavedLoop *saved);

Status carry_restore(RunState *run, const CheckpointStore *store, const SavedLoop *loop,
                     const Operand *carry, Error *error);

// Copies the bytes as they are.
Status blob_restore(RunState *run, const CheckpointStore *store, Blob blob, int buffer,
                    Error *error);

// snapshot_archive.c
void snapshot_archive(Archive *archive, CheckpointStore *store, Snapshot *snapshot);

// resumption.c

typedef struct Resumption {
    ResumeHook hook;
    const CheckpointStore *store;
    const Snapshot *snapshot;
    bool has_same_plan;
    CheckpointUnits units;
    const SavedLoop **loops; // by body: what it resumes from, or NULL
    Carries *carries;        // by body, for those
    Names lost_loops;        // that the plan cannot resume
} Resumption;

const Resumption *resumption_new(Arena *arena, const Plan *plan, uint64_t digest,
                                 const Snapshot *snapshot, const CheckpointStore *store);
