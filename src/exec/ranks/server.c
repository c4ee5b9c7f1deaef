#include "exec/ranks/distributed.h"

#include "base/system.h"

#include <stdlib.h>

// Bytes are asked for in parts, a few ahead, so that the copy from one device, the message and the
// copy to the other overlap in bounded memory.
#define PART_BYTES MIB
enum { PARTS_AHEAD = 3 };

static Envelope reply_envelope(const Server *server, int64_t serial) {
    return (Envelope){TAG_DATA, server->envelope.channel, serial};
}

Status server_read(Server *server, int rank, Place from, int64_t length, ByteHandler drain,
                   void *context, Error *error) {
    int64_t parts = divide_up(length, PART_BYTES);
    int64_t first = atomic_fetch_add(&server->read_serial, parts);
    for (int64_t part = 0, asked = 0; part < parts; part++) {
        for (; asked < smaller(parts, part + PARTS_AHEAD); asked++) {
            int64_t start = asked * PART_BYTES;
            ServerRequest request = {REQUEST_READ, .place = {from.device, from.offset + start},
                                     .length = smaller(PART_BYTES, length - start),
                                     .serial = first + asked};
            TRY(ranks_send(server->ranks, rank, server->envelope, &request, sizeof request, error));
        }
        Message *reply = NULL;
        TRY(ranks_receive(server->ranks, reply_envelope(server, first + part),
                          schedule_failed(server->schedule), &reply, error));
        Status status = drain(context, part * PART_BYTES, reply->bytes, reply->length, error);
        free(reply);
        TRY(status);
    }
    return STATUS_OK;
}

static Status serve_read(const Server *server, int to, const ServerRequest *request, Error *error) {
    Message *reply = message_new(reply_envelope(server, request->serial), request->length);
    if (!reply)
        return error_out_of_memory(error);
    Status status = resources_read(server->run->resources, request->place, request->length,
                                   drain_to_memory, reply->bytes, error);
    if (status == STATUS_OK)
        ranks_post(server->ranks, to, reply);
    else
        free(reply);
    return status;
}

static void add_notice(Server *server, int slot, Message *message) {
    pthread_mutex_lock(&server->lock);
    messages_push(&server->notices[slot], message);
    pthread_mutex_unlock(&server->lock);
    schedule_recheck(server->schedule, server->action_of[slot]);
}

bool server_has_notice(Server *server, int slot) {
    SCOPED_LOCK(&server->lock);
    return server->notices[slot].first != NULL;
}

Message *server_take_notice(Server *server, int slot) {
    SCOPED_LOCK(&server->lock);
    return messages_pop(&server->notices[slot]);
}

// The failure is kept, since the run's own error will only say that it was stopped.
static void stop_run(Server *server, const RunFailure *failure) {
    if (schedule_interrupt(server->schedule))
        server->failure = *failure;
}

// Takes the message over. Gives false for the last.
static bool answer(Server *server, Message *message) {
    ServerRequest request = *(const ServerRequest *)(void *)message->bytes;
    if (request.kind == REQUEST_DONE || request.kind == REQUEST_OUTCOME) {
        int rank_slot = server->run->plan->tasks.count + message->rank;
        add_notice(server, request.kind == REQUEST_DONE ? request.task : rank_slot, message);
        return true;
    }
    if (request.kind == REQUEST_READ) {
        Error error;
        Status status = serve_read(server, message->rank, &request, &error);
        if (status != STATUS_OK)
            ranks_fail(server->ranks, status, &error);
    } else if (request.kind == REQUEST_FAILED) {
        RunFailure *failure = (RunFailure *)(void *)message->bytes;
        error_add_context(&failure->error, "%s", ranks_name(server->ranks, message->rank).chars);
        stop_run(server, failure);
    }
    free(message);
    return request.kind != REQUEST_STOP;
}

static void *serve(void *argument) {
    Server *server = argument;
    RunFailure failure = {.fatal_check = NO_CHECK};
    Message *message = NULL;
    do
        failure.status =
            ranks_receive(server->ranks, server->envelope, NULL, &message, &failure.error);
    while (failure.status == STATUS_OK && answer(server, message));
    if (failure.status != STATUS_OK)
        stop_run(server, &failure);
    return NULL;
}

Status server_start(Server *server, Error *error) {
    return system_start_thread(&server->thread, serve, server, error);
}

void server_stop(Server *server) {
    Error error;
    Status status = ranks_send(server->ranks, server->ranks->own, server->envelope,
                               &(ServerRequest){REQUEST_STOP}, sizeof(ServerRequest), &error);
    if (status != STATUS_OK)
        ranks_fail(server->ranks, status, &error);
    pthread_join(server->thread, NULL);
    for (int slot = 0; slot < server->run->plan->tasks.count + RANKS_MAX; slot++)
        messages_free(&server->notices[slot]);
    server->envelope.serial++;
}
