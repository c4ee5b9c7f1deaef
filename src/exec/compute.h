// The actions that run a plan's segments, and that decide whether a body on the host runs (again).
#pragma once

#include "exec/run_state.h"

// Numerical failures that end a point of a sweep, but not the sweep.
//
// The point's tasks all still run, on whatever the failed step left, so the devices and the ranks
// stay in step and the levels that later points share are complete. Only loops are cut short, since
// they may never converge on such values.

typedef struct Failures {
    const RunState *run;
    bool are_survived; // otherwise a failed check ends the run
    atomic_int level;  // the lowest at which this run is known to have failed
} Failures;

// Before a run, once the checks of a checkpoint are in the outcome.
void failures_begin_run(Failures *failures);

// Takes note of a check whose values are in the outcome. True if it fails the point.
bool failures_note_check(Failures *failures, int check);

// Takes note of a failure that another rank knows of.
void failures_note_level(Failures *failures, int level);

// Whether a boundary belongs to a loop whose results the point no longer needs.
bool failures_end_loop(const Failures *failures, const Task *boundary);

// After a run, once the outcome has all checks: sets its `failed_check` and `failed_level`.
void failures_conclude(const Failures *failures);

// An outermost loop of a checkpointed plan returns to the host about every tenth of a second, so
// that the run can be suspended. The host gives the loop a budget of iterations in one of its
// carries, and launches it again if it has used them all. See the planner's iteration_budget.c.

#define TIME_SLICE_SECONDS 0.1

// Of one loop, in one run.
typedef struct TimeSlice {
    double seconds; // how long each should last
    bool has_begun;
    int64_t budget; // of the next
} TimeSlice;

// Before the loop's first task, each time that it runs.
Status time_slice_begin(RunState *run, TimeSlice *slice, const PlanBody *loop, Error *error);

// After a loop that is one segment has run for `seconds`. Sets `*goes_on` if it must run again.
Status time_slice_end(RunState *run, TimeSlice *slice, const PlanBody *loop, double seconds,
                      bool *goes_on, Error *error);

// NULL if the loop has no carry of that name.
const View *loop_carry(const Plan *plan, const PlanBody *loop, const char *name);

struct Compute {
    RunState *run;
    Failures failures;
    Interval *task_times;             // by task: as the backend last measured it
    atomic_int_least64_t *iterations; // by body: so far in this run
    TimeSlice *slices;                // by body
    _Atomic(const PlanBody *) loop;   // an outermost one that is running, or NULL
};

// Before each run. The arrays are in the run's arena.
void compute_begin_run(Compute *compute, double slice_seconds);

// After its segment has run, the action reads the segment's checks, and fails if one is fatal.
Action compute_action(Compute *compute, int segment);

// Tells the scheduler whether an iteration follows a boundary on the host, given its condition.
void compute_cross_boundary(Compute *compute, const ActionPiece *piece, const Task *boundary,
                            bool condition);

// Describes the running loop, if any, and gives the predicted seconds of the iterations that it has
// done unseen by the scheduler. Any thread may call it.
double compute_loop_progress(const Compute *compute, Label *description);

// The first or last task of a body that the scheduler runs.
static inline bool task_is_host_boundary(const Task *task) {
    return task_is_boundary(task) && body_is_on_host(task->body);
}
