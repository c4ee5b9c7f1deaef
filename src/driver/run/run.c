#include "driver/run/run.h"

#include "base/system.h"
#include "driver/commit.h"
#include "exec/ranks/ranks.h"
#include "io/input/changes.h"
#include "io/output/temporary.h"

#include <inttypes.h>
#include <limits.h>

static ResultFile *new_result(const JobRun *run) {
    const Job *job = run->loaded->job;
    return result_new(run->arena, job->output_file, run->loaded->datasets, run->plans->whole.first,
                      job->sweep.count > 0 ? run->plans->whole.count : 0, job->compresses_output);
}

static Status record_point(void *per_worker, SweepWorker *worker, Error *error) {
    (void)error;
    const SweepExecutor *executor = worker->executor;
    const Plan *plan = executor->plan;
    if (!executor->is_skipped)
        statistics_add((RunStatistics *)per_worker + worker->index, executor, worker->scratch);
    // Other failures at this point may be mere consequences, so they are not reported.
    if (executor->outcome.failed_check != NO_CHECK) {
        worker_report_check(worker, executor->outcome.failed_check, &worker->diagnostics);
        LIST_PUSH(worker->arena, worker->failed_points, executor->point);
        return STATUS_OK;
    }
    bool failed = false;
    for (int i = 0; i < plan->checks.count; i++) {
        if (check_holds(&plan->checks.items[i].check, executor->outcome.checks[i].values))
            continue;
        worker_report_check(worker, i, &worker->diagnostics);
        failed |= plan->checks.items[i].check.status != STATUS_OK;
    }
    if (failed)
        LIST_PUSH(worker->arena, worker->failed_points, executor->point);
    Diagnostics found = {.arena = worker->scratch, .source = executor->plans->analysis->source};
    for (int i = 0; i < plan->outputs.count; i++) {
        const PlanOutput *output = &plan->outputs.items[i];
        if (worker->collector->tallies[i].not_finite > 0)
            diagnostics_warning(&found, output->span,
                                "%s holds NaN or Inf (%" PRId64 " of %" PRId64 " elements)",
                                output->path, worker->collector->tallies[i].not_finite,
                                shape_count(&output->shape));
    }
    sweep_diagnostics_add(&worker->diagnostics, &found, "not finite", executor->point, 1);
    return STATUS_OK;
}

// Collective. The followers learn where to write, and which points a checkpoint has finished.
static Status share_sweep_run(const JobRun *run, SweepRun *sweep_run, Error *error) {
    TRY(mpi_share_result(run, &sweep_run->shared, error));
    if (!run->target.ranks || !run->options->checkpoint)
        return STATUS_OK;
    int count = run->plans->analysis->points.count;
    bool *is_finished =
        run->checkpoint ? run->checkpoint->is_finished : ARENA_NEW(run->arena, bool, count);
    sweep_run->is_skipped = is_finished;
    return ranks_broadcast(run->target.ranks, is_finished, (size_t)count, error);
}

static Status compute(JobRun *run, Error *error) {
    WorkerPool *pool = run->pool;
    const DriverOptions *options = run->options;
    RunStatistics *per_worker = ARENA_NEW(run->arena, RunStatistics, pool->count);
    for (int i = 0; i < pool->count; i++)
        per_worker[i] = (RunStatistics){pool->workers[i].arena, options->started};
    SweepRun sweep_run = {PURPOSE_STORE, provenance_bytes(run), record_point, per_worker};
    if (options->checkpoint)
        TRY(checkpoint_open(run->arena, options, pool, &sweep_run, &run->checkpoint, error));
    TRY(share_sweep_run(run, &sweep_run, error));
    Status status = pool_run(pool, &sweep_run, error);
    bool has_more_work = status == STATUS_OK && (options->repeat > 0 || options->verify ||
                                                 run->loaded->job->compresses_output);
    if (run->checkpoint && (status == STATUS_STOPPED || has_more_work))
        TRY(checkpoint_save_finished(run->checkpoint, error));
    TRY(status);
    for (int i = 0; i < pool->count; i++)
        statistics_join(&run->statistics, &per_worker[i], i);
    run->compute_seconds = pool_compute_seconds(pool);
    SessionReport report = pool_report(pool);
    if (report.notice.chars[0])
        events_message(&options->events, MESSAGE_WARNING, "%s", report.notice.chars);
    return STATUS_OK;
}

