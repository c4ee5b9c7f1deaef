// The time and the work of a run, summed over its points.
#pragma once

#include "base/table.h"
#include "driver/sweep/executor.h"
#include "exec/timing.h"

typedef struct Traffic {
    double bytes, seconds;
} Traffic;

typedef struct RunStatistics {
    Arena *arena;
    double origin;                   // the time from which the rows' starts count
    TimingRows rows;                 // a row's start is that of its first point
    Traffic traffic[TASK_WRITE + 1]; // by kind of task; arithmetic has no bytes
    double flops;
    int64_t fallbacks;         // how often a guard failed
    const char *fallback_step; // the first in which one did
    Table groups;              // finds the row to add to
    int entries;
} RunStatistics;

// Adds what ran at the executor's latest point.
void statistics_add(RunStatistics *statistics, const SweepExecutor *executor, Arena *scratch);

// Adds the timing table of another run.
void statistics_add_rows(RunStatistics *statistics, TimingRows rows, Arena *scratch);

// Adds the statistics of a worker that ran at the same time, whose device 0 was `first_device`.
// After that, only further joins are allowed.
void statistics_join(RunStatistics *statistics, const RunStatistics *other, int first_device);
