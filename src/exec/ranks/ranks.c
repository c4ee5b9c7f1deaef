#include "exec/ranks/ranks.h"

#include "base/rlimits.h"
#include "base/system.h"
#include "io/exit_cleanup.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// How often a wait looks at its `stop`.
#define STOP_SECONDS 0.05

// A thread in ranks_receive.
typedef struct Waiter {
    Envelope envelope;
    pthread_cond_t wake;
    struct Waiter *next;
} Waiter;

void messages_push(MessageQueue *messages, Message *message) {
    message->next = NULL;
    *(messages->first ? &messages->last->next : &messages->first) = message;
    messages->last = message;
}

Message *messages_pop(MessageQueue *messages) {
    Message *message = messages->first;
    messages->first = message ? message->next : NULL;
    return message;
}

void messages_free(MessageQueue *messages) {
    while (messages->first)
        free(messages_pop(messages));
}

Message *message_new(Envelope envelope, int64_t length) {
    Message *message = malloc(sizeof *message + (size_t)length);
    if (message) {
        memset(message, 0, sizeof *message);
        message->envelope = envelope;
        message->length = length;
    }
    return message;
}

Label ranks_name(const Ranks *ranks, int rank) {
    Label name = label_format("rank %d", rank);
    if (rank < RANKS_MAX && ranks->hosts[rank][0])
        label_append(&name, " on %s", ranks->hosts[rank]);
    return name;
}

// Timed waits go by the monotonic clock, so that setting the time of day stalls no rank.
Status ranks_init_condition(pthread_cond_t *condition, Error *error) {
    pthread_condattr_t attributes;
    errno = pthread_condattr_init(&attributes);
    if (errno == 0) {
        errno = pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        errno = errno == 0 ? pthread_cond_init(condition, &attributes) : errno;
        pthread_condattr_destroy(&attributes);
    }
    return errno == 0 ? STATUS_OK
                      : error_from_errno(error, STATUS_MACHINE, "cannot make a condition variable");
}

void ranks_wait_at_most(Ranks *ranks, pthread_cond_t *condition, double seconds) {
    struct timespec until = system_deadline(CLOCK_MONOTONIC, seconds);
    (void)pthread_cond_timedwait(condition, &ranks->lock, &until);
}

static bool same_envelope(Envelope a, Envelope b) {
    return a.tag == b.tag && a.channel == b.channel && a.serial == b.serial;
}

// With the lock held.
static void fail_waiters(Ranks *ranks, const RankFailure *failure) {
    if (ranks->failure.status == STATUS_OK)
        ranks->failure = *failure;
    for (Waiter *waiter = ranks->waiters; waiter; waiter = waiter->next)
        pthread_cond_signal(&waiter->wake);
}

void ranks_deliver(Ranks *ranks, Message *message) {
    SCOPED_LOCK(&ranks->lock);
    if (message->envelope.tag == TAG_FAILURE) {
        RankFailure *failure = (RankFailure *)(void *)message->bytes;
        error_add_context(&failure->error, "%s", ranks_name(ranks, message->rank).chars);
        fail_waiters(ranks, failure);
        free(message);
    } else {
        ranks->has_ended |= message->envelope.tag == TAG_END;
        if (message->envelope.tag == TAG_END)
            fail_waiters(ranks, &(RankFailure){STATUS_MACHINE, {"the run was stopped"}});
        messages_push(&ranks->inbox, message);
        for (Waiter *waiter = ranks->waiters; waiter; waiter = waiter->next)
            if (same_envelope(waiter->envelope, message->envelope))
                pthread_cond_signal(&waiter->wake);
    }
}

void ranks_post(Ranks *ranks, int to, Message *message) {
    message->rank = to;
    if (to == ranks->own) {
        ranks_deliver(ranks, message);
        return;
    }
    SCOPED_LOCK(&ranks->lock);
    messages_push(&ranks->outbox, message);
    pthread_cond_signal(&ranks->posted);
}

