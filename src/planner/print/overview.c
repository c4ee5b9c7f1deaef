#include "planner/print/overview.h"

#include "base/table.h"
#include "planner/passes/timeline.h"

// Places are numbered from DEVICE_SCRATCH, which is the lowest.
enum { PLACES_BELOW_DEVICES = -DEVICE_SCRATCH };

Flow overview_flow(const Plan *plan, const Task *task) {
    const Buffer *from = &plan->buffers.items[task->operands[0].view.buffer];
    const Buffer *to = &plan->buffers.items[task->results[0].view.buffer];
    return (Flow){from->device, to->device, (double)smaller(from->bytes, to->bytes), 1};
}

static void add_work(Overview *overview) {
    LIST_EACH(task, overview->plan->tasks) {
        if (task->kind == TASK_TRANSFER)
            continue;
        DeviceWork *work = &overview->devices[task->device];
        double runs = task_most_runs(task);
        work->flops += task->flops * runs;
        overview->flops += task->flops * runs;
        work->busy_seconds += task->kind == TASK_COMPUTE ? task->seconds * runs : 0;
        work->read_bytes += task->kind == TASK_READ ? task->bytes * runs : 0;
        work->written_bytes += task->kind == TASK_WRITE ? task->bytes * runs : 0;
    }
}

static void add_flows(Overview *overview) {
    const Plan *plan = overview->plan;
    int places = PLACES_BELOW_DEVICES + plan->machine.device_count;
    Flow *totals = ARENA_NEW(overview->arena, Flow, places * places);
    LIST_EACH(task, plan->tasks) {
        if (task->kind != TASK_TRANSFER)
            continue;
        Flow flow = overview_flow(plan, task);
        Flow *total =
            &totals[(flow.from + PLACES_BELOW_DEVICES) * places + flow.to + PLACES_BELOW_DEVICES];
        double runs = task_most_runs(task);
        *total = (Flow){flow.from, flow.to, total->bytes + flow.bytes * runs, total->count + runs};
    }
    for (int i = 0; i < places * places; i++) {
        Flow flow = totals[i];
        if (flow.count == 0)
            continue;
        if (flow.from < 0 || flow.to < 0) {
            LIST_PUSH(overview->arena, overview->spills, flow);
        } else if (flow.from != flow.to) {
            LIST_PUSH(overview->arena, overview->transfers, flow);
            overview->transfer_bytes += flow.bytes;
            overview->devices[flow.from].sent_bytes += flow.bytes;
            overview->devices[flow.to].received_bytes += flow.bytes;
        }
    }
}

typedef struct Grouping {
    const Overview *overview;
    bool by_op;
    Table by_step; // for each step, a table of its groups by operation
    TaskGroups groups;
} Grouping;

static void group_task(Grouping *grouping, const Task *task) {
    Arena *arena = grouping->overview->arena;
    Table *known = table_get(&grouping->by_step, task->step);
    if (!known)
        table_put(arena, &grouping->by_step, task->step, known = ARENA_NEW(arena, Table, 1));
    const char *key = grouping->by_op ? task->op : "";
    TaskGroup *group = table_get(known, key);
    if (!group) {
        group = ARENA_MAKE(arena, TaskGroup, task->step, grouping->by_op ? task->op : NULL);
        table_put(arena, known, key, group);
        LIST_PUSH(arena, grouping->groups, group);
    }
    double runs = task_most_runs(task);
    group->count++;
    group->devices |= task->device >= 0 ? UINT64_C(1) << task->device : 0;
    group->flops += task->flops * runs;
    group->bytes += task->bytes * runs;
    group->seconds += task->seconds * runs;
}

TaskGroups overview_group_tasks(const Overview *overview) {
    Grouping grouping = {overview, .by_op = true};
    LIST_EACH(task, overview->plan->tasks)
        group_task(&grouping, task);
    return grouping.groups;
}

// Walks back from the task that ends last, each time to the predecessor that it waited for.
static void find_critical_path(Overview *overview) {
    const Plan *plan = overview->plan;
    Timeline timeline = timeline_of_plan(overview->arena, plan, SIMULATE_CRITICAL_PATH);
    overview->critical_seconds = timeline.end;
    int last = plan->tasks.count - 1;
    while (last >= 0 && timeline.finish[last] < timeline.end)
        last--;
    for (int id = last; id != NO_TASK;) {
        LIST_PUSH(overview->arena, overview->critical_tasks, id);
        int awaited = NO_TASK;
        LIST_EACH(earlier, plan->tasks.items[id].after)
            if (awaited == NO_TASK || timeline.finish[*earlier] > timeline.finish[awaited])
                awaited = *earlier;
        id = awaited;
    }
    indices_sort_distinct(&overview->critical_tasks);
    Grouping grouping = {overview};
    LIST_EACH(id, overview->critical_tasks)
        group_task(&grouping, &plan->tasks.items[*id]);
    overview->critical_steps = grouping.groups;
}

Overview overview_of(Arena *arena, const Plan *plan) {
    Overview overview = {arena, plan, ARENA_NEW(arena, DeviceWork, plan->machine.device_count)};
    add_work(&overview);
    add_flows(&overview);
    find_critical_path(&overview);
    return overview;
}
