#include "exec/compute.h"

#include <math.h>
#include <string.h>

// Iterations may get slower, and a short slice says little about them.
enum { MAX_GROWTH = 8 };

const View *loop_carry(const Plan *plan, const PlanBody *loop, const char *name) {
    const Task *end = &plan->tasks.items[loop->end];
    for (int i = 0; i < end->operand_count; i++)
        if (strcmp(end->operands[i].carry_label->name, name) == 0)
            return &end->operands[i].view;
    return NULL;
}

static int64_t whole_iterations(double iterations) {
    return (int64_t)fmin(fmax(iterations, 1), 1e15);
}

Status time_slice_begin(RunState *run, TimeSlice *slice, const PlanBody *loop, Error *error) {
    if (!slice->has_begun) {
        if (run->resume)
            TRY(run->resume->restore_loop(run, loop, error));
        slice->budget =
            whole_iterations(slice->seconds * (double)loop->iterations /
                             predicted_seconds(run->plan, loop->begin, loop->end - loop->begin));
        slice->has_begun = true;
    }
    // The scheduler can suspend a loop that it runs itself after any iteration.
    if (body_is_on_host(loop))
        return STATUS_OK;
    return run_write_scalar(run, loop_carry(run->plan, loop, CARRY_NAME_BUDGET),
                            scalar_integer(slice->budget), error);
}

Status time_slice_end(RunState *run, TimeSlice *slice, const PlanBody *loop, double seconds,
                      bool *goes_on, Error *error) {
    const View *budget = loop_carry(run->plan, loop, CARRY_NAME_BUDGET);
    Scalar left;
    TRY(run_read_scalar(run, budget, &left, error));
    *goes_on = left.value.integer == 0;
    if (!*goes_on)
        return STATUS_OK;
    slice->budget =
        whole_iterations((double)slice->budget * fmin(slice->seconds / seconds, MAX_GROWTH));
    // The carries are then as they would be had nothing interrupted the loop.
    TRY(run_write_scalar(run, budget, scalar_integer(BUDGET_UNLIMITED), error));
    return run_write_scalar(run, loop_carry(run->plan, loop, CARRY_NAME_CONDITION),
                            scalar_bool(true), error);
}