Status ranks_send(Ranks *ranks, int to, Envelope envelope, const void *bytes, int64_t length,
                  Error *error) {
    Message *message = message_new(envelope, length);
    if (!message)
        return error_out_of_memory(error);
    if (length > 0)
        memcpy(message->bytes, bytes, (size_t)length);
    ranks_post(ranks, to, message);
    return STATUS_OK;
}

Status ranks_send_to_each(Ranks *ranks, uint64_t to, Envelope envelope, const void *bytes,
                          int64_t length, Error *error) {
    RANKS_EACH(rank, to)
        TRY(ranks_send(ranks, rank, envelope, bytes, length, error));
    return STATUS_OK;
}

Status ranks_post_or_drop(Ranks *ranks, int to, Message *message, Status status) {
    if (status == STATUS_OK)
        ranks_post(ranks, to, message);
    else
        free(message);
    return status;
}

static Message *remove_message(MessageQueue *messages, Envelope envelope) {
    Message *before = NULL;
    Message *message = messages->first;
    for (; message && !same_envelope(message->envelope, envelope); message = message->next)
        before = message;
    if (!message)
        return NULL;
    *(before ? &before->next : &messages->first) = message->next;
    messages->last = message->next ? messages->last : before;
    return message;
}

// The end is still awaited after a failure, and so are rounds, in which other ranks count on this
// one.
static bool outlasts_failure(Envelope envelope) {
    return envelope.tag == TAG_END || envelope.tag == TAG_ROUND;
}

Status ranks_receive(Ranks *ranks, Envelope envelope, const atomic_bool *stop, Message **message,
                     Error *error) {
    *message = NULL;
    Waiter waiter = {envelope};
    TRY(ranks_init_condition(&waiter.wake, error));
    pthread_mutex_lock(&ranks->lock);
    waiter.next = ranks->waiters;
    ranks->waiters = &waiter;
    Status status = STATUS_OK;
    while (status == STATUS_OK && !*message) {
        if (ranks->failure.status != STATUS_OK && !outlasts_failure(envelope)) {
            *error = ranks->failure.error;
            status = ranks->failure.status;
        } else if (!(stop && *stop) && (*message = remove_message(&ranks->inbox, envelope))) {
            continue;
        } else if ((stop && *stop) || ranks->has_ended) {
            status = error_set(error, STATUS_MACHINE, "the run was stopped");
        } else {
            ranks_wait_at_most(ranks, &waiter.wake, stop ? STOP_SECONDS : 1);
        }
    }
    Waiter **link = &ranks->waiters;
    while (*link != &waiter)
        link = &(*link)->next;
    *link = waiter.next;
    pthread_mutex_unlock(&ranks->lock);
    pthread_cond_destroy(&waiter.wake);
    return status;
}

_Noreturn void ranks_abort(const Ranks *ranks, const Error *error) {
    dprintf(STDERR_FILENO, "lapipe: error: rank %d: %s\n", ranks->own, error->message);
    exit_cleanup_run();
    ranks->mpi->abort(STATUS_MACHINE);
    _exit(STATUS_MACHINE);
}

void ranks_send_or_abort(Ranks *ranks, int to, Envelope envelope, const void *bytes,
                         size_t length) {
    Error error;
    if (ranks_send(ranks, to, envelope, bytes, (int64_t)length, &error) != STATUS_OK)
        ranks_abort(ranks, &error);
}

void ranks_fail(Ranks *ranks, Status status, const Error *error) {
    RankFailure failure = {status, *error};
    rlimits_explain(status, &failure.error);
    // The cause is sent first, ahead of the errors that the woken threads will then report.
    pthread_mutex_lock(&ranks->lock);
    bool is_first = ranks->failure.status == STATUS_OK;
    pthread_mutex_unlock(&ranks->lock);
    if (is_first && ranks->own != RANK_LEADER)
        ranks_send_or_abort(ranks, RANK_LEADER, (Envelope){TAG_FAILURE}, &failure, sizeof failure);
    SCOPED_LOCK(&ranks->lock);
    fail_waiters(ranks, &failure);
}
