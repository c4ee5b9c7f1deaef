#include "driver/sweep/statistics.h"

#include <math.h>

// The rows that have one level, step, operation, kind and device. A step may do the same operation
// several times, and the nth time at one point is added to the nth at the others.
typedef struct TimingGroup {
    Indices rows;
    int entry, used; // the latest entry that added to it, and how many rows that added
} TimingGroup;

static void add_row(RunStatistics *statistics, const TimingRow *row, int level, Arena *scratch) {
    Arena *arena = statistics->arena;
    const char *key =
        arena_format(scratch, "%d %d %s %s\n%s", level, row->device, row->kind, row->op, row->step);
    TimingGroup *group = table_get(&statistics->groups, key);
    if (!group) {
        group = ARENA_NEW(arena, TimingGroup, 1);
        table_put(arena, &statistics->groups, arena_format(arena, "%s", key), group);
    }
    group->used = group->entry == statistics->entries ? group->used + 1 : 1;
    group->entry = statistics->entries;
    if (group->used > group->rows.count) {
        LIST_PUSH(arena, group->rows, statistics->rows.count);
        LIST_PUSH(
            arena, statistics->rows,
            ((TimingRow){arena_format(arena, "%s", row->step), arena_format(arena, "%s", row->op),
                         row->kind, row->device, row->start,
                         .algorithm =
                             arena_format(arena, "%s", row->algorithm ? row->algorithm : "")}));
    }
    TimingRow *sum = &statistics->rows.items[group->rows.items[group->used - 1]];
    sum->seconds += row->seconds;
    sum->flops += row->flops;
    sum->bytes += row->bytes;
    statistics->flops += row->flops;
}

static void add_fallbacks(RunStatistics *statistics, const char *step, int64_t count) {
    if (count > 0 && statistics->fallbacks == 0)
        statistics->fallback_step = arena_format(statistics->arena, "%s", step);
    statistics->fallbacks += count;
}

void statistics_add(RunStatistics *statistics, const SweepExecutor *executor, Arena *scratch) {
    statistics->entries++;
    for (int level = executor->level; level < executor->plans->level_count; level++) {
        TimingRows rows =
            timing_rows(scratch, executor->plan, &executor->outcome, level, statistics->origin);
        LIST_EACH(row, rows)
            add_row(statistics, row, level, scratch);
    }
    const Plan *plan = executor->plan;
    LIST_EACH(task, plan->tasks)
        if (task->kind != TASK_COMPUTE &&
            outcome_has(&executor->outcome, (int)(task - plan->tasks.items)))
            statistics->traffic[task->kind].bytes +=
                (double)task_moved_bytes(plan, task) * outcome_runs(&executor->outcome, task);
    LIST_EACH(body, plan->bodies)
        if (plan_body_is_fallback(body) && !body->is_ordinary &&
            plan->tasks.items[body->begin].level >= executor->level)
            add_fallbacks(statistics, body->step, executor->outcome.iterations[body->index]);
    TaskFallbacks within = executor->outcome.fallbacks;
    if (within.count > 0)
        add_fallbacks(statistics, plan->tasks.items[within.task].step, within.count);
    for (int kind = 0; kind <= TASK_WRITE; kind++)
        statistics->traffic[kind].seconds += executor->outcome.seconds[kind];
}

void statistics_add_rows(RunStatistics *statistics, TimingRows rows, Arena *scratch) {
    statistics->entries++;
    LIST_EACH(row, rows)
        add_row(statistics, row, 0, scratch);
}

void statistics_join(RunStatistics *statistics, const RunStatistics *other, int first_device) {
    LIST_EACH(row, other->rows) {
        LIST_PUSH(statistics->arena, statistics->rows, *row);
        statistics->rows.items[statistics->rows.count - 1].device += first_device;
    }
    for (int kind = 0; kind <= TASK_WRITE; kind++) {
        Traffic *traffic = &statistics->traffic[kind];
        traffic->bytes += other->traffic[kind].bytes;
        traffic->seconds = fmax(traffic->seconds, other->traffic[kind].seconds);
    }
    statistics->flops += other->flops;
    add_fallbacks(statistics, other->fallback_step, other->fallbacks);
}
