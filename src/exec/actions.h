// The state of an execution, and the actions that move its data and run its segments. For src/exec
// alone.
#pragma once

#include "exec/execution.h"
#include "exec/staging.h"

#include <pthread.h>

// A read or a write is shared among workers in pieces of this size.
#define PIECE_BYTES (16 * MIB)

// Brings an input to a device: to where the plan has it, or ahead of its run to its landing.
typedef struct Load {
    InputSource source;
    int input, device;
    int64_t offset, bytes;
    bool is_ahead;
    bool failed;    // one that is ahead
    int descriptor; // while a raw read is under way, else -1
    int action;
} Load;

typedef LIST(Load) Loads;

// What a landing holds.
typedef struct Arrival {
    const Dataset *dataset; // or NULL
    Interval time;
} Arrival;

struct Execution {
    Arena *arena;
    Arena *scratch; // for one run
    const Backend *backend;
    Session *session;
    const Room *room;
    int cores;
    const Plan *plan;
    const InputSource *inputs;
    bool has_started;
    bool plan_is_new; // its segments are yet to be prepared, but for those of `kept_levels`
    int kept_levels;
    bool inputs_are_resident; // those of level 0 that survive a run of this plan
    Arrival *arrivals;        // by input
    LIST(Staging) stagings;   // by worker, then device
    pthread_mutex_t lock;     // for the loads, `busy_until` and the outcome's single values
    // Of the current run.
    int level;
    const Dataset *const *ahead;
    Loads loads;
    const Sink *sink;
    Outcome *outcome;
    Interval *latest;               // by task: as the backend last timed it
    double busy_until;              // the latest end of a segment
    atomic_int_least64_t *passes;   // by body
    _Atomic(const PlanBody *) loop; // an outermost one that is running, or NULL
};

// NULL unless the task is a read whose dataset is in its landing.
static inline Arrival *execution_arrival(const Execution *execution, const Task *task) {
    if (task->kind != TASK_READ || task->dataset >= execution->room->landing_count)
        return NULL;
    Arrival *arrival = &execution->arrivals[task->dataset];
    return arrival->dataset && arrival->dataset == execution->inputs[task->dataset].dataset
               ? arrival
               : NULL;
}

// The subject of each is a load.
Status action_load_piece(void *context, const Piece *piece, Error *error);
Status action_finish_load(void *context, int subject, Error *error);

// The subject of each is a task.
Status action_copy_from_landing(void *context, const Piece *piece, Error *error);
Status action_write_piece(void *context, const Piece *piece, Error *error);

// The subject of each is a segment. The first then fetches the values of the segment's checks, and
// fails if one of them must stop the run. The second is for a border of a body that is on the host.
Status action_run_segment(void *context, const Piece *piece, Error *error);
Status action_pass_border(void *context, const Piece *piece, Error *error);
