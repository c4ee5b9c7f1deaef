// The time and the work of a run, summed over its points.
#pragma once

#include "base/table.h"
#include "exec/timing.h"
#include "sweep/walk.h"

typedef struct Traffic {
    double bytes, seconds;
} Traffic;

typedef struct Ledger {
    Arena *arena;
    double origin;   // from which the rows' starts count
    TimingRows rows; // each starts when it first did
    Traffic read, written;
    double flops;
    Table accounts; // of the rows
    int entries;
} Ledger;

// Adds what ran at the walk's latest point.
void ledger_add(Ledger *ledger, const Walk *walk, Arena *scratch);
