#include "driver/self_test/self_test.h"

#include "base/runs.h"
#include "planner/planner.h"

#include <string.h>

Status builtin_job_plan(Arena *arena, const Target *target, const char *text, BuiltinJob **made,
                        Error *error) {
    static const Overrides no_file = {.output_file = "memory"};
    BuiltinJob *job = *made = ARENA_MAKE(arena, BuiltinJob, arena, *target);
    Source source = source_from_text(arena, "a built-in job", text, (int)strlen(text));
    Diagnostics *diagnostics = ARENA_MAKE(arena, Diagnostics, arena, ARENA_COPY(arena, &source, 1));
    Job *parsed = NULL;
    TRY(job_parse(diagnostics, &no_file, NULL, &parsed, error));
    Graph *graph = parsed ? frontend_build_graph(parsed, NULL, diagnostics) : NULL;
    if (diagnostics_error_count(diagnostics) > 0)
        return error_set(error, STATUS_MACHINE, "a built-in job is invalid: %s",
                         diagnostics->list.items[0].message);
    return planner_plan(graph, &target->machine, (PlanOptions){.as_written = true}, &job->plan,
                        error);
}

static Status keep(void *context, const Task *write, int64_t offset, const void *bytes,
                   int64_t length, Error *error) {
    (void)error;
    const BuiltinJob *job = context;
    Runs runs = runs_of_box(write->box, sizeof(double));
    for (int64_t done = 0; done < length;) {
        Region region = runs_region(&runs, offset + done, length - done);
        region_scatter(region, job->results[write->dataset], (const char *)bytes + done);
        done += region_bytes(region);
    }
    return STATUS_OK;
}

Status builtin_job_run(BuiltinJob *job, Error *error) {
    const Plan *plan = job->plan;
    if (!job->execution) {
        job->outcome = outcome_new(job->arena, plan);
        job->results = ARENA_NEW(job->arena, double *, plan->outputs.count);
        for (int i = 0; i < plan->outputs.count; i++)
            job->results[i] = ARENA_NEW(job->arena, double, builtin_job_result_count(job, i));
        TRY(execution_open(job->arena, &job->target, plan, NULL, &job->execution, error));
    }
    Sink sink = {.accept = keep, .context = job};
    Status status = execution_run(job->execution, &(RunRequest){&sink}, &job->outcome, error);
    if (status != STATUS_OK && job->outcome.fatal_check != NO_CHECK)
        return error_set(error, STATUS_MACHINE, "the factorisation of a sound matrix failed");
    return status;
}

Target builtin_job_narrow(const Target *target, const int *devices, int count) {
    Target narrow = *target;
    for (int i = 0; i < count; i++)
        narrow.ordinals[i] = target->ordinals[devices[i]];
    narrow.machine.device_count = count;
    narrow.machine.devices_are_named = true;
    return narrow;
}
