// The state of an execution, and the actions that move its data. For src/exec alone.
#pragma once

#include "exec/execution.h"
#include "exec/staging.h"

#include <pthread.h>

// A read or a write is shared among workers in pieces of this size.
#define PIECE_BYTES (16 * MIB)

typedef struct Timetable {
    Schedule *schedule;
    int *action_of; // by task; -1 for a read that is left out
} Timetable;

struct Execution {
    Arena *arena;
    const Backend *backend;
    Session *session;
    const Plan *plan;
    const InputSource *inputs;
    Timetable first, replay;
    LIST(Staging) stagings; // by worker, then device
    pthread_mutex_t lock;   // for `descriptors` and the outcome's fatal check
    int *descriptors;       // by task: of the raw reads under way, else -1
    // Of the current run.
    const Sink *sink;
    Outcome *outcome;
};

// The subject of each is a task.
Status action_read_piece(void *context, const Piece *piece, Error *error);
Status action_read_through_library(void *context, const Piece *piece, Error *error);
Status action_finish_read(void *context, int subject, Error *error);
Status action_write_piece(void *context, const Piece *piece, Error *error);

// Fetches the values of a segment's checks, and fails if one of them must stop the run.
Status action_inspect_checks(Execution *execution, const Segment *segment, int worker,
                             Error *error);
