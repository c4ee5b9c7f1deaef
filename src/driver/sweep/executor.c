#include "driver/sweep/executor.h"

#include "exec/ranks/rank_run.h"

SweepExecutor *executor_new(Arena *arena, const PlanSet *plans, const Target *target) {
    const Job *job = plans->analysis->points.job;
    return ARENA_MAKE(arena, SweepExecutor, arena, plans, target, .point = NO_POINT,
                      .plan_arena = arena_nested(arena), .spare_arena = arena_nested(arena),
                      .sources =
                          ARENA_NEW(arena, InputSource, job->inputs.count + job->params.count),
                      .param_values = ARENA_NEW(arena, Wide, job->params.count),
                      .prefetch_requests =
                          ARENA_NEW(arena, PrefetchRequest, plans->reservation.prefetch_buffers));
}

static void find_sources(SweepExecutor *executor, int point) {
    const SweepAnalysis *analysis = executor->plans->analysis;
    const Job *job = analysis->points.job;
    for (int i = 0; i < job->inputs.count; i++)
        executor->sources[i] =
            (InputSource){input_files_at(&analysis->files, point, i), job->inputs.items[i].values};
    for (int index = 0; index < job->sweep.count; index++) {
        const SweepKey *key = &job->sweep.items[index];
        if (!keys_have(analysis->variables, index))
            continue;
        Wide *stored = &executor->param_values[key->param];
        wide_store(&key->numbers[points_value(&analysis->points, point, index)], 1, stored,
                   key->dtype);
        executor->sources[plan_param_source(job->inputs.count, key->param)].values = stored;
    }
}

// Lists what to prefetch for the next point, and returns the number of requests.
static int request_prefetch(SweepExecutor *executor, int point, int next) {
    const PlanSet *plans = executor->plans;
    if (next == NO_POINT || !plans->prefetches)
        return 0;
    int level = plan_set_start_level(plans, point, next);
    const PrefetchBuffers *buffers =
        &plans->prefetch_buffers[analysis_variant_at(plans->analysis, next)];
    for (int i = 0; i < buffers->count; i++) {
        const PrefetchBuffer *buffer = &buffers->items[i];
        executor->prefetch_requests[i] = (PrefetchRequest){
            buffer, buffer->level >= level
                        ? input_files_at(&plans->analysis->files, next, buffer->input)
                        : NULL};
    }
    return buffers->count;
}

// Copies the check values of the levels that do not run again. Both plans have the same segments
// and checks there.
static void keep_check_values(const SweepExecutor *executor, const Plan *plan, Outcome *outcome) {
    for (int index = 0; index < plan->segments.count; index++) {
        const Segment *segment = &plan->segments.items[index];
        if (plan->tasks.items[segment->first].level >= executor->level)
            return;
        const Segment *earlier = &executor->plan->segments.items[index];
        for (int i = 0; i < segment->checks.count; i++)
            outcome->checks[segment->checks.items[i]] =
                executor->outcome.checks[earlier->checks.items[i]];
    }
}

static Status change_plan(SweepExecutor *executor, int variant, Error *error) {
    Arena *arena = executor->spare_arena;
    const Plan *plan = NULL;
    arena_reset(arena);
    TRY(plan_set_replan(executor->plans, variant, arena, &plan, error));
    Outcome outcome = outcome_new(arena, plan);
    keep_check_values(executor, plan, &outcome);
    if (executor->execution)
        TRY(execution_change_plan(
            executor->execution, plan,
            plan_set_common_levels(executor->plans, executor->variant, variant), error));
    else
        TRY(execution_open_in(
            executor->arena, executor->target, &executor->plans->reservation,
            rank_run_new(executor->arena, executor->target, &executor->plans->reservation), plan,
            executor->sources, &executor->execution, error));
    executor->spare_arena = executor->plan_arena;
    executor->plan_arena = arena;
    executor->variant = variant;
    executor->plan = plan;
    executor->outcome = outcome;
    return STATUS_OK;
}

Status executor_run(SweepExecutor *executor, int point, int next, RunRequest request,
                    Error *error) {
    int variant = analysis_variant_at(executor->plans->analysis, point);
    executor->level =
        point > executor->point ? plan_set_start_level(executor->plans, executor->point, point) : 0;
    executor->is_skipped = executor->execution && executor->level > executor->outcome.failed_level;
    if (!executor->is_skipped && (!executor->execution || variant != executor->variant))
        TRY(change_plan(executor, variant, error));
    executor->point = point;
    if (executor->is_skipped)
        return STATUS_OK;
    find_sources(executor, point);
    request.survives_failures = executor->plans->analysis->points.job->sweep.count > 0;
    request.level = executor->level;
    request.prefetches = executor->prefetch_requests;
    request.prefetch_count = request_prefetch(executor, point, next);
    return execution_run(executor->execution, &request, &executor->outcome, error);
}
