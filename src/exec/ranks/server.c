#include "exec/ranks/rank_run_state.h"

#include "base/system.h"

#include <stdlib.h>

Status server_send(const RankRun *self, uint64_t to, ServerRequest request, Error *error) {
    return ranks_send_to_each(self->ranks, to, self->server.envelope, &request, sizeof request,
                              error);
}

Message *server_message(const RankRun *self, ServerRequest request, int64_t bytes) {
    Message *message = message_new(self->server.envelope, (int64_t)sizeof request + bytes);
    if (message)
        *request_of(message) = request;
    return message;
}

Envelope server_reply_envelope(const RankRun *self, int64_t serial) {
    return (Envelope){TAG_REPLY, self->server.envelope.channel, serial};
}

Status server_await(const RankRun *self, int64_t serial, Message **reply, Error *error) {
    return ranks_receive(self->ranks, server_reply_envelope(self, serial),
                         schedule_failed(self->schedule), reply, error);
}

Status server_acknowledge(const RankRun *self, Message *request, Error *error) {
    return ranks_send(self->ranks, request->rank,
                      server_reply_envelope(self, request_of(request)->serial), NULL, 0, error);
}

static void add_notice(RankRun *self, int slot, Message *message) {
    Server *server = &self->server;
    pthread_mutex_lock(&server->lock);
    messages_push(&server->notices[slot], message);
    pthread_mutex_unlock(&server->lock);
    schedule_recheck(self->schedule, server->action_of[slot]);
}

bool server_has_notice(Server *server, int slot) {
    SCOPED_LOCK(&server->lock);
    return server->notices[slot].first != NULL;
}

Message *server_take_notice(Server *server, int slot) {
    SCOPED_LOCK(&server->lock);
    return messages_pop(&server->notices[slot]);
}

// The failure is in place before the schedule's end can be seen.
static void stop_run(RankRun *self, const RunFailure *failure) {
    Server *server = &self->server;
    pthread_mutex_lock(&server->lock);
    if (server->failure.status == STATUS_OK && !*schedule_failed(self->schedule))
        server->failure = *failure;
    pthread_mutex_unlock(&server->lock);
    schedule_interrupt(self->schedule);
}

RunFailure server_failure(Server *server) {
    SCOPED_LOCK(&server->lock);
    return server->failure;
}

static Status answer(RankRun *self, Message *message, Error *error) {
    const ServerRequest *request = request_of(message);
    switch (request->kind) {
    case REQUEST_READ:
        return remote_answer_read(self, message, error);
    case REQUEST_WRITE:
        return remote_answer_write(self, message, error);
    case REQUEST_FAILED:
        error_add_context(&((RunFailure *)request)->error, "%s",
                          ranks_name(self->ranks, message->rank).chars);
        stop_run(self, (const RunFailure *)request);
        return STATUS_OK;
    case REQUEST_STOP:
        self->server.is_stopping = true;
        return STATUS_OK;
    case REQUEST_READY:
        return sequencer_note_ready(self, request->subject, error);
    case REQUEST_IDLE:
        return sequencer_note_idle(self, message->rank, error);
    case REQUEST_REMAINDER:
        return writes_answer_remainder(self, message, error);
    case REQUEST_FLUSHED:
        writes_answer_flushed(self, message);
        return STATUS_OK;
    case REQUEST_RESTORE_LOOP:
        return resuming_answer_loop(self, message, error);
    default:
        return suspension_answer(self, message, error);
    }
}

// Takes the message over.
static void accept_message(RankRun *self, Message *message) {
    ServerRequest request = *request_of(message);
    if (request.kind == REQUEST_DONE || request.kind == REQUEST_OUTCOME) {
        int rank_slot = self->run->plan->tasks.count + message->rank;
        add_notice(self, request.kind == REQUEST_DONE ? request.subject : rank_slot, message);
        return;
    }
    Error error;
    Status status = answer(self, message, &error);
    free(message);
    if (status != STATUS_OK)
        server_fail(self, status, &error);
}

void server_fail(RankRun *self, Status status, const Error *error) {
    stop_run(self, &(RunFailure){.status = status, NO_CHECK, .error = *error});
    if (!rank_run_leads(self))
        ranks_fail(self->ranks, status, error);
}

// The last reports of a round may follow the outcomes, and none must be left in the inbox.
static bool has_ended(const RankRun *self) {
    return self->server.is_stopping && !self->exchanges.sequencer.busy;
}

static void *serve(void *argument) {
    RankRun *self = argument;
    RunFailure failure = {.fatal_check = NO_CHECK};
    while (failure.status == STATUS_OK && !has_ended(self)) {
        Message *message = NULL;
        const atomic_bool *stop = self->server.is_stopping ? schedule_failed(self->schedule) : NULL;
        failure.status =
            ranks_receive(self->ranks, self->server.envelope, stop, &message, &failure.error);
        if (failure.status == STATUS_OK)
            accept_message(self, message);
        else
            stop_run(self, &failure);
    }
    return NULL;
}

Status server_start(RankRun *self, Error *error) {
    self->server.is_stopping = false;
    return system_start_thread(&self->server.thread, serve, self, error);
}

void server_stop(RankRun *self) {
    Server *server = &self->server;
    Error error;
    Status status =
        server_send(self, rank_bit(self->base.rank), (ServerRequest){REQUEST_STOP}, &error);
    if (status != STATUS_OK)
        ranks_fail(self->ranks, status, &error);
    pthread_join(server->thread, NULL);
    for (int slot = 0; slot < self->run->plan->tasks.count + RANKS_MAX; slot++)
        messages_free(&server->notices[slot]);
}
