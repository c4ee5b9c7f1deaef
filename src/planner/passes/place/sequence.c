#include "ir/block_cyclic.h"
#include "planner/passes/place/mover.h"
#include "planner/passes/timeline.h"

#include <math.h>

// Only so many of a buffer's later users are tried, which keeps the pass linear.
enum { MAX_CANDIDATES = 8 };

typedef struct PendingUsers {
    Indices tasks;
    int first_left; // the earliest of them that may not be listed yet
    int last_user;  // the last listed task that used the buffer, plus one
} PendingUsers;

typedef struct TaskOrdering {
    const Planning *planning;
    const Task *tasks;
    PendingUsers *users; // by buffer
    int *region;         // by task; none moves past a boundary of a body or a change of level
    bool *listed;
    Indices order;
    Indices leads; // newly listed tasks, whose followers have yet to be looked for
} TaskOrdering;

static int buffer_at(const Task *task, int index) {
    return task_use(task, index)->view.buffer;
}

static int64_t bytes_of(const TaskOrdering *ordering, int buffer) {
    return buffer == NO_BUFFER ? 0 : ordering->planning->plan->buffers.items[buffer].bytes;
}

// Whether it is ready, and would add little to the memory that `lead` has just used.
static bool may_follow(const TaskOrdering *ordering, int id, int lead) {
    const Task *task = &ordering->tasks[id];
    if (ordering->listed[id] || ordering->region[id] != ordering->region[lead] ||
        task_is_boundary(task) || task->device != ordering->tasks[lead].device)
        return false;
    if (LIST_ANY(edge, task->after, !ordering->listed[*edge]))
        return false;
    int64_t shared = 0;
    int64_t fresh = 0;
    for (int i = 0; i < task_use_count(task); i++) {
        int buffer = buffer_at(task, i);
        bool is_shared = buffer != NO_BUFFER && ordering->users[buffer].last_user == lead + 1;
        shared += is_shared && i < task->operand_count ? bytes_of(ordering, buffer) : 0;
        fresh += is_shared ? 0 : bytes_of(ordering, buffer);
    }
    return 2 * fresh <= shared;
}

static void list(TaskOrdering *ordering, int id) {
    ordering->listed[id] = true;
    LIST_PUSH(ordering->planning->scratch, ordering->order, id);
    LIST_PUSH(ordering->planning->scratch, ordering->leads, id);
}

static void list_followers(TaskOrdering *ordering, int lead) {
    const Task *task = &ordering->tasks[lead];
    for (int i = 0; i < task_use_count(task); i++)
        if (buffer_at(task, i) != NO_BUFFER)
            ordering->users[buffer_at(task, i)].last_user = lead + 1;
    for (int i = 0; i < task_use_count(task); i++) {
        if (bytes_of(ordering, buffer_at(task, i)) <= ordering->planning->strategy.block_bytes / 16)
            continue;
        PendingUsers *users = &ordering->users[buffer_at(task, i)];
        while (users->first_left < users->tasks.count &&
               ordering->listed[users->tasks.items[users->first_left]])
            users->first_left++;
        int end = (int)smaller(users->tasks.count, users->first_left + MAX_CANDIDATES);
        for (int user = users->first_left; user < end; user++)
            if (may_follow(ordering, users->tasks.items[user], lead))
                list(ordering, users->tasks.items[user]);
    }
}

typedef struct TimedTask {
    double start;
    int position, id;
} TimedTask;

static int compare_starts(const void *left, const void *right) {
    const TimedTask *a = left;
    const TimedTask *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->position, b->position);
}

static bool holds_up_device(const TaskOrdering *ordering, const Task *task) {
    int64_t bytes = 0;
    for (int i = 0; i < task_use_count(task); i++)
        bytes += bytes_of(ordering, buffer_at(task, i));
    return task->kind == TASK_COMPUTE && bytes > ordering->planning->strategy.block_bytes / 16;
}

