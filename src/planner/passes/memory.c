// Gives each buffer an address at its first use, and frees it after its last. Reusing memory costs
// an edge, and so concurrency, unless the tasks are ordered anyway. The first attempt therefore
// spends some memory to keep reads, writes and independent steps apart. Only if that does not fit
// is all memory reused.
#include "planner/passes/address_space.h"
#include "planner/passes/passes.h"

// What may be spent to keep steps independent. Steps with more data fill a GPU by themselves.
#define CONCURRENCY_BYTES (128 * MIB)

// Bounds the search for a task's ancestors, to keep planning linear.
enum { MAX_ANCESTORS = 64 };

typedef struct LiveRange {
    int first, last; // tasks; the buffer is never freed if the last is NO_TASK
    Indices users;   // its last writer and the readers since
    bool is_input, is_output;
    bool overwritten; // in place, or by a buffer before or after it at the same address
    Extent *extent;
} LiveRange;

// Breadth first among a task's ancestors, and only as far as the queries so far have needed.
typedef struct AncestorSearch {
    int task;
    int queue[MAX_ANCESTORS];
    int count, searched;
} AncestorSearch;

typedef struct Allocator {
    Arena *scratch;
    Plan *plan;
    bool favours_concurrency;
    LiveRange *ranges;     // by buffer
    Indices *edges;        // by task, for reuse
    int *precedes;         // by task: the latest task, plus one, of which it is a known ancestor
    int *last_descendants; // by task
    int task;              // whose buffers are being allocated
    int peak_task;         // the last that raised a peak
    AncestorSearch search;
    AddressSpace spaces[MACHINE_MAX_DEVICES];
    int64_t spent_on_concurrency[MACHINE_MAX_DEVICES];
} Allocator;

// Calls `visit` for each buffer of a task: operands, then results and the workspace.
static void each_buffer(Allocator *allocator, int id,
                        void (*visit)(Allocator *, int buffer, bool written)) {
    const Task *task = plan_next_task(allocator->plan, id);
    allocator->task = id;
    for (int i = 0; i < task_use_count(task); i++)
        if (task_use(task, i)->view.buffer != NO_BUFFER)
            visit(allocator, task_use(task, i)->view.buffer, i >= task->operand_count);
    if (task->workspace != NO_BUFFER)
        visit(allocator, task->workspace, true);
}

static void note_use(Allocator *allocator, int buffer, bool written) {
    LiveRange *range = &allocator->ranges[buffer];
    int id = allocator->task;
    TaskKind kind = allocator->plan->tasks.items[id].kind;
    range->first = range->users.count > 0 ? range->first : id;
    range->overwritten |= written && range->users.count > 0;
    range->users.count = written ? 0 : range->users.count;
    LIST_PUSH(allocator->scratch, range->users, id);
    range->last = id;
    range->is_input |= kind == TASK_READ || (kind == TASK_TRANSFER && written);
    range->is_output |= kind == TASK_WRITE;
}

static int *find_last_descendants(Arena *scratch, const Plan *plan) {
    int *last = ARENA_NEW(scratch, int, plan->tasks.count);
    for (int id = plan->tasks.count - 1; id >= 0; id--)
        LIST_EACH(edge, plan->tasks.items[id].after)
            last[*edge] = (int)larger(last[*edge], larger(last[id], id));
    return last;
}

static bool is_known_ancestor(Allocator *allocator, int earlier) {
    AncestorSearch *search = &allocator->search;
    int *precedes = allocator->precedes;
    int id = allocator->task;
    if (allocator->last_descendants[earlier] < id)
        return false;
    if (search->task != id) {
        search->task = search->queue[0] = id;
        search->count = 1;
        search->searched = 0;
    }
    while (precedes[earlier] != id + 1 && search->searched < search->count) {
        Indices edges = allocator->plan->tasks.items[search->queue[search->searched++]].after;
        LIST_EACH(edge, edges) {
            if (precedes[*edge] != id + 1 && search->count < MAX_ANCESTORS)
                search->queue[search->count++] = *edge;
            precedes[*edge] = id + 1;
        }
    }
    return precedes[earlier] == id + 1;
}

// Whether the buffer's last users precede the current task anyway.
static bool reuse_adds_no_wait(void *context, int buffer) {
    Allocator *allocator = context;
    return LIST_ALL(user, allocator->ranges[buffer].users, is_known_ancestor(allocator, *user));
}

static ExtentRange choose_extents(Allocator *allocator, int device, bool is_input, int64_t bytes) {
    const AddressSpace *space = &allocator->spaces[device];
    const ExtentRange unused = {space->top, space->top};
    if (allocator->favours_concurrency && is_input)
        return unused;
    ExtentRange found = {0};
    if (allocator->favours_concurrency)
        found = address_space_best_fit(space, bytes, reuse_adds_no_wait, allocator);
    if (found.first)
        return found;
    found = address_space_best_fit(space, bytes, NULL, NULL);
    int64_t *spent = &allocator->spent_on_concurrency[device];
    if (found.first && allocator->favours_concurrency && *spent + bytes <= CONCURRENCY_BYTES) {
        *spent += bytes;
        return unused;
    }
    return found.first ? found : unused;
}

