// Proves, from the plan's data alone, that each bundle does what its tasks would do one by one.
#include "ir/verify.h"

#include "ir/pointwise.h"

#include <inttypes.h>
#include <limits.h>

typedef struct BundleVerifier {
    Arena *arena;
    const Plan *plan;
    const Bundle *bundle;
    int end; // of its tasks, without an end that closes it
    Error *error;
} BundleVerifier;

#define fault(verifier, format, ...)                                                               \
    error_set((verifier)->error, STATUS_MACHINE,                                                   \
              "internal error, the plan is unsound: bundle %d " format, (verifier)->bundle->index, \
              __VA_ARGS__)

// -1 if there is none. `subject` is a task, or the buffer of a load or a store.
static int find_stage(const Bundle *bundle, StageKind kind, int subject) {
    LIST_EACH(stage, bundle->stages)
        if (stage->kind == kind && (stage_copies(stage) ? stage->buffer : stage->task) == subject)
            return (int)(stage - bundle->stages.items);
    return -1;
}

static Status check_task(const BundleVerifier *verifier, int id) {
    const Bundle *bundle = verifier->bundle;
    const Task *task = &verifier->plan->tasks.items[id];
    int whole = find_stage(bundle, STAGE_TASK, id);
    int join = find_stage(bundle, STAGE_JOIN, id);
    if (task->bundle != bundle || (whole >= 0) == (join >= 0) ||
        (join >= 0) != (find_stage(bundle, STAGE_PARTS, id) >= 0))
        return fault(verifier, "does not do task %d once", id);
    if (task_is_boundary(task) && id < verifier->end &&
        (task->body->begin < bundle->first || task->body->end >= verifier->end))
        return fault(verifier, "holds a part of the body of task %d", id);
    if (task_is_boundary(task) && !bundle_resident(bundle, task->operands[0].view.buffer))
        return fault(verifier, "has blocks that may disagree at task %d", id);
    const Stage *last = &bundle->stages.items[whole >= 0 ? whole : join];
    for (int i = 0; i < task->result_count; i++)
        if (last->spread == (bundle_resident(bundle, task->results[i].view.buffer) != NULL))
            return fault(verifier, "shares out task %d unlike its results", id);
    if (join >= 0 &&
        (task->workspace == NO_BUFFER ||
         shape_count(&task->results[0].view.shape) * last->parts * PROGRAM_PARTIAL_BYTES >
             verifier->plan->buffers.items[task->workspace].bytes))
        return fault(verifier, "has no room for the parts of task %d", id);
    return STATUS_OK;
}

// A resident must be loaded if it is written before the bundle, and stored if it is read after it.
typedef struct BufferSpan {
    int first_write, last_read;
} BufferSpan;

static const BufferSpan *find_spans(Arena *arena, const Plan *plan) {
    BufferSpan *spans = ARENA_NEW(arena, BufferSpan, plan->buffers.count);
    for (int id = plan->tasks.count - 1; id >= 0; id--) {
        const Task *task = &plan->tasks.items[id];
        bool is_read_again =
            task->primitive == PRIMITIVE_END && plan_can_interrupt(plan, task->body);
        for (int i = 0; i < task->result_count; i++)
            spans[task->results[i].view.buffer].first_write = id;
        for (int i = 0; i < task->operand_count; i++) {
            int buffer = task->operands[i].view.buffer;
            if (buffer != NO_BUFFER)
                spans[buffer].last_read =
                    (int)larger(spans[buffer].last_read, is_read_again ? INT_MAX : id);
        }
    }
    LIST_EACH(check, plan->checks)
        for (int i = 0; i < check->check.value_count; i++)
            spans[check->values[i].buffer].last_read = INT_MAX;
    return spans;
}

static Status check_copies(const BundleVerifier *verifier, const BufferSpan *spans) {
    const Bundle *bundle = verifier->bundle;
    LIST_EACH(resident, bundle->residents) {
        int buffer = resident->buffer;
        if (spans[buffer].first_write < bundle->first && find_stage(bundle, STAGE_LOAD, buffer) < 0)
            return fault(verifier, "does not load buffer %d", buffer);
        if (spans[buffer].last_read >= verifier->end &&
            bundle_writes(verifier->plan, bundle, buffer) &&
            find_stage(bundle, STAGE_STORE, buffer) < 0)
            return fault(verifier, "does not store buffer %d", buffer);
    }
    return STATUS_OK;
}

static Status check_pointwise(const BundleVerifier *verifier) {
    const Bundle *bundle = verifier->bundle;
    const PlanBody *body = verifier->plan->tasks.items[bundle->first].body;
    if (body->begin != bundle->first || body->end != verifier->end - 1 ||
        pointwise_loop_points(verifier->plan, body) != bundle->points)
        return fault(verifier, "is no loop of %" PRId64 " separate points", bundle->points);
    return STATUS_OK;
}

