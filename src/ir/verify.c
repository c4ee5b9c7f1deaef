#include "ir/verify.h"

#include "base/sort.h"
#include "ir/block_cyclic.h"

#include <limits.h>

// Memory is divided at every buffer's ends, so that a cell is either all in a buffer or all
// outside.
typedef struct MemoryCell {
    int holds; // the buffer that was last written here
    int writer;
    int writes;
    int needed_until; // the task up to which it must not be written
    Indices readers;
} MemoryCell;

// A search for a task's ancestors. The first `searched` of those in `reach` have had their edges
// followed.
typedef struct ReachSearch {
    Indices reach;
    int searched;
    int number;
    int *seen_by; // by task: the number of the last search that found it
} ReachSearch;

typedef struct Verifier {
    Arena *arena;
    const Plan *plan;
    Error *error;
    MemoryCell **ends;    // two for each buffer: its first cell, and the one after its last
    int task;             // being replayed
    bool is_host_reading; // a check, whose values may be on any device
    // By depth: a search for the first task of each body around it, and then its own.
    LIST(ReachSearch) searches;
    bool *has_successor; // by task
} Verifier;

#define fault(verifier, format, ...)                                                               \
    error_set((verifier)->error, STATUS_MACHINE,                                                   \
              "internal error, the plan is unsound: task %d " format, (verifier)->task,            \
              __VA_ARGS__)

// Ends are numbered as in the verifier's list.
static int device_of_end(const Plan *plan, size_t end) {
    return plan->buffers.items[end / 2].device;
}

// A buffer has its padding too. Otherwise that would keep a writer from long ago, to which the next
// has only a long path.
static int64_t offset_of_end(const Plan *plan, size_t end) {
    const Buffer *buffer = &plan->buffers.items[end / 2];
    return buffer->offset + (end % 2 ? round_up(buffer->bytes, PRIMITIVE_ALIGNMENT) : 0);
}

static void cut_cells(Verifier *verifier) {
    const Plan *plan = verifier->plan;
    size_t count = 2 * (size_t)plan->buffers.count;
    Keyed *ends = ARENA_NEW(verifier->arena, Keyed, count);
    for (size_t end = 0; end < count; end++)
        ends[end] = (Keyed){sort_key_of_integer(offset_of_end(plan, end)), end};
    sort_by_key(verifier->arena, ends, count);
    for (size_t i = 0; i < count; i++)
        ends[i].key = sort_key_of_integer(device_of_end(plan, ends[i].index));
    sort_by_key(verifier->arena, ends, count);
    verifier->ends = ARENA_NEW(verifier->arena, MemoryCell *, count);
    MemoryCell *cells = ARENA_NEW(verifier->arena, MemoryCell, count);
    for (size_t i = 0, made = 0; i < count; i++) {
        if (i == 0 || ends[i].key != ends[i - 1].key ||
            offset_of_end(plan, ends[i].index) != offset_of_end(plan, ends[i - 1].index))
            cells[made++] = (MemoryCell){.holds = NO_BUFFER, .writer = NO_TASK};
        verifier->ends[ends[i].index] = &cells[made - 1];
    }
}

static MemoryCell *first_cell(const Verifier *verifier, int buffer) {
    return verifier->ends[2 * (size_t)buffer];
}

static const MemoryCell *cell_after(const Verifier *verifier, int buffer) {
    return verifier->ends[2 * (size_t)buffer + 1];
}

static int depth_of(const PlanBody *body) {
    return body ? depth_of(body->parent) + 1 : 0;
}

static void begin_search(Verifier *verifier) {
    int depth = depth_of(task_runs_in(&verifier->plan->tasks.items[verifier->task]));
    while (verifier->searches.count <= depth) {
        ReachSearch added = {.seen_by =
                                 ARENA_NEW(verifier->arena, int, verifier->plan->tasks.count)};
        LIST_PUSH(verifier->arena, verifier->searches, added);
    }
    ReachSearch *search = &verifier->searches.items[depth];
    search->number++;
    search->searched = search->reach.count = 0;
    LIST_PUSH(verifier->arena, search->reach, verifier->task);
}

