#include "exec/execution.h"

#include "exec/action_graph.h"
#include "exec/shuffle.h"

#include <math.h>
#include <string.h>

// Each part belongs to the file of its type, and points only to parts above it.
struct Execution {
    Resources resources;
    RunState run;
    Loader loader;
    Prefetcher prefetcher;
    Compute compute;
    Readiness readiness;
    bool shuffles;
    uint64_t shuffle_state;
};

static void close_execution(void *object) {
    Execution *execution = object;
    resources_close(&execution->resources);
    decoder_pool_free(&execution->loader.decoders);
}

Status execution_open_in(Arena *arena, const Target *target, const Reservation *reservation,
                         RankHook *rank_hook, const Plan *plan, const InputSource *inputs,
                         Execution **execution, Error *error) {
    Arena *run_arena = arena_nested(arena);
    PrefetchSlot *slots = ARENA_NEW(arena, PrefetchSlot, reservation->prefetch_buffers);
    Execution *own = *execution = arena_defer(arena, sizeof(Execution), close_execution);
    *own = (Execution){
        .run = {run_arena, &own->resources, plan, .lock = PTHREAD_MUTEX_INITIALIZER},
        .loader = {&own->run, inputs, {PTHREAD_MUTEX_INITIALIZER}, PTHREAD_MUTEX_INITIALIZER},
        .prefetcher = {&own->loader, slots},
        .compute = {&own->run, {&own->run}},
        .shuffles = shuffle_seed() != 0,
        .shuffle_state = shuffle_seed()};
    return resources_open(arena, target, reservation, rank_hook, plan, &own->resources, error);
}

Status execution_open(Arena *arena, const Target *target, const Plan *plan,
                      const InputSource *inputs, Execution **execution, Error *error) {
    Reservation *reservation = ARENA_NEW(arena, Reservation, 1);
    reservation->bytes = ARENA_NEW(arena, int64_t, plan->machine.device_count);
    reservation_include(reservation, plan);
    return execution_open_in(arena, target, reservation, NULL, plan, inputs, execution, error);
}

Status execution_change_plan(Execution *execution, const Plan *plan, int common_levels,
                             Error *error) {
    execution->run.plan = plan;
    execution->readiness =
        (Readiness){execution->readiness.has_started, .kept_levels = common_levels};
    return execution->resources.backend->change_plan(execution->resources.session, plan, error);
}

Outcome outcome_new(Arena *arena, const Plan *plan) {
    return (Outcome){.tasks = ARENA_NEW(arena, Interval, plan->tasks.count),
                     .segments = ARENA_NEW(arena, Interval, plan->segments.count),
                     .iterations = ARENA_NEW(arena, int64_t, plan->bodies.count),
                     .checks = ARENA_NEW(arena, CheckValues, plan->checks.count),
                     .fatal_check = NO_CHECK,
                     .failed_check = NO_CHECK,
                     .failed_level = NO_FAILED_LEVEL};
}

static Status begin_run(Execution *execution, const RunRequest *request, Outcome *outcome,
                        Error *error) {
    RunState *run = &execution->run;
    const CheckpointHook *hook = request->checkpoint_hook;
    arena_reset(run->arena);
    run->sink = request->sink;
    run->level = request->level;
    run->outcome = outcome;
    memset(outcome->tasks, 0, (size_t)run->plan->tasks.count * sizeof(Interval));
    memset(outcome->segments, 0, (size_t)run->plan->segments.count * sizeof(Interval));
    memset(outcome->seconds, 0, sizeof outcome->seconds);
    outcome->fallbacks = (TaskFallbacks){0};
    run->resume = hook ? hook->resume(hook->context) : NULL;
    if (run->resume)
        run->resume->restore_checks(run);
    RankHook *rank_hook = execution->resources.rank_hook;
    if (rank_hook)
        TRY(rank_hook->assign(rank_hook, &execution->compute, error));
    loader_begin_run(&execution->loader, !execution->readiness.has_started);
    prefetch_begin_run(&execution->prefetcher, request->prefetches, request->prefetch_count);
    execution->compute.failures.are_survived = request->survives_failures;
    compute_begin_run(&execution->compute,
                      fmin(TIME_SLICE_SECONDS, hook ? hook->interval_seconds : INFINITY));
    return STATUS_OK;
}

static void record_success(Execution *execution, const ActionGraph *graph) {
    const RunState *run = &execution->run;
    for (int id = 0; id < run->plan->tasks.count; id++)
        if (run->plan->tasks.items[id].kind != TASK_COMPUTE && graph->action_of[id] != NO_ACTION &&
            !resume_skips(run->resume, id))
            run->outcome->tasks[id] = schedule_interval(graph->schedule, graph->action_of[id]);
    prefetch_add_times(&execution->prefetcher);
    loader_add_times(&execution->loader, graph->schedule);
    for (int body = 0; body < run->plan->bodies.count; body++)
        run->outcome->iterations[body] = execution->compute.iterations[body];
    Readiness *readiness = &execution->readiness;
    readiness->has_started = readiness->is_prepared = true;
    readiness->holds_inputs = !run->resume && (readiness->holds_inputs || run->level == 0);
}

