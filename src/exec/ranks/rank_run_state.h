// What the files of a run on several ranks share.
#pragma once

#include "exec/compute.h"
#include "exec/ranks/exchanges.h"
#include "exec/ranks/rank_run.h"

typedef enum RequestKind {
    REQUEST_DONE, // a notice
    REQUEST_READ,
    REQUEST_WRITE,
    REQUEST_FAILED,
    REQUEST_STOP,
    // Only the leader gets these.
    REQUEST_OUTCOME,
    REQUEST_READY, // for an exchange
    REQUEST_IDLE,  // after a round
    REQUEST_REMAINDER,
    REQUEST_FLUSHED,
    REQUEST_RESTORE_LOOP,
    REQUEST_SUSPEND,
    REQUEST_HELD,
    REQUEST_GO_ON,
    // And only it sends these.
    REQUEST_HOLD,
    REQUEST_RELEASE,
} RequestKind;

// What begins each message to a server.
typedef struct ServerRequest {
    RequestKind kind;
    int subject;            // a task, an exchange or a body
    bool enters;            // what a boundary has decided
    int failed_level;       // as far as the rank of a notice knows
    Place place;            // of the bytes to read or write
    int64_t length, serial; // the latter for the reply's envelope
    int64_t not_finite;     // of what a remainder is left of
} ServerRequest;

static inline ServerRequest *request_of(Message *message) {
    return (ServerRequest *)(void *)message->bytes;
}

// What follows the request.
static inline void *payload_of(Message *message) {
    return request_of(message) + 1;
}

typedef struct RunFailure {
    ServerRequest request;
    Status status;
    int fatal_check;
    CheckValues values; // of that
    Error error;
} RunFailure;

// A thread that, during a run, answers the other ranks. It puts each notice in a slot, where an
// action waits for it. A slot is a task, or past those a rank, for its outcome.
typedef struct Server {
    Envelope envelope;     // of its requests, which is another in each run
    int *action_of;        // by slot
    pthread_mutex_t lock;  // for the next two
    MessageQueue *notices; // by slot
    RunFailure failure;    // with which it stopped the run, if it did
    atomic_int_least64_t reply_serial;
    pthread_t thread;
    bool is_stopping;
} Server;

// See suspension.c.
typedef struct Suspension {
    const CheckpointHook *hook; // on the leader
    int *last_of; // by action: the one that ends its unit, if that is this rank's; else NO_ACTION
    pthread_mutex_t lock; // for the next five
    bool *is_done;        // by such last action
    int running;          // units
    bool is_held, has_reported;
    bool has_ended; // the leader's schedule
    // On the leader.
    bool is_wanted, was_announced; // its server's
    pthread_t thread;
    pthread_cond_t ended;
    bool *all_done, *all_begun; // as in SuspendedRun
} Suspension;

struct RankRun {
    RankHook base;
    const Target *target;
    const Reservation *reservation; // with the used devices of all ranks
    Ranks *ranks;
    uint64_t members; // a bit for each rank: the leader, and those with used devices
    Compute *compute;
    RunState *run;
    bool has_joined;                  // the backend's network
    SessionReport reports[RANKS_MAX]; // what the exchanges have done, and on the leader all else of
                                      // the others
    // Of the current run.
    Schedule *schedule;
    Server server;
    Exchanges exchanges;
    Suspension suspension;
    Sink sink;         // on a follower
    uint64_t *waiters; // by the first task of an action: the other ranks that wait for it
    int *task_of;      // by action: that task, if it is this rank's and has waiters, or NO_TASK
};

static inline RankRun *rank_run_of(const RunState *run) {
    return (RankRun *)run->resources->rank_hook;
}

static inline bool rank_run_leads(const RankRun *self) {
    return self->base.rank == RANK_LEADER;
}

static inline uint64_t rank_run_followers(const RankRun *self) {
    return self->members & ~rank_bit(RANK_LEADER);
}

// For the current run's messages of another kind than requests.
static inline Envelope rank_run_envelope(const RankRun *self, MessageTag tag) {
    return (Envelope){tag, self->server.envelope.channel, self->server.envelope.serial};
}

// server.c

Status server_start(RankRun *self, Error *error);
void server_stop(RankRun *self); // also frees the notices that are left

// Fails the run from outside its schedule, and lets the leader know.
void server_fail(RankRun *self, Status status, const Error *error);
RunFailure server_failure(Server *server); // its status is STATUS_OK if nothing has stopped the run

bool server_has_notice(Server *server, int slot);
Message *server_take_notice(Server *server, int slot); // the caller frees it

// To the servers of a set of ranks.
Status server_send(const RankRun *self, uint64_t to, ServerRequest request, Error *error);
// A request with room for a payload, or NULL if there is no memory.
Message *server_message(const RankRun *self, ServerRequest request, int64_t bytes);
Envelope server_reply_envelope(const RankRun *self, int64_t serial);
// Waits until the request with that serial has been answered. The caller frees the reply.
Status server_await(const RankRun *self, int64_t serial, Message **reply, Error *error);
Status server_acknowledge(const RankRun *self, Message *request, Error *error);

// remote_memory.c: RankHook's `read` and `write`, and the server's answers to them.

Status remote_read(RankHook *rank_hook, int rank, Place from, int64_t length, ByteHandler drain,
                   void *context, Error *error);
Status remote_write(RankHook *rank_hook, int rank, Place to, int64_t length, ByteHandler fill,
                    void *context, Error *error);
Status remote_answer_read(RankRun *self, Message *message, Error *error);
Status remote_answer_write(RankRun *self, Message *message, Error *error);

// outcomes.c

// A follower sends its outcome, and the leader takes from that what the follower did.
Status outcome_send(const RankRun *self, Error *error);
SessionReport outcome_merge(const RankRun *self, Message *message);
void outcome_merge_checks(const RankRun *self, int rank, const CheckValues *checks);

// writes.c

// The rank that does a write, once the buffers have their owners.
int writes_owner(const RankRun *self, const Task *write);
// On a follower: the sink for those that it does, and the `finish` of their actions.
Sink writes_sink(RankRun *self);
Status writes_flush(void *run, int task, Error *error);
Status writes_answer_remainder(RankRun *self, Message *message, Error *error);
void writes_answer_flushed(RankRun *self, Message *message);

// suspension.c: these are for a checkpointed plan.

// Once the schedule has all its actions.
void suspension_prepare(RankRun *self, const ActionGraph *graph);
Status suspension_observe(RankRun *self, int action, bool enters, Error *error);
// On the leader. The second returns once any checkpoint that has been begun is saved.
Status suspension_start(RankRun *self, const CheckpointHook *hook, Error *error);
void suspension_stop(RankRun *self);
// For the sequencer, whenever a collective action may have ended.
Status suspension_announce(RankRun *self, Error *error);
Status suspension_answer(RankRun *self, Message *message, Error *error);

// resuming.c

// Gives a follower's run a ResumeHook if the leader's has one.
Status resuming_share(RankRun *self, Error *error);
Status resuming_answer_loop(RankRun *self, Message *message, Error *error);