// Merges the devices' tasks by the times at which they would start if no data had to move. Reads
// are served in this order, so all devices get their first blocks before any gets its second, and
// devices that need one block at the same time share a read of it.
static void interleave_devices(TaskOrdering *ordering) {
    Arena *arena = ordering->planning->scratch;
    Indices *order = &ordering->order;
    Timeline timeline = timeline_make(arena, ordering->planning->plan->tasks.count);
    LIST(TimedTask) timed = {0};
    double region_start = 0;
    for (int position = 0; position < order->count; position++) {
        int id = order->items[position];
        const Task *task = &ordering->tasks[id];
        if (task_is_boundary(task) ||
            (position > 0 && ordering->region[id] != ordering->region[order->items[position - 1]]))
            region_start = timeline.end;
        double ready = fmax(region_start, timeline.free_at[RESOURCE_COMPUTING][task->device]);
        LIST_EACH(edge, task->after)
            ready = fmax(ready, timeline.finish[*edge]);
        timeline_add(&timeline, id,
                     holds_up_device(ordering, task) ? RESOURCE_COMPUTING : RESOURCE_NONE,
                     task->device, ready, task->kind == TASK_COMPUTE ? task->seconds : 0);
        LIST_PUSH(arena, timed, ((TimedTask){timeline.start[id], position, id}));
    }
    LIST_SORT(timed, compare_starts);
    for (int position = 0; position < order->count; position++)
        order->items[position] = timed.items[position].id;
}

static Indices in_planned_order(Arena *arena, const Plan *plan) {
    Indices order = {0};
    for (int id = 0; id < plan->tasks.count; id++)
        if (plan->tasks.items[id].kind != TASK_READ)
            LIST_PUSH(arena, order, id);
    return order;
}

static Indices in_streaming_order(const Planning *planning) {
    Arena *arena = planning->scratch;
    const Plan *plan = planning->plan;
    TaskOrdering ordering = {.planning = planning,
                             .tasks = plan->tasks.items,
                             .users = ARENA_NEW(arena, PendingUsers, plan->buffers.count),
                             .region = ARENA_NEW(arena, int, plan->tasks.count),
                             .listed = ARENA_NEW(arena, bool, plan->tasks.count)};
    for (int id = 0, region = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        region += task_is_boundary(task) || (id > 0 && task->level != task[-1].level);
        ordering.region[id] = region;
        ordering.listed[id] = task->kind == TASK_READ;
        for (int i = 0; i < task->operand_count; i++)
            if (task->operands[i].view.buffer != NO_BUFFER)
                LIST_PUSH(arena, ordering.users[task->operands[i].view.buffer].tasks, id);
    }
    for (int id = 0; id < plan->tasks.count; id++) {
        if (!ordering.listed[id])
            list(&ordering, id);
        for (int lead = 0; lead < ordering.leads.count; lead++)
            list_followers(&ordering, ordering.leads.items[lead]);
        ordering.leads.count = 0;
    }
    if (plan->machine.device_count > 1)
        interleave_devices(&ordering);
    return ordering.order;
}

// The members of a distributed call all wait for the same tasks, so they can join the first.
static Indices with_members_together(Arena *arena, const Plan *plan, Indices order) {
    bool *is_listed = ARENA_NEW(arena, bool, plan->tasks.count);
    Indices together = {0};
    LIST_EACH(id, order) {
        const BlockCyclic *layout = plan->tasks.items[*id].settings.block_cyclic;
        if (!layout)
            LIST_PUSH(arena, together, *id);
        if (!layout || is_listed[*id])
            continue;
        int members[MACHINE_MAX_DEVICES] = {0};
        for (int later = 0, found = 0; found < block_cyclic_ranks(layout); later++) {
            const Task *task = &plan->tasks.items[id[later]];
            if (task->settings.block_cyclic != layout)
                continue;
            members[task->device] = id[later];
            is_listed[id[later]] = true;
            found++;
        }
        for (int device = 0; device < block_cyclic_ranks(layout); device++)
            LIST_PUSH(arena, together, members[device]);
    }
    return together;
}

Indices sequence_tasks(const Planning *planning) {
    const Plan *plan = planning->plan;
    Indices order = planning->strategy.block_bytes == 0 ? in_planned_order(planning->scratch, plan)
                                                        : in_streaming_order(planning);
    return plan->machine.distributed == DISTRIBUTED_NEVER
               ? order
               : with_members_together(planning->scratch, plan, order);
}
