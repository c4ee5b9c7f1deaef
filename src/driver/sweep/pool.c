#include "driver/sweep/pool.h"

#include "base/system.h"
#include "exec/ranks/ranks.h"

#include <math.h>

static bool takes_part(const PlanSet *plans, const Target *target, int partition) {
    if (!ranks_is_follower(target->ranks))
        return true;
    for (int device = 0; device < plans->reservation.device_count; device++)
        if (plans->reservation.is_used[device] &&
            target->rank_of[partition + device] == target->ranks->own)
            return true;
    return false;
}

WorkerPool *pool_new(Arena *arena, const Events *events, const PlanSet *plans, const Target *target,
                     ResultFile *file) {
    int count = plans->partitions.count;
    WorkerPool *pool = ARENA_MAKE(arena, WorkerPool, arena, events, plans, file,
                                  ARENA_NEW(arena, SweepWorker, count));
    for (int i = 0; i < count; i++) {
        if (!takes_part(plans, target, i))
            continue;
        SweepWorker *worker = &pool->workers[pool->count];
        Arena *own = arena_nested(arena);
        *worker = (SweepWorker){
            pool, own, arena_nested(own), pool->count++, plans->partitions.items[i], *target};
        worker->target.ordinals[0] = target->ordinals[i];
        worker->target.rank_of[0] = target->rank_of[i];
        worker->target.channel = i;
        worker->executor = executor_new(worker->arena, plans, &worker->target);
    }
    return pool;
}

void worker_report_check(SweepWorker *worker, int check, SweepDiagnostics *collected) {
    const SweepExecutor *executor = worker->executor;
    const Check *failed = &executor->plan->checks.items[check].check;
    Diagnostics found = {.arena = worker->scratch, .source = executor->plans->analysis->source};
    check_report(failed, executor->outcome.checks[check].values, &found);
    sweep_diagnostics_add(collected, &found, failed->message, executor->point, 1);
}

// The first point from `point` on that is not skipped, or `end`.
static int next_point(const SweepRun *sweep_run, int point, int end) {
    while (point < end && sweep_run->is_skipped && sweep_run->is_skipped[point])
        point++;
    return point;
}

static Status run_partition(void *context, Error *error) {
    SweepWorker *worker = context;
    const WorkerPool *pool = worker->pool;
    const SweepRun *sweep_run = pool->current_run;
    const Events *events = pool->events;
    worker->collector = collector_new(worker->arena, pool->plans->first, pool->file,
                                      sweep_run->purpose, sweep_run->spare_bytes);
    worker->collector->shared = sweep_run->shared;
    RunRequest request = {&worker->collector->sink,
                          {events->progress, events->context, &worker->is_cancelled},
                          sweep_run->checkpoint_hooks ? &sweep_run->checkpoint_hooks[worker->index]
                                                      : NULL};
    int end = worker->partition.first + worker->partition.count;
    for (int next = next_point(sweep_run, worker->partition.first, end);
         (worker->point = next) < end;) {
        if (worker->is_cancelled)
            return error_set(error, STATUS_MACHINE, "the run was stopped");
        next = next_point(sweep_run, worker->point + 1, end);
        arena_reset(worker->scratch);
        collector_begin_point(worker->collector, worker->point);
        TRY(executor_run(worker->executor, worker->point, next < end ? next : NO_POINT, request,
                         error));
        if (worker->executor->outcome.failed_check != NO_CHECK)
            TRY(collector_fail_point(worker->collector, error));
        if (sweep_run->after_point)
            TRY(sweep_run->after_point(sweep_run->context, worker, error));
        if (!worker->executor->is_skipped)
            worker->compute_seconds += worker->executor->outcome.seconds[TASK_COMPUTE];
        if (events->point_done)
            events->point_done(events->context);
    }
    return STATUS_OK;
}

// Records a worker's failure, and cancels the workers with later points. Those with earlier points
// go on, since the earliest failure is the one to report, unless the machine is at fault. After a
// stop request none is cancelled, since each must save its checkpoint.
static void fail(SweepWorker *worker, Status status) {
    const WorkerPool *pool = worker->pool;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    // The other workers of this rank wait for the leader, which may not know of this failure.
    if (ranks_is_follower(worker->target.ranks))
        ranks_fail(worker->target.ranks, status, &worker->error);
    SCOPED_LOCK(&lock);
    // A cancelled worker returns STATUS_MACHINE, which is not a failure of its own.
    worker->status = worker->is_cancelled && status == STATUS_MACHINE ? STATUS_OK : status;
    for (int i = 0; worker->status != STATUS_OK && status != STATUS_STOPPED && i < pool->count; i++)
        if (i > worker->index || (i < worker->index && status == STATUS_MACHINE))
            pool->workers[i].is_cancelled = true;
}

