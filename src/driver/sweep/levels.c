#include "driver/sweep/plan_set.h"

#include "base/hash.h"
#include "ir/digest.h"
#include "planner/passes/timeline.h"

#include <math.h>

static void note_reader(int *highest_reader, const View *view, int level) {
    if (view->buffer != NO_BUFFER && highest_reader[view->buffer] < level)
        highest_reader[view->buffer] = level;
}

static void digest_levels(Arena *scratch, const Plan *plan, Level *levels) {
    int *highest_reader = ARENA_NEW(scratch, int, plan->buffers.count); // its level
    LIST_EACH(task, plan->tasks)
        for (int i = 0; i < task->operand_count; i++)
            note_reader(highest_reader, &task->operands[i].view, task->level);
    LIST_EACH(check, plan->checks)
        for (int i = 0; i < check->check.value_count; i++)
            note_reader(highest_reader, &check->values[i], plan->tasks.items[check->task].level);
    LIST_EACH(task, plan->tasks) {
        uint64_t *digest = &levels[task->level].digest;
        *digest = digest_task(*digest, plan, task);
        for (int i = 0; i < task->result_count; i++)
            *digest =
                digest_number(*digest, highest_reader[task->results[i].view.buffer] > task->level);
    }
    LIST_EACH(segment, plan->segments) {
        uint64_t *digest = &levels[plan->tasks.items[segment->first].level].digest;
        *digest = digest_segment(*digest, plan, segment);
    }
}

static void price_levels(Arena *scratch, const Plan *plan, Level *levels) {
    Timeline timeline = timeline_of_plan(scratch, plan, SIMULATE_LEVELS);
    double began = 0;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        Level *level = &levels[task->level];
        began = id > 0 && task->level != task[-1].level ? timeline.start[id] : began;
        level->span_seconds = fmax(level->span_seconds, timeline.finish[id] - began);
        double runs = task_most_runs(task);
        level->flops += task->flops * runs;
        level->read_seconds += task->kind == TASK_READ ? task->seconds * runs : 0;
        level->compute_seconds += task->kind == TASK_COMPUTE ? task->seconds * runs : 0;
        level->write_seconds += task->kind == TASK_WRITE ? task->seconds * runs : 0;
    }
}

void levels_summarise(Arena *scratch, const Plan *plan, Level *levels, int count) {
    for (int level = 0; level < count; level++)
        levels[level] = (Level){.digest = HASH_START};
    digest_levels(scratch, plan, levels);
    price_levels(scratch, plan, levels);
}
