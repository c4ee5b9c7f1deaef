// Spans of time.
#pragma once

#include "base/arena.h"

typedef struct Interval {
    double start, seconds;
} Interval;

// The time during which at least one of the intervals runs.
double intervals_cover(Arena *arena, const Interval *intervals, int count);
