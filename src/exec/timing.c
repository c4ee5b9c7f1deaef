#include "exec/timing.h"

#include <math.h>
#include <string.h>

static TimingRow task_row(Arena *arena, const Task *task, Interval interval, double runs,
                          double origin) {
    NameSet steps = {0};
    task_list_steps(arena, task, &steps);
    return (TimingRow){names_join(arena, steps.names, ", "),
                       task->op,
                       task_kind_names[task->kind],
                       task->device,
                       interval.start - origin,
                       interval.seconds,
                       task->flops * runs,
                       task->bytes * runs,
                       arena_format(arena, "%s", task_algorithm_text(task, false).chars)};
}

// The small tasks get the part of the segment's time during which no timed task ran.
static void add_shared_row(Arena *arena, const Plan *plan, const Outcome *outcome, int index,
                           double origin, TimingRows *rows) {
    const Segment *segment = &plan->segments.items[index];
    TimingRow row = {.kind = task_kind_names[TASK_COMPUTE],
                     .device = segment->device,
                     .start = outcome->segments[index].start - origin};
    NameSet steps = {0};
    NameSet ops = {0};
    NameSet algorithms = {0};
    LIST(Interval) timed = {0};
    for (int id = segment->first; id < segment->first + segment->count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task_is_timed(task)) {
            LIST_PUSH(arena, timed, outcome->tasks[id]);
            continue;
        }
        task_list_steps(arena, task, &steps);
        name_set_add(arena, &ops, task->op);
        Label algorithm = task_algorithm_text(task, false);
        if (algorithm.chars[0])
            name_set_add(arena, &algorithms, arena_format(arena, "%s", algorithm.chars));
        row.flops += task->flops * outcome_runs(outcome, task);
        row.bytes += task->bytes * outcome_runs(outcome, task);
    }
    row.step = names_join(arena, steps.names, ", ");
    row.op = names_join(arena, ops.names, ", ");
    row.algorithm = names_join(arena, algorithms.names, ", ");
    row.seconds = fmax(0, outcome->segments[index].seconds -
                              intervals_cover(arena, timed.items, timed.count));
    if (timed.count < segment->count && outcome->segments[index].start != 0)
        LIST_PUSH(arena, *rows, row);
}

TimingRows timing_rows(Arena *arena, const Plan *plan, const Outcome *outcome, int level,
                       double origin) {
    TimingRows rows = {0};
    for (int id = 0, segment = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        bool begins = segment < plan->segments.count && plan->segments.items[segment].first == id;
        segment += begins;
        if (task->level != level)
            continue;
        if (begins)
            add_shared_row(arena, plan, outcome, segment - 1, origin, &rows);
        double runs = outcome_runs(outcome, task);
        if ((task->kind != TASK_COMPUTE || task_is_timed(task)) && runs > 0 &&
            outcome_has(outcome, id))
            LIST_PUSH(arena, rows, task_row(arena, task, outcome->tasks[id], runs, origin));
    }
    return rows;
}

StepEdges timing_edges(Arena *arena, const Plan *plan) {
    Table seen = {0};
    StepEdges edges = {0};
    const char **makers = ARENA_NEW(arena, const char *, plan->buffers.count);
    LIST_EACH(task, plan->tasks) {
        const char *maker = task->step;
        for (int i = 0; i < task->operand_count; i++) {
            int buffer = task->operands[i].view.buffer;
            const char *from = buffer == NO_BUFFER ? NULL : makers[buffer];
            if (task->kind == TASK_TRANSFER)
                maker = from;
            else if (from && strcmp(from, task->step) != 0 &&
                     table_add(arena, &seen, arena_format(arena, "%s\n%s", from, task->step)))
                LIST_PUSH(arena, edges, ((StepEdge){from, task->step}));
        }
        for (int i = 0; i < task->result_count; i++)
            makers[task->results[i].view.buffer] = maker;
    }
    return edges;
}
