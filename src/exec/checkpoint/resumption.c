// The ResumeHook that a snapshot gives a run.
#include "base/sort.h"
#include "exec/checkpoint/snapshot.h"
#include "exec/queues.h"

#include <string.h>

static const Resumption *resumption_of(const RunState *run) {
    return (const Resumption *)run->resume;
}

static void restore_checks(const RunState *run) {
    const char *saved = resumption_of(run)->snapshot->checks.items;
    for (int i = 0; i < run->plan->checks.count; i++)
        if (resume_skips(run->resume, run->plan->checks.items[i].task))
            memcpy(&run->outcome->checks[i], saved + (size_t)i * sizeof(CheckValues),
                   sizeof(CheckValues));
}

static Status write_again(const RunState *run, const Task *write, Blob blob, Error *error) {
    const char *bytes = NULL;
    TRY(checkpoint_store_map(resumption_of(run)->store, blob, &bytes, error));
    Status status = STATUS_OK;
    for (int64_t start = 0; status == STATUS_OK && start < blob.bytes; start += SINK_PART_BYTES)
        status = run->sink->accept(run->sink->context, write, start, bytes + start,
                                   smaller(SINK_PART_BYTES, blob.bytes - start), error);
    checkpoint_store_unmap(blob, bytes);
    return status;
}

// The position of the first value of this unit or of a later one.
static int first_value(const Snapshot *snapshot, int unit) {
    return COUNT_LEADING(i, snapshot->values.count, snapshot->values.items[i].output.unit < unit);
}

// The subject is a unit, and a piece is one of its saved values.
static Status restore_value(void *context, const ActionPiece *piece, Error *error) {
    RunState *run = context;
    const Resumption *resumption = resumption_of(run);
    const Snapshot *snapshot = resumption->snapshot;
    const SavedValue *value =
        &snapshot->values.items[first_value(snapshot, piece->subject) + piece->index];
    if (value->output.buffer == NO_BUFFER)
        return write_again(run,
                           &run->plan->tasks.items[resumption->units.items[piece->subject].first],
                           value->blob, error);
    return blob_restore(run, resumption->store, value->blob, value->output.buffer, error);
}

static Action restore_unit(RunState *run, int unit) {
    const Snapshot *snapshot = resumption_of(run)->snapshot;
    int values = first_value(snapshot, unit + 1) - first_value(snapshot, unit);
    return (Action){QUEUE_READ, unit, larger(values, 1), values > 0 ? restore_value : NULL,
                    .context = run};
}

static Status restore_loop(RunState *run, const PlanBody *loop, Error *error) {
    const Resumption *resumption = resumption_of(run);
    const SavedLoop *saved = resumption->loops[loop->index];
    if (saved)
        LIST_EACH(carry, resumption->carries[loop->index])
            TRY(carry_restore(run, resumption->store, saved, *carry, error));
    return STATUS_OK;
}

// Equal digests imply this, but a damaged checkpoint must not reach outside any memory.
static bool fits_plan(const Plan *plan, const CheckpointUnits *units, const Snapshot *snapshot) {
    if (snapshot->actions.count != units->count ||
        (size_t)snapshot->checks.count != (size_t)plan->checks.count * sizeof(CheckValues))
        return false;
    return !LIST_ANY(value, snapshot->values,
                     value->output.unit >= units->count ||
                         value->output.buffer >= plan->buffers.count ||
                         value->blob.bytes != unit_output_bytes(plan, units, value->output));
}

static const PlanBody *find_loop(const Plan *plan, const SavedLoop *saved, bool has_same_plan) {
    return LIST_FIND(body, plan->bodies,
                     plan_can_interrupt(plan, body) && strcmp(body->step, saved->step) == 0 &&
                         (has_same_plan ? body->index == saved->body
                                        : !saved->shares_name && !loop_shares_name(plan, body)));
}

// Eigenvectors and singular vectors are not unique. Another plan may compute others than those that
// the loop's state was made with. Fallbacks do not count: they repeat a call, or serve lstsq.
static bool follows_vectors(Arena *arena, const Plan *plan, const PlanBody *loop) {
    bool *follows = ARENA_NEW(arena, bool, loop->begin + 1);
    for (int id = 0; id <= loop->begin; id++) {
        const Task *task = &plan->tasks.items[id];
        follows[id] = task->settings.vectors && !(task->body && plan_body_is_fallback(task->body));
        LIST_EACH(earlier, task->after)
            follows[id] |= follows[*earlier];
    }
    return follows[loop->begin];
}

const Resumption *resumption_new(Arena *arena, const Plan *plan, uint64_t digest,
                                 const Snapshot *snapshot, const CheckpointStore *store) {
    size_t bodies = (size_t)plan->bodies.count;
    Resumption *made = ARENA_NEW(arena, Resumption, 1);
    *made =
        (Resumption){{ARENA_NEW(arena, int, plan->tasks.count), ARENA_NEW(arena, int64_t, bodies),
                      restore_checks, restore_unit, restore_loop},
                     store,
                     snapshot,
                     .units = checkpoint_units(arena, plan),
                     .loops = ARENA_NEW(arena, const SavedLoop *, bodies),
                     .carries = ARENA_NEW(arena, Carries, bodies)};
    bool same = snapshot->plan == digest && fits_plan(plan, &made->units, snapshot);
    LIST_EACH(saved, snapshot->loops) {
        const PlanBody *loop = find_loop(plan, saved, same);
        if (loop)
            made->carries[loop->index] = loop_written_carries(arena, plan, loop);
        if (!loop || !carries_fit(plan, &made->carries[loop->index], saved) ||
            (!same && follows_vectors(arena, plan, loop))) {
            LIST_PUSH(arena, made->lost_loops, saved->step);
            continue;
        }
        made->loops[loop->index] = saved;
        made->hook.iterations[loop->index] = saved->iterations;
    }
    // A loop that starts again needs its starting values, which were not saved.
    made->has_same_plan = same && made->lost_loops.count == 0;
    for (int unit = 0; unit < made->units.count; unit++) {
        bool skips = made->has_same_plan && snapshot->actions.items[unit] == RESUME_SKIP;
        for (int i = 0; i < made->units.items[unit].count; i++)
            made->hook.skipped_group[made->units.items[unit].first + i] =
                skips ? unit : NOT_SKIPPED;
    }
    return made;
}
