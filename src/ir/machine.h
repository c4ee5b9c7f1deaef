// What the planner knows of the machine. A plan depends on nothing else about it.
#pragma once

#include "base/dtype.h"

enum { MACHINE_MAX_DEVICES = 64 };

typedef struct Link {
    double bytes_per_second;
    double seconds; // the least that a transfer takes
} Link;

// When a factorisation runs on ScaLAPACK or cuSOLVERMp, which need a rank for each device.
typedef enum Distributed {
    DISTRIBUTED_NEVER,
    DISTRIBUTED_IF_BETTER,
    DISTRIBUTED_ALWAYS
} Distributed;

// All devices are taken to be alike, and the figures are those of one.
typedef struct Machine {
    char model[128];
    int device_count;       // in a plan, the number that it uses, which are the first
    bool devices_are_named; // the user chose them, so all are started whether or not that pays
    int64_t memory_bytes;   // the most that a plan may use on each device
    bool memory_is_hosts;   // it is the host's own, so a streamed job takes only half
    int64_t host_bytes;     // for spills; what does not fit there goes to a scratch file
    // Of a large matrix product, in real flops, by type; 0 for integers and booleans.
    double flops_per_second[DTYPE_COUNT];
    double bytes_per_second;                              // within a device's memory
    double task_seconds;                                  // the least that any task takes
    double start_seconds;                                 // before the first task can run
    double device_start_seconds;                          // what each further device adds to that
    double read_bytes_per_second, write_bytes_per_second; // between files and all devices together
    double link_bytes_per_second;                         // from one device to another
    double host_bytes_per_second;                         // between a device and the host's memory
    double transfer_seconds;                              // the least that any transfer takes
    int multiprocessors;                                  // 0 if the device runs no bundles
    int architecture;                 // 90 for compute capability 9.0, or 0 if it is no GPU
    int64_t shared_bytes;             // the most that one block may have
    int node_of[MACHINE_MAX_DEVICES]; // by device
    Link network;                     // between devices of different nodes
    Distributed distributed;
} Machine;

enum { ARCHITECTURE_AMPERE = 80, ARCHITECTURE_HOPPER = 90 };

// A node of H100s. Its figures also stand for whatever is not known of another GPU.
Machine machine_of_h100s(int count);

// Gives each complex type the rate of its real type.
void machine_set_flop_rates(Machine *machine, double float32, double float64);

// For any type. Integers and booleans count as the fastest type.
double machine_flop_rate(const Machine *machine, DType dtype);

// Whether sums of that type may as well be in double precision, which some cards do far more
// slowly.
static inline bool machine_has_fast_doubles(const Machine *machine, DType dtype) {
    return machine_flop_rate(machine, dtype) <= 4 * machine_flop_rate(machine, DTYPE_FLOAT64);
}

// Lowers each of the machine's capacities and rates that the other's is below.
void machine_take_weaker(Machine *machine, const Machine *other);

static inline Link machine_link(const Machine *machine, int from, int to) {
    return machine->node_of[from] == machine->node_of[to]
               ? (Link){machine->link_bytes_per_second, machine->transfer_seconds}
               : machine->network;
}

// Whether the first so many devices are on more than one node.
static inline bool machine_has_nodes(const Machine *machine, int devices) {
    for (int device = 1; device < devices; device++)
        if (machine->node_of[device] != machine->node_of[0])
            return true;
    return false;
}

// The slowest link among the first so many devices.
static inline Link machine_link_among(const Machine *machine, int devices) {
    return machine_has_nodes(machine, devices) ? machine->network : machine_link(machine, 0, 0);
}

static inline double link_seconds(Link link, double bytes) {
    return link.seconds + bytes / link.bytes_per_second;
}

// Before the first task can run on so many devices.
static inline double machine_start_seconds(const Machine *machine, int devices) {
    return machine->start_seconds + (devices - 1) * machine->device_start_seconds;
}

// The fixed cost of spreading an operation over so many devices.
static inline double machine_sharing_seconds(const Machine *machine, int devices) {
    return devices * machine->task_seconds + 2 * machine_link_among(machine, devices).seconds;
}
