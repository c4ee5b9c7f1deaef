#include "exec/ranks/rank_run_state.h"

#include <math.h>
#include <string.h>

// The outcome's arrays follow it.
typedef struct OutcomeHeader {
    ServerRequest request;
    SessionReport session;
    TaskFallbacks fallbacks;
    double seconds[TASK_WRITE + 1];
} OutcomeHeader;

static size_t message_bytes(const Plan *plan) {
    return sizeof(OutcomeHeader) +
           (size_t)(plan->tasks.count + plan->segments.count) * sizeof(Interval) +
           (size_t)plan->bodies.count * sizeof(int64_t) +
           (size_t)plan->checks.count * sizeof(CheckValues);
}

// An outcome whose arrays are those in the message.
static Outcome arrays_in(const Plan *plan, Message *message) {
    Outcome arrays = {.tasks = (void *)(message->bytes + sizeof(OutcomeHeader))};
    arrays.segments = arrays.tasks + plan->tasks.count;
    arrays.iterations = (void *)(arrays.segments + plan->segments.count);
    arrays.checks = (void *)(arrays.iterations + plan->bodies.count);
    return arrays;
}

Status outcome_send(const RankRun *self, Error *error) {
    const Outcome *outcome = self->run->outcome;
    const Plan *plan = self->run->plan;
    Message *message = message_new(self->server.envelope, (int64_t)message_bytes(plan));
    if (!message)
        return error_out_of_memory(error);
    OutcomeHeader header = {
        {REQUEST_OUTCOME}, resources_report(self->run->resources), outcome->fallbacks};
    memcpy(header.seconds, outcome->seconds, sizeof header.seconds);
    memcpy(message->bytes, &header, sizeof header);
    Outcome sent = arrays_in(plan, message);
    memcpy(sent.tasks, outcome->tasks, (size_t)plan->tasks.count * sizeof *sent.tasks);
    memcpy(sent.segments, outcome->segments, (size_t)plan->segments.count * sizeof *sent.segments);
    memcpy(sent.iterations, outcome->iterations, (size_t)plan->bodies.count * sizeof(int64_t));
    memcpy(sent.checks, outcome->checks, (size_t)plan->checks.count * sizeof *sent.checks);
    ranks_post(self->ranks, RANK_LEADER, message);
    return STATUS_OK;
}

// Another host's clock is aligned as if the message had taken no time.
static Interval on_own_clock(const Ranks *ranks, const Message *message, Interval interval) {
    if (interval.start != 0 && !ranks_share_host(ranks, message->rank, ranks->own))
        interval.start += message->arrived - message->sent;
    return interval;
}

void outcome_merge_checks(const RankRun *self, int rank, const CheckValues *checks) {
    LIST_EACH(segment, self->run->plan->segments)
        if (self->base.task_owner[segment->first] == rank)
            LIST_EACH(check, segment->checks)
                self->run->outcome->checks[*check] = checks[*check];
}

SessionReport outcome_merge(const RankRun *self, Message *message) {
    const Plan *plan = self->run->plan;
    Outcome *outcome = self->run->outcome;
    const OutcomeHeader *header = (const void *)message->bytes;
    Outcome received = arrays_in(plan, message);
    const int *owner = self->base.task_owner;
    for (int kind = 0; kind <= TASK_WRITE; kind++)
        outcome->seconds[kind] = fmax(outcome->seconds[kind], header->seconds[kind]);
    for (int id = 0; id < plan->tasks.count; id++)
        if (owner[id] == message->rank)
            outcome->tasks[id] = on_own_clock(self->ranks, message, received.tasks[id]);
    for (int index = 0; index < plan->segments.count; index++)
        if (owner[plan->segments.items[index].first] == message->rank)
            outcome->segments[index] = on_own_clock(self->ranks, message, received.segments[index]);
    outcome_merge_checks(self, message->rank, received.checks);
    LIST_EACH(body, plan->bodies)
        if (owner[body->begin] == message->rank)
            outcome->iterations[body->index] = received.iterations[body->index];
    task_fallbacks_add(&outcome->fallbacks, header->fallbacks);
    return header->session;
}
