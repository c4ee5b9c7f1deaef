// MPI's own waits spin, which would take a core from the arithmetic. So the thread that moves the
// messages polls, and sleeps in between for a time that grows while nothing happens.
#include "exec/ranks/ranks.h"

#include "base/system.h"
#include "io/exit_cleanup.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define MIN_SLEEP 10e-6
#define MAX_SLEEP 2e-3
// A long message may move only while both ends poll.
#define MAX_SLEEP_IN_TRANSIT 50e-6
// So a message is late by no more than this fraction of the time for which it was awaited.
#define SLEEP_FRACTION 0.125

// After a signal, the leader tells the others, removes its temporary file and dies. They outlive
// it, since the launcher may kill the rest as soon as one is gone.
#define LEADER_EXIT_DELAY 0.02
#define NOTIFIED_FOLLOWER_EXIT_DELAY 0.5
#define SIGNALLED_FOLLOWER_EXIT_DELAY 5.0

#define HEADER_BYTES ((int)(offsetof(Message, bytes) - offsetof(Message, envelope)))

static atomic_bool is_running;
static atomic_int caught_signal, caught_stop_signal;

typedef struct ProgressThread {
    Ranks *ranks;
    MessageQueue sending, receiving;
    double last_event;
    bool has_sent_last;
    int lasts_received;
    int fatal_signal; // or 0
    double exit_time;
} ProgressThread;

bool ranks_forward_signal(int number) {
    if (!is_running)
        return false;
    caught_signal = number;
    return true;
}

void ranks_forward_stop(int number) {
    caught_stop_signal = number;
}

static Status send_to_others(Ranks *ranks, MessageTag tag, int number, Error *error) {
    for (int rank = 0; rank < ranks->count; rank++)
        if (rank != ranks->own)
            TRY(ranks_send(ranks, rank, (Envelope){tag, number}, NULL, 0, error));
    return STATUS_OK;
}

// `rank` got the signal, or is the leader and passes one on.
static Status handle_signal(ProgressThread *thread, int rank, int number, Error *error) {
    Ranks *ranks = thread->ranks;
    bool leads = ranks->own == RANK_LEADER;
    if (thread->fatal_signal != 0 && (leads || rank == ranks->own))
        return STATUS_OK;
    thread->fatal_signal = number;
    thread->exit_time = system_seconds() + (leads                ? LEADER_EXIT_DELAY
                                            : rank == ranks->own ? SIGNALLED_FOLLOWER_EXIT_DELAY
                                                                 : NOTIFIED_FOLLOWER_EXIT_DELAY);
    if (leads) {
        dprintf(STDERR_FILENO, "lapipe: error: %s got signal %d (%s), which ends all ranks\n",
                ranks_name(ranks, rank).chars, number, strsignal(number));
        return send_to_others(ranks, TAG_SIGNAL, number, error);
    }
    return rank == ranks->own
               ? ranks_send(ranks, RANK_LEADER, (Envelope){TAG_SIGNAL, number}, NULL, 0, error)
               : STATUS_OK;
}

static Status start_sends(ProgressThread *thread, Error *error) {
    Ranks *ranks = thread->ranks;
    pthread_mutex_lock(&ranks->lock);
    MessageQueue posted = ranks->outbox;
    ranks->outbox = (MessageQueue){0};
    bool is_leaving = ranks->is_leaving;
    pthread_mutex_unlock(&ranks->lock);
    for (Message *message = NULL; (message = messages_pop(&posted));) {
        messages_push(&thread->sending, message);
        message->sent = thread->last_event = system_seconds();
        TRY(ranks->mpi->send(message->rank, TRAFFIC_MESSAGES, &message->envelope,
                             HEADER_BYTES + (int)message->length, &message->request, error));
    }
    if (!is_leaving || thread->has_sent_last)
        return STATUS_OK;
    // MPI may be ended only when every message has been received.
    thread->has_sent_last = true;
    TRY(send_to_others(ranks, TAG_LAST, 0, error));
    return start_sends(thread, error);
}

static Status start_receives(ProgressThread *thread, Error *error) {
    const MpiCalls *mpi = thread->ranks->mpi;
    for (;;) {
        int from = 0;
        int length = 0;
        TRY(mpi->probe(&from, &length, error));
        if (length < 0)
            return STATUS_OK;
        if (length < HEADER_BYTES)
            return error_set(error, STATUS_MACHINE, "rank %d is not this lapipe", from);
        Message *message = message_new((Envelope){0}, length - HEADER_BYTES);
        if (!message)
            return error_out_of_memory(error);
        messages_push(&thread->receiving, message);
        message->rank = from;
        message->arrived = thread->last_event = system_seconds();
        TRY(mpi->receive(from, TRAFFIC_MESSAGES, &message->envelope, length, &message->request,
                         error));
    }
}

