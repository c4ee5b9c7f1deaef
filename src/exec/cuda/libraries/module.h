// The primitives that cuBLAS and cuSOLVER compute, those of cuFFT and of cuSPARSE. Each set is a
// module of its own because loading it takes a tenth of a second, which can then pass while the
// devices start.
#pragma once

#include "exec/cuda/libraries/runtime.h"
#include "exec/operands.h"

#include <library_types.h>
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

static inline cudaDataType cuda_data_type(DType dtype) {
    if (dtype_is_complex(dtype))
        return dtype_is_single(dtype) ? CUDA_C_32F : CUDA_C_64F;
    return dtype_is_single(dtype) ? CUDA_R_32F : CUDA_R_64F;
}

static inline Status workspace_shortfall(const char *library, size_t needed, int64_t planned,
                                         Error *error) {
    return error_set(error, STATUS_MACHINE,
                     "%s asks for %s of workspace, and the plan has %s for it", library,
                     bytes_text((double)needed).chars, bytes_text((double)planned).chars);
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

    // cuFFT and cuSPARSE have none of the rest.
    // Hands over those of the tasks enqueued since the last call.
    HostWorkspace *(*take_host_workspaces)(LibraryHandles *handles);
    // While nothing runs: how often a guard within a task has failed since the last call, and the
    // first such task.
    int64_t (*take_fallbacks)(LibraryHandles *handles, int *task);
    // Whether the task may use device memory of the handles, so that no two such may overlap.
    bool (*shares_state)(const Task *task);
} Libraries;
