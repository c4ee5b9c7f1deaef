// The timeline simulator: when each piece of work ends, given what it waits for and the resource
// that it occupies. Work is added in an order in which every dependency points backwards, and each
// resource takes its work in that order, so a simulation is linear in the work and its edges.
#pragma once

#include "ir/plan.h"

// What does one piece of work at a time.
typedef enum Resource {
    RESOURCE_NONE,    // the work waits for its dependencies alone
    RESOURCE_READING, // these two are shared by all devices
    RESOURCE_WRITING,
    RESOURCE_COMPUTING, // each device has its own of the rest
    RESOURCE_RECEIVING,
    RESOURCE_SPILLING,
    RESOURCE_COUNT,
} Resource;

// Times are in seconds from the start.
typedef struct Timeline {
    double *start, *finish; // by the id of the work; 0 until it is added
    double end;             // the latest finish
    double free_at[RESOURCE_COUNT][MACHINE_MAX_DEVICES];
} Timeline;

// An empty one for ids below `count`, with its arrays in the arena.
Timeline timeline_make(Arena *arena, int count);

// When the device's resource has done its work so far.
static inline double *timeline_free_at(Timeline *timeline, Resource resource, int device) {
    return &timeline->free_at[resource][resource >= RESOURCE_COMPUTING ? device : 0];
}

Resource timeline_resource_of(const Plan *plan, const Task *task);

// Starts the work once it is `ready` and the device's resource is free.
void timeline_add(Timeline *timeline, int id, Resource resource, int device, double ready,
                  double seconds);

typedef enum Simulation {
    SIMULATE_RUN, // all tasks on their resources, and the launch of each segment
    // Each level of a sweep after the one before, without reads, writes and launches, which the
    // sweep counts by itself.
    SIMULATE_LEVELS,
    SIMULATE_CRITICAL_PATH, // with unlimited resources
} Simulation;

// The ids are those of the tasks, and a task in a loop is one piece of work for all its runs.
Timeline timeline_of_plan(Arena *arena, const Plan *plan, Simulation simulation);
