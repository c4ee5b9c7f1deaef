#include "exec/ranks/rank_run_state.h"

#include "exec/action_graph.h"
#include "exec/execution.h"
#include "exec/queues.h"

#include <stdlib.h>

enum { NO_RANK = -1 };

// The leader is told of each task that is predicted to take longer, to show the progress.
#define NOTABLE_SECONDS 0.01

// What is spilled stays with the rank that first spills it. The leader has the checkpoint, and so
// restores all that a resumed run skips.
static void find_owners(RankRun *self, const Plan *plan) {
    const int *rank_of = self->target->rank_of;
    int *owner = self->base.buffer_owner;
    for (int buffer = 0; buffer < plan->buffers.count; buffer++) {
        int device = plan->buffers.items[buffer].device;
        owner[buffer] = device >= 0 ? rank_of[device] : NO_RANK;
    }
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        int rank = task->kind == TASK_WRITE ? writes_owner(self, task) : rank_of[task->device];
        if (task->kind == TASK_TRANSFER) {
            int *receiver = &owner[task->results[0].view.buffer];
            rank = *receiver = *receiver == NO_RANK ? rank : *receiver;
        }
        self->base.task_owner[id] = resume_skips(self->run->resume, id) ? RANK_LEADER : rank;
    }
}

static bool is_crossed_on_host(const RunState *run, int task) {
    return task_is_host_boundary(&run->plan->tasks.items[task]) && !resume_skips(run->resume, task);
}

// By task: the first of those that have its action.
static const int *first_tasks(const RunState *run) {
    const Plan *plan = run->plan;
    int *first = ARENA_NEW(run->arena, int, plan->tasks.count);
    for (int id = 0; id < plan->tasks.count; id++)
        first[id] = id;
    LIST_EACH(segment, plan->segments)
        for (int id = segment->first; id < segment->first + segment->count; id++)
            first[id] = segment->first;
    for (int id = 0; id < plan->tasks.count; id++)
        if (resume_skips_with_previous(run->resume, id))
            first[id] = first[id - 1];
    return first;
}

// All members wait for every boundary on the host, so that their schedules repeat and skip alike.
static void find_waiters(RankRun *self, const Plan *plan) {
    const int *first = first_tasks(self->run);
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (is_crossed_on_host(self->run, id))
            self->waiters[first[id]] |= self->members;
        else if (predicted_seconds(plan, id, 1) > NOTABLE_SECONDS && !body_is_on_host(task->body))
            self->waiters[first[id]] |= rank_bit(RANK_LEADER);
        LIST_EACH(earlier, task->after)
            self->waiters[first[*earlier]] |= rank_bit(self->base.task_owner[id]);
    }
    for (int id = 0; id < plan->tasks.count; id++)
        self->waiters[id] &= ~rank_bit(self->base.task_owner[id]);
}

static Status assign(RankHook *rank_hook, Compute *compute, Error *error) {
    RankRun *self = (RankRun *)rank_hook;
    RunState *run = self->run = compute->run;
    size_t tasks = (size_t)run->plan->tasks.count;
    self->compute = compute;
    if (run->plan->is_checkpointed)
        TRY(resuming_share(self, error));
    rank_hook->buffer_owner = ARENA_NEW(run->arena, int, run->plan->buffers.count);
    rank_hook->task_owner = ARENA_NEW(run->arena, int, tasks);
    self->waiters = ARENA_NEW(run->arena, uint64_t, tasks);
    self->server.notices = ARENA_NEW(run->arena, MessageQueue, tasks + RANKS_MAX);
    self->server.action_of = ARENA_NEW(run->arena, int, tasks + RANKS_MAX);
    find_owners(self, run->plan);
    find_waiters(self, run->plan);
    exchanges_find(self);
    if (!rank_run_leads(self)) {
        self->sink = writes_sink(self);
        run->sink = &self->sink;
    }
    return STATUS_OK;
}

static bool has_notice(void *context, int slot) {
    return server_has_notice(&((RankRun *)context)->server, slot);
}

