// What a backend does. Each is a module, loaded on demand, that exports one of these tables.
//
// It never sees the boundaries of a body that the scheduler runs.
//
// The scheduler calls from many threads. For each device: start_device comes before all else;
// load_libraries before start_libraries; that and every compile before any prepare; prepare before
// the segment's run. Neither prepares nor runs of one device overlap among themselves, and nor do
// connects. While a body runs, its session is asked only to run and to copy.
#pragma once

#include "base/sort.h"
#include "exec/reservation.h"
#include "io/input/dataset.h"

#include <stdatomic.h>

#define BACKEND_SYMBOL "lapipe_backend"
#define MODULE_EXPORT __attribute__((visibility("default")))

typedef struct Session Session;
typedef struct DeviceNetwork DeviceNetwork; // network.h

// A host buffer that any device can copy to and from while the host goes on. One thread at a time
// uses it. A backend's own staging buffer begins with this.
typedef struct StagingBuffer {
    void *bytes;
} StagingBuffer;

// A byte of a device's allocation, or of what DEVICE_HOST or DEVICE_SCRATCH stands for.
typedef struct Place {
    int device;
    int64_t offset;
} Place;

// How copies from one device to another go. A diverted one is staged through the host because a
// direct test copy arrived damaged.
typedef enum Route { ROUTE_UNKNOWN, ROUTE_DIRECT, ROUTE_STAGED, ROUTE_DIVERTED } Route;

typedef enum Direction { TO_DEVICE, TO_HOST } Direction;

// How the host stops a running segment, and follows its progress.
typedef struct RunControl {
    const atomic_bool *stop;          // once it is set, loops end after their current iteration
    atomic_int_least64_t *iterations; // by body: the backend adds those that it runs, as it goes
    struct TaskFallbacks *fallbacks;  // the backend sets it if the segment had any
} RunControl;

typedef struct SessionReport {
    int64_t graph_launches, graph_instantiations;
    int64_t rank_copies, rank_broadcast_copies; // straight between ranks; the first counts both
    Label libraries;
    Label notice; // something that the user should know, or empty
} SessionReport;

// A GPU as the driver shows it.
typedef struct Card {
    char model[128];
    int64_t memory_bytes;
    int architecture; // 90 for sm_90
} Card;

typedef struct Backend {
    const char *version; // of the lapipe that it was built for
    const char *name;

    // Sets `*count` to the number of devices, which may be 0.
    Status (*count_devices)(int *count, Error *error);
    Status (*describe)(int ordinal, Machine *machine, Error *error);
    // NULL for a backend without GPUs. The second tells whether `from` has peer access to `to`.
    Status (*identify)(int ordinal, Card *card, Error *error);
    Status (*can_reach)(int from, int to, bool *reaches, Error *error);
    // Only under `ulimit -v` or `-d`, before planning: maps now what the backend will need for this
    // device besides the plan's memory.
    Status (*reserve_address_space)(int ordinal, Error *error);

    // Starts no device. `ordinals` go by the reservation's devices. Close the session even on
    // failure.
    Status (*open)(const Reservation *reservation, const Plan *plan, const int *ordinals,
                   Session **session, Error *error);
    void (*close)(Session *session);

    // While nothing runs. A segment that is the same in both plans need not be prepared again, and
    // the preparation of any other may start from that of the old plan's segment of its number.
    Status (*change_plan)(Session *session, const Plan *plan, Error *error);

    // Makes the device's one allocation.
    Status (*start_device)(Session *session, int device, Error *error);
    // Each plan calls for these again, and they do what the earlier ones have left undone. The
    // first needs no device, and is NULL for a backend that has nothing to load.
    Status (*load_libraries)(Session *session, Error *error);
    Status (*start_libraries)(Session *session, int device, Error *error);
    // Of the kernels for the first so many tasks. They are numbered in the order of first use.
    int (*kernel_count)(const Session *session, int tasks);
    Status (*compile)(Session *session, int kernel, Error *error);
    Status (*prepare)(Session *session, int segment, Error *error);

    // Returns when the segment has run. Sets `*whole`, and `tasks[id]` for each timed task, on
    // system_seconds' clock.
    Status (*run)(Session *session, int segment, RunControl control, Interval *whole,
                  Interval *tasks, Error *error);

    // `device` is any that has started. Close a staging buffer that is not NULL even on failure,
    // and before its session.
    Status (*open_staging_buffer)(Session *session, int device, int64_t bytes,
                                  StagingBuffer **buffer, Error *error);
    void (*close_staging_buffer)(StagingBuffer *buffer);

    // Starts a copy between the start of the staging buffer and a region of a device's allocation.
    // A wait comes between any two.
    Status (*copy)(StagingBuffer *buffer, Direction direction, int device, Region region,
                   Error *error);
    Status (*wait)(StagingBuffer *buffer, Error *error);

    // Finds out whether copies from one device straight to another are possible, and arrive whole.
    Status (*connect)(Session *session, int to, int from, Route *route, Error *error);
    // Within a device, or over a direct route. Returns when the bytes have arrived.
    Status (*copy_directly)(Session *session, Place to, Place from, int64_t bytes, Error *error);

    // For copies between ranks, a backend has one of these: the address of a place, for MPI, or a
    // network of its own.
    void *(*address)(Session *session, Place place);
    const DeviceNetwork *network;
    // Loads the library for LEAF_DISTRIBUTED, and starts no device. Fails if it is not there. All
    // ranks run such a task's segment at once, after they have joined any network.
    Status (*load_distributed)(Error *error);

    void (*report)(const Session *session, SessionReport *report);
} Backend;

// For whatever steps through a body's tasks on the host: whether an iteration follows its first or
// last task, given that task's first operand. At the end of a body, counts the iteration.
static inline bool boundary_enters(const Task *boundary, bool condition, RunControl control) {
    bool ends = boundary->primitive == PRIMITIVE_END;
    control.iterations[boundary->body->index] += ends;
    return condition && !*control.stop && (!ends || boundary->body->repeats);
}

// The task that runs after it.
static inline int boundary_next_task(const Task *boundary, bool condition, RunControl control) {
    return 1 + (boundary_enters(boundary, condition, control) ? boundary->body->begin
                                                              : boundary->body->end);
}
