// The thread that carries out a rank's part of each round. See exchanges.h.
#include "exec/ranks/rank_run_state.h"

#include "base/system.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

// A round that has not ended so long after a failure waits for a rank that cannot do its part.
#define FAILURE_SECONDS 10.0

// MPI counts in an int.
#define MPI_PART_BYTES GIB

typedef Status (*RoundTest)(RankRun *self, void *context, bool *has_ended, Error *error);

// What a round's thread waits for.
typedef enum RoundWork { WORK_COLLECTIVE, WORK_NETWORK, WORK_MPI } RoundWork;

// MPI may move a long message only as fast as both ends poll.
static void pause_between_polls(RoundWork work, double waited) {
    double seconds = polling_sleep_seconds(waited, work == WORK_NETWORK);
    if (work == WORK_MPI)
        (void)sched_yield();
    else
        (void)nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, NULL);
}

static _Noreturn void give_up(RankRun *self) {
    RunFailure failure = server_failure(&self->server);
    Error cause = failure.status != STATUS_OK ? failure.error : schedule_error(self->schedule);
    error_add_context(&cause, "another rank does not answer after this failure");
    ranks_abort(self->ranks, &cause);
}

static Status await(RankRun *self, RoundTest test, void *context, RoundWork work, Error *error) {
    double began = system_seconds();
    for (double healthy = began;;) {
        bool has_ended = false;
        TRY(test(self, context, &has_ended, error));
        if (has_ended)
            return STATUS_OK;
        double now = system_seconds();
        healthy = *schedule_failed(self->schedule) ? healthy : now;
        if (now - healthy > FAILURE_SECONDS)
            give_up(self);
        pause_between_polls(work, now - began);
    }
}

// After a failure, an action that has not begun never will.
static Status test_collective(RankRun *self, void *context, bool *has_ended, Error *error) {
    (void)error;
    RankExchange *exchange = context;
    int granted = EXCHANGE_GRANTED;
    if (*schedule_failed(self->schedule))
        atomic_compare_exchange_strong(&exchange->state, &granted, EXCHANGE_IDLE);
    int state = exchange->state;
    *has_ended = state != EXCHANGE_GRANTED && state != EXCHANGE_RUNNING;
    return STATUS_OK;
}

static Status test_network(RankRun *self, void *context, bool *has_ended, Error *error) {
    (void)context;
    return self->target->backend->network->test(self->run->resources->session, has_ended, error);
}

typedef struct MpiRound {
    Request *requests;
    int count, ended;
} MpiRound;

static Status test_mpi(RankRun *self, void *context, bool *has_ended, Error *error) {
    MpiRound *round = context;
    for (*has_ended = true; *has_ended && round->ended < round->count; round->ended += *has_ended)
        TRY(self->ranks->mpi->test(&round->requests[round->ended], has_ended, error));
    return STATUS_OK;
}

static Status start_by_mpi(const RankRun *self, RankCopy copy, MpiRound *round, Error *error) {
    const MpiCalls *mpi = self->ranks->mpi;
    const int *rank_of = self->target->rank_of;
    bool receives = rank_of[copy.to.device] == self->base.rank;
    int peer = rank_of[receives ? copy.from.device : copy.to.device];
    char *bytes = self->target->backend->address(self->run->resources->session,
                                                 receives ? copy.to : copy.from);
    for (int64_t done = 0; done < copy.bytes; done += MPI_PART_BYTES) {
        int length = (int)smaller(MPI_PART_BYTES, copy.bytes - done);
        Request *request = &round->requests[round->count++];
        TRY(copy.is_broadcast ? mpi->broadcast(peer, bytes + done, length, request, error)
            : receives ? mpi->receive(peer, TRAFFIC_DATA, bytes + done, length, request, error)
                       : mpi->send(peer, TRAFFIC_DATA, bytes + done, length, request, error));
    }
    return STATUS_OK;
}

