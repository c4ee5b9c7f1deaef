#include "exec/ranks/binding.h"

#include "base/hash.h"
#include "exec/network.h"

#include <glob.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// An estimate for what MPI carries between hosts, as one thread that polls drives it.
#define MPI_BYTES_PER_SECOND 5e9

// Consecutive cores or devices.
typedef struct IndexRange {
    int first, count;
} IndexRange;

// A rank's part of `count` things, which it shares with the ranks on its host that have the same
// key.
static IndexRange part_of(const Ranks *ranks, const uint64_t *keys, int rank, int count) {
    int place = 0;
    int sharers = 1;
    for (int other = 0; other < ranks->count; other++) {
        bool competes =
            other != rank && keys[other] == keys[rank] && ranks_share_host(ranks, rank, other);
        place += competes && other < rank;
        sharers += competes;
    }
    int first = count * place / sharers;
    return (IndexRange){first, (int)larger(count * (place + 1) / sharers - first, 1)};
}

Status binding_share_cores(Ranks *ranks, Error *error) {
    cpu_set_t cores;
    // A host with more cores than the set holds is left to the launcher.
    if (sched_getaffinity(0, sizeof cores, &cores) != 0)
        CPU_ZERO(&cores);
    uint64_t key = hash_bytes(HASH_START, &cores, sizeof cores);
    uint64_t keys[RANKS_MAX];
    TRY(ranks_gather(ranks, &key, sizeof key, keys, error));
    IndexRange part = part_of(ranks, keys, ranks->own, CPU_COUNT(&cores));
    if (part.count >= CPU_COUNT(&cores))
        return STATUS_OK;
    for (size_t core = 0, seen = 0; core < CPU_SETSIZE; core++) {
        int position = CPU_ISSET(core, &cores) ? (int)seen++ : -1;
        if (position < part.first || position >= part.first + part.count)
            CPU_CLR(core, &cores);
    }
    return sched_setaffinity(0, sizeof cores, &cores) == 0
               ? STATUS_OK
               : error_from_errno(error, STATUS_MACHINE, "cannot keep to a share of the cores");
}

// Equal for two processes on one host if their ordinals mean the same GPUs. Slurm hides the others'
// by the variable, or by a control group, in which every task's first is 0.
static uint64_t view_of_gpus(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    uint64_t view = hash_string(HASH_START, visible ? visible : "all");
    glob_t files = {0};
    bool found = glob("/dev/nvidia[0-9]*", 0, NULL, &files) == 0;
    for (size_t i = 0; found && i < files.gl_pathc; i++)
        if (access(files.gl_pathv[i], R_OK) == 0)
            view = hash_string(view, files.gl_pathv[i]);
    globfree(&files);
    return view;
}

typedef struct DeviceChoice {
    char backend[8];
    uint64_t view;
    int count;
    int ordinals[MACHINE_MAX_DEVICES];
} DeviceChoice;

static Status gather_choices(Ranks *ranks, const Target *target, DeviceChoice *choices,
                             Error *error) {
    DeviceChoice own = {.view = target->backend->identify ? view_of_gpus() : 0,
                        .count = target->machine.device_count};
    snprintf(own.backend, sizeof own.backend, "%s", target->backend->name);
    memcpy(own.ordinals, target->ordinals, sizeof own.ordinals);
    TRY(ranks_gather(ranks, &own, sizeof own, choices, error));
    for (int rank = 0; rank < ranks->count; rank++)
        if (strcmp(choices[rank].backend, choices[RANK_LEADER].backend) != 0)
            return error_set(error, STATUS_MACHINE,
                             "all ranks need one backend, but rank 0 has %s and %s has %s",
                             choices[RANK_LEADER].backend, ranks_name(ranks, rank).chars,
                             choices[rank].backend);
    return STATUS_OK;
}

static Status share_devices(Ranks *ranks, Target *target, Neighbours *neighbours, Error *error) {
    DeviceChoice choices[RANKS_MAX];
    uint64_t keys[RANKS_MAX] = {0};
    TRY(gather_choices(ranks, target, choices, error));
    for (int rank = 0; rank < ranks->count; rank++)
        keys[rank] = hash_bytes(choices[rank].view, choices[rank].ordinals,
                                (size_t)choices[rank].count * sizeof(int)) +
                     (uint64_t)choices[rank].count;
    int own = ranks->own;
    IndexRange kept = part_of(ranks, keys, own, choices[own].count);
    memcpy(target->ordinals, choices[own].ordinals + kept.first, (size_t)kept.count * sizeof(int));
    target->machine.device_count = kept.count;
    *neighbours = (Neighbours){0};
    for (int rank = 0; rank < ranks->count; rank++) {
        if (rank == own || !ranks_share_host(ranks, rank, own))
            continue;
        neighbours->on_host++;
        IndexRange part = part_of(ranks, keys, rank, choices[rank].count);
        for (int device = 0; choices[rank].view == choices[own].view && device < kept.count;
             device++) {
            int there = 0;
            for (int i = 0; i < part.count; i++)
                there += choices[rank].ordinals[part.first + i] == target->ordinals[device];
            neighbours->on_card[device] += there;
            neighbours->contexts[device] += there > 0;
        }
    }
    return STATUS_OK;
}

// NCCL takes each GPU of a host once. Ranks with an NCCL_HOSTID count as hosts of their own.
static bool shares_a_gpu(const Target *target, const Neighbours *neighbours) {
    for (int device = 0; device < target->machine.device_count; device++) {
        if (neighbours->on_card[device] > 0 && !getenv("NCCL_HOSTID"))
            return true;
        for (int other = 0; other < device; other++)
            if (target->ordinals[other] == target->ordinals[device])
                return true;
    }
    return false;
}