typedef struct ProgressRelay {
    const Compute *compute;
    const Schedule *schedule;
    Progress progress;
} ProgressRelay;

// Adds what the scheduler cannot see: how far a loop has come.
static void relay_progress(void *context, double share, const char *detail) {
    const ProgressRelay *relay = context;
    Label label = label_format("%s", detail);
    double seconds = compute_loop_progress(relay->compute, &label);
    if (seconds > 0)
        share += seconds / schedule_total_weight(relay->schedule);
    relay->progress.show(relay->progress.context, fmin(share, 1), label.chars);
}

static Status save(Execution *execution, const ActionGraph *graph, const CheckpointHook *hook,
                   bool *flags, Error *error) {
    const Plan *plan = execution->run.plan;
    bool *has_begun = flags + plan->tasks.count;
    for (int id = 0; id < plan->tasks.count; id++)
        flags[id] = graph->action_of[id] == NO_ACTION ||
                    schedule_is_done(graph->schedule, graph->action_of[id]);
    for (int body = 0; body < plan->bodies.count; body++)
        has_begun[body] = execution->compute.slices[body].has_begun;
    return hook->save(hook->context, &(SuspendedRun){&execution->run, flags, has_begun}, error);
}

static bool is_not_due(void *context, int action) {
    (void)action;
    const CheckpointHook *hook = *(const CheckpointHook **)context;
    return !hook->is_due(hook->context);
}

static Status run_graph(Execution *execution, const ActionGraph *graph, const RunRequest *request,
                        Error *error) {
    Schedule *schedule = graph->schedule;
    ProgressRelay relay = {&execution->compute, schedule, request->progress};
    Progress relayed = {relay.progress.show ? relay_progress : NULL, &relay, relay.progress.stop};
    const CheckpointHook *hook = execution->resources.rank_hook ? NULL : request->checkpoint_hook;
    const Plan *plan = execution->run.plan;
    bool *flags =
        hook ? ARENA_NEW(execution->run.arena, bool, plan->tasks.count + plan->bodies.count) : NULL;
    if (hook)
        schedule_gate(schedule, (Gate){is_not_due, &hook, .suspends = true});
    for (;;) {
        // Threads would start each action as soon as it is ready, whatever its shuffled priority.
        TRY(graph->is_brief || execution->shuffles ? schedule_run_serially(schedule, error)
                                                   : schedule_run(schedule, relayed, error));
        if (!hook || !schedule_is_suspended(schedule))
            return STATUS_OK;
        TRY(save(execution, graph, hook, flags, error));
    }
}

Status execution_run(Execution *execution, const RunRequest *request, Outcome *outcome,
                     Error *error) {
    RankHook *rank_hook = execution->resources.rank_hook;
    TRY(begin_run(execution, request, outcome, error));
    ActionGraph graph =
        action_graph_build(&execution->compute, &execution->prefetcher, &execution->readiness);
    if (execution->shuffles)
        schedule_shuffle(graph.schedule, shuffle_next(&execution->shuffle_state));
    if (rank_hook)
        rank_hook->begin_run(rank_hook, &graph, request->checkpoint_hook);
    Status status = run_graph(execution, &graph, request, error);
    if (status == STATUS_OK)
        record_success(execution, &graph);
    loader_end_run(&execution->loader);
    prefetch_end_run(&execution->prefetcher, graph.schedule, status == STATUS_OK);
    if (rank_hook)
        return rank_hook->end_run(rank_hook, status, error);
    if (status == STATUS_OK)
        failures_conclude(&execution->compute.failures);
    return status;
}

Route execution_route(const Execution *execution, int to, int from) {
    return execution->resources.routes[resources_link(&execution->resources, to, from)];
}

SessionReport execution_report(const Execution *execution) {
    return resources_report(&execution->resources);
}

void execution_join_reports(SessionReport *total, const SessionReport *other) {
    total->graph_launches += other->graph_launches;
    total->graph_instantiations += other->graph_instantiations;
    total->rank_copies += other->rank_copies;
    total->rank_broadcast_copies += other->rank_broadcast_copies;
    if (!total->notice.chars[0])
        total->notice = other->notice;
    // A session names only the libraries that it has loaded.
    if (strlen(other->libraries.chars) > strlen(total->libraries.chars))
        total->libraries = other->libraries;
}
