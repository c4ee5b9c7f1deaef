#include "exec/ranks/distributed.h"

#include "exec/action_graph.h"
#include "exec/execution.h"

#include <stdlib.h>
#include <string.h>

enum { NO_RANK = -1 };

// The leader is told of each task that is predicted to take longer, to show the progress.
#define NOTABLE_SECONDS 0.01

typedef struct DistributedRun {
    Distribution base;
    const int *rank_of; // by device
    uint64_t members;   // a bit for each rank: the leader, and those with used devices
    Compute *compute;
    Server server;
    SessionReport reports[RANKS_MAX]; // the leader has the others'
    // Of the current run.
    uint64_t *waiters; // by the first task of an action: the other ranks that wait for it
    int *task_of;      // by action: that task, if it is this rank's and has waiters, or NO_TASK
} DistributedRun;

static uint64_t bit(int rank) {
    return UINT64_C(1) << rank;
}

static bool is_follower_member(const DistributedRun *self, int rank) {
    return rank != RANK_LEADER && (self->members & bit(rank));
}

// What is spilled stays with the rank that first spills it.
static void find_owners(DistributedRun *self, const Plan *plan) {
    int *owner = self->base.buffer_owner;
    for (int buffer = 0; buffer < plan->buffers.count; buffer++) {
        int device = plan->buffers.items[buffer].device;
        owner[buffer] = device >= 0 ? self->rank_of[device] : NO_RANK;
    }
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        int rank = task->kind == TASK_WRITE ? RANK_LEADER : self->rank_of[task->device];
        if (task->kind == TASK_TRANSFER) {
            int *receiver = &owner[task->results[0].view.buffer];
            rank = *receiver = *receiver == NO_RANK ? rank : *receiver;
        }
        self->base.task_owner[id] = rank;
    }
}

// All members wait for every boundary on the host, so that their schedules repeat and skip alike.
static void find_waiters(DistributedRun *self, Arena *arena, const Plan *plan) {
    int *first = ARENA_NEW(arena, int, plan->tasks.count); // by task: of its action
    for (int id = 0; id < plan->tasks.count; id++)
        first[id] = id;
    LIST_EACH(segment, plan->segments)
        for (int id = segment->first; id < segment->first + segment->count; id++)
            first[id] = segment->first;
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        if (task_is_host_boundary(task))
            self->waiters[first[id]] |= self->members;
        else if (predicted_seconds(plan, id, 1) > NOTABLE_SECONDS && !body_is_on_host(task->body))
            self->waiters[first[id]] |= bit(RANK_LEADER);
        LIST_EACH(earlier, task->after)
            self->waiters[first[*earlier]] |= bit(self->base.task_owner[id]);
    }
    for (int id = 0; id < plan->tasks.count; id++)
        self->waiters[id] &= ~bit(self->base.task_owner[id]);
}

static void assign(Distribution *distribution, Compute *compute) {
    DistributedRun *self = (DistributedRun *)distribution;
    const RunState *run = self->server.run = compute->run;
    size_t tasks = (size_t)run->plan->tasks.count;
    self->compute = compute;
    distribution->buffer_owner = ARENA_NEW(run->arena, int, run->plan->buffers.count);
    distribution->task_owner = ARENA_NEW(run->arena, int, tasks);
    self->waiters = ARENA_NEW(run->arena, uint64_t, tasks);
    self->server.notices = ARENA_NEW(run->arena, MessageQueue, tasks + RANKS_MAX);
    self->server.action_of = ARENA_NEW(run->arena, int, tasks + RANKS_MAX);
    find_owners(self, run->plan);
    find_waiters(self, run->arena, run->plan);
}

static bool has_notice(void *context, int slot) {
    return server_has_notice(&((DistributedRun *)context)->server, slot);
}

static Status take_notice(void *context, const ActionPiece *piece, Error *error) {
    (void)error;
    DistributedRun *self = context;
    const Task *task = &self->server.run->plan->tasks.items[piece->subject];
    Message *message = server_take_notice(&self->server, piece->subject);
    const ServerRequest *notice = (const void *)message->bytes;
    failures_note_level(&self->compute->failures, notice->failed_level);
    if (task_is_host_boundary(task))
        compute_cross_boundary(self->compute, piece, task, notice->enters);
    free(message);
    return STATUS_OK;
}

// Where nothing on this rank follows it directly, a proxy only passes the order on.
static Action proxy(Distribution *distribution, int task) {
    DistributedRun *self = (DistributedRun *)distribution;
    if (self->waiters[task] & bit(distribution->rank))
        return (Action){QUEUE_PROXY, task, 1, take_notice, .context = self, .is_due = has_notice};
    return (Action){QUEUE_PROXY, task, 1};
}

static Status notify_waiters(void *context, int action, bool enters, Error *error) {
    const DistributedRun *self = context;
    ServerRequest notice = {REQUEST_DONE, self->task_of[action], enters,
                            self->compute->failures.level};
    for (int rank = 0; notice.task != NO_TASK && rank < RANKS_MAX; rank++)
        if (self->waiters[notice.task] & bit(rank))
            TRY(ranks_send(self->server.ranks, rank, self->server.envelope, &notice, sizeof notice,
                           error));
    return STATUS_OK;
}

