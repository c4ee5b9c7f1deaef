// Integers that step evenly along the rows and down the columns of a tile, as positions do. The
// interpreter computes with three numbers instead of a block of them, so that a mask which is the
// same all over a tile costs nothing, and a shifted index becomes a plain load.
#pragma once

#include "base/scalar_block.h"
#include "base/scalar_ops.h"

typedef struct Progression {
    int64_t first;
    BlockLayout steps;
} Progression;

// Whether it is small enough for the functions below not to overflow.
bool progression_is_moderate(const Progression *a);

bool progression_is_within(const Progression *a, int64_t low, int64_t high);

// Whether a binary operation on two progressions over one tile is known to give another. A
// comparison gives a constant 0 or 1.
bool progression_apply(ScalarOp op, const Progression *a, const Progression *b,
                       Progression *result);

// Whether it is a comparison of which each row can be written as runs, as a triangle's mask can.
bool progression_can_mask(ScalarOp op, const Progression *a, const Progression *b);
void progression_mask(ScalarOp op, const Progression *a, const Progression *b, bool *block);

void progression_list(const Progression *a, int64_t *block);
