#include "exec/compute.h"

#include "base/system.h"
#include "exec/queues.h"

#include <inttypes.h>

void compute_begin_run(Compute *compute, double slice_seconds) {
    RunState *run = compute->run;
    size_t bodies = (size_t)run->plan->bodies.count;
    compute->task_times = ARENA_NEW(run->arena, Interval, run->plan->tasks.count);
    compute->iterations = ARENA_NEW(run->arena, atomic_int_least64_t, bodies);
    compute->slices = ARENA_NEW(run->arena, TimeSlice, bodies);
    for (size_t body = 0; body < bodies; body++)
        compute->slices[body].seconds = slice_seconds;
    failures_begin_run(&compute->failures);
}

static Status read_checks(Compute *compute, const Segment *segment, Error *error) {
    RunState *run = compute->run;
    LIST_EACH(index, segment->checks) {
        const PlanCheck *check = &run->plan->checks.items[*index];
        Scalar *values = run->outcome->checks[*index].values;
        for (int i = 0; i < check->check.value_count; i++)
            TRY(run_read_scalar(run, &check->values[i], &values[i], error));
        if (!failures_note_check(&compute->failures, *index) &&
            check_is_fatal(&check->check, values)) {
            SCOPED_LOCK(&run->lock);
            run->outcome->fatal_check = *index;
            return error_set(error, check->check.status, "%s", check->check.message);
        }
    }
    return STATUS_OK;
}

static void record_times(const Compute *compute, int index, Interval whole) {
    const Plan *plan = compute->run->plan;
    const Segment *segment = &plan->segments.items[index];
    Outcome *outcome = compute->run->outcome;
    interval_add(&outcome->segments[index], whole);
    for (int id = segment->first; id < segment->first + segment->count; id++)
        if (task_is_timed(&plan->tasks.items[id]))
            interval_add(&outcome->tasks[id], compute->task_times[id]);
}

static bool begins_outermost_loop(const Task *task) {
    return task->primitive == PRIMITIVE_BEGIN && body_is_outermost_loop(task->body);
}

// NULL unless the task begins a loop that runs in time slices.
static TimeSlice *slice_of(const Compute *compute, const Task *task) {
    return compute->run->plan->is_checkpointed && begins_outermost_loop(task)
               ? &compute->slices[task->body->index]
               : NULL;
}

static Status run_segment(void *context, const ActionPiece *piece, Error *error) {
    Compute *compute = context;
    RunState *run = compute->run;
    const Segment *segment = &run->plan->segments.items[piece->subject];
    const Task *first = &run->plan->tasks.items[segment->first];
    if (failures_end_loop(&compute->failures, first))
        return read_checks(compute, segment, error);
    TimeSlice *slice = slice_of(compute, first);
    if (slice)
        TRY(time_slice_begin(run, slice, first->body, error));
    Interval whole = {run_begin_work(run, TASK_COMPUTE)};
    if (begins_outermost_loop(first))
        compute->loop = first->body;
    TaskFallbacks fallbacks = {0};
    Status status =
        run->resources->backend->run(run->resources->session, piece->subject,
                                     (RunControl){piece->failed, compute->iterations, &fallbacks},
                                     &whole, compute->task_times, error);
    run_end_work(run, TASK_COMPUTE, whole);
    TRY(status);
    record_times(compute, piece->subject, whole);
    if (fallbacks.count > 0) {
        SCOPED_LOCK(&run->lock);
        task_fallbacks_add(&run->outcome->fallbacks, fallbacks);
    }
    if (slice)
        TRY(time_slice_end(run, slice, first->body, whole.seconds, piece->enters, error));
    if (*piece->enters)
        return STATUS_OK;
    if (begins_outermost_loop(first))
        compute->loop = NULL;
    return read_checks(compute, segment, error);
}

void compute_cross_boundary(Compute *compute, const ActionPiece *piece, const Task *boundary,
                            bool condition) {
    *piece->enters =
        boundary_enters(boundary, condition, (RunControl){piece->failed, compute->iterations});
    if (body_is_outermost_loop(boundary->body))
        compute->loop = *piece->enters ? boundary->body : NULL;
}

static Status run_boundary(void *context, const ActionPiece *piece, Error *error) {
    Compute *compute = context;
    const Plan *plan = compute->run->plan;
    const Task *boundary = &plan->tasks.items[plan->segments.items[piece->subject].first];
    TimeSlice *slice = slice_of(compute, boundary);
    if (slice)
        TRY(time_slice_begin(compute->run, slice, boundary->body, error));
    Scalar condition;
    TRY(run_read_scalar(compute->run, &boundary->operands[0].view, &condition, error));
    compute_cross_boundary(compute, piece, boundary,
                           condition.value.integer &&
                               !failures_end_loop(&compute->failures, boundary));
    return STATUS_OK;
}

Action compute_action(Compute *compute, int segment) {
    const Plan *plan = compute->run->plan;
    const Task *first = &plan->tasks.items[plan->segments.items[segment].first];
    return (Action){device_queue(plan->segments.items[segment].device, QUEUE_RUN), segment, 1,
                    task_is_host_boundary(first) ? run_boundary : run_segment, .context = compute};
}

double compute_loop_progress(const Compute *compute, Label *description) {
    const PlanBody *loop = compute->loop;
    if (!loop)
        return 0;
    const RunState *run = compute->run;
    int64_t done = compute->iterations[loop->index];
    int64_t earlier = run->resume ? run->resume->iterations[loop->index] : 0;
    label_append(description, "iteration %" PRId64 " of %" PRId64 " in '%s'",
                 (earlier + done) << loop->is_ping_pong, loop->iterations << loop->is_ping_pong,
                 loop->step);
    if (body_is_on_host(loop) || loop->iterations <= earlier)
        return 0;
    return predicted_seconds(run->plan, loop->begin, loop->end - loop->begin) * (double)done /
           (double)(loop->iterations - earlier);
}
