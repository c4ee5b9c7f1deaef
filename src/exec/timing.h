// The timing table of a run.
#pragma once

#include "exec/execution.h"
#include "io/record.h"

// The time during which at least one of the intervals runs.
double intervals_cover(Arena *arena, const Interval *intervals, int count);

typedef LIST(TimingRow) TimingRows;

// For one level of the plan: a row for each read, write and timed task, and one for the rest of
// each segment. A row holds all the passes of a loop. Starts count from `origin`.
TimingRows timing_rows(Arena *arena, const Plan *plan, const Outcome *outcome, int level,
                       double origin);
