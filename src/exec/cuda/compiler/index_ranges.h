// The bounds of the integers that a program computes from positions and constants. Indices have 64
// bits, and a GPU needs half the instructions for those that fit 32, and far fewer to divide them.
#pragma once

#include "ir/plan.h"

typedef struct IntegerRange {
    bool is_narrow; // both bounds are known, and fit an int with room to spare
    int64_t least, most;
} IntegerRange;

// Gives one for each instruction of the task's program.
void index_ranges(const Task *task, IntegerRange *ranges);

// Whether the instruction is an operation on narrow integers that gives another or a bool.
bool applies_to_narrow(const Program *program, const IntegerRange *ranges, int number);