// Searches breadth first, resuming where the last query stopped. All of a body lies
// between its first and its last task, so those stand for it in queries that cross its boundary.
static bool precedes(Verifier *verifier, int earlier) {
    const Task *tasks = verifier->plan->tasks.items;
    if (earlier == NO_TASK || earlier == verifier->task)
        return true;
    const PlanBody *common = task_runs_in(&tasks[verifier->task]);
    while (common && common->begin > earlier)
        common = common->parent;
    for (const PlanBody *body = tasks[earlier].body; body != common; body = body->parent)
        earlier = body->end;
    ReachSearch *search = &verifier->searches.items[depth_of(common)];
    while (search->seen_by[earlier] != search->number && search->searched < search->reach.count) {
        const Task *ancestor = &tasks[search->reach.items[search->searched++]];
        LIST_EACH(edge, ancestor->after) {
            if (search->seen_by[*edge] != search->number)
                LIST_PUSH(verifier->arena, search->reach, *edge);
            search->seen_by[*edge] = search->number;
        }
    }
    return search->seen_by[earlier] == search->number;
}

static Status check_buffer(Verifier *verifier, int index) {
    const Plan *plan = verifier->plan;
    if (index < 0 || index >= plan->buffers.count)
        return fault(verifier, "uses buffer %d, which does not exist", index);
    const Buffer *buffer = &plan->buffers.items[index];
    const Task *task = &plan->tasks.items[verifier->task];
    bool reaches_anywhere =
        task->kind == TASK_TRANSFER || verifier->is_host_reading ||
        (task->primitive == PRIMITIVE_END && index != task->operands[0].view.buffer);
    if (buffer->device != task->device && !reaches_anywhere)
        return fault(verifier, "uses buffer %d, which is on another device", index);
    int64_t peak = buffer->device == DEVICE_HOST      ? plan->host_bytes
                   : buffer->device == DEVICE_SCRATCH ? plan->scratch_bytes
                                                      : plan->peak_bytes[buffer->device];
    int64_t limit = buffer->device == DEVICE_HOST      ? plan->machine.host_bytes
                    : buffer->device == DEVICE_SCRATCH ? INT64_MAX
                                                       : plan->machine.memory_bytes;
    if (buffer->offset < 0 || buffer->offset % PRIMITIVE_ALIGNMENT != 0 ||
        buffer->offset + buffer->bytes > peak || peak > limit)
        return fault(verifier, "uses buffer %d, which is outside the device's memory", index);
    return STATUS_OK;
}

static Status check_view(Verifier *verifier, const View *view) {
    TRY(check_buffer(verifier, view->buffer));
    int64_t lowest = 0;
    int64_t highest = 0;
    view_extent(view, &lowest, &highest);
    if (lowest < 0 ||
        (highest + 1) * dtype_size(view->dtype) > verifier->plan->buffers.items[view->buffer].bytes)
        return fault(verifier, "reaches outside buffer %d", view->buffer);
    return STATUS_OK;
}

// What was written before a loop is read again in each iteration, and what a lower level of a sweep
// wrote is read again at each point.
static void note_rereads(Verifier *verifier, MemoryCell *cell, int index) {
    const Task *tasks = verifier->plan->tasks.items;
    const Task *task = &tasks[verifier->task];
    if (tasks[cell->writer].level < task->level)
        cell->needed_until = INT_MAX;
    for (const PlanBody *body = task_runs_in(task); body && body->begin > cell->writer;
         body = body->parent) {
        bool carried = false;
        for (int i = 0; i < tasks[body->end].operand_count; i++)
            carried |= tasks[body->end].operands[i].view.buffer == index;
        if (body->repeats && !carried)
            cell->needed_until = (int)larger(cell->needed_until, body->end);
    }
}