typedef struct RankMachine {
    Machine machine;
    int ordinals[MACHINE_MAX_DEVICES];
    bool copies_directly;
    Error staging_reason; // as in Target
} RankMachine;

static RankMachine describe_rank(const Ranks *ranks, const Target *target,
                                 const Neighbours *neighbours) {
    const DeviceNetwork *network = target->backend->network;
    RankMachine own = {target->machine};
    own.copies_directly = !network || (ranks->count > 1 && !getenv("LAPIPE_NO_NCCL") &&
                                       !shares_a_gpu(target, neighbours) &&
                                       network->load(&own.staging_reason) == STATUS_OK);
    memcpy(own.ordinals, target->ordinals, sizeof own.ordinals);
    return own;
}

// Whoever gives a limit that counts has left room for the network.
static void reserve_for_network(const TargetRequest *request, Target *target) {
    int64_t *memory = &target->machine.memory_bytes;
    if (*memory != request->memory_limit)
        *memory -= smaller(target->backend->network->reserved_bytes, *memory / 8);
}

static void choose_transport(const RankMachine *machines, const TargetRequest *request,
                             Target *target) {
    target->has_direct_rank_copies = true;
    for (int rank = request->ranks->count - 1; rank >= 0; rank--) {
        target->has_direct_rank_copies &= machines[rank].copies_directly;
        if (machines[rank].staging_reason.message[0])
            error_format(&target->staging_reason, "%s: %s", ranks_name(request->ranks, rank).chars,
                         machines[rank].staging_reason.message);
    }
    Machine *machine = &target->machine;
    bool uses_network = target->backend->network && target->has_direct_rank_copies;
    machine->network = machine_of_h100s(1).network;
    if (!uses_network)
        machine->network.bytes_per_second = MPI_BYTES_PER_SECOND;
    if (uses_network)
        reserve_for_network(request, target);
}

// Fails if this rank can take part in no distributed call.
static Status load_distributed(const Target *target, Error *error) {
    if (target->ranks->count == 1 || target->machine.device_count != target->ranks->count)
        return error_set(error, STATUS_MACHINE,
                         "there must be several ranks, with one device each");
    if (!target->has_direct_rank_copies)
        return error_set(error, STATUS_MACHINE, "cuSOLVERMp needs NCCL, and a GPU for each rank");
    return target->backend->load_distributed(error);
}

static Status choose_distributed(const TargetRequest *request, bool may_factor, Target *target,
                                 Error *error) {
    static const char *const words[] = {[DISTRIBUTED_NEVER] = "never",
                                        [DISTRIBUTED_IF_BETTER] = "auto",
                                        [DISTRIBUTED_ALWAYS] = "always",
                                        NULL};
    const char *word = getenv("LAPIPE_DISTRIBUTED");
    int own = word && *word ? word_index(words, word) : DISTRIBUTED_IF_BETTER;
    if (own < 0)
        return error_set(error, STATUS_USAGE, "LAPIPE_DISTRIBUTED must be one of %s, not '%s'",
                         words_text(words).chars, word);
    if (own == DISTRIBUTED_IF_BETTER && !may_factor)
        own = DISTRIBUTED_NEVER;
    if (own != DISTRIBUTED_NEVER && load_distributed(target, error) != STATUS_OK) {
        if (own == DISTRIBUTED_ALWAYS) {
            error_add_context(error, "LAPIPE_DISTRIBUTED=always");
            return STATUS_MACHINE;
        }
        own = DISTRIBUTED_NEVER;
    }
    int all[RANKS_MAX];
    TRY(ranks_gather(target->ranks, &own, sizeof own, all, error));
    for (int rank = 0; rank < target->ranks->count; rank++)
        own = (int)smaller(own, all[rank]);
    target->machine.distributed = (Distributed)own;
    // The library makes communicators of its own.
    if (own != DISTRIBUTED_NEVER && target->backend->network)
        reserve_for_network(request, target);
    return STATUS_OK;
}

// Each rank counts as a node, even on the same host. The user has asked for the ranks, and so for
// their devices.
static Status unite(const RankMachine *machines, Ranks *ranks, Target *target, Error *error) {
    Machine *machine = &target->machine;
    *machine = machines[RANK_LEADER].machine;
    machine->device_count = 0;
    machine->devices_are_named |= ranks->count > 1;
    target->ranks = ranks;
    for (int rank = 0; rank < ranks->count; rank++) {
        machine_take_weaker(machine, &machines[rank].machine);
        for (int i = 0; i < machines[rank].machine.device_count; i++) {
            if (machine->device_count == MACHINE_MAX_DEVICES)
                return error_set(error, STATUS_MACHINE,
                                 "the ranks have more than the %d devices that a job can use",
                                 MACHINE_MAX_DEVICES);
            int device = machine->device_count++;
            target->ordinals[device] = machines[rank].ordinals[i];
            target->rank_of[device] = machine->node_of[device] = rank;
        }
    }
    return STATUS_OK;
}

Status binding_choose_target(const TargetRequest *request, bool may_factor, Target *target,
                             Error *error) {
    Neighbours neighbours;
    TRY(target_select_devices(request, target, error));
    TRY(share_devices(request->ranks, target, &neighbours, error));
    TRY(target_describe_devices(request, &neighbours, target, error));
    RankMachine own = describe_rank(request->ranks, target, &neighbours);
    RankMachine machines[RANKS_MAX];
    TRY(ranks_gather(request->ranks, &own, sizeof own, machines, error));
    TRY(unite(machines, request->ranks, target, error));
    choose_transport(machines, request, target);
    return choose_distributed(request, may_factor, target, error);
}
