// Brings all ranks to rest, so that the leader can save a checkpoint of the whole run.
//
// A rank that is held begins no further unit of its own, and no iteration of an outermost body that
// it begins. Its proxies and its tasks within other ranks' bodies go on. Once its own units have
// ended, it reports which are done. When all have reported, nothing computes anywhere, and all that
// is done has its predecessors done. A transfer may still be under way, but its action is not done,
// and nothing else uses the memory that it fills.
#include "exec/ranks/rank_run_state.h"

#include "base/system.h"
#include "exec/action_graph.h"

#include <stdlib.h>
#include <string.h>

// How often the leader asks whether a checkpoint is due.
#define POLL_SECONDS 0.01

// The payload of a report.
typedef struct RankState {
    CheckValues *checks;
    bool *is_done;   // by task
    bool *has_begun; // by body
} RankState;

static RankState state_in(const Plan *plan, Message *message) {
    RankState state = {payload_of(message)};
    state.is_done = (bool *)(state.checks + plan->checks.count);
    state.has_begun = state.is_done + plan->tasks.count;
    return state;
}

// With the lock held.
static Status report_if_at_rest(RankRun *self, Error *error) {
    Suspension *suspension = &self->suspension;
    if (!suspension->is_held || suspension->running > 0 || suspension->has_reported)
        return STATUS_OK;
    const Plan *plan = self->run->plan;
    size_t check_bytes = (size_t)plan->checks.count * sizeof(CheckValues);
    Message *message =
        server_message(self, (ServerRequest){REQUEST_HELD},
                       (int64_t)check_bytes + plan->tasks.count + plan->bodies.count);
    if (!message)
        return error_out_of_memory(error);
    RankState state = state_in(plan, message);
    // The leader's outcome has its own already, and may be taking in the others'.
    if (!rank_run_leads(self))
        memcpy(state.checks, self->run->outcome->checks, check_bytes);
    for (int id = 0; id < plan->tasks.count; id++) {
        int action = self->server.action_of[id];
        state.is_done[id] = action == NO_ACTION || suspension->is_done[action];
    }
    for (int body = 0; body < plan->bodies.count; body++)
        state.has_begun[body] = self->compute->slices[body].has_begun;
    suspension->has_reported = true;
    ranks_post(self->ranks, RANK_LEADER, message);
    return STATUS_OK;
}

static bool admits(void *context, int action) {
    Suspension *suspension = context;
    if (suspension->last_of[action] == NO_ACTION)
        return true;
    SCOPED_LOCK(&suspension->lock);
    suspension->running += !suspension->is_held;
    return !suspension->is_held;
}

Status suspension_observe(RankRun *self, int action, bool enters, Error *error) {
    Suspension *suspension = &self->suspension;
    int last = suspension->last_of[action];
    if (last == NO_ACTION || (last != action && enters))
        return STATUS_OK;
    SCOPED_LOCK(&suspension->lock);
    suspension->running--;
    suspension->is_done[last] = !enters;
    return report_if_at_rest(self, error);
}

void suspension_prepare(RankRun *self, const ActionGraph *graph) {
    const RunState *run = self->run;
    const Plan *plan = run->plan;
    int actions = schedule_action_count(self->schedule);
    Suspension *suspension = &self->suspension;
    *suspension = (Suspension){.last_of = ARENA_NEW(run->arena, int, actions),
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .is_done = ARENA_NEW(run->arena, bool, actions),
                               .ended = PTHREAD_COND_INITIALIZER,
                               .all_done = ARENA_NEW(run->arena, bool, plan->tasks.count),
                               .all_begun = ARENA_NEW(run->arena, bool, plan->bodies.count)};
    for (int action = 0; action < actions; action++)
        suspension->last_of[action] = NO_ACTION;
    for (int id = 0, last = 0; id < plan->tasks.count; id = last + 1) {
        const PlanBody *body = plan->tasks.items[id].body;
        last = body ? body->end : id;
        int end = graph->action_of[last];
        if (end != NO_ACTION && run_owns_task(run, id))
            suspension->last_of[graph->action_of[id]] = suspension->last_of[end] = end;
    }
    schedule_gate(self->schedule, (Gate){admits, suspension});
}

