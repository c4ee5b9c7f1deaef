// The self-test of the devices: checks each one, each pair and all together, and measures them.
#pragma once

#include "driver/events.h"
#include "driver/options.h"
#include "exec/execution.h"
#include "exec/target.h"

typedef struct SelfTestResult {
    int checks, failures;
    Machine machine;     // the target's, with the measured figures in place of the defaults
    Label measured_keys; // the keys of those figures in a machine file
} SelfTestResult;

// Reports each check in a message. A failed check is counted, and the others still run.
SelfTestResult self_test_run(Arena *arena, const DriverOptions *options, const Target *target);

// What the checks share.
typedef struct SelfTest {
    Arena *scratch; // emptied after each check, which frees the devices' memory
    const Events *events;
    const Target *target;
    int64_t side;   // the order of the test matrices
    double started; // when the process started
    // Each rate is the lowest over the devices or pairs, and each figure is 0 until it is measured.
    Machine measured;
    double staged_rate;      // of copies through the host; `measured` has that of direct ones
    bool lacks_direct_route; // for some pair
    int checks, failures;
} SelfTest;

// checks.c: each runs one check and appends what it measured to `report`. A wrong result is an
// error.

// A product against its known answer.
Status self_test_device(SelfTest *test, int device, Label *report, Error *error);

// A copy, straight from device to device or staged through the host.
Status self_test_copy(SelfTest *test, int from, int to, bool direct, Label *report, Error *error);

// A job that is split over all the devices, against the same job on the first.
Status self_test_split_job(SelfTest *test, Label *report, Error *error);

// builtin_job.c: a built-in job that goes through the ordinary planner and executor, and whose
// results stay in memory. It has no inputs, and saves only float64.

typedef struct BuiltinJob {
    Arena *arena;
    Target target;
    Plan *plan;
    Execution *execution; // from the first run on
    Outcome outcome;      // of the latest run
    double **results;     // by output
} BuiltinJob;

// Plans the job in `text`, without rewrites. Releasing the arena frees the job and its devices.
Status builtin_job_plan(Arena *arena, const Target *target, const char *text, BuiltinJob **made,
                        Error *error);

// A run after the first finds the devices and the kernels ready, so it is the one to time.
Status builtin_job_run(BuiltinJob *job, Error *error);

static inline int64_t builtin_job_result_count(const BuiltinJob *job, int output) {
    return shape_count(&job->plan->outputs.items[output].shape);
}

// A copy of the target with only these devices, all of which a plan must use.
Target builtin_job_narrow(const Target *target, const int *devices, int count);
