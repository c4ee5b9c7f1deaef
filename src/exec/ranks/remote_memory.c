// Reads and writes another rank's memories through the host. This serves what no exchange does:
// spilled data, checkpoints, results that the leader writes, and GPUs that cannot use NCCL.
#include "exec/ranks/rank_run_state.h"

#include <stdlib.h>

// Bytes move in parts, a few ahead, so that the copy from one device, the message and the copy to
// the other overlap in bounded memory.
#define PART_BYTES MIB
enum { PARTS_AHEAD = 3 };

typedef struct RemoteAccess {
    RequestKind kind;
    int rank;
    Place place;
    int64_t length;
    ByteHandler handle;
    void *context;
} RemoteAccess;

static Status ask(RankRun *self, const RemoteAccess *access, int64_t start, int64_t serial,
                  Error *error) {
    int64_t length = smaller(PART_BYTES, access->length - start);
    bool writes = access->kind == REQUEST_WRITE;
    ServerRequest request = {access->kind,
                             .place = {access->place.device, access->place.offset + start},
                             .length = length, .serial = serial};
    Message *message = server_message(self, request, writes ? length : 0);
    if (!message)
        return error_out_of_memory(error);
    Status status = writes
                        ? access->handle(access->context, start, payload_of(message), length, error)
                        : STATUS_OK;
    return ranks_post_or_drop(self->ranks, access->rank, message, status);
}

static Status access_in_parts(RankHook *rank_hook, RemoteAccess access, Error *error) {
    RankRun *self = (RankRun *)rank_hook;
    int64_t parts = divide_up(access.length, PART_BYTES);
    int64_t first = atomic_fetch_add(&self->server.reply_serial, parts);
    for (int64_t part = 0, asked = 0; part < parts; part++) {
        for (; asked < smaller(parts, part + PARTS_AHEAD); asked++)
            TRY(ask(self, &access, asked * PART_BYTES, first + asked, error));
        Message *reply = NULL;
        TRY(server_await(self, first + part, &reply, error));
        Status status = access.kind == REQUEST_READ
                            ? access.handle(access.context, part * PART_BYTES, reply->bytes,
                                            reply->length, error)
                            : STATUS_OK;
        free(reply);
        TRY(status);
    }
    return STATUS_OK;
}

Status remote_read(RankHook *rank_hook, int rank, Place from, int64_t length, ByteHandler drain,
                   void *context, Error *error) {
    return access_in_parts(rank_hook,
                           (RemoteAccess){REQUEST_READ, rank, from, length, drain, context}, error);
}

Status remote_write(RankHook *rank_hook, int rank, Place to, int64_t length, ByteHandler fill,
                    void *context, Error *error) {
    return access_in_parts(rank_hook,
                           (RemoteAccess){REQUEST_WRITE, rank, to, length, fill, context}, error);
}

Status remote_answer_read(RankRun *self, Message *message, Error *error) {
    const ServerRequest *request = request_of(message);
    Message *reply = message_new(server_reply_envelope(self, request->serial), request->length);
    if (!reply)
        return error_out_of_memory(error);
    return ranks_post_or_drop(self->ranks, message->rank, reply,
                              resources_read(self->run->resources, request->place, request->length,
                                             drain_to_memory, reply->bytes, error));
}

Status remote_answer_write(RankRun *self, Message *message, Error *error) {
    const ServerRequest *request = request_of(message);
    TRY(resources_write(self->run->resources, request->place, request->length, fill_from_memory,
                        payload_of(message), error));
    return server_acknowledge(self, message, error);
}
