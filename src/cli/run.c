// `lapipe run`.
#include "cli/run.h"

#include "cli/commands.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static ResultFile *new_result(const Run *run) {
    const Plan *plan = run->plan;
    ResultDataset *datasets = ARENA_NEW(run->arena, ResultDataset, (size_t)plan->outputs.count);
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        datasets[i] = (ResultDataset){output->path, output->dtype, output->shape,
                                      run->loaded->job->output_order};
    }
    return result_new(run->arena, run->loaded->job->output_file, datasets, plan->outputs.count);
}

static Diagnostics new_diagnostics(const Run *run) {
    return (Diagnostics){.arena = run->arena, .source = &run->loaded->source};
}

// A check that stops the run is printed here, with its place in the job.
static Status execute(const Run *run, Execution *execution, const Plan *plan, Sink sink,
                      Outcome *outcome, Error *error) {
    Progress progress = summary_progress(run->arena, run->options);
    Status status = execution_run(execution, &sink, progress, outcome, error);
    summary_end_progress(progress);
    if (outcome->fatal_check == NO_CHECK)
        return status;
    const Check *check = &plan->checks.items[outcome->fatal_check].check;
    Diagnostics diagnostics = new_diagnostics(run);
    check_report(check, outcome->checks[outcome->fatal_check].values, &diagnostics);
    diagnostics_print(&diagnostics, stderr);
    return error_already_reported(error, check->status);
}

static void report_findings(Run *run) {
    const Plan *plan = run->plan;
    Diagnostics diagnostics = new_diagnostics(run);
    for (int i = 0; i < plan->checks.count; i++)
        if (!check_holds(&plan->checks.items[i].check, run->outcome.checks[i].values))
            check_report(&plan->checks.items[i].check, run->outcome.checks[i].values, &diagnostics);
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        if (run->stored->tallies[i].not_finite > 0)
            diagnostics_warning(&diagnostics, output->span,
                                "%s holds NaN or Inf (%" PRId64 " of %" PRId64 " elements)",
                                output->path, run->stored->tallies[i].not_finite,
                                shape_count(&output->shape));
    }
    diagnostics_print(&diagnostics, stderr);
    run->assertion_failed = diagnostics_error_count(&diagnostics) > 0;
    SessionReport report = execution_report(run->execution);
    if (report.notice.chars[0])
        say("warning", "%s", report.notice.chars);
}

static int compare_seconds(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

static Status repeat(Run *run, Error *error) {
    int count = run->options->repeat;
    double *seconds = ARENA_NEW(run->arena, double, (size_t)count);
    Collector *collector = collector_new(run->arena, run->plan, run->file);
    Outcome outcome = outcome_new(run->arena, run->plan);
    for (int round = 0; round < count; round++) {
        TRY(execute(run, run->execution, run->plan, sink_comparing(collector, false), &outcome,
                    error));
        seconds[round] = outcome.compute_seconds;
        for (int i = 0; i < run->plan->outputs.count; i++)
            if (collector->tallies[i].differs)
                return error_set(error, STATUS_MACHINE,
                                 "repeat %d did not reproduce %s bit for bit", round + 1,
                                 run->plan->outputs.items[i].path);
    }
    qsort(seconds, (size_t)count, sizeof *seconds, compare_seconds);
    run->compute_seconds = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    return STATUS_OK;
}

static void report_difference(const Run *run, const PlanOutput *output, const Tally *tally) {
    double difference = tally_relative_difference(tally);
    // Half the digits: rounding alone loses that many only in a badly conditioned problem.
    bool large =
        difference > (dtype_is_inexact(output->dtype) ? sqrt(dtype_epsilon(output->dtype)) : 0);
    if (large || !run->options->quiet)
        say(large ? "warning" : NULL, "verify: %s: relative difference from the CPU %.2e",
            output->path, difference);
}

// Before the run, so that a job too large for the CPU is refused while that costs nothing.
static Status plan_reference(Run *run, Error *error) {
    Diagnostics repeated = new_diagnostics(run);
    TRY(target_choose(BACKEND_CPU, 0, 0, &run->reference_target, error));
    Graph *graph = planner_check(run->loaded->job, run->loaded->headers, &repeated);
    PlanOptions choices = {.as_written = run->options->no_rewrite};
    Status status =
        planner_plan(graph, &run->reference_target.machine, choices, &run->reference_plan, error);
    if (status != STATUS_OK)
        error_add_context(error, "--verify, on the CPU");
    return status;
}

static Status verify(const Run *run, Error *error) {
    const Plan *plan = run->reference_plan;
    Execution *execution = NULL;
    TRY(execution_open(run->arena, &run->reference_target, plan, run->loaded->sources, &execution,
                       error));
    Collector *collector = collector_new(run->arena, plan, run->file);
    Outcome outcome = outcome_new(run->arena, plan);
    TRY(execute(run, execution, plan, sink_comparing(collector, true), &outcome, error));
    for (int i = 0; i < plan->outputs.count; i++)
        report_difference(run, &plan->outputs.items[i], &collector->tallies[i]);
    return STATUS_OK;
}

static const char *failed_path(const Run *run) {
    return arena_format(run->arena, "%s.failed", run->loaded->job->output_file);
}

static void warn_if_failures_cannot_be_kept(const Run *run) {
    Error obstacle;
    if (run->loaded->job->assertions.count > 0 &&
        result_check_replaceable(failed_path(run), &run->loaded->policy, &obstacle) != STATUS_OK)
        say("warning", "if an assertion fails the results will not be kept: %s", obstacle.message);
}

static Status commit(const Run *run, Error *error) {
    const char *path = run->assertion_failed ? failed_path(run) : run->loaded->job->output_file;
    Record record = provenance_record(run);
    summary_print_scalars(run);
    TRY(result_commit(run->file, &record, path, &run->loaded->policy, !run->options->no_sync,
                      error));
    if (!run->options->quiet)
        summary_print(run, &record, path);
    if (run->assertion_failed)
        return error_set(error, STATUS_NUMERICAL, "an assertion failed, so the results are in %s",
                         path);
    return STATUS_OK;
}

Status command_run(Arena *arena, const Options *options, double started, Error *error) {
    Run run = {.arena = arena, .options = options, .started = started};
    TRY(load_and_plan(arena, options, &run.loaded, &run.target, &run.plan, error));
    if (options->verify)
        TRY(plan_reference(&run, error));
    warn_if_failures_cannot_be_kept(&run);
    run.file = new_result(&run);
    run.stored = collector_new(arena, run.plan, run.file);
    run.outcome = outcome_new(arena, run.plan);
    TRY(execution_open(arena, &run.target, run.plan, run.loaded->sources, &run.execution, error));
    Sink sink = sink_storing(run.stored,
                             record_size_bound(run.loaded->source.length, run.plan->tasks.count));
    TRY(execute(&run, run.execution, run.plan, sink, &run.outcome, error));
    run.compute_seconds = run.outcome.compute_seconds;
    report_findings(&run);
    if (options->repeat > 0)
        TRY(repeat(&run, error));
    Error doubt;
    Status verified = options->verify ? verify(&run, &doubt) : STATUS_OK;
    Status status = commit(&run, error);
    if (status == STATUS_OK && verified != STATUS_OK) {
        *error = doubt;
        error_add_context(error, "the results are written, but --verify failed on the CPU");
        return verified;
    }
    return run.assertion_failed && status == STATUS_INVALID ? STATUS_NUMERICAL : status;
}
