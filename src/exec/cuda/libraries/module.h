// The primitives that cuBLAS and cuSOLVER compute, and those of cuFFT. Each set is a module of its
// own because loading it takes a tenth of a second, which can then pass while the devices start.
#pragma once

#include "exec/cuda/libraries/runtime.h"
#include "exec/operands.h"

#include <stdalign.h>
#include <stdlib.h>

#define LIBRARIES_SYMBOL "lapipe_libraries"

// One device's. That device is current in every call, and calls do not overlap.
typedef struct LibraryHandles LibraryHandles;

// Host memory that an enqueued call uses when it runs, and so in each launch of its graph.
typedef struct HostWorkspace {
    struct HostWorkspace *next;
    alignas(max_align_t) char bytes[];
} HostWorkspace;

static inline void host_workspaces_free(HostWorkspace *list) {
    while (list) {
        HostWorkspace *next = list->next;
        free(list);
        list = next;
    }
}

typedef struct Libraries {
    const char *version;
    // Close handles that are not NULL even on failure, and after the graphs that they made.
    Status (*open)(LibraryHandles **handles, Error *error);
    void (*close)(LibraryHandles *handles);
    // Does what a task needs first and no graph can capture. May be NULL.
    Status (*prepare)(LibraryHandles *handles, const Bound *bound, Error *error);
    // Also confirms that the task's workspace is enough.
    Status (*enqueue)(LibraryHandles *handles, const Bound *bound, cudaStream_t stream,
                      Error *error);
    Label (*versions)(void);

    // cuFFT has none of the rest.
    // Hands over those of the tasks enqueued since the last call.
    HostWorkspace *(*take_host_workspaces)(LibraryHandles *handles);
    // While nothing runs: how often a guard within a task has failed since the last call, and the
    // first such task.
    int64_t (*take_fallbacks)(LibraryHandles *handles, int *task);
    // Whether the task may use device memory of the handles, so that no two such may overlap.
    bool (*shares_state)(const Task *task);
} Libraries;
