#include "cli/devices/trial.h"

#include "base/runs.h"
#include "planner/planner.h"

#include <string.h>

Status trial_plan(Arena *arena, const Target *target, const char *job, Trial **made, Error *error) {
    static const Overrides no_file = {.output_file = "memory"};
    Trial *trial = *made = ARENA_NEW(arena, Trial, 1);
    *trial = (Trial){arena, *target};
    Source *source = ARENA_NEW(arena, Source, 1);
    *source = source_from_text(arena, "a built-in job", job, (int)strlen(job));
    Diagnostics *diagnostics = ARENA_NEW(arena, Diagnostics, 1);
    *diagnostics = (Diagnostics){.arena = arena, .source = source};
    Job *parsed = NULL;
    TRY(job_parse(diagnostics, &no_file, &parsed, error));
    Graph *graph = parsed ? planner_check(parsed, NULL, diagnostics) : NULL;
    if (diagnostics_error_count(diagnostics) > 0)
        return error_set(error, STATUS_MACHINE, "a built-in job is invalid: %s",
                         diagnostics->list.items[0].message);
    Plan *plan = NULL;
    TRY(planner_plan(graph, &target->machine, (PlanOptions){.as_written = true}, &plan, error));
    trial->plan = plan;
    return STATUS_OK;
}

static Status keep(void *context, const Task *write, int64_t offset, const void *bytes,
                   int64_t length, Error *error) {
    (void)error;
    const Trial *trial = context;
    Runs runs = runs_of_box(write->box, sizeof(double));
    for (int64_t done = 0; done < length;) {
        Region region = runs_region(&runs, offset + done, length - done);
        region_scatter(region, trial->results[write->dataset], (const char *)bytes + done);
        done += region_bytes(region);
    }
    return STATUS_OK;
}

Status trial_run(Trial *trial, Error *error) {
    const Plan *plan = trial->plan;
    if (!trial->execution) {
        trial->outcome = outcome_new(trial->arena, plan);
        trial->results = ARENA_NEW(trial->arena, double *, (size_t)plan->outputs.count);
        for (int i = 0; i < plan->outputs.count; i++)
            trial->results[i] =
                ARENA_NEW(trial->arena, double, (size_t)trial_result_count(trial, i));
        TRY(execution_open(trial->arena, &trial->target, plan, NULL, &trial->execution, error));
    }
    Sink sink = {.accept = keep, .context = trial};
    Status status = execution_run(trial->execution, &sink, (Progress){0}, &trial->outcome, error);
    if (status != STATUS_OK && trial->outcome.fatal_check != NO_CHECK)
        return error_set(error, STATUS_MACHINE, "the factorisation of a sound matrix failed");
    return status;
}

Target trial_narrow(const Target *target, const int *devices, int count) {
    Target narrow = *target;
    for (int i = 0; i < count; i++)
        narrow.ordinals[i] = target->ordinals[devices[i]];
    narrow.machine.device_count = count;
    narrow.machine.devices_are_named = true;
    return narrow;
}
