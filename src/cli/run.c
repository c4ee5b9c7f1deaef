// `lapipe run`.
#include "cli/run.h"

#include "cli/commands.h"
#include "sweep/findings.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

// One time through all the points.
typedef struct Lap {
    Run *run;
    Walk *walk;
    Collector *collector;
    Sink sink;
    Status (*after_point)(struct Lap *lap, Error *error);
    void *context;
    double compute_seconds;
} Lap;

static ResultFile *new_result(const Run *run) {
    const Plan *plan = run->course->first;
    const Job *job = run->loaded->job;
    ResultDataset *datasets = ARENA_NEW(run->arena, ResultDataset, (size_t)plan->outputs.count);
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        datasets[i] =
            (ResultDataset){output->path, output->dtype, output->shape, job->output_order};
    }
    return result_new(run->arena, job->output_file, datasets, plan->outputs.count,
                      job->sweep.count > 0 ? run->loaded->survey->points.count : 0);
}

static Diagnostics new_diagnostics(const Run *run) {
    return (Diagnostics){.arena = run->scratch, .source = &run->loaded->source};
}

static Findings new_findings(const Run *run) {
    return (Findings){run->arena, &run->loaded->survey->points};
}

static void print_findings(const Run *run, const Findings *findings) {
    Diagnostics diagnostics = new_diagnostics(run);
    findings_report(findings, &diagnostics);
    diagnostics_print(&diagnostics, stderr);
}

static void note_check(const Run *run, const Walk *walk, int index, Findings *findings) {
    const Check *check = &walk->plan->checks.items[index].check;
    Diagnostics found = new_diagnostics(run);
    check_report(check, walk->outcome.checks[index].values, &found);
    findings_add(findings, &found, check->message, walk->point, 1);
}

// A check that stopped the run is printed here, with its place in the job.
static Status explain_failure(const Lap *lap, int point, Status status, Error *error) {
    const Walk *walk = lap->walk;
    if (walk->point != point || walk->outcome.fatal_check == NO_CHECK) {
        points_add_context(lap->run->scratch, &lap->run->loaded->survey->points, point, error);
        return status;
    }
    Findings findings = new_findings(lap->run);
    note_check(lap->run, walk, walk->outcome.fatal_check, &findings);
    print_findings(lap->run, &findings);
    return error_already_reported(error,
                                  walk->plan->checks.items[walk->outcome.fatal_check].check.status);
}

static Status run_lap(Lap *lap, Error *error) {
    Run *run = lap->run;
    int count = run->loaded->survey->points.count;
    Progress progress = summary_progress(run->arena, run->options);
    for (int point = 0; point < count; point++) {
        arena_reset(run->scratch);
        summary_begin_point(progress, point, count);
        collector_begin_point(lap->collector, point);
        Status status = walk_run(lap->walk, point, point + 1 < count ? point + 1 : NO_POINT,
                                 &lap->sink, progress, error);
        if (status == STATUS_OK)
            status = lap->after_point(lap, error);
        if (status != STATUS_OK) {
            summary_end_progress(progress);
            return explain_failure(lap, point, status, error);
        }
        lap->compute_seconds += lap->walk->outcome.compute_seconds;
    }
    summary_end_progress(progress);
    return STATUS_OK;
}

static Status note_results(Lap *lap, Error *error) {
    (void)error;
    Run *run = lap->run;
    const Walk *walk = lap->walk;
    const Plan *plan = walk->plan;
    bool failed = false;
    for (int i = 0; i < plan->checks.count; i++) {
        if (check_holds(&plan->checks.items[i].check, walk->outcome.checks[i].values))
            continue;
        note_check(run, walk, i, lap->context);
        failed |= plan->checks.items[i].check.status != STATUS_OK;
    }
    if (failed)
        LIST_PUSH(run->arena, run->failed_points, walk->point);
    Diagnostics found = new_diagnostics(run);
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        if (lap->collector->tallies[i].not_finite > 0)
            diagnostics_warning(
                &found, output->span, "%s holds NaN or Inf (%" PRId64 " of %" PRId64 " elements)",
                output->path, lap->collector->tallies[i].not_finite, shape_count(&output->shape));
    }
    findings_add(lap->context, &found, "not finite", walk->point, 1);
    ledger_add(&run->ledger, walk, run->scratch);
    return STATUS_OK;
}

static Status compute(Run *run, Error *error) {
    Findings findings = new_findings(run);
    Collector *collector = collector_new(run->arena, run->course->first, run->file);
    Lap lap = {run,          run->walk, collector, sink_storing(collector, provenance_bytes(run)),
               note_results, &findings};
    Status status = run_lap(&lap, error);
    print_findings(run, &findings);
    TRY(status);
    run->compute_seconds = lap.compute_seconds;
    SessionReport report = execution_report(run->walk->execution);
    if (report.notice.chars[0])
        say("warning", "%s", report.notice.chars);
    return STATUS_OK;
}

static Status require_same_bits(Lap *lap, Error *error) {
    const Plan *plan = lap->walk->plan;
    for (int i = 0; i < plan->outputs.count; i++)
        if (lap->collector->tallies[i].differs)
            return error_set(error, STATUS_MACHINE, "repeat %d did not reproduce %s bit for bit",
                             *(const int *)lap->context + 1, plan->outputs.items[i].path);
    return STATUS_OK;
}