static Status take_notice(void *context, const ActionPiece *piece, Error *error) {
    (void)error;
    RankRun *self = context;
    Message *message = server_take_notice(&self->server, piece->subject);
    const ServerRequest *notice = request_of(message);
    failures_note_level(&self->compute->failures, notice->failed_level);
    if (is_crossed_on_host(self->run, piece->subject))
        compute_cross_boundary(self->compute, piece, &self->run->plan->tasks.items[piece->subject],
                               notice->enters);
    free(message);
    return STATUS_OK;
}

// Where nothing on this rank follows it directly, a proxy only passes the order on.
static Action proxy(RankRun *self, int task) {
    if (self->waiters[task] & rank_bit(self->base.rank))
        return (Action){QUEUE_PROXY, task, 1, take_notice, .context = self, .is_due = has_notice};
    return (Action){QUEUE_PROXY, task, 1};
}

static Action action_for(RankHook *rank_hook, int task, Action local) {
    RankRun *self = (RankRun *)rank_hook;
    if (!run_owns_task(self->run, task))
        return proxy(self, task);
    if (self->exchanges.of_task[task] != NO_EXCHANGE)
        return exchanges_action(self, self->exchanges.of_task[task], local);
    if (self->run->plan->tasks.items[task].kind == TASK_WRITE && !rank_run_leads(self))
        local.finish = writes_flush;
    return local;
}

static Status observe(void *context, int action, bool enters, Error *error) {
    RankRun *self = context;
    int task = self->task_of[action];
    if (self->run->plan->is_checkpointed)
        TRY(suspension_observe(self, action, enters, error));
    // Any other action that enters is only going to run again.
    if (task == NO_TASK || (enters && !is_crossed_on_host(self->run, task)))
        return STATUS_OK;
    return server_send(self, self->waiters[task],
                       (ServerRequest){REQUEST_DONE, task, enters, self->compute->failures.level},
                       error);
}

static void index_actions(RankRun *self, const ActionGraph *graph) {
    Server *server = &self->server;
    int tasks = self->run->plan->tasks.count;
    // The leader's run ends only when it has the others' outcomes.
    RANKS_EACH(rank, rank_run_leads(self) ? rank_run_followers(self) : 0)
        server->action_of[tasks + rank] =
            schedule_add(self->schedule, (Action){QUEUE_PROXY, tasks + rank, 1, .context = self,
                                                  .is_due = has_notice});
    int actions = schedule_action_count(self->schedule);
    self->task_of = ARENA_NEW(self->run->arena, int, actions);
    for (int action = 0; action < actions; action++)
        self->task_of[action] = NO_TASK;
    for (int id = 0; id < tasks; id++) {
        int action = server->action_of[id] = graph->action_of[id];
        if (action != NO_ACTION && self->waiters[id] && run_owns_task(self->run, id))
            self->task_of[action] = id;
    }
    LIST_EACH(exchange, self->exchanges.list)
        exchange->action = exchange->task != NO_TASK ? graph->action_of[exchange->task]
                           : exchange->is_collective ? graph->connection
                                                     : NO_ACTION;
}

// The other ranks count on this one's threads, so without them only MPI can end the job.
static void begin_run(RankHook *rank_hook, const ActionGraph *graph, const CheckpointHook *hook) {
    RankRun *self = (RankRun *)rank_hook;
    self->schedule = graph->schedule;
    index_actions(self, graph);
    if (self->run->plan->is_checkpointed)
        suspension_prepare(self, graph);
    schedule_observe(self->schedule, observe, self);
    Error error;
    if (rounds_start(self, &error) != STATUS_OK || server_start(self, &error) != STATUS_OK ||
        (hook && suspension_start(self, hook, &error) != STATUS_OK))
        ranks_abort(self->ranks, &error);
}

// The schedule's own error says only that it was stopped, if the cause lay outside it.
static Status explain(RankRun *self, Status status, Error *error) {
    RunFailure cause = server_failure(&self->server);
    if (cause.status == STATUS_OK)
        return status;
    Outcome *outcome = self->run->outcome;
    outcome->fatal_check = cause.fatal_check;
    if (cause.fatal_check != NO_CHECK)
        outcome->checks[cause.fatal_check] = cause.values;
    *error = cause.error;
    return cause.status;
}