static Status touch(Verifier *verifier, int index, bool writes) {
    const MemoryCell *end = cell_after(verifier, index);
    for (MemoryCell *cell = first_cell(verifier, index); cell < end; cell++) {
        if (!writes && cell->holds != index)
            return fault(verifier, "reads buffer %d, which is %s", index,
                         cell->holds == NO_BUFFER ? "not written yet" : "overwritten");
        // Readers follow the writer, so a write that follows them does too.
        if (!(writes && cell->readers.count > 0) && !precedes(verifier, cell->writer))
            return fault(verifier, "races with task %d, which writes its memory", cell->writer);
        if (!writes) {
            note_rereads(verifier, cell, index);
            LIST_PUSH(verifier->arena, cell->readers, verifier->task);
            continue;
        }
        if (verifier->task < cell->needed_until)
            return fault(verifier, "overwrites buffer %d, which will be read again", cell->holds);
        bool own = cell->writer == verifier->task;
        LIST_EACH(reader, cell->readers) {
            if (!precedes(verifier, *reader))
                return fault(verifier, "races with task %d, which reads its memory", *reader);
            own |= *reader == verifier->task && cell->holds != index;
        }
        if (own)
            return fault(verifier, "has buffers %d and %d in the same memory", cell->holds, index);
        cell->holds = index;
        cell->writer = verifier->task;
        cell->writes++;
        cell->readers.count = 0;
    }
    return STATUS_OK;
}

static Status check_edges(Verifier *verifier, const Task *task) {
    const PlanBody *body = task->body;
    const PlanBody *around = task_runs_in(task);
    LIST_EACH(edge, task->after) {
        if (*edge < 0 || *edge >= verifier->task)
            return fault(verifier, "waits for task %d, which is not an earlier one", *edge);
        const Task *earlier = &verifier->plan->tasks.items[*edge];
        if ((earlier->primitive == PRIMITIVE_END ? earlier->body->parent : earlier->body) != around)
            return fault(verifier, "waits for task %d across the boundary of a body", *edge);
        verifier->has_successor[*edge] = true;
    }
    // No edge leaves the body, so by induction this puts every task between its boundaries.
    if (around && task->after.count == 0)
        return fault(verifier, "may run before task %d begins its body", around->begin);
    for (int inner = task->primitive == PRIMITIVE_END ? body->begin : INT_MAX;
         inner < verifier->task; inner++)
        if (!verifier->has_successor[inner])
            return fault(verifier, "may end its body before task %d has run", inner);
    begin_search(verifier);
    return STATUS_OK;
}

static Status check_transfer(Verifier *verifier, const Task *task) {
    TRY(check_buffer(verifier, task->operands[0].view.buffer));
    TRY(check_buffer(verifier, task->results[0].view.buffer));
    const Buffer *from = &verifier->plan->buffers.items[task->operands[0].view.buffer];
    const Buffer *to = &verifier->plan->buffers.items[task->results[0].view.buffer];
    if (from->bytes != to->bytes || from->device == to->device || task->device < 0 ||
        task->device != (to->device >= 0 ? to->device : from->device))
        return fault(verifier, "is no transfer of a whole buffer from device %d to device %d",
                     from->device, to->device);
    return STATUS_OK;
}

static bool takes_narrow_type(const Task *task, bool writes) {
    if (task->kind == TASK_COMPUTE)
        return primitive_is_scalar(task->primitive) && !writes;
    return task->kind != TASK_WRITE;
}

// Its ranks wait for each other within it, so no task may come between the members.
static Status check_member(Verifier *verifier, const Task *task) {
    const Plan *plan = verifier->plan;
    int first = verifier->task - task->device;
    int count = block_cyclic_ranks(task->settings.block_cyclic);
    bool is_sound = count == plan->machine.device_count && first >= 0 &&
                    first + count <= plan->tasks.count &&
                    LIST_ALL(edge, task->after, *edge < first);
    for (int device = 0; is_sound && device < count; device++) {
        const Task *member = &plan->tasks.items[first + device];
        is_sound = member->settings.block_cyclic == task->settings.block_cyclic &&
                   member->device == device;
    }
    return is_sound ? STATUS_OK : fault(verifier, "cannot run beside the rest of its %s", task->op);
}

