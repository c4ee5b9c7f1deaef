#include "planner/passes/timeline.h"

#include <math.h>

#include "base/sort.h"
#include "planner/passes/passes.h"

// Launching a segment and timing it take as long as this many of the shortest tasks.
enum { LAUNCH_TASKS = 4 };

// A run plans and schedules each task before its first can start.
#define PLANNING_TASK_SECONDS 10e-6

Timeline timeline_make(Arena *arena, int count) {
    return (Timeline){ARENA_NEW(arena, double, count), ARENA_NEW(arena, double, count)};
}

void timeline_add(Timeline *timeline, int id, Resource resource, int device, double ready,
                  double seconds) {
    double *free_at = timeline_free_at(timeline, resource, device);
    timeline->start[id] = resource == RESOURCE_NONE ? ready : fmax(ready, *free_at);
    timeline->finish[id] = *free_at = timeline->start[id] + seconds;
    timeline->end = fmax(timeline->end, *free_at);
}

Resource timeline_resource_of(const Plan *plan, const Task *task) {
    if (task->kind == TASK_TRANSFER)
        return plan->buffers.items[task->results[0].view.buffer].device < 0 ? RESOURCE_SPILLING
                                                                            : RESOURCE_RECEIVING;
    return task->kind == TASK_READ    ? RESOURCE_READING
           : task->kind == TASK_WRITE ? RESOURCE_WRITING
                                      : RESOURCE_COMPUTING;
}

Timeline timeline_of_plan(Arena *arena, const Plan *plan, Simulation simulation) {
    Timeline timeline = timeline_make(arena, plan->tasks.count);
    int segment = 0;
    double level_start = 0;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        Resource resource =
            simulation == SIMULATE_CRITICAL_PATH ? RESOURCE_NONE : timeline_resource_of(plan, task);
        double seconds = task->seconds * task_most_runs(task);
        if (simulation == SIMULATE_RUN && segment < plan->segments.count &&
            plan->segments.items[segment].first == id) {
            seconds += LAUNCH_TASKS * plan->machine.task_seconds;
            segment++;
        }
        if (simulation == SIMULATE_LEVELS && id > 0 && task->level != task[-1].level)
            level_start = timeline.end;
        if (simulation == SIMULATE_LEVELS &&
            (task->kind == TASK_READ || task->kind == TASK_WRITE)) {
            resource = RESOURCE_NONE;
            seconds = 0;
        }
        double ready = level_start;
        LIST_EACH(earlier, task->after)
            ready = fmax(ready, timeline.finish[*earlier]);
        timeline_add(&timeline, id, resource, task->device, ready, seconds);
    }
    return timeline;
}

// The predicted time of a whole run, and how much of it some device spends computing.

Status pass_predict(Planning *planning) {
    Plan *plan = planning->plan;
    Timeline timeline = timeline_of_plan(planning->scratch, plan, SIMULATE_RUN);
    Interval *computing = ARENA_NEW(planning->scratch, Interval, plan->tasks.count);
    int count = 0;
    for (int id = 0; id < plan->tasks.count; id++)
        if (plan->tasks.items[id].kind == TASK_COMPUTE)
            computing[count++] =
                (Interval){timeline.start[id], timeline.finish[id] - timeline.start[id]};
    plan->predicted_compute_seconds = intervals_cover(planning->scratch, computing, count);
    plan->predicted_seconds = machine_start_seconds(&plan->machine, plan->machine.device_count) +
                              PLANNING_TASK_SECONDS * plan->tasks.count + timeline.end;
    return STATUS_OK;
}