// No member may go on before the others have read all that they want of its memory.
static Status conclude(RankRun *self, Error *error) {
    const RunState *run = self->run;
    RANKS_EACH(rank, rank_run_followers(self))
        self->reports[rank] =
            outcome_merge(self, self->server.notices[run->plan->tasks.count + rank].first);
    failures_conclude(&self->compute->failures);
    return ranks_send_to_each(self->ranks, rank_run_followers(self),
                              rank_run_envelope(self, TAG_NEXT_RUN), &run->outcome->failed_level,
                              sizeof(int), error);
}

// After a failure the followers are stopped at once: a round that has begun must end, and an
// endless loop on its GPU could keep it waiting.
static Status end_as_leader(RankRun *self, Status status, Error *error) {
    suspension_stop(self);
    status = explain(self, status, error);
    status = status == STATUS_OK ? conclude(self, error) : status;
    RunFailure stop = {
        {REQUEST_FAILED}, STATUS_MACHINE, NO_CHECK, .error = {"the run was stopped"}};
    RANKS_EACH(rank, status == STATUS_OK ? 0 : rank_run_followers(self))
        ranks_send_or_abort(self->ranks, rank, self->server.envelope, &stop, sizeof stop);
    return status;
}

static Status report_to_leader(const RankRun *self, Status status, Error *error) {
    if (status == STATUS_OK)
        return outcome_send(self, error);
    const Outcome *outcome = self->run->outcome;
    RunFailure failure = {{REQUEST_FAILED}, status, outcome->fatal_check, .error = *error};
    if (failure.fatal_check != NO_CHECK)
        failure.values = outcome->checks[failure.fatal_check];
    return ranks_send(self->ranks, RANK_LEADER, self->server.envelope, &failure, sizeof failure,
                      error);
}

// The leader decides whether a failure ends the job at once, since another partition of a sweep may
// yet fail at an earlier point. So a follower that has failed returns only when the leader ends it.
static Status end_as_follower(RankRun *self, Status status, Error *error) {
    status = report_to_leader(self, status, error);
    if (status == STATUS_OK)
        status = ranks_receive_into(self->ranks, rank_run_envelope(self, TAG_NEXT_RUN),
                                    &self->run->outcome->failed_level, sizeof(int), error);
    // The thread of the rounds ends only with the leader's run, so that must know by now.
    if (status != STATUS_OK)
        ranks_fail(self->ranks, status, error);
    return status;
}

static Status end_run(RankHook *rank_hook, Status status, Error *error) {
    RankRun *self = (RankRun *)rank_hook;
    if (status == STATUS_OK)
        exchanges_add_times(self);
    status = rank_run_leads(self) ? end_as_leader(self, status, error)
                                  : end_as_follower(self, status, error);
    server_stop(self);
    rounds_stop(self);
    self->server.envelope.serial++;
    return status;
}

static void join_reports(const RankHook *rank_hook, SessionReport *total) {
    for (int rank = 0; rank < RANKS_MAX; rank++)
        execution_join_reports(total, &((const RankRun *)rank_hook)->reports[rank]);
}

RankHook *rank_run_new(Arena *arena, const Target *target, const Reservation *reservation) {
    uint64_t members = rank_bit(RANK_LEADER);
    for (int device = 0; target->ranks && device < reservation->device_count; device++)
        members |= reservation->is_used[device] ? rank_bit(target->rank_of[device]) : 0;
    if (members == rank_bit(RANK_LEADER))
        return NULL;
    RankHook hooks = {*reservation,
                      target->ranks->own,
                      .assign = assign,
                      .action_for = action_for,
                      .connection = exchanges_connection,
                      .begin_run = begin_run,
                      .read = remote_read,
                      .write = remote_write,
                      .end_run = end_run,
                      .join_reports = join_reports};
    RankRun *self =
        ARENA_MAKE(arena, RankRun, hooks, target, reservation, target->ranks, members,
                   .server = {{TAG_REQUEST, target->channel}, .lock = PTHREAD_MUTEX_INITIALIZER});
    for (int device = 0; device < reservation->device_count; device++)
        self->base.local.is_used[device] &= target->rank_of[device] == self->base.rank;
    return &self->base;
}