// MPI cannot be told to let go of the memory, so a failure ends all ranks at once.
static void copy_by_mpi(RankRun *self, RankCopies copies) {
    size_t parts = 1;
    for (int i = 0; i < copies.count; i++)
        parts += (size_t)divide_up(copies.items[i].bytes, MPI_PART_BYTES);
    Error error;
    MpiRound round = {calloc(parts, sizeof(Request))};
    Status status = round.requests ? STATUS_OK : error_out_of_memory(&error);
    for (int i = 0; status == STATUS_OK && i < copies.count; i++)
        status = start_by_mpi(self, copies.items[i], &round, &error);
    if (status != STATUS_OK || await(self, test_mpi, &round, WORK_MPI, &error) != STATUS_OK)
        ranks_abort(self->ranks, &error);
    free(round.requests);
}

static Status copy_all(RankRun *self, RankCopies copies, Error *error) {
    const DeviceNetwork *network = self->target->backend->network;
    if (!network) {
        copy_by_mpi(self, copies);
        return STATUS_OK;
    }
    TRY(network->start(self->run->resources->session, copies, error));
    return await(self, test_network, NULL, WORK_NETWORK, error);
}

static void grant(RankRun *self, RankExchange *exchange) {
    exchange->state = EXCHANGE_GRANTED;
    schedule_recheck(self->schedule, exchange->action);
}

static Status run_round(RankRun *self, const int *indices, int count, Error *error) {
    RankExchange *exchanges = self->exchanges.list.items;
    if (exchanges[indices[0]].is_collective) {
        grant(self, &exchanges[indices[0]]);
        return await(self, test_collective, &exchanges[indices[0]], WORK_COLLECTIVE, error);
    }
    RankCopies copies = {self->exchanges.copies};
    for (int i = 0; i < count; i++)
        if (exchanges[indices[i]].ranks & rank_bit(self->base.rank))
            self->exchanges.copies[copies.count++] = exchanges[indices[i]].copy;
    Interval time = {system_seconds()};
    TRY(copy_all(self, copies, error));
    time.seconds = system_seconds() - time.start;
    bool has_received = false;
    for (int i = 0; i < count; i++) {
        RankExchange *exchange = &exchanges[indices[i]];
        if (exchange->task == NO_TASK)
            continue;
        // Only a receiver counts the time, since a sender's run may have ended by now.
        if (!has_received) {
            run_begin_work(self->run, TASK_TRANSFER);
            run_end_work(self->run, TASK_TRANSFER, time);
        }
        has_received = true;
        interval_add(&exchange->time, time);
        exchange->copies++;
        grant(self, exchange);
    }
    return STATUS_OK;
}

// An empty round is the last.
static void *carry_out(void *argument) {
    RankRun *self = argument;
    Envelope envelope = rank_run_envelope(self, TAG_ROUND);
    polling_keep_sleeps_short();
    for (int count = 1; count > 0;) {
        Error error;
        Message *message = NULL;
        if (ranks_receive(self->ranks, envelope, NULL, &message, &error) != STATUS_OK)
            return NULL;
        count = (int)(message->length / (int64_t)sizeof(int));
        Status status =
            count > 0 ? run_round(self, (const void *)message->bytes, count, &error) : STATUS_OK;
        free(message);
        if (status == STATUS_OK && count > 0)
            status =
                server_send(self, rank_bit(RANK_LEADER), (ServerRequest){REQUEST_IDLE}, &error);
        if (status != STATUS_OK)
            server_fail(self, status, &error);
    }
    return NULL;
}

Status rounds_start(RankRun *self, Error *error) {
    Exchanges *exchanges = &self->exchanges;
    if (exchanges->list.count == 0)
        return STATUS_OK;
    Arena *arena = self->run->arena;
    LIST_START(arena, exchanges->sequencer.ready, exchanges->list.count);
    exchanges->sequencer.round = ARENA_NEW(arena, int, exchanges->list.count);
    exchanges->copies = ARENA_NEW(arena, RankCopy, exchanges->list.count);
    return system_start_thread(&exchanges->thread, carry_out, self, error);
}

void rounds_stop(RankRun *self) {
    if (self->exchanges.list.count == 0)
        return;
    RANKS_EACH(rank, rank_run_leads(self) ? self->members : 0)
        ranks_send_or_abort(self->ranks, rank, rank_run_envelope(self, TAG_ROUND), NULL, 0);
    pthread_join(self->exchanges.thread, NULL);
}
