// The state of an execution, and the actions that move its data and run its segments. For src/exec
// alone.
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
    pthread_mutex_t lock;   // for `descriptors`, `busy_until` and the outcome's single values
    int *descriptors;       // by task: of the raw reads under way, else -1
    // Of the current run.
    const Sink *sink;
    Outcome *outcome;
    Interval *latest;               // by task: as the backend last timed it
    double busy_until;              // the latest end of a segment
    atomic_int_least64_t *passes;   // by body
    _Atomic(const PlanBody *) loop; // an outermost one that is running, or NULL
};

// The subject of each is a task.
Status action_read_piece(void *context, const Piece *piece, Error *error);
Status action_read_through_library(void *context, const Piece *piece, Error *error);
Status action_finish_read(void *context, int subject, Error *error);
Status action_write_piece(void *context, const Piece *piece, Error *error);

// The subject of each is a segment. The first then fetches the values of the segment's checks, and
// fails if one of them must stop the run. The second is for a border of a body that is on the host.
Status action_run_segment(void *context, const Piece *piece, Error *error);
Status action_pass_border(void *context, const Piece *piece, Error *error);
