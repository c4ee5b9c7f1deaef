#include "exec/target.h"

#include "base/module.h"
#include "base/system.h"
#include "exec/memory_budget.h"

#include <glob.h>
#include <string.h>
#include <unistd.h>

const char *const backend_names[] = {"auto", "cuda", "cpu", NULL};

// What the kernel shows, whether or not CUDA works.
static bool has_device_file(void) {
    glob_t found;
    bool present = glob("/dev/nvidia[0-9]*", GLOB_NOSORT, NULL, &found) == 0;
    globfree(&found);
    return present;
}

static Status load(const char *name, const Backend **backend, int *count, Error *error) {
    TRY(module_load(name, BACKEND_SYMBOL, (const void **)backend, error));
    return (*backend)->count_devices(count, error);
}

// Leaves `*count` at 0 if the machine shows no GPU.
static Status load_cuda(const Backend **backend, int *count, Error *error) {
    // /dev/dxg is WSL's, and need not be NVIDIA's.
    if (!has_device_file() && access("/dev/dxg", F_OK) != 0)
        return STATUS_OK;
    Status status =
        module_exists("cuda")
            ? load("cuda", backend, count, error)
            : error_set(error, STATUS_MACHINE, "this lapipe was built without the CUDA Toolkit");
    if (status == STATUS_OK || !has_device_file())
        return STATUS_OK;
    error_add_context(error,
                      "there is a GPU, but it cannot be used (--backend cpu runs without it)");
    return status;
}

static Status take_named(const TargetRequest *request, int available, const char *owner,
                         Target *target, Error *error) {
    for (int i = 0; i < request->ordinal_count; i++) {
        if (request->ordinals[i] >= available)
            return error_set(error, STATUS_MACHINE, "--devices: there is no device %d; %s %d%s",
                             request->ordinals[i], owner, available,
                             available == 1 ? ", and 0,0 makes two logical devices of it" : "");
        target->ordinals[i] = request->ordinals[i];
    }
    target->machine.device_count = request->ordinal_count;
    target->machine.devices_are_named = true;
    return STATUS_OK;
}

static Status take_all_of_first_model(int available, Target *target, Error *error) {
    Machine *machine = &target->machine;
    machine->device_count = 1;
    for (int ordinal = 1; ordinal < available && machine->device_count < MACHINE_MAX_DEVICES;
         ordinal++) {
        Machine other;
        TRY(target->backend->describe(ordinal, &other, error));
        if (strcmp(other.model, machine->model) == 0)
            target->ordinals[machine->device_count++] = ordinal;
    }
    return STATUS_OK;
}

// The number of logical devices on the same card as this one.
static int logical_devices_on_card(const Target *target, int device) {
    int count = 0;
    for (int other = 0; other < target->machine.device_count; other++)
        count += target->ordinals[other] == target->ordinals[device];
    return count;
}

// A GPU's description leaves room for one CUDA context, and each further process there has its own.
static Status reserve_contexts(const Backend *backend, int ordinal, int others, int64_t *bytes,
                               Error *error) {
    if (!backend->identify || others == 0)
        return STATUS_OK;
    Card card;
    TRY(backend->identify(ordinal, &card, error));
    int64_t each = card.memory_bytes - *bytes;
    *bytes -= others * each;
    if (*bytes > 0)
        return STATUS_OK;
    return error_set(
        error, STATUS_MACHINE,
        "not enough memory: %d ranks share GPU %d, which has %s, and each needs %s for "
        "its CUDA context",
        others + 1, ordinal, bytes_text((double)card.memory_bytes).chars,
        bytes_text((double)each).chars);
}

// A plan takes all devices to be alike, so each figure is that of the weakest.
static Status take_weakest(Target *target, const Neighbours *neighbours, Error *error) {
    Machine *machine = &target->machine;
    for (int device = 0; device < machine->device_count; device++) {
        Machine other;
        TRY(target->backend->describe(target->ordinals[device], &other, error));
        TRY(reserve_contexts(target->backend, target->ordinals[device],
                             neighbours->contexts[device], &other.memory_bytes, error));
        other.memory_bytes /= logical_devices_on_card(target, device) + neighbours->on_card[device];
        machine_take_weaker(machine, &other);
    }
    return STATUS_OK;
}