static Status check_shared_memory(const BundleVerifier *verifier) {
    const Bundle *bundle = verifier->bundle;
    const Machine *machine = &verifier->plan->machine;
    int64_t taken = larger(bundle->scratch_bytes, BUNDLE_LEAST_SCRATCH_BYTES);
    LIST_EACH(resident, bundle->residents) {
        int buffer = resident->buffer;
        if (resident->offset < taken || resident->offset % BUNDLE_ALIGNMENT != 0)
            return fault(verifier, "keeps buffer %d on top of another", buffer);
        taken = resident->offset + resident_bytes(verifier->plan, resident);
        if (resident->row_bytes > 0 && !resident_suits_views(verifier->plan, bundle, resident))
            return fault(verifier, "has gaps within a view of buffer %d", buffer);
    }
    LIST_EACH(stage, bundle->stages) {
        if (stage->cached_rows == 0)
            continue;
        View matrix = bundle_matvec_matrix(&verifier->plan->tasks.items[stage->task]);
        if (stage->cache_offset < taken || stage->cache_offset % BUNDLE_ALIGNMENT != 0 ||
            bundle_writes(verifier->plan, bundle, matrix.buffer))
            return fault(verifier, "cannot keep the rows of buffer %d", matrix.buffer);
        taken = stage->cache_offset +
                stage->cached_rows * shape_columns(&matrix.shape) * dtype_size(matrix.dtype);
    }
    if (taken > bundle->shared_bytes ||
        (machine->multiprocessors > 0 && (bundle->shared_bytes > machine->shared_bytes ||
                                          bundle->blocks > machine->multiprocessors)))
        return fault(verifier, "does not fit the GPU with its %d blocks", bundle->blocks);
    return STATUS_OK;
}

// Its place if the tasks ran one by one.
static int64_t serial_position(const Stage *stage) {
    return stage->kind == STAGE_LOAD    ? -1
           : stage->kind == STAGE_STORE ? INT64_MAX
                                        : 2 * (int64_t)stage->task + (stage->kind == STAGE_JOIN);
}

static const Task *boundary_at(const BundleVerifier *verifier, int index) {
    const Stage *stage = &verifier->bundle->stages.items[index];
    if (stage_copies(stage) || stage->task >= verifier->end)
        return NULL;
    const Task *task = &verifier->plan->tasks.items[stage->task];
    return task_is_boundary(task) ? task : NULL;
}

// Follows every path from a stage until a barrier of the given strength, and finds a conflict
// that needs it. A boundary ends with a barrier of the block, and then may jump to its partner.
static Status check_paths(const BundleVerifier *verifier, const Barrier *conflicts,
                          Barrier strength, int from, bool *seen) {
    const Bundle *bundle = verifier->bundle;
    for (int at = from + 1; at < bundle->stages.count && !seen[at]; at++) {
        seen[at] = true;
        if (bundle->stages.items[at].barrier >= strength ||
            (strength == BARRIER_BLOCK && boundary_at(verifier, at - 1)))
            break;
        if (conflicts[at] == strength)
            return fault(verifier, "lacks a barrier before stage %d", at);
        const Task *boundary = boundary_at(verifier, at);
        bool begins = boundary && boundary->primitive == PRIMITIVE_BEGIN;
        if (begins || (boundary && boundary->body->repeats)) {
            int partner = begins ? boundary->body->end : boundary->body->begin;
            TRY(check_paths(verifier, conflicts, strength, find_stage(bundle, STAGE_TASK, partner),
                            seen));
        }
    }
    return STATUS_OK;
}

// An early arrival is as good as one at the barrier if the block touches only its own shared memory
// in between.
static Status check_arrivals(const BundleVerifier *verifier) {
    const Bundle *bundle = verifier->bundle;
    bool has_arrived = false;
    for (int at = 0; at < bundle->stages.count; at++) {
        const Stage *stage = &bundle->stages.items[at];
        if (stage->arrives && (has_arrived || stage->barrier != BARRIER_BLOCK))
            return fault(verifier, "cannot arrive at stage %d", at);
        has_arrived = stage->arrives || (has_arrived && stage->barrier != BARRIER_GRID);
        if (has_arrived && (at == bundle->stages.count - 1 ||
                            !bundle_is_private(verifier->arena, verifier->plan, bundle, stage)))
            return fault(verifier, "arrives too early for stage %d", at);
    }
    return STATUS_OK;
}

static Status check_order(const BundleVerifier *verifier) {
    const Stage *stages = verifier->bundle->stages.items;
    int count = verifier->bundle->stages.count;
    const Barrier *conflicts = bundle_conflicts(verifier->arena, verifier->plan, verifier->bundle);
    for (int a = 0; a < count; a++, conflicts += count) {
        for (int b = a + 1; b < count; b++)
            if ((conflicts[b] || boundary_at(verifier, a) || boundary_at(verifier, b)) &&
                serial_position(&stages[a]) > serial_position(&stages[b]))
                return fault(verifier, "has stages %d and %d in the wrong order", a, b);
        for (Barrier strength = BARRIER_BLOCK; strength <= BARRIER_GRID; strength++)
            TRY(check_paths(verifier, conflicts, strength, a,
                            ARENA_NEW(verifier->arena, bool, count)));
    }
    return STATUS_OK;
}

Status bundles_verify(Arena *arena, const Plan *plan, Error *error) {
    const BufferSpan *spans = plan->bundles.count > 0 ? find_spans(arena, plan) : NULL;
    const Segment *segment = plan->segments.items;
    const Segment *last_segment = segment ? segment + plan->segments.count - 1 : NULL;
    LIST_EACH(entry, plan->bundles) {
        const Bundle *bundle = *entry;
        int end = bundle->first + bundle->count;
        BundleVerifier verifier = {arena, plan, bundle, end - bundle->closes, error};
        while (segment < last_segment && segment->first + segment->count <= bundle->first)
            segment++;
        if (!segment || bundle->first < segment->first || end > segment->first + segment->count)
            return fault(&verifier, "is not within the segment of task %d", bundle->first);
        for (int id = bundle->first; id < end; id++)
            TRY(check_task(&verifier, id));
        TRY(check_copies(&verifier, spans));
        if (bundle->points > 0) {
            TRY(check_pointwise(&verifier));
            continue;
        }
        TRY(check_shared_memory(&verifier));
        TRY(check_order(&verifier));
        TRY(check_arrivals(&verifier));
    }
    return STATUS_OK;
}
