// Runs one plan on the devices of several ranks.
//
// Every rank has the same plan and the same action graph. It does the tasks of its own devices, and
// the leader all writes; for any other task it has a proxy. Only two things pass between ranks: a
// notice that a task is done, to those with a task that follows it, and bytes that one asks for
// from another's memory. So the plan's edges order everything, as they do in one process.
//
// It cannot deadlock. A proxy waits without a worker. A worker waits only for bytes, which the
// other rank's server sends whatever its scheduler is doing, and holds no staging buffer meanwhile.
#pragma once

#include "exec/compute.h"
#include "exec/hooks.h"
#include "exec/ranks/ranks.h"
#include "exec/target.h"

// For execution_open_in. NULL if the leader has all the devices that the reservation uses.
Distribution *distributed_new(Arena *arena, const Target *target, const Reservation *reservation);

// The rest is what the files of a distributed execution share.

// What begins each message to a server.
typedef struct ServerRequest {
    enum { REQUEST_DONE, REQUEST_READ, REQUEST_OUTCOME, REQUEST_FAILED, REQUEST_STOP } kind;
    int task;               // that is done,
    bool enters;            // and what it decided, if it is a boundary
    int failed_level;       // as far as its rank knows
    Place place;            // of the bytes to read
    int64_t length, serial; // the latter for the reply's envelope
} ServerRequest;

typedef struct RunFailure {
    ServerRequest request;
    Status status;
    int fatal_check;
    CheckValues values; // of that
    Error error;
} RunFailure;

// A thread that, during a run, answers the other ranks. It serves reads, and puts each notice in a
// slot, where an action waits for it. A slot is a task, or past those a rank, for its outcome.
typedef struct Server {
    Ranks *ranks;
    Envelope envelope; // of its requests, which is another in each run
    const RunState *run;
    Schedule *schedule;
    int *action_of;        // by slot
    pthread_mutex_t lock;  // for the next
    MessageQueue *notices; // by slot
    atomic_int_least64_t read_serial;
    pthread_t thread;
    RunFailure failure; // with which it stopped the run, if it did
} Server;

// server.c

Status server_start(Server *server, Error *error);
void server_stop(Server *server); // also frees the notices that are left

bool server_has_notice(Server *server, int slot);
Message *server_take_notice(Server *server, int slot); // the caller frees it

// As resources_read, from another rank's memory.
Status server_read(Server *server, int rank, Place from, int64_t length, ByteHandler drain,
                   void *context, Error *error);

// outcomes.c

// A follower sends its outcome, and the leader takes from that what the follower did.
Status outcome_send(const Server *server, Error *error);
SessionReport outcome_merge(const Server *server, Message *message);
