#include "exec/ranks/distributed.h"

#include <math.h>
#include <string.h>

// The outcome's arrays follow it.
typedef struct OutcomeHeader {
    ServerRequest request;
    SessionReport session;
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

Status outcome_send(const Server *server, Error *error) {
    const Outcome *outcome = server->run->outcome;
    const Plan *plan = server->run->plan;
    Message *message = message_new(server->envelope, (int64_t)message_bytes(plan));
    if (!message)
        return error_out_of_memory(error);
    OutcomeHeader header = {{REQUEST_OUTCOME}, resources_report(server->run->resources)};
    memcpy(header.seconds, outcome->seconds, sizeof header.seconds);
    memcpy(message->bytes, &header, sizeof header);
    Outcome sent = arrays_in(plan, message);
    memcpy(sent.tasks, outcome->tasks, (size_t)plan->tasks.count * sizeof *sent.tasks);
    memcpy(sent.segments, outcome->segments, (size_t)plan->segments.count * sizeof *sent.segments);
    memcpy(sent.iterations, outcome->iterations, (size_t)plan->bodies.count * sizeof(int64_t));
    memcpy(sent.checks, outcome->checks, (size_t)plan->checks.count * sizeof *sent.checks);
    ranks_post(server->ranks, RANK_LEADER, message);
    return STATUS_OK;
}

// Another host's clock is aligned as if the message had taken no time.
static Interval on_own_clock(const Server *server, const Message *message, Interval interval) {
    if (interval.start != 0 && !ranks_share_host(server->ranks, message->rank, server->ranks->own))
        interval.start += message->arrived - message->sent;
    return interval;
}

SessionReport outcome_merge(const Server *server, Message *message) {
    const Plan *plan = server->run->plan;
    Outcome *outcome = server->run->outcome;
    const OutcomeHeader *header = (const void *)message->bytes;
    Outcome received = arrays_in(plan, message);
    const int *owner = server->run->resources->distribution->task_owner;
    for (int kind = 0; kind <= TASK_WRITE; kind++)
        outcome->seconds[kind] = fmax(outcome->seconds[kind], header->seconds[kind]);
    for (int id = 0; id < plan->tasks.count; id++)
        if (owner[id] == message->rank)
            outcome->tasks[id] = on_own_clock(server, message, received.tasks[id]);
    for (int index = 0; index < plan->segments.count; index++) {
        const Segment *segment = &plan->segments.items[index];
        if (owner[segment->first] != message->rank)
            continue;
        outcome->segments[index] = on_own_clock(server, message, received.segments[index]);
        LIST_EACH(check, segment->checks)
            outcome->checks[*check] = received.checks[*check];
    }
    LIST_EACH(body, plan->bodies)
        if (owner[body->begin] == message->rank)
            outcome->iterations[body->index] = received.iterations[body->index];
    return header->session;
}