// A rank that was held just before a collective action would keep the others waiting in it.
Status suspension_announce(RankRun *self, Error *error) {
    Suspension *suspension = &self->suspension;
    if (!suspension->is_wanted || suspension->was_announced ||
        self->exchanges.sequencer.in_collective)
        return STATUS_OK;
    suspension->was_announced = true;
    return server_send(self, self->members, (ServerRequest){REQUEST_HOLD}, error);
}

static Status set_held(RankRun *self, bool is_held, Error *error) {
    Suspension *suspension = &self->suspension;
    SCOPED_LOCK(&suspension->lock);
    suspension->is_held = is_held;
    suspension->has_reported = false;
    return report_if_at_rest(self, error);
}

// The server takes it, so that what a rank has sent of its writes comes first.
static Status take_report(RankRun *self, Message *message, Error *error) {
    const Plan *plan = self->run->plan;
    RankState state = state_in(plan, message);
    if (message->rank != RANK_LEADER)
        outcome_merge_checks(self, message->rank, state.checks);
    for (int id = 0; id < plan->tasks.count; id++)
        self->suspension.all_done[id] |= state.is_done[id];
    for (int body = 0; body < plan->bodies.count; body++)
        self->suspension.all_begun[body] |= state.has_begun[body];
    return ranks_send(self->ranks, RANK_LEADER, rank_run_envelope(self, TAG_HELD), NULL, 0, error);
}

Status suspension_answer(RankRun *self, Message *message, Error *error) {
    Suspension *suspension = &self->suspension;
    switch (request_of(message)->kind) {
    case REQUEST_SUSPEND:
        suspension->is_wanted = true;
        return suspension_announce(self, error);
    case REQUEST_HOLD:
        return set_held(self, true, error);
    case REQUEST_HELD:
        return take_report(self, message, error);
    case REQUEST_GO_ON:
        suspension->is_wanted = suspension->was_announced = false;
        TRY(server_send(self, self->members, (ServerRequest){REQUEST_RELEASE}, error));
        return sequencer_grant(self, error);
    default:
        TRY(set_held(self, false, error));
        schedule_reopen(self->schedule);
        return STATUS_OK;
    }
}

static Status save(RankRun *self, Error *error) {
    Suspension *suspension = &self->suspension;
    TRY(server_send(self, rank_bit(RANK_LEADER), (ServerRequest){REQUEST_SUSPEND}, error));
    RANKS_EACH(rank, self->members) {
        Message *message = NULL;
        TRY(ranks_receive(self->ranks, rank_run_envelope(self, TAG_HELD),
                          schedule_failed(self->schedule), &message, error));
        free(message);
    }
    TRY(suspension->hook->save(
        suspension->hook->context,
        &(SuspendedRun){self->run, suspension->all_done, suspension->all_begun}, error));
    return server_send(self, rank_bit(RANK_LEADER), (ServerRequest){REQUEST_GO_ON}, error);
}

static bool wait_for_end(Suspension *suspension) {
    struct timespec until = system_deadline(CLOCK_REALTIME, POLL_SECONDS);
    SCOPED_LOCK(&suspension->lock);
    if (!suspension->has_ended)
        (void)pthread_cond_timedwait(&suspension->ended, &suspension->lock, &until);
    return suspension->has_ended;
}

static void *save_when_due(void *argument) {
    RankRun *self = argument;
    const CheckpointHook *hook = self->suspension.hook;
    Error error;
    Status status = STATUS_OK;
    do
        status = hook->is_due(hook->context) ? save(self, &error) : STATUS_OK;
    while (status == STATUS_OK && !wait_for_end(&self->suspension));
    if (status != STATUS_OK)
        server_fail(self, status, &error);
    return NULL;
}

Status suspension_start(RankRun *self, const CheckpointHook *hook, Error *error) {
    self->suspension.hook = hook;
    return system_start_thread(&self->suspension.thread, save_when_due, self, error);
}

void suspension_stop(RankRun *self) {
    Suspension *suspension = &self->suspension;
    if (!suspension->hook)
        return;
    pthread_mutex_lock(&suspension->lock);
    suspension->has_ended = true;
    pthread_cond_signal(&suspension->ended);
    pthread_mutex_unlock(&suspension->lock);
    pthread_join(suspension->thread, NULL);
}
