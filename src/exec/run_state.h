// What all the actions of one run share.
#pragma once

#include "exec/operands.h"
#include "exec/outcome.h"
#include "exec/resources.h"

// A time during which tasks of one kind run without a gap.
typedef struct BusyInterval {
    int running;
    double start, end;
} BusyInterval;

struct RunState {
    Arena *arena; // is emptied before each run
    Resources *resources;
    const Plan *plan;
    int level; // the tasks of lower levels of a sweep are left out
    const Sink *sink;
    Outcome *outcome;
    const ResumeHook *resume;          // or NULL
    pthread_mutex_t lock;              // for `busy`, and the outcome's `seconds` and `fatal_check`
    BusyInterval busy[TASK_WRITE + 1]; // by kind of task
};

// These go around each piece of a task, to add up the outcome's `seconds`. The first gives the
// time.
double run_begin_work(RunState *run, TaskKind kind);
void run_end_work(RunState *run, TaskKind kind, Interval worked);

// Both are true unless another rank does the task, or holds the buffer.
static inline bool run_owns_task(const RunState *run, int task) {
    const RankHook *rank_hook = run->resources->rank_hook;
    return !rank_hook || rank_hook->task_owner[task] == rank_hook->rank;
}

static inline bool run_owns_buffer(const RunState *run, int buffer) {
    const RankHook *rank_hook = run->resources->rank_hook;
    return !rank_hook || rank_hook->buffer_owner[buffer] == rank_hook->rank;
}

// As resources_read, for bytes from `offset` on in a view of any rank's buffer.
Status run_read(RunState *run, const View *view, int64_t offset, int64_t length, ByteHandler drain,
                void *context, Error *error);
// As resources_write, from the start of any rank's buffer.
Status run_write(RunState *run, int buffer, int64_t length, ByteHandler fill, void *context,
                 Error *error);
Status run_read_scalar(RunState *run, const View *view, Scalar *value, Error *error);
Status run_write_scalar(RunState *run, const View *view, Scalar value, Error *error);

static inline Place place_of_view(const Plan *plan, const View *view) {
    return (Place){plan->buffers.items[view->buffer].device, operand_offset(plan, view)};
}

static inline Place place_of_buffer(const Plan *plan, int buffer) {
    return (Place){plan->buffers.items[buffer].device, plan->buffers.items[buffer].offset};
}

// Workers share a copy in pieces of this size: enough of them for all the readers, if it is large.
static inline int64_t piece_bytes(int64_t bytes) {
    return clamp(round_up(bytes / 16, MIB), 2 * MIB, 16 * MIB);
}

// The predicted time of some tasks, if every loop runs to its count.
double predicted_seconds(const Plan *plan, int first, int count);