static Status replay(Verifier *verifier, const Task *task) {
    TRY(check_edges(verifier, task));
    if (task->kind == TASK_TRANSFER)
        TRY(check_transfer(verifier, task));
    if (task->leaf == LEAF_DISTRIBUTED)
        TRY(check_member(verifier, task));
    for (int i = 0; i < task_use_count(task); i++) {
        bool writes = i >= task->operand_count;
        const View *view = &task_use(task, i)->view;
        if (view->buffer == NO_BUFFER && !writes && primitive_is_scalar(task->primitive))
            continue;
        if (dtype_is_narrow(view->dtype) && !takes_narrow_type(task, writes))
            return fault(verifier, "cannot %s %s", writes ? "write" : "read",
                         dtype_names[view->dtype]);
        TRY(check_view(verifier, view));
        TRY(touch(verifier, view->buffer, writes));
    }
    if (task->workspace == NO_BUFFER)
        return STATUS_OK;
    TRY(check_buffer(verifier, task->workspace));
    return touch(verifier, task->workspace, true);
}

static Status check_segments(Verifier *verifier) {
    const Plan *plan = verifier->plan;
    int next = 0;
    for (verifier->task = 0; verifier->task < plan->tasks.count; verifier->task++) {
        const Task *task = &plan->tasks.items[verifier->task];
        const Segment *segment = next < plan->segments.count ? &plan->segments.items[next] : NULL;
        bool inside = segment && segment->first <= verifier->task;
        if (inside != (task->kind == TASK_COMPUTE) || (inside && segment->device != task->device))
            return fault(verifier, "does not agree with segment %d", next);
        next += inside && verifier->task == segment->first + segment->count - 1;
    }
    return next == plan->segments.count ? STATUS_OK
                                        : fault(verifier, "ends before segment %d does", next);
}

// The host may look at a check at any time after its task, so its values must last.
static Status check_checks(Verifier *verifier) {
    verifier->is_host_reading = true;
    LIST_EACH(check, verifier->plan->checks) {
        verifier->task = check->task;
        begin_search(verifier);
        for (int i = 0; i < check->check.value_count; i++) {
            TRY(check_view(verifier, &check->values[i]));
            const MemoryCell *end = cell_after(verifier, check->values[i].buffer);
            for (const MemoryCell *cell = first_cell(verifier, check->values[i].buffer); cell < end;
                 cell++)
                if (cell->holds != check->values[i].buffer || !precedes(verifier, cell->writer))
                    return fault(verifier, "has a check that races with task %d", cell->writer);
        }
    }
    return STATUS_OK;
}

static Status check_survivors(Verifier *verifier) {
    for (verifier->task = 0; verifier->task < verifier->plan->tasks.count; verifier->task++) {
        const Task *task = &verifier->plan->tasks.items[verifier->task];
        if (!task->input_survives)
            continue;
        const MemoryCell *end = cell_after(verifier, task->results[0].view.buffer);
        for (const MemoryCell *cell = first_cell(verifier, task->results[0].view.buffer);
             cell < end; cell++)
            if (cell->writes > 1)
                return fault(verifier, "reads an input that does not survive %d writes",
                             cell->writes);
    }
    return STATUS_OK;
}

Status plan_verify(Arena *arena, const Plan *plan, Error *error) {
    Verifier verifier = {.arena = arena,
                         .plan = plan,
                         .error = error,
                         .has_successor = ARENA_NEW(arena, bool, plan->tasks.count)};
    cut_cells(&verifier);
    for (verifier.task = 0; verifier.task < plan->tasks.count; verifier.task++)
        TRY(replay(&verifier, plan_next_task(plan, verifier.task)));
    TRY(check_checks(&verifier));
    TRY(check_survivors(&verifier));
    TRY(check_segments(&verifier));
    return bundles_verify(arena, plan, error);
}
