#include "exec/target.h"

#include "exec/module.h"

#include <glob.h>
#include <unistd.h>

const char *const backend_names[] = {"auto", "cuda", "cpu", NULL};

// What the kernel shows, whether or not CUDA works. /dev/dxg is WSL's, and need not be NVIDIA's.
static bool has_device_file(void) {
    glob_t found;
    bool present = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return present;
}

static bool may_have_gpu(void) {
    return has_device_file() || access("/dev/dxg", F_OK) == 0;
}

static Status load(const char *name, const Backend **backend, int *count, Error *error) {
    TRY(module_load(name, BACKEND_SYMBOL, (const void **)backend, error));
    return (*backend)->count_devices(count, error);
}

// Leaves `*count` at 0 if the machine shows no GPU.
static Status load_cuda(const Backend **backend, int *count, Error *error) {
    Status status = STATUS_OK;
    if (!may_have_gpu())
        return status;
    if (module_exists("cuda"))
        status = load("cuda", backend, count, error);
    else
        status = error_set(error, STATUS_MACHINE, "this lapipe was built without the CUDA Toolkit");
    if (status == STATUS_OK || !has_device_file())
        return STATUS_OK;
    error_add_context(error,
                      "there is a GPU, but it cannot be used (--backend cpu runs without it)");
    return status;
}

Status target_choose(BackendChoice choice, int ordinal, int64_t memory_limit, Target *target,
                     Error *error) {
    *target = (Target){.ordinal = ordinal};
    int count = 0;
    if (choice != BACKEND_CPU)
        TRY(load_cuda(&target->backend, &count, error));
    if (count == 0 && choice == BACKEND_CUDA)
        return error_set(error, STATUS_MACHINE, "--backend cuda: this machine shows no GPU");
    if (count == 0) {
        target->for_want_of_gpu = choice == BACKEND_AUTO;
        TRY(load("cpu", &target->backend, &count, error));
    }
    if (ordinal >= count)
        return error_set(error, STATUS_MACHINE,
                         "--devices: there is no device %d; the %s backend sees %d", ordinal,
                         target->backend->name, count);
    TRY(target->backend->describe(ordinal, &target->machine, error));
    target->machine.device_count = 1;
    if (memory_limit > 0)
        target->machine.memory_bytes = smaller(target->machine.memory_bytes, memory_limit);
    return STATUS_OK;
}
