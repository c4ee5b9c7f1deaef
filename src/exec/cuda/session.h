// The state of the CUDA backend.
#pragma once

#include "base/table.h"
#include "exec/backend.h"
#include "exec/cuda/compiler/compiler.h"
#include "exec/cuda/cusolvermp/module.h"
#include "exec/cuda/libraries/module.h"
#include "exec/cuda/nccl/module.h"
#include "ir/fourier.h"

#include "program_launch.h"

#include <pthread.h>
#include <stdatomic.h>

#define PEERS_PROBE_BYTES ((size_t)(256 * KIB))

typedef struct EventPair {
    cudaEvent_t began, ended;
} EventPair;

typedef enum LibraryModule {
    LIBRARY_BLAS,
    LIBRARY_FFT,
    LIBRARY_SPARSE,
    LIBRARY_COUNT
} LibraryModule;

typedef struct Library {
    const Libraries *calls; // once a plan has needed them
    LibraryHandles *handles;
} Library;

// The module that has the task's routine, if no generated kernel does its work.
static inline LibraryModule library_of(const Task *task) {
    return primitive_is_fourier(task->primitive)  ? LIBRARY_FFT
           : primitive_is_sparse(task->primitive) ? LIBRARY_SPARSE
                                                  : LIBRARY_BLAS;
}

typedef struct Device {
    int ordinal;
    bool uses_mps; // NVIDIA's Multi-Process Service
    char *memory;
    cudaStream_t capturing, running;
    cudaEvent_t began, ended; // around a segment
    cudaStream_t polling;     // for the loop words, while a loop runs
    long long *loop_words;    // on the device: the stop flag, then the iterations of each body
    Library libraries[LIBRARY_COUNT];
    cudaStream_t receiving[MACHINE_MAX_DEVICES]; // by the sending device, which may be itself
    char *probe;                                 // for testing a connection
    NcclMember nccl;                             // of another rank's device, only the index
    cudaEvent_t copied;                          // follows what NCCL has been given
    // By task, once some plan has timed one of that number here. They last as long as the session,
    // so those that an earlier plan's graph records stay valid.
    EventPair *events;
} Device;

typedef struct Kernel {
    const char *source;
    int first_task; // to use it, in the first plan that does
    bool has_finish;
    Binary binary;
    cudaLibrary_t library; // belongs to no one context, so all devices share it
    cudaKernel_t run, finish;
} Kernel;

typedef struct SegmentState {
    cudaGraphExec_t graph; // NULL for one that runs uncaptured
    int device;            // of the graph
    HostWorkspace *host_workspaces;
} SegmentState;

struct Session {
    Arena arena; // used only while the session opens or changes its plan
    const Reservation *reservation;
    const Plan *plan;
    int architecture;
    Device *devices;
    bool has_nccl;
    SolverGrid *solver_grid; // once a distributed call has run
    LIST(Kernel *) kernels;  // of all plans so far
    int earlier_kernels;     // how many of them the earlier plans have compiled
    Table kernels_by_source;
    Text *source;             // for generating one
    const Compiler *compiler; // once a kernel has needed it
    pthread_mutex_t lock;     // for that, for loading kernels, and for the notice
    Kernel **kernel_of;       // by task: of a program, a boundary, a small batch or a bundle
    SegmentState *segments;
    atomic_int_least64_t launches, instantiations;
    Label notice;
    pthread_mutex_t pinning; // for the slabs
    struct Slab *slabs;      // the newest first
};

enum { LOOP_WORD_STOP, LOOP_WORD_ITERATIONS };

static inline size_t loop_words_bytes(int bodies) {
    return (size_t)(LOOP_WORD_ITERATIONS + bodies) * sizeof(long long);
}

// binaries.c: for one of the kernels that the current plan has added.
Status binaries_get(Session *session, int index, Error *error);

// cards.c
Status cards_count(int *count, Error *error);
Status cards_describe(int ordinal, Machine *machine, Error *error);
Status cards_identify(int ordinal, Card *card, Error *error);
Status cards_can_reach(int from, int to, bool *reaches, Error *error);
Status cards_make_context(int ordinal, Error *error);

// distributed.c
Status distributed_load(Error *error);
Status distributed_run(Session *session, const Bound *bound, cudaStream_t stream, Error *error);
Label distributed_describe(const Session *session);

// gpu_lock.c: the second gives `status` back.
typedef enum GpuLock { GPU_LOCK_NONE, GPU_LOCK_SHARED, GPU_LOCK_EXCLUSIVE } GpuLock;
Status gpu_lock(const Device *device, GpuLock lock, Error *error);
Status gpu_unlock(const Device *device, GpuLock lock, Status status);

// network.c
extern const DeviceNetwork network_by_nccl;
Label network_describe(void);
void network_release(Session *session);

// peers.c
Status peers_connect(Session *session, int to, int from, Route *route, Error *error);
Status peers_copy(Session *session, Place to, Place from, int64_t bytes, Error *error);

// pinned.c: the memory is portable, and lasts until the release. `device` is current.
Status pinned_take(Session *session, int device, int64_t bytes, void **memory, Error *error);
void pinned_release(Session *session);

// programs.c
void programs_collect(Session *session);
Status programs_load(Session *session, Kernel *kernel, Error *error);
Status programs_enqueue(Session *session, const Bound *bound, Kernel *kernel, cudaStream_t stream,
                        Error *error);
Status programs_enqueue_boundary(Session *session, Kernel *kernel, BoundaryLaunch boundary,
                                 cudaStream_t stream, Error *error);
void programs_release(Session *session);

// bundles.c: the second leaves an end that closes the bundle to the caller, and polls the bodies
// within it.
Status bundles_enqueue(Session *session, const Bundle *bundle, BoundaryLaunch boundary,
                       cudaStream_t stream, Error *error);
Status bundles_run_uncaptured(Session *session, const Segment *segment, const Bundle *bundle,
                              RunControl control, Error *error);

// capture.c: leaves `*graph` NULL if a library cannot be captured. The caller holds the GPU's lock,
// and destroys the graph even on failure.
Status capture_segment(Session *session, const Segment *segment, cudaGraph_t *graph, Error *error);

// polling.c: for a segment that is a body. The first comes before the launch, and the second
// returns when the device's `ended` event has happened.
Status polling_begin(const Session *session, Device *device, Error *error);
Status polling_until_end(const Session *session, const Segment *segment, RunControl control,
                         Error *error);

// segments.c
Status segments_enqueue(Session *session, const Segment *segment, int id, cudaStream_t stream,
                        Error *error);
Status segments_prepare(Session *session, int index, Error *error);
Status segments_run(Session *session, int index, RunControl control, Interval *whole,
                    Interval *tasks, Error *error);
GpuLock segments_gpu_lock(const Session *session, int index); // that running it needs
Status segments_drop_moved(Session *session, Error *error);   // after a change of plan
void segments_release(Session *session);

// staging.c
Status staging_buffers_open(Session *session, int device, int64_t bytes, StagingBuffer **buffer,
                            Error *error);
void staging_buffers_close(StagingBuffer *buffer);
Status staging_buffers_copy(StagingBuffer *buffer, Direction direction, int device, Region region,
                            Error *error);
Status staging_buffers_wait(StagingBuffer *buffer, Error *error);
