// A segment ends wherever the order of the tasks has something for the host to do. Since edges
// point backwards and segments are consecutive, segments cannot wait for each other in a circle.
#include "planner/passes.h"

// Building a graph takes more than linear time, and a failure is seen only when its segment ends.
enum { MAX_SEGMENT_TASKS = 4096 };

Status pass_cut_segments(Planning *planning, Error *error) {
    (void)error;
    Plan *plan = planning->plan;
    int *segment_of = ARENA_NEW(planning->arena, int, (size_t)plan->tasks.count);
    Segment *open = NULL;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task->kind != TASK_COMPUTE) {
            open = NULL;
            continue;
        }
        bool alone = primitives[task->primitive]->uncaptured;
        if (!open || alone || open->device != task->device || open->count == MAX_SEGMENT_TASKS) {
            LIST_PUSH(planning->arena, plan->segments,
                      ((Segment){.device = task->device, .first = id}));
            open = &plan->segments.items[plan->segments.count - 1];
        }
        open->count++;
        segment_of[id] = plan->segments.count - 1;
        open = alone ? NULL : open;
    }
    for (int i = 0; i < plan->checks.count; i++)
        LIST_PUSH(planning->arena,
                  plan->segments.items[segment_of[plan->checks.items[i].task]].checks, i);
    return STATUS_OK;
}
