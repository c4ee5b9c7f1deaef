// Tells the user what a resumed run skips, and what it has to do again.
#include "driver/checkpoint/checkpoint.h"

#include <inttypes.h>

enum { MAX_NAMED_STEPS = 8 };

void checkpoint_report_skipped_points(const Checkpoint *checkpoint) {
    const Events *events = &checkpoint->options->events;
    const CheckpointIndex *earlier = &checkpoint->earlier;
    if (earlier->runs == 0)
        return;
    events_message(events, MESSAGE_STATUS,
                   "resuming from the checkpoint in %s, after %" PRId64 " run%s of %s in all",
                   checkpoint->folder, earlier->runs, plural(earlier->runs),
                   duration_text((double)earlier->milliseconds / 1e3).chars);
    int finished = 0;
    LIST_EACH(range, earlier->finished)
        finished += range->points.count;
    if (finished > 0 && checkpoint->plans->analysis->points.are_named)
        events_message(events, MESSAGE_STATUS, "skipping %d of %d points, which are finished",
                       finished, checkpoint->plans->whole.count);
    else if (finished > 0)
        events_message(events, MESSAGE_STATUS, "skipping every step");
}

// A list of the steps whose results come from the checkpoint, which may be empty.
static const char *skipped_steps(Arena *arena, const SweepExecutor *executor,
                                 const Resumption *resumption) {
    const Plan *plan = executor->plan;
    Table unfinished = {0};
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task->kind == TASK_COMPUTE && !resume_skips(&resumption->hook, id))
            table_add(arena, &unfinished, task->step);
    }
    Table named = {0};
    // A loop that is under way has a line of its own.
    LIST_EACH(loop, resumption->snapshot->loops)
        table_add(arena, &named, loop->step);
    Names steps = {0};
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task->kind != TASK_COMPUTE || task_runs_in(task) || task->level < executor->level ||
            !resume_skips(&resumption->hook, id) || !table_add(arena, &named, task->step))
            continue;
        LIST_PUSH(arena, steps,
                  arena_format(arena, "%s'%s'",
                               table_get(&unfinished, task->step) ? "part of " : "", task->step));
    }
    int more = steps.count - MAX_NAMED_STEPS;
    steps.count = (int)smaller(steps.count, MAX_NAMED_STEPS);
    const char *text = names_join(arena, steps, ", ");
    return more > 0 ? arena_format(arena, "%s and %d more", text, more) : text;
}

void checkpoint_report_skipped_steps(const Checkpoint *checkpoint, const SweepWorker *worker,
                                     const Resumption *resumption) {
    const Events *events = &checkpoint->options->events;
    Arena *arena = worker->scratch;
    const SweepExecutor *executor = worker->executor;
    const Points *points = &checkpoint->plans->analysis->points;
    const char *where =
        points->are_named
            ? arena_format(arena, "at point %s: ", points_name(arena, points, executor->point))
            : "";
    if (!resumption->has_same_plan)
        events_message(
            events, MESSAGE_WARNING,
            "%sthe checkpoint is of another plan (other devices, memory, options or version), so "
            "finished steps are done again, and the results may round differently",
            where);
    LIST_EACH(step, resumption->lost_loops)
        events_message(events, MESSAGE_WARNING,
                       "%sloop '%s' starts again: in this plan it carries other values, or the "
                       "eigenvectors or singular vectors that it uses may differ",
                       where, *step);

    const char *steps = skipped_steps(arena, executor, resumption);
    if (steps[0])
        events_message(events, MESSAGE_STATUS, "%sskipping %s", where, steps);
    LIST_EACH(body, executor->plan->bodies)
        if (resumption->loops[body->index])
            events_message(events, MESSAGE_STATUS,
                           "%sskipping the first %" PRId64 " iterations of '%s'", where,
                           resumption->loops[body->index]->iterations, body->step);
}