static const char *output_folder(const JobRun *run) {
    char *folder = arena_allocate(run->arena, PATH_MAX, 1);
    path_folder(run->loaded->job->output_file, folder);
    return folder;
}

// Only a warning, since most runs do not fail.
static void warn_if_failed_path_is_taken(const JobRun *run) {
    const char *path =
        commit_path(run->arena, run->loaded->job->output_file, &(Record){.failed_points.count = 1});
    Error obstacle;
    if (run->plans->first->checks.count > 0 &&
        replacement_check(path, &run->loaded->policy, &obstacle) == STATUS_INVALID)
        events_message(&run->options->events, MESSAGE_WARNING,
                       "if this run fails, its results will get another name: %s",
                       obstacle.message);
}

// A follower takes part in the leader's first run and in each repeat, but not in --verify.
static Status follow(const JobRun *run, Error *error) {
    WorkerPool *pool = pool_new(run->arena, &run->options->events, run->plans, &run->target, NULL);
    SweepRun first = {PURPOSE_FOLLOW};
    TRY(share_sweep_run(run, &first, error));
    for (int round = 0; pool->count > 0 && round <= run->options->repeat; round++)
        TRY(pool_run(pool, round == 0 ? &first : &(SweepRun){PURPOSE_FOLLOW}, error));
    return STATUS_OK;
}

static Status lead(JobRun *run, Error *error) {
    const DriverOptions *options = run->options;
    const Job *job = run->loaded->job;
    if (options->verify)
        TRY(verify_plan(run, error));
    warn_if_failed_path_is_taken(run);
    Error notice = stale_files_clear(job->output_file, &run->loaded->policy);
    if (notice.message[0])
        events_message(&options->events, MESSAGE_NOTE, "%s", notice.message);
    run->file = new_result(run);
    run->pool = pool_new(run->arena, &options->events, run->plans, &run->target, run->file);
    TRY(compute(run, error));
    if (options->repeat > 0)
        TRY(repeat_run(run, error));
    LIST_EACH(file, run->loaded->analysis->files.needed)
        TRY(changes_check(*file, false, error));
    run->verify_status = options->verify ? verify_run(run, &run->verify_error) : STATUS_OK;
    if (run->verify_status == STATUS_STOPPED)
        return STATUS_STOPPED;
    changes_stop();
    run->record = provenance_record(run);
    return STATUS_OK;
}

// Whether it puts more on the disk than memory could hold.
static bool needs_much_disk(const Plan *plan) {
    return plan->scratch_bytes > 0 ||
           LIST_ANY(output, plan->outputs,
                    shape_bytes(&output->shape, output->dtype) > plan->machine.memory_bytes);
}

Status run_compute(Arena *arena, const char *path, const DriverOptions *options, JobRun *run,
                   Error *error) {
    *run = (JobRun){arena, options, .statistics = {arena, options->started}};
    TRY(load_and_plan(arena, path, options, &run->loaded, &run->target, &run->plans, error));
    if (!run->target.scratch_folder)
        run->target.scratch_folder = output_folder(run);
    Status status = ranks_is_follower(run->target.ranks) ? follow(run, error) : lead(run, error);
    if (status == STATUS_STOPPED)
        error_format(error,
                     "stopped by a signal; the same command goes on from the checkpoint in %s",
                     run->checkpoint->folder);
    if (status == STATUS_MACHINE && needs_much_disk(run->plans->first))
        rewrites_add_sparse_recipe(&run->plans->first->rewrites, NULL, error);
    return status;
}

Status run_commit(JobRun *run, Error *error) {
    run->path = commit_path(run->arena, run->loaded->job->output_file, &run->record);
    Status status = commit_result(run->file, &run->record, run->path, &run->loaded->policy,
                                  run->options, error);
    if (status != STATUS_OK)
        return run->record.failed_points.count > 0 && status == STATUS_INVALID ? STATUS_NUMERICAL
                                                                               : status;
    Error leftover;
    if (run->checkpoint && checkpoint_store_remove(run->checkpoint->store, &leftover) != STATUS_OK)
        events_message(&run->options->events, MESSAGE_WARNING, "%s", leftover.message);
    return STATUS_OK;
}

Status run_status(const JobRun *run, Error *error) {
    TRY(commit_status(&run->record, run->path, error));
    if (run->verify_status == STATUS_OK)
        return STATUS_OK;
    return error_set(error, run->verify_status,
                     "the results are written, but --verify failed on the CPU: %s",
                     run->verify_error.message);
}