// Takes the oldest message off the list if MPI is done with it, and otherwise gives NULL.
static Status pop_done(ProgressThread *thread, MessageQueue *messages, Message **message,
                       Error *error) {
    bool is_done = false;
    if (messages->first)
        TRY(thread->ranks->mpi->test(&messages->first->request, &is_done, error));
    *message = is_done ? messages_pop(messages) : NULL;
    thread->last_event = is_done ? system_seconds() : thread->last_event;
    return STATUS_OK;
}

static Status accept_message(ProgressThread *thread, Message *message, Error *error) {
    Envelope envelope = message->envelope;
    int from = message->rank;
    if (envelope.tag != TAG_SIGNAL && envelope.tag != TAG_STOP_SIGNAL && envelope.tag != TAG_LAST) {
        ranks_deliver(thread->ranks, message);
        return STATUS_OK;
    }
    free(message);
    thread->lasts_received += envelope.tag == TAG_LAST;
    if (envelope.tag == TAG_STOP_SIGNAL && raise(envelope.channel) != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot pass a signal on");
    return envelope.tag == TAG_SIGNAL ? handle_signal(thread, from, envelope.channel, error)
                                      : STATUS_OK;
}

static Status poll_once(ProgressThread *thread, Error *error) {
    if (caught_signal != 0)
        TRY(handle_signal(thread, thread->ranks->own, caught_signal, error));
    int stop = atomic_exchange(&caught_stop_signal, 0);
    if (stop != 0 && thread->ranks->own != RANK_LEADER && !thread->has_sent_last)
        TRY(ranks_send(thread->ranks, RANK_LEADER, (Envelope){TAG_STOP_SIGNAL, stop}, NULL, 0,
                       error));
    TRY(start_sends(thread, error));
    TRY(start_receives(thread, error));
    Message *message = NULL;
    do {
        TRY(pop_done(thread, &thread->receiving, &message, error));
        if (message)
            TRY(accept_message(thread, message, error));
    } while (message);
    for (;;) {
        TRY(pop_done(thread, &thread->sending, &message, error));
        if (!message)
            return STATUS_OK;
        free(message);
    }
}

double polling_sleep_seconds(double quiet_seconds, bool is_in_transit) {
    return fmin(fmax(SLEEP_FRACTION * quiet_seconds, MIN_SLEEP),
                is_in_transit ? MAX_SLEEP_IN_TRANSIT : MAX_SLEEP);
}

// Only advice: by default the kernel may lengthen each sleep by 50 us.
void polling_keep_sleeps_short(void) {
    (void)prctl(PR_SET_TIMERSLACK, 1000UL);
}

static void sleep_until_next_poll(ProgressThread *thread) {
    Ranks *ranks = thread->ranks;
    double seconds = polling_sleep_seconds(system_seconds() - thread->last_event,
                                           thread->sending.first || thread->receiving.first);
    SCOPED_LOCK(&ranks->lock);
    if (!ranks->outbox.first)
        ranks_wait_at_most(ranks, &ranks->posted, seconds);
}

static bool is_done(const ProgressThread *thread) {
    return thread->has_sent_last && thread->lasts_received == thread->ranks->count - 1 &&
           !thread->sending.first && thread->fatal_signal == 0;
}

static void *poll_until_done(void *ranks) {
    ProgressThread thread = {ranks, .last_event = system_seconds()};
    polling_keep_sleeps_short();
    for (; !is_done(&thread); sleep_until_next_poll(&thread)) {
        Error error;
        // A rank that is about to exit ignores errors, such as the death of another.
        if (poll_once(&thread, &error) != STATUS_OK && thread.fatal_signal == 0)
            ranks_abort(ranks, &error);
        if (thread.fatal_signal != 0 && system_seconds() >= thread.exit_time)
            exit_cleanup_and_die(thread.fatal_signal);
    }
    return NULL;
}

Status progress_thread_start(Ranks *ranks, Error *error) {
    is_running = true;
    return system_start_thread(&ranks->thread, poll_until_done, ranks, error);
}

void progress_thread_join(Ranks *ranks) {
    pthread_mutex_lock(&ranks->lock);
    ranks->is_leaving = true;
    pthread_cond_signal(&ranks->posted);
    pthread_mutex_unlock(&ranks->lock);
    pthread_join(ranks->thread, NULL);
    is_running = false;
}
