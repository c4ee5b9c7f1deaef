// Runs one plan on the devices of several ranks.
//
// Every rank has the same plan and the same action graph. It does the tasks of its own devices, and
// for any other task it has a proxy. When a task is done, a notice goes to the ranks with a task
// that follows it. So the plan's edges order everything, as they do in one process.
//
// It cannot deadlock. A proxy waits without a worker, and so does a transfer between devices
// (exchanges.h). A worker waits only for bytes, which the other rank's server sends whatever its
// scheduler is doing, and holds no staging buffer meanwhile.
#pragma once

#include "exec/hooks.h"
#include "exec/target.h"

// For execution_open_in. NULL if the leader has all the devices that the reservation uses.
RankHook *rank_run_new(Arena *arena, const Target *target, const Reservation *reservation);
