// The predicted time of a whole run, and how much of it some device spends computing.
#include "base/sort.h"
#include "planner/passes/passes.h"
#include "planner/passes/timeline.h"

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
    plan->predicted_seconds =
        machine_start_seconds(&plan->machine, plan->machine.device_count) + timeline.end;
    return STATUS_OK;
}
