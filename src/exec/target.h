// Chooses the backend and the devices that a command will use.
#pragma once

#include "exec/backend.h"

typedef struct Ranks Ranks; // exec/ranks/ranks.h

typedef enum BackendChoice { BACKEND_AUTO, BACKEND_CUDA, BACKEND_CPU } BackendChoice;

// By BackendChoice, then NULL.
extern const char *const backend_names[];

// What the user asks for. All zeros leaves everything to the machine.
typedef struct TargetRequest {
    BackendChoice backend;
    int ordinals[MACHINE_MAX_DEVICES]; // one that is repeated is a further logical device
    int ordinal_count;
    int64_t memory_limit; // lowers what a plan may use on each device
    bool has_host_bytes;
    int64_t host_bytes;
    const char *scratch_folder;
    Ranks *ranks; // for binding_choose_target, or NULL
} TargetRequest;

typedef struct Target {
    const Backend *backend;            // NULL for a machine that is only described
    int ordinals[MACHINE_MAX_DEVICES]; // by the machine's device
    Machine machine;
    const char *scratch_folder;       // or NULL, if the user named none
    bool forbids_peer_copies;         // all go through the host, even between peers
    bool fell_back_to_cpu;            // `auto` chose the CPU
    Ranks *ranks;                     // or NULL
    int rank_of[MACHINE_MAX_DEVICES]; // by device, whose ordinal is as that rank sees it
    bool has_direct_rank_copies;      // they go straight from device to device
    Error staging_reason;             // if not, why; empty if that is no news
    int channel; // tells apart executions that run side by side on the same ranks
} Target;

// On the machine that this runs on. Starts no device, except under `ulimit -v` or `-d`.
Status target_choose(const TargetRequest *request, Target *target, Error *error);

// What this process has to share with others.
typedef struct Neighbours {
    int on_host;                       // processes
    int on_card[MACHINE_MAX_DEVICES];  // by device: the logical devices of other processes
    int contexts[MACHINE_MAX_DEVICES]; // by device: the other processes that have any there
} Neighbours;

// The two halves of target_choose, between which ranks divide the devices among themselves.
Status target_select_devices(const TargetRequest *request, Target *target, Error *error);
Status target_describe_devices(const TargetRequest *request, const Neighbours *neighbours,
                               Target *target, Error *error);

// On a described machine, for planning only. Loads no backend.
Status target_from_description(const TargetRequest *request, const Machine *described,
                               Target *target, Error *error);
