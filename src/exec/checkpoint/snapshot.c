#include "exec/checkpoint/snapshot.h"
#include "exec/compute.h"

#include <stdlib.h>

static UnitState state_of(const SuspendedRun *suspended, CheckpointUnit unit) {
    const PlanBody *body = suspended->run->plan->tasks.items[unit.first].body;
    if (suspended->is_done[unit.first + unit.count - 1])
        return UNIT_DONE;
    return body && suspended->has_begun[body->index] ? UNIT_INTERRUPTED : UNIT_WAITING;
}

bool snapshot_is_behind(const SuspendedRun *suspended) {
    const Resumption *resumption = (const Resumption *)suspended->run->resume;
    if (!resumption)
        return false;
    for (int unit = 0; resumption->has_same_plan && unit < resumption->units.count; unit++)
        if (resumption->snapshot->actions.items[unit] != RESUME_RUN &&
            state_of(suspended, resumption->units.items[unit]) != UNIT_DONE)
            return true;
    return LIST_ANY(body, suspended->run->plan->bodies,
                    resumption->loops[body->index] && !suspended->has_begun[body->index] &&
                        !suspended->is_done[body->end]);
}

typedef struct BlobWriter {
    CheckpointStore *store;
    BlobClass blob_class;
    Blob *blob;
} BlobWriter;

static Status drain_to_blob(void *context, int64_t offset, void *bytes, int64_t length,
                            Error *error) {
    (void)offset;
    const BlobWriter *writer = context;
    return checkpoint_store_append(writer->store, writer->blob_class, writer->blob, bytes, length,
                                   error);
}

static Status store_buffer(RunState *run, int buffer, BlobWriter writer, Error *error) {
    return run_read(run, &(View){.buffer = buffer}, 0, run->plan->buffers.items[buffer].bytes,
                    drain_to_blob, &writer, error);
}

static Status store_written(const Sink *sink, const Task *write, BlobWriter writer, Error *error) {
    int64_t bytes = (int64_t)write->bytes;
    void *piece = malloc((size_t)smaller(bytes, SINK_PART_BYTES));
    Status status = piece ? STATUS_OK : error_out_of_memory(error);
    for (int64_t start = 0; status == STATUS_OK && start < bytes; start += SINK_PART_BYTES) {
        int64_t length = smaller(SINK_PART_BYTES, bytes - start);
        status = sink->recall(sink->context, write, start, piece, length, error);
        if (status == STATUS_OK)
            status = drain_to_blob(&writer, start, piece, length, error);
    }
    free(piece);
    return status;
}

static Status save_value(RunState *run, const Task *task, PreviousSnapshot previous,
                         CheckpointStore *store, SavedValue *value, Error *error) {
    const Snapshot *earlier = previous.snapshot;
    const SavedValue *same =
        earlier && earlier->values.count > 0 && task->level < previous.stale_level
            ? bsearch(value, earlier->values.items, (size_t)earlier->values.count, sizeof *value,
                      unit_output_compare)
            : NULL;
    if (same) {
        value->blob = same->blob;
        return STATUS_OK;
    }
    BlobWriter writer = {store, BLOBS_STEPS, &value->blob};
    return value->output.buffer == NO_BUFFER
               ? store_written(run->sink, task, writer, error)
               : store_buffer(run, value->output.buffer, writer, error);
}

static Status save_loop(Arena *arena, RunState *run, const PlanBody *loop, CheckpointStore *store,
                        SavedLoop *saved, Error *error) {
    const Plan *plan = run->plan;
    Scalar iteration;
    TRY(run_read_scalar(run, loop_carry(plan, loop, CARRY_NAME_ITERATION), &iteration, error));
    *saved = (SavedLoop){arena_format(arena, "%s", loop->step), loop_shares_name(plan, loop),
                         loop->index, iteration.value.integer};
    Carries carries = loop_written_carries(arena, plan, loop);
    LIST_EACH(carry, carries) {
        SavedCarry part = carry_describe(*carry);
        part.name = arena_format(arena, "%s", part.name);
        TRY(store_buffer(run, (*carry)->view.buffer, (BlobWriter){store, BLOBS_LOOPS, &part.blob},
                         error));
        LIST_PUSH(arena, saved->carries, part);
    }
    return STATUS_OK;
}

Status snapshot_take(Arena *arena, const SuspendedRun *suspended, PreviousSnapshot previous,
                     CheckpointStore *store, Snapshot *snapshot, Error *error) {
    RunState *run = suspended->run;
    const Plan *plan = run->plan;
    CheckpointUnits units = checkpoint_units(arena, plan);
    UnitState *states = ARENA_NEW(arena, UnitState, units.count);
    for (int unit = 0; unit < units.count; unit++) {
        states[unit] = state_of(suspended, units.items[unit]);
        if (states[unit] != UNIT_INTERRUPTED)
            continue;
        SavedLoop loop;
        TRY(save_loop(arena, run, plan->tasks.items[units.items[unit].first].body, store, &loop,
                      error));
        LIST_PUSH(arena, snapshot->loops, loop);
    }
    SaveChoice choice = save_policy_choose(arena, plan, &units, states);
    snapshot->actions.items = choice.actions;
    snapshot->actions.count = units.count;
    if (previous.snapshot && previous.snapshot->plan != snapshot->plan)
        previous.snapshot = NULL;
    LIST_EACH(output, choice.stored) {
        SavedValue value = {*output};
        TRY(save_value(run, &plan->tasks.items[units.items[output->unit].first], previous, store,
                       &value, error));
        LIST_PUSH(arena, snapshot->values, value);
    }
    size_t bytes = (size_t)plan->checks.count * sizeof(CheckValues);
    snapshot->checks.items = arena_copy(arena, run->outcome->checks, bytes, 1);
    snapshot->checks.count = (int)bytes;
    return STATUS_OK;
}