// Kernels are compiled once for all devices, and a copy without peer access crosses the host.
static Status check_pairs(Target *target, Error *error) {
    const Backend *backend = target->backend;
    Machine *machine = &target->machine;
    const int *ordinals = target->ordinals;
    Card first = {0};
    bool all_are_peers = true;
    for (int from = 0;
         backend->identify && machine->device_count > 1 && from < machine->device_count; from++) {
        Card card;
        TRY(backend->identify(ordinals[from], &card, error));
        first = from == 0 ? card : first;
        if (card.architecture != first.architecture)
            return error_set(error, STATUS_MACHINE,
                             "--devices: one job needs GPUs of one architecture, but GPU %d is "
                             "sm_%d and GPU %d is sm_%d",
                             ordinals[0], first.architecture, ordinals[from], card.architecture);
        for (int to = 0; all_are_peers && to < machine->device_count; to++)
            if (ordinals[to] != ordinals[from])
                TRY(backend->can_reach(ordinals[from], ordinals[to], &all_are_peers, error));
    }
    if (!all_are_peers)
        machine->link_bytes_per_second = machine->host_bytes_per_second / 2;
    return STATUS_OK;
}

// Without --mpi the launcher's other processes run jobs of their own, such as shards. Each is
// assumed to use as many devices as this one.
static Neighbours presumed_neighbours(const Machine *machine, bool on_cpu) {
    Neighbours neighbours = {system_process_count() - 1};
    for (int device = 0; on_cpu && device < machine->device_count; device++)
        neighbours.on_card[device] = neighbours.on_host * machine->device_count;
    return neighbours;
}

static void apply_limits(const TargetRequest *request, Target *target) {
    Machine *machine = &target->machine;
    if (request->memory_limit > 0)
        machine->memory_bytes = smaller(machine->memory_bytes, request->memory_limit);
    if (request->has_host_bytes)
        machine->host_bytes = request->host_bytes;
    target->scratch_folder = request->scratch_folder;
}

Status target_select_devices(const TargetRequest *request, Target *target, Error *error) {
    *target = (Target){0};
    Machine *machine = &target->machine;
    int count = 0;
    if (request->backend != BACKEND_CPU)
        TRY(load_cuda(&target->backend, &count, error));
    bool on_cpu = count == 0;
    if (on_cpu && request->backend == BACKEND_CUDA)
        return error_set(error, STATUS_MACHINE, "--backend cuda: this machine shows no GPU");
    if (on_cpu) {
        target->fell_back_to_cpu = request->backend == BACKEND_AUTO;
        TRY(memory_budget_allow_cpu_backend(error));
        TRY(load("cpu", &target->backend, &count, error));
    }
    int first =
        request->ordinal_count > 0 && request->ordinals[0] < count ? request->ordinals[0] : 0;
    TRY(target->backend->describe(first, machine, error));
    if (request->ordinal_count == 0)
        return take_all_of_first_model(count, target, error);
    return take_named(request, count, on_cpu ? "the cpu backend sees" : "the cuda backend sees",
                      target, error);
}

Status target_describe_devices(const TargetRequest *request, const Neighbours *neighbours,
                               Target *target, Error *error) {
    Machine *machine = &target->machine;
    bool on_cpu = !target->backend->identify;
    TRY(take_weakest(target, neighbours, error));
    TRY(check_pairs(target, error));
    // The rest is for the page cache, through which the inputs come.
    int64_t spilled = on_cpu ? system_memory_bytes() / 2 : system_memory_bytes() / 3 * 2;
    machine->host_bytes = spilled / (1 + neighbours->on_host);
    TRY(memory_budget_apply(target, error));
    machine->memory_is_hosts = on_cpu && request->memory_limit == 0;
    apply_limits(request, target);
    if (on_cpu && !request->has_host_bytes)
        machine->host_bytes =
            larger(0, machine->host_bytes - machine->device_count * machine->memory_bytes);
    return STATUS_OK;
}

Status target_choose(const TargetRequest *request, Target *target, Error *error) {
    TRY(target_select_devices(request, target, error));
    Neighbours neighbours = presumed_neighbours(&target->machine, !target->backend->identify);
    return target_describe_devices(request, &neighbours, target, error);
}

Status target_from_description(const TargetRequest *request, const Machine *described,
                               Target *target, Error *error) {
    *target = (Target){.machine = *described};
    for (int device = 0; device < described->device_count; device++)
        target->ordinals[device] = device;
    if (request->ordinal_count > 0)
        TRY(take_named(request, described->device_count, "the --machine has", target, error));
    for (int device = 0; device < target->machine.device_count; device++) {
        target->machine.memory_bytes =
            smaller(target->machine.memory_bytes,
                    described->memory_bytes / logical_devices_on_card(target, device));
        target->machine.node_of[device] = described->node_of[target->ordinals[device]];
    }
    apply_limits(request, target);
    return STATUS_OK;
}