static Status begin_run(Distribution *distribution, const ActionGraph *graph, Error *error) {
    DistributedRun *self = (DistributedRun *)distribution;
    Server *server = &self->server;
    int tasks = server->run->plan->tasks.count;
    Schedule *schedule = server->schedule = graph->schedule;
    // The leader's run ends only when it has the others' outcomes.
    for (int rank = 0; distribution->rank == RANK_LEADER && rank < RANKS_MAX; rank++)
        if (is_follower_member(self, rank))
            server->action_of[tasks + rank] =
                schedule_add(schedule, (Action){QUEUE_PROXY, tasks + rank, 1, .context = self,
                                                .is_due = has_notice});
    int actions = schedule_action_count(schedule);
    self->task_of = ARENA_NEW(server->run->arena, int, actions);
    for (int action = 0; action < actions; action++)
        self->task_of[action] = NO_TASK;
    for (int id = 0; id < tasks; id++) {
        int action = server->action_of[id] = graph->action_of[id];
        if (action != NO_ACTION && self->waiters[id] && run_owns_task(server->run, id))
            self->task_of[action] = id;
    }
    schedule_observe(schedule, notify_waiters, self);
    return server_start(server, error);
}

static Status read_remote(Distribution *distribution, int rank, Place from, int64_t length,
                          ByteHandler drain, void *context, Error *error) {
    return server_read(&((DistributedRun *)distribution)->server, rank, from, length, drain,
                       context, error);
}

static Envelope next_run(const Server *server) {
    return (Envelope){TAG_NEXT_RUN, server->envelope.channel, server->envelope.serial};
}

// No member may go on before the others have read all that they want of its memory.
static Status end_as_leader(DistributedRun *self, Error *error) {
    Server *server = &self->server;
    const RunState *run = server->run;
    for (int rank = 0; rank < RANKS_MAX; rank++)
        if (is_follower_member(self, rank))
            self->reports[rank] =
                outcome_merge(server, server->notices[run->plan->tasks.count + rank].first);
    failures_conclude(&self->compute->failures);
    for (int rank = 0; rank < RANKS_MAX; rank++)
        if (is_follower_member(self, rank))
            TRY(ranks_send(server->ranks, rank, next_run(server), &run->outcome->failed_level,
                           sizeof(int), error));
    return STATUS_OK;
}

// The leader decides whether a failure ends the job at once, since another partition of a sweep may
// yet fail at an earlier point. So a follower that has failed returns only when the leader ends it.
static Status end_as_follower(Server *server, Status status, Error *error) {
    Outcome *outcome = server->run->outcome;
    if (status == STATUS_OK) {
        TRY(outcome_send(server, error));
    } else {
        RunFailure failure = {{REQUEST_FAILED}, status, outcome->fatal_check, .error = *error};
        if (failure.fatal_check != NO_CHECK)
            failure.values = outcome->checks[failure.fatal_check];
        TRY(ranks_send(server->ranks, RANK_LEADER, server->envelope, &failure, sizeof failure,
                       error));
    }
    Message *message = NULL;
    status = ranks_receive(server->ranks, next_run(server), NULL, &message, error);
    if (status == STATUS_OK)
        memcpy(&outcome->failed_level, message->bytes, sizeof(int));
    free(message);
    return status;
}

static Status end_run(Distribution *distribution, Status status, Error *error) {
    DistributedRun *self = (DistributedRun *)distribution;
    if (distribution->rank != RANK_LEADER)
        status = end_as_follower(&self->server, status, error);
    else if (status == STATUS_OK)
        status = end_as_leader(self, error);
    server_stop(&self->server);
    const RunFailure *cause = &self->server.failure;
    if (status == STATUS_OK || cause->status == STATUS_OK)
        return status;
    Outcome *outcome = self->server.run->outcome;
    outcome->fatal_check = cause->fatal_check;
    if (cause->fatal_check != NO_CHECK)
        outcome->checks[cause->fatal_check] = cause->values;
    *error = cause->error;
    return cause->status;
}

static void join_reports(const Distribution *distribution, SessionReport *total) {
    for (int rank = 0; rank < RANKS_MAX; rank++)
        execution_join_reports(total, &((const DistributedRun *)distribution)->reports[rank]);
}

Distribution *distributed_new(Arena *arena, const Target *target, const Reservation *reservation) {
    uint64_t members = bit(RANK_LEADER);
    for (int device = 0; target->ranks && device < reservation->device_count; device++)
        members |= reservation->is_used[device] ? bit(target->rank_of[device]) : 0;
    if (members == bit(RANK_LEADER))
        return NULL;
    Distribution hooks = {*reservation,       target->ranks->own,          .assign = assign,
                          .proxy = proxy,     .begin_run = begin_run,      .read = read_remote,
                          .end_run = end_run, .join_reports = join_reports};
    Server server = {
        target->ranks, {TAG_REQUEST, target->channel}, .lock = PTHREAD_MUTEX_INITIALIZER};
    DistributedRun *self =
        ARENA_MAKE(arena, DistributedRun, hooks, target->rank_of, members, .server = server);
    for (int device = 0; device < reservation->device_count; device++)
        self->base.local.is_used[device] &= target->rank_of[device] == self->base.rank;
    return &self->base;
}