static int compare_seconds(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

static Status repeat(Run *run, Error *error) {
    int count = run->options->repeat;
    double *seconds = ARENA_NEW(run->arena, double, (size_t)count);
    Collector *collector = collector_new(run->arena, run->course->first, run->file);
    for (int round = 0; round < count; round++) {
        Lap lap = {run,   run->walk, collector, sink_comparing(collector, false), require_same_bits,
                   &round};
        TRY(run_lap(&lap, error));
        seconds[round] = lap.compute_seconds;
    }
    qsort(seconds, (size_t)count, sizeof *seconds, compare_seconds);
    run->compute_seconds = (seconds[(count - 1) / 2] + seconds[count / 2]) / 2;
    return STATUS_OK;
}

// The largest of an output's differences from the CPU.
typedef struct Difference {
    double relative;
    int point;
} Difference;

static Status note_differences(Lap *lap, Error *error) {
    (void)error;
    Difference *largest = lap->context;
    for (int i = 0; i < lap->walk->plan->outputs.count; i++) {
        double relative = tally_relative_difference(&lap->collector->tallies[i]);
        if (!(relative <= largest[i].relative))
            largest[i] = (Difference){relative, lap->walk->point};
    }
    return STATUS_OK;
}

static void report_difference(const Run *run, const PlanOutput *output, Difference difference) {
    const Points *points = &run->loaded->survey->points;
    // Half the digits: rounding alone loses that many only in a badly conditioned problem.
    bool large = difference.relative >
                 (dtype_is_inexact(output->dtype) ? sqrt(dtype_epsilon(output->dtype)) : 0);
    bool placed = points->are_named && difference.relative > 0;
    if (large || !run->options->quiet)
        say(large ? "warning" : NULL, "verify: %s: relative difference from the CPU %.2e%s%s",
            output->path, difference.relative, placed ? " at most, at point " : "",
            placed ? points_name(run->scratch, points, difference.point) : "");
}

// Before the run, so that a job too large for the CPU is refused while that costs nothing.
static Status plan_reference(Run *run, Error *error) {
    TRY(target_choose(BACKEND_CPU, 0, 0, &run->reference_target, error));
    PlanOptions choices = {.as_written = run->options->no_rewrite};
    Status status = course_plan(run->arena, run->loaded->survey, &run->reference_target.machine,
                                choices, &run->reference_course, error);
    if (status != STATUS_OK)
        error_add_context(error, "--verify, on the CPU");
    return status;
}

static Status verify(Run *run, Error *error) {
    const Plan *plan = run->reference_course->first;
    Collector *collector = collector_new(run->arena, plan, run->file);
    Difference *largest = ARENA_NEW(run->arena, Difference, (size_t)plan->outputs.count);
    Lap lap = {run,
               walk_new(run->arena, run->reference_course, &run->reference_target),
               collector,
               sink_comparing(collector, true),
               note_differences,
               largest};
    TRY(run_lap(&lap, error));
    for (int i = 0; i < plan->outputs.count; i++)
        report_difference(run, &plan->outputs.items[i], largest[i]);
    return STATUS_OK;
}

static const char *failed_path(const Run *run) {
    return arena_format(run->arena, "%s" JOB_FAILED_SUFFIX, run->loaded->job->output_file);
}

static void warn_if_failures_cannot_be_kept(const Run *run) {
    Error obstacle;
    if (run->loaded->job->assertions.count > 0 &&
        result_check_replaceable(failed_path(run), &run->loaded->policy, &obstacle) != STATUS_OK)
        say("warning", "if an assertion fails the results will not be kept: %s", obstacle.message);
}

static Status commit(const Run *run, Error *error) {
    int failed = run->failed_points.count;
    const char *path = failed > 0 ? failed_path(run) : run->loaded->job->output_file;
    Record record = provenance_record(run);
    TRY(scalars_print(run, error));
    TRY(result_commit(run->file, &record, path, &run->loaded->policy, !run->options->no_sync,
                      error));
    if (!run->options->quiet)
        summary_print(run, &record, path);
    if (failed == 0)
        return STATUS_OK;
    Label where = {0};
    if (record.sweep.points > 0)
        label_append(&where, " at %d of %d point%s", failed, record.sweep.points,
                     plural(record.sweep.points));
    return error_set(error, STATUS_NUMERICAL, "an assertion failed%s, so the results are in %s",
                     where.chars, path);
}

Status command_run(Arena *arena, const Options *options, double started, Error *error) {
    Run run = {.arena = arena,
               .scratch = arena_nested(arena),
               .options = options,
               .started = started,
               .ledger = {arena, started}};
    TRY(load_and_plan(arena, options, &run.loaded, &run.target, &run.course, error));
    if (options->verify)
        TRY(plan_reference(&run, error));
    warn_if_failures_cannot_be_kept(&run);
    run.file = new_result(&run);
    run.walk = walk_new(arena, run.course, &run.target);
    TRY(compute(&run, error));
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
    return run.failed_points.count > 0 && status == STATUS_INVALID ? STATUS_NUMERICAL : status;
}
