// What the planner knows of the machine. A plan depends on nothing else about it.
#pragma once

#include <stdint.h>

typedef struct Machine {
    char model[128];
    int device_count;
    int64_t memory_bytes;    // the most that a plan may use on each device
    double flops_per_second; // of a large float64 product
    double bytes_per_second; // within a device's memory
    double task_seconds;     // the least that any task takes
    double start_seconds;    // before the first task can run
    double read_bytes_per_second, write_bytes_per_second; // between files and a device
    int multiprocessors;                                  // 0 if the device runs no bundles
    int64_t shared_bytes;                                 // the most that one block may have
} Machine;
