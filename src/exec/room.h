// What an execution sets aside once, which must do for every plan that it will run.
#pragma once

#include "planner/plan.h"

// Memory outside any plan's, into which an input is loaded while the point before is computed.
typedef struct Landing {
    int device;
    int64_t offset, bytes; // no bytes for an input that is read in turn
} Landing;

typedef struct Room {
    int64_t *bytes;              // by device: its one allocation
    int64_t largest_move;        // of any read or write
    int tasks, segments, bodies; // the most of any plan
    Landing *landings;           // by input
    int landing_count;
} Room;

// Grows the room to hold the plan. `bytes` must have been allocated.
void room_include(Room *room, const Plan *plan);
