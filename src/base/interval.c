#include "base/interval.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

static int compare_starts(const void *left, const void *right) {
    return COMPARE(((const Interval *)left)->start, ((const Interval *)right)->start);
}

// The time during which at least one of the intervals runs.
double intervals_cover(Arena *arena, const Interval *intervals, int count) {
    Interval *sorted = ARENA_NEW(arena, Interval, (size_t)count);
    for (int i = 0; i < count; i++)
        sorted[i] = intervals[i];
    qsort(sorted, (size_t)count, sizeof *sorted, compare_starts);
    double covered = 0;
    double reached = -INFINITY;
    for (int i = 0; i < count; i++) {
        double end = sorted[i].start + sorted[i].seconds;
        covered += fmax(0, end - fmax(reached, sorted[i].start));
        reached = fmax(reached, end);
    }
    return covered;
}