static void allocate(Allocator *allocator, int index, bool written) {
    (void)written;
    LiveRange *range = &allocator->ranges[index];
    if (range->extent)
        return;
    Buffer *buffer = &allocator->plan->buffers.items[index];
    AddressSpace *space = &allocator->spaces[buffer->device];
    int64_t bytes = round_up(buffer->bytes, PRIMITIVE_ALIGNMENT);
    ExtentRange extents = choose_extents(allocator, buffer->device, range->is_input, bytes);
    EXTENTS_EACH(extent, extents) {
        if (extent->buffer == NO_BUFFER)
            continue;
        LiveRange *previous = &allocator->ranges[extent->buffer];
        range->overwritten = previous->overwritten = true;
        LIST_EXTEND(allocator->scratch, allocator->edges[allocator->task], previous->users);
    }
    if (extents.first->offset + bytes > space->peak)
        allocator->peak_task = allocator->task;
    range->extent = address_space_occupy(space, extents, bytes, false, index, range);
    buffer->offset = range->extent->offset;
}

// What is made before a loop and used in it is needed until the loop ends, and what a higher level
// of a sweep uses is needed again at the next point.
static int last_need(const Allocator *allocator, const LiveRange *range) {
    const Task *tasks = allocator->plan->tasks.items;
    if (range->users.count == 0 || tasks[range->last].level > tasks[range->first].level ||
        (allocator->favours_concurrency && range->is_output))
        return NO_TASK;
    int last = range->last;
    for (const PlanBody *body = tasks[last].body; body && body->begin > range->first;
         body = body->parent)
        last = body->repeats ? body->end : last;
    return last;
}

// By task, the buffers that are free after it.
static Indices *list_releases(Allocator *allocator) {
    const Plan *plan = allocator->plan;
    LiveRange *ranges = allocator->ranges;
    Indices *releases = ARENA_NEW(allocator->scratch, Indices, plan->tasks.count);
    for (int index = 0; index < plan->buffers.count; index++)
        ranges[index].last = last_need(allocator, &ranges[index]);
    LIST_EACH(check, plan->checks)
        for (int i = 0; i < check->check.value_count; i++)
            ranges[check->values[i].buffer].last = NO_TASK;
    for (int index = 0; index < plan->buffers.count; index++)
        if (ranges[index].last != NO_TASK)
            LIST_PUSH(allocator->scratch, releases[ranges[index].last], index);
    return releases;
}

// Whether the plan fits. It goes on past the limit, to learn how much the plan would need.
static bool allocate_all(Allocator *allocator, const Planning *planning, bool favours_concurrency) {
    Plan *plan = planning->plan;
    Arena *scratch = planning->scratch;
    arena_reset(scratch);
    *allocator = (Allocator){scratch,
                             plan,
                             favours_concurrency,
                             .ranges = ARENA_NEW(scratch, LiveRange, plan->buffers.count),
                             .edges = ARENA_NEW(scratch, Indices, plan->tasks.count),
                             .precedes = ARENA_NEW(scratch, int, plan->tasks.count),
                             .last_descendants = find_last_descendants(scratch, plan),
                             .search = {.task = NO_TASK}};
    for (int device = 0; device < plan->machine.device_count; device++)
        allocator->spaces[device] = address_space_new(scratch, INT64_MAX);
    for (int id = 0; id < plan->tasks.count; id++)
        each_buffer(allocator, id, note_use);
    const Indices *releases = list_releases(allocator);
    int64_t peak = 0;
    for (int id = 0; id < plan->tasks.count && peak < INT64_MAX / 4; id++) {
        each_buffer(allocator, id, allocate);
        LIST_EACH(index, releases[id])
            address_space_release(&allocator->spaces[plan->buffers.items[*index].device],
                                  allocator->ranges[*index].extent);
        peak = larger(peak, allocator->spaces[plan->tasks.items[id].device].peak);
    }
    return peak <= plan->machine.memory_bytes;
}

Status pass_assign_memory(Planning *planning) {
    Plan *plan = planning->plan;
    if (planning->strategy.block_bytes > 0)
        return STATUS_OK;
    Allocator allocator;
    if (!allocate_all(&allocator, planning, true) && !allocate_all(&allocator, planning, false)) {
        const Task *task = &plan->tasks.items[allocator.peak_task];
        return planning_does_not_fit(
            planning, (Shortfall){SHORTFALL_PEAK, task->step, task->op,
                                  .needed_bytes = allocator.spaces[task->device].peak});
    }
    plan->peak_bytes = ARENA_NEW(planning->arena, int64_t, plan->machine.device_count);
    for (int device = 0; device < plan->machine.device_count; device++)
        plan->peak_bytes[device] = allocator.spaces[device].peak;
    for (int id = 0; id < plan->tasks.count; id++) {
        Task *task = &plan->tasks.items[id];
        LIST_EXTEND(planning->arena, task->after, allocator.edges[id]);
        indices_sort_distinct(&task->after);
        if (task->kind == TASK_READ)
            task->input_survives =
                !task->body && !allocator.ranges[task->results[0].view.buffer].overwritten;
    }
    return STATUS_OK;
}
