#include "exec/memory_budget.h"

#include "base/module.h"
#include "base/rlimits.h"
#include "base/system.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

// What glibc gives a thread under `ulimit -s unlimited`. Otherwise it gives all of `ulimit -s`.
#define STACK_BYTES (2 * MIB)

// The code of OpenBLAS, LAPACKE and the Fortran runtime.
#define CPU_LIBRARY_BYTES (64 * MIB)

// The code and heaps of cuBLAS, cuSOLVER and NVRTC, which load after the plan is made.
#define GPU_LIBRARY_BYTES (2048 * MIB)

// Stacks, staging buffers and decoded tiles: of any run, and for each core and each device.
#define RUN_BYTES (48 * MIB)
#define WORKER_BYTES (16 * MIB)

// What grows with the limit, such as the open sources of a virtual dataset.
enum { RESERVED_SHARE = 10 };

// Budgets are multiples of this, so that small changes in what is mapped leave the plan the same.
#define GRANULE_BYTES (8 * MIB)

static int shrink_stacks(void) {
    pthread_attr_t attributes;
    int failure = pthread_attr_init(&attributes);
    if (failure != 0)
        return failure;
    failure = pthread_attr_setstacksize(&attributes, STACK_BYTES);
    if (failure == 0)
        failure = pthread_setattr_default_np(&attributes);
    pthread_attr_destroy(&attributes);
    return failure;
}

// The variables are in OpenBLAS's order of precedence.
static int64_t blas_thread_count(void) {
    static const char *const variables[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                            "OMP_NUM_THREADS"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        int64_t count = value ? strtoll(value, NULL, 10) : 0;
        if (count > 0)
            return smaller(count, system_core_count());
    }
    return system_core_count();
}

Status memory_budget_begin(Error *error) {
    Label threads = label_format("%d", (int)blas_thread_count());
    if (setenv("OMP_NUM_THREADS", threads.chars, true) != 0 ||
        setenv("OPENBLAS_NUM_THREADS", "1", true) != 0)
        return error_out_of_memory(error);
    if (!rlimits_are_set())
        return STATUS_OK;
    // Each further arena of malloc's would map 64 MiB. A sanitizer's malloc has none, and refuses.
    (void)mallopt(M_ARENA_MAX, 1);
    errno = shrink_stacks();
    if (errno != 0)
        return error_from_errno(error, STATUS_MACHINE, "cannot set the size of threads' stacks");
    return STATUS_OK;
}

// A build on OpenMP maps the buffers of all its threads as it loads.
Status memory_budget_allow_cpu_backend(Error *error) {
    if (module_is_loaded("cpu"))
        return STATUS_OK;
    return rlimits_require(CPU_LIBRARY_BYTES + system_core_count() * OPENBLAS_BUFFER_BYTES,
                           "to load OpenBLAS", error);
}

static int64_t budget(int64_t free_bytes, int64_t reserve, int parts) {
    return (free_bytes - reserve) / GRANULE_BYTES * GRANULE_BYTES / parts;
}

Status memory_budget_apply(Target *target, Error *error) {
    if (!rlimits_are_set())
        return STATUS_OK;
    Machine *machine = &target->machine;
    int devices = machine->device_count;
    for (int device = 0; device < devices; device++)
        TRY(target->backend->reserve_address_space(target->ordinals[device], error));
    bool on_gpu = target->backend->identify != NULL;
    int64_t reserve = RUN_BYTES + (system_core_count() + devices) * WORKER_BYTES +
                      rlimits_bytes() / RESERVED_SHARE + (on_gpu ? GPU_LIBRARY_BYTES : 0);
    TRY(rlimits_require(reserve + GRANULE_BYTES, "for threads, buffers and libraries", error));
    int64_t left = rlimits_free_bytes();
    // A GPU's memory is mapped into the process too, and so competes with what is spilled.
    machine->host_bytes = smaller(machine->host_bytes, budget(left, reserve, on_gpu ? 8 : 2));
    int64_t each =
        on_gpu ? budget(rlimits_free_address_bytes(), reserve + machine->host_bytes, devices)
               : budget(left, reserve, devices);
    machine->memory_bytes = smaller(machine->memory_bytes, larger(each, 1));
    return STATUS_OK;
}