static void *work(void *argument) {
    SweepWorker *worker = argument;
    Status status = arena_run(worker->arena, run_partition, worker, &worker->error);
    if (status != STATUS_OK)
        fail(worker, status);
    return NULL;
}

// The first worker runs on the calling thread.
static void run_workers(WorkerPool *pool) {
    pthread_t threads[MACHINE_MAX_DEVICES];
    int started = 0;
    for (SweepWorker *worker = pool->workers + 1; worker < pool->workers + pool->count; worker++) {
        if (system_start_thread(&threads[started], work, worker, &worker->error) == STATUS_OK)
            started++;
        else
            fail(worker, STATUS_MACHINE);
    }
    work(pool->workers);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static Diagnostics diagnostics_of(const WorkerPool *pool, const SweepDiagnostics *collected) {
    Diagnostics diagnostics = {.arena = pool->arena, .source = pool->plans->analysis->source};
    sweep_diagnostics_report(collected, &diagnostics);
    return diagnostics;
}

// A check that stopped the run is reported as a diagnostic, with its place in the job.
static Status explain_failure(const WorkerPool *pool, SweepWorker *worker, Error *error) {
    const SweepExecutor *executor = worker->executor;
    const Points *points = &pool->plans->analysis->points;
    if (executor->point != worker->point || executor->outcome.fatal_check == NO_CHECK) {
        *error = worker->error;
        points_add_context(pool->arena, points, worker->point, error);
        return worker->status;
    }
    SweepDiagnostics collected = {pool->arena, points};
    worker_report_check(worker, executor->outcome.fatal_check, &collected);
    Diagnostics diagnostics = diagnostics_of(pool, &collected);
    return events_fail(pool->events, &diagnostics,
                       executor->plan->checks.items[executor->outcome.fatal_check].check.status,
                       error);
}

Status pool_run(WorkerPool *pool, const SweepRun *sweep_run, Error *error) {
    const Events *events = pool->events;
    const Points *points = &pool->plans->analysis->points;
    PointRange whole = pool->plans->whole;
    int skipped = 0;
    for (int i = 0; sweep_run->is_skipped && i < whole.count; i++)
        skipped += sweep_run->is_skipped[whole.first + i];
    if (events->points_begin)
        events->points_begin(events->context, whole.count, skipped);
    pool->current_run = sweep_run;
    for (int i = 0; i < pool->count; i++) {
        SweepWorker *worker = &pool->workers[i];
        worker->diagnostics = (SweepDiagnostics){worker->arena, points};
        worker->compute_seconds = 0;
        worker->point = worker->partition.first;
    }
    run_workers(pool);
    if (events->points_end)
        events->points_end(events->context);
    SweepDiagnostics collected = {pool->arena, points};
    if (sweep_run->earlier_diagnostics)
        sweep_diagnostics_join(&collected, sweep_run->earlier_diagnostics);
    Status status = STATUS_OK;
    for (SweepWorker *worker = pool->workers;
         (status == STATUS_OK || status == STATUS_STOPPED) && worker < pool->workers + pool->count;
         worker++) {
        sweep_diagnostics_join(&collected, &worker->diagnostics);
        if (worker->status != STATUS_OK)
            status = explain_failure(pool, worker, error);
    }
    Diagnostics diagnostics = diagnostics_of(pool, &collected);
    events_diagnostics(events, &diagnostics);
    return status;
}

double pool_compute_seconds(const WorkerPool *pool) {
    double seconds = 0;
    for (int i = 0; i < pool->count; i++)
        seconds = fmax(seconds, pool->workers[i].compute_seconds);
    return seconds;
}

SessionReport pool_report(const WorkerPool *pool) {
    SessionReport total = {0};
    for (int i = 0; i < pool->count; i++) {
        if (!pool->workers[i].executor->execution)
            continue;
        SessionReport report = execution_report(pool->workers[i].executor->execution);
        execution_join_reports(&total, &report);
    }
    return total;
}
