// What several ranks have to do at the same time: a transfer between their devices, a broadcast, or
// a collective action.
//
// NCCL and MPI's collectives deadlock unless all ranks make their calls in one order, and the
// schedulers have none in common. So each action of an exchange first tells the leader that it is
// ready, and then waits without a worker. The leader's sequencer puts ready exchanges together in a
// round, which it gives only to ranks that are in no other. Each rank has a thread that carries out
// its part of every round, even after a failure. A round therefore waits for nothing but itself.
#pragma once

#include "exec/network.h"
#include "exec/ranks/ranks.h"
#include "exec/scheduler.h"

typedef struct RankRun RankRun;

enum { NO_EXCHANGE = -1 };

// Of this rank's action.
typedef enum ExchangeState {
    EXCHANGE_IDLE,
    EXCHANGE_WAITING,
    EXCHANGE_GRANTED, // the bytes have arrived, or the collective action may begin
    EXCHANGE_RUNNING,
} ExchangeState;

typedef struct RankExchange {
    uint64_t ranks; // that take part
    int parties;    // the actions that must be ready, at most one on each rank
    bool is_collective;
    bool may_be_held; // it is collective and in no body, so it does not begin during a checkpoint
    RankCopy copy;    // unless it is collective
    // This rank's action, if it has one.
    int task; // that it does, or NO_TASK
    int action;
    Action work; // of a collective
    atomic_int state;
    int64_t copies; // how often it has received,
    Interval time;  // and for how long
    // On the leader.
    int ready_parties;
} RankExchange;

// On the leader, where only the server's thread uses it.
typedef struct Sequencer {
    Indices ready; // the exchanges that wait for a round, in the plan's order
    int *round;
    uint64_t busy, in_collective; // ranks
} Sequencer;

// Of one run. All ranks have the same list.
typedef struct Exchanges {
    LIST(RankExchange) list;
    int *of_task;     // by task: its exchange, or NO_EXCHANGE
    RankCopies links; // that the network has to connect
    Sequencer sequencer;
    pthread_t thread;
    RankCopy *copies; // for that thread
} Exchanges;

// exchanges.c

// Once the run's tasks have their owners.
void exchanges_find(RankRun *self);

// This rank's action in an exchange. A collective one runs `work`, which has one piece, when all
// its ranks are ready for theirs and in no other exchange. It may then block on them.
Action exchanges_action(RankRun *self, int exchange, Action work);

// For RankHook's `connection`.
Action exchanges_connection(RankHook *rank_hook);

// After a run that succeeded: gives the outcome and this rank's report what it has received.
void exchanges_add_times(RankRun *self);

// sequencer.c

Status sequencer_note_ready(RankRun *self, int exchange, Error *error);
Status sequencer_note_idle(RankRun *self, int rank, Error *error);
Status sequencer_grant(RankRun *self, Error *error);

// rounds.c: both do nothing in a run without exchanges. The first comes before the server starts,
// and the second after it has stopped. A follower's thread ends only when the leader's does.

Status rounds_start(RankRun *self, Error *error);
void rounds_stop(RankRun *self);
