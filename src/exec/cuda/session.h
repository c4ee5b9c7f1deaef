// The state of the CUDA backend.
#pragma once

#include "base/table.h"
#include "exec/backend.h"
#include "exec/cuda/compiler/cache.h"
#include "exec/cuda/libraries.h"

#include "program_launch.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct Device {
    int ordinal;
    char *memory;
    cudaStream_t capturing, running;
    cudaEvent_t began, ended; // around a segment
    cudaStream_t watching;    // for the signals, while a loop runs
    long long *signals;       // on the device: the stop flag, then the passes of each body
    const Libraries *libraries;
    Handles *handles;
    pthread_mutex_t handles_lock; // one segment may be captured while another runs uncaptured
} Device;

typedef struct Kernel {
    const char *source;
    bool has_finish;
    Binary binary;
    cudaLibrary_t library; // belongs to no one context, so all devices share it
    cudaKernel_t run, finish;
} Kernel;

// Events last as long as the session, so those that an earlier plan's graph records stay valid.
typedef struct TaskState {
    Kernel *kernel;           // of a program, a border or a bundle
    cudaEvent_t began, ended; // once some plan has timed the task of this number
} TaskState;

typedef struct SegmentState {
    cudaGraphExec_t graph; // NULL for one that runs uncaptured
    HostWorkspace *host_workspaces;
} SegmentState;

struct Session {
    Arena arena; // used only while the session opens or changes its plan
    const Room *room;
    const Plan *plan;
    int architecture;
    Device *devices;
    LIST(Kernel *) kernels; // of all plans so far
    int earlier_kernels;    // how many of them the earlier plans have compiled
    Table kernels_by_source;
    Text *source;         // for generating one
    pthread_mutex_t lock; // for loading kernels, and for the notice
    TaskState *tasks;
    SegmentState *segments;
    atomic_int_least64_t launches, instantiations;
    Label notice;
};

enum { SIGNAL_STOP, SIGNAL_PASSES };

static inline size_t signal_bytes(int bodies) {
    return (size_t)(SIGNAL_PASSES + bodies) * sizeof(long long);
}

// programs.c
void programs_collect(Session *session);
Status programs_compile(Session *session, int kernel, Error *error);
Status programs_load(Session *session, Kernel *kernel, Error *error);
Status programs_enqueue(Session *session, const Bound *bound, Kernel *kernel, cudaStream_t stream,
                        Error *error);
Status programs_enqueue_border(Session *session, Kernel *kernel, BorderLaunch border,
                               cudaStream_t stream, Error *error);
void programs_release(Session *session);

// bundles.c: the second leaves an end that closes the bundle to the caller, and keeps watch over
// the bodies within it.
Status bundles_enqueue(Session *session, const Bundle *bundle, BorderLaunch border,
                       cudaStream_t stream, Error *error);
Status bundles_run_uncaptured(Session *session, const Segment *segment, const Bundle *bundle,
                              Watch watch, Error *error);

// capture.c: leaves `*graph` NULL if a library cannot be captured. The caller holds the handles'
// lock, and destroys the graph even on failure.
Status capture_segment(Session *session, const Segment *segment, cudaGraph_t *graph, Error *error);

// watch.c: for a segment that is a body. The first comes before the launch, and the second returns
// when the device's `ended` event has happened.
Status watch_begin(const Session *session, Device *device, Error *error);
Status watch_until_end(const Session *session, const Segment *segment, Watch watch, Error *error);

// segments.c
Status segments_enqueue(Session *session, int id, cudaStream_t stream, Error *error);
Status segments_prepare(Session *session, int index, Error *error);
Status segments_run(Session *session, int index, Watch watch, Interval *whole, Interval *tasks,
                    Error *error);
void segments_release(Session *session);

// stages.c
Status stages_open(Session *session, int device, int64_t bytes, Stage **stage, Error *error);
void stages_close(Stage *stage);
Status stages_copy(Stage *stage, Direction direction, Region region, Error *error);
Status stages_copy_within(Stage *stage, int64_t to, int64_t from, int64_t bytes, Error *error);
Status stages_wait(Stage *stage, Error *error);
