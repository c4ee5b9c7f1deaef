// The state of pass_move.
//
// Until this pass a plan's buffers have no device. Each now becomes a datum, with a copy wherever a
// task needs it: on devices, and on the host or in the scratch file once it is evicted. The tasks
// are added again to work on the copies, with the reads and transfers that fill those.
#pragma once

#include "planner/passes/address_space.h"
#include "planner/passes/appender.h"
#include "planner/passes/timeline.h"

enum { NEVER = INT32_MAX };

typedef struct Copy {
    struct Datum *datum;
    int device;
    int buffer;     // NO_BUFFER while it has no memory
    Extent *extent; // if memory is short
    bool is_valid;
    bool is_locked; // by the task that is being added
    // The depth of the outermost repetition (see below) that needs it to stay at its address, or 0.
    int frozen_at;
    Indices uses; // positions in the order
    int uses_done;
    int slot; // among its memory's residents
} Copy;

typedef LIST(Copy *) Copies;

typedef struct Datum {
    int64_t bytes, aligned_bytes;
    const char *step;
    const Task *read; // its read task, until it is overwritten; otherwise NULL
    int first_read;   // the new task that first read it, or NO_TASK
    int uses_left;
    Copy *kept; // the one that a check reads
    bool is_checked;
    Copies copies;
    Copy *anchor;       // in a body that writes it: the copy that is valid between iterations
    const Copy *sender; // the last to be sent to another node, or NULL
    int mark;           // for repetitions.c
} Datum;

typedef struct MemoryPool {
    AddressSpace space;
    Copies residents;
    int64_t bytes; // of those
} MemoryPool;

typedef LIST(Extent *) ExtentList;

typedef struct Mover {
    Arena *arena; // scratch; the appender has the plan's arena
    Plan *plan;
    Appender appender;
    const Task *tasks; // from before this pass
    Indices order;
    Datum *data; // by buffer, as numbered before this pass
    MemoryPool *devices, host, scratch;
    // If memory is short: a device is kept under the budget where that can be, to leave room for
    // prefetching, and copies under `small_bytes` go at its top, against fragmentation.
    bool is_short;
    int64_t budget, small_bytes;
    bool host_is_full; // it has had no room for a spill, and nothing has left it since
    // Also then: when each new task is predicted to end, and when each new buffer was last in use.
    Timeline timeline; // of the resources alone
    LIST(double) finishes, busy_until;
    ExtentList window_extents; // for copies.c, which reuses its memory
    // Of the task that is being added.
    int position, level;
    const PlanBody *body;
    int depth; // of the repetitions around it
    int marks;
} Mover;

// copies.c

// Appends a task, and gives its id.
int mover_add_task(Mover *mover, Task task);

// The datum's copy in that memory, which may have no buffer yet.
Copy *copy_on(Mover *mover, Datum *datum, int device);

// What a buffer is first filled by. A packed one goes at the top, whatever that has to wait for.
typedef enum Filling { FILLING_FETCHED, FILLING_COMPUTED, FILLING_PACKED } Filling;

// Both give the copy a buffer, or give false if there is no room. The second also makes it valid.
bool copy_allocate(Mover *mover, Copy *copy, Filling filling);
bool copy_fetch(Mover *mover, Copy *copy);

// Both free its memory, unless it is fixed. Evicting first spills the only valid copy.
void copy_drop(Mover *mover, Copy *copy);
void copy_evict(Mover *mover, Copy *copy);

// Whether it must stay at its address, for a repetition or for a check.
bool copy_is_fixed(const Copy *copy);

// A valid copy on the host or in the scratch file.
Copy *copy_spill(Mover *mover, Datum *datum);

// Drops the copies that no later task needs.
void datum_drop_unneeded(Mover *mover, Datum *datum);

// Evicts what gains most by it, until `bytes` more would fit the budget or nothing else can go.
void memory_make_room(Mover *mover, int device, int64_t bytes);

// Evicts as little as it can to leave so many bytes free in one piece. False if it cannot.
bool memory_clear_range(Mover *mover, int device, int64_t bytes);

// repetitions.c: a body, or the tasks from a level of a sweep on, runs again and must then find
// everything where it was.

typedef struct Repetition {
    LIST(Datum *) anchored;
    Copies outer_anchors; // of those
    int first_buffer;     // the first that was made in it
} Repetition;

// For the positions from `first` to `last`. `condition` is the copy that a body's boundaries read.
Repetition *repetition_begin(Mover *mover, int first, int last, Copy *condition);

// Before the body's last task, and after it.
void repetition_restore(Mover *mover, const Repetition *repetition);
void repetition_end(Mover *mover, const Repetition *repetition);

// move.c: the bytes that the task needs at once.
int64_t mover_footprint(const Mover *mover, const Task *task);

// sequence.c: the order in which pass_move takes every task but the reads, each after those that it
// waits for. When memory is short, a task moves forward to follow one with which it shares a large
// block, so that the block is fetched once, and the devices take turns.
Indices sequence_tasks(const Planning *planning);
