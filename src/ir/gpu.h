// What the planner and the writers of kernels assume of every GPU.
#pragma once

#include "base/scalar_ops.h"

enum {
    WARP = 32,
    PACK_BYTES = 16,   // the widest load or store
    SECTOR_BYTES = 32, // the least that moves from or to device memory
};

// Whether it takes dozens of instructions, as exp does.
static inline bool scalar_op_is_function(ScalarOp op) {
    return (op >= SCALAR_EXP && op <= SCALAR_LGAMMA) || op == SCALAR_POWER || op >= SCALAR_UNIFORM;
}

// The least power of two that is not below `wanted`, or else `most`, which is one.
static inline int power_of_two(int64_t wanted, int most) {
    int power = 1;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}
