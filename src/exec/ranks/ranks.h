// The processes that mpirun or srun started together, and the messages that they send each other.
//
// Rank 0 leads: it alone prints and commits the result, and it says when and how all end. Any
// thread may send and receive. Sending never waits, and every wait ends once a rank has failed.
#pragma once

#include "exec/mpi/calls.h"

#include <limits.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

enum { RANK_LEADER = 0, RANKS_MAX = 64 };

// A set of ranks has a bit for each.
static inline uint64_t rank_bit(int rank) {
    return UINT64_C(1) << rank;
}

#define RANKS_EACH(rank, set)                                                                      \
    for (int(rank) = 0; (rank) < RANKS_MAX; (rank)++)                                              \
        if ((set)&rank_bit(rank))

typedef enum MessageTag {
    // Used by ranks.c, collectives.c and progress_thread.c.
    TAG_GATHER,
    TAG_FAILURE,
    TAG_END,
    TAG_SIGNAL,
    TAG_STOP_SIGNAL,
    TAG_LAST,
    // Used by a run on several ranks.
    TAG_REQUEST,
    TAG_REPLY,
    TAG_ROUND,
    TAG_NETWORK_ID,
    TAG_RESUME,
    TAG_HELD,
    TAG_NEXT_RUN,
} MessageTag;

// What a receive matches. Messages from one sender with one envelope keep their order.
typedef struct Envelope {
    int32_t tag, channel;
    int64_t serial;
} Envelope;

// One allocation, for `free`.
typedef struct Message {
    struct Message *next;
    int rank;       // the sender's; until it is sent, the receiver's
    int64_t length; // of `bytes`
    Request request;
    double arrived;
    // What is sent.
    alignas(max_align_t) Envelope envelope;
    double sent; // on the sender's clock
    alignas(max_align_t) char bytes[];
} Message;

// Linked through `next`, oldest first. All zeros is none.
typedef struct MessageQueue {
    Message *first, *last;
} MessageQueue;

void messages_push(MessageQueue *messages, Message *message);
Message *messages_pop(MessageQueue *messages); // NULL if there is none
void messages_free(MessageQueue *messages);

// NULL if there is no memory. `length` is under 2 GiB.
Message *message_new(Envelope envelope, int64_t length);

typedef struct RankFailure {
    Status status;
    Error error;
} RankFailure;

typedef struct Ranks {
    int own, count;
    Label library;
    char hosts[RANKS_MAX][HOST_NAME_MAX + 1];
    const MpiCalls *mpi;

    // The rest is private to ranks.c, collectives.c and progress_thread.c.
    int64_t gathers;
    pthread_t thread;
    pthread_mutex_t lock; // for what follows
    pthread_cond_t posted;
    MessageQueue outbox, inbox;
    struct Waiter *waiters;
    RankFailure failure; // STATUS_OK while there is none
    bool has_ended;      // the leader has said so
    bool is_leaving;     // nothing more will be posted
} Ranks;

// Loads MPI and starts it.
// Leave if `*joined` is not NULL, even on failure.
Status ranks_join(Ranks **joined, Error *error);

// For a signal handler: makes the signal end all ranks. False if MPI is not running.
bool ranks_forward_signal(int number);

// For the handler of a signal that asks for a checkpoint: the leader gets it too.
void ranks_forward_stop(int number);

// Waits for all ranks and ends MPI. Gives the leader's status, on every rank.
Status ranks_leave(Ranks *ranks, Status status, const Error *error);

Label ranks_name(const Ranks *ranks, int rank); // "rank 3 on HOST"

// True of a rank other than the leader, and false of NULL.
static inline bool ranks_is_follower(const Ranks *ranks) {
    return ranks && ranks->own != RANK_LEADER;
}

static inline uint64_t ranks_all(const Ranks *ranks) {
    return UINT64_MAX >> (RANKS_MAX - ranks->count);
}

static inline bool ranks_share_host(const Ranks *ranks, int rank, int other) {
    return strcmp(ranks->hosts[rank], ranks->hosts[other]) == 0;
}

// The first takes the message over, and the second copies the bytes. `to` may be the own rank.
void ranks_post(Ranks *ranks, int to, Message *message);
Status ranks_send(Ranks *ranks, int to, Envelope envelope, const void *bytes, int64_t length,
                  Error *error);
Status ranks_send_to_each(Ranks *ranks, uint64_t to, Envelope envelope, const void *bytes,
                          int64_t length, Error *error);

// Posts the message, or frees it if filling it has failed. Gives `status` back.
Status ranks_post_or_drop(Ranks *ranks, int to, Message *message, Status status);

// Waits for a message, which the caller frees. `stop` may be NULL, and is looked at now and then.
Status ranks_receive(Ranks *ranks, Envelope envelope, const atomic_bool *stop, Message **message,
                     Error *error);

// The same for a message of a known size.
Status ranks_receive_into(Ranks *ranks, Envelope envelope, void *bytes, size_t size, Error *error);

// All ranks call it at the same point, and get the leader's bytes.
Status ranks_broadcast(Ranks *ranks, void *bytes, size_t size, Error *error);

// All ranks call it at the same point, each with `size` bytes, and get those of all in order. The
// leader has them first, so an error that all then find is reported as the leader's own.
Status ranks_gather(Ranks *ranks, const void *own, size_t size, void *all, Error *error);

// Ends the waits of this rank and of the leader, with that failure. Only a rank's first counts.
void ranks_fail(Ranks *ranks, Status status, const Error *error);

// For when no message can be trusted to arrive: prints the error and has MPI end all ranks.
_Noreturn void ranks_abort(const Ranks *ranks, const Error *error);
void ranks_send_or_abort(Ranks *ranks, int to, Envelope envelope, const void *bytes, size_t length);

// How long to sleep between two polls, so long after anything has happened. The second is for each
// thread that polls.
double polling_sleep_seconds(double quiet_seconds, bool is_in_transit);
void polling_keep_sleeps_short(void);

// For the files that implement the above.

// Takes over a message that has arrived.
void ranks_deliver(Ranks *ranks, Message *message);

// The second needs a condition from the first, and the lock held.
Status ranks_init_condition(pthread_cond_t *condition, Error *error);
void ranks_wait_at_most(Ranks *ranks, pthread_cond_t *condition, double seconds);

// The progress thread returns when this rank is leaving and the others have sent their last
// messages.
Status progress_thread_start(Ranks *ranks, Error *error);
void progress_thread_join(Ranks *ranks);
