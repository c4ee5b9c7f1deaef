// What the planner and the writers of kernels assume of every GPU.
#pragma once

#include <stdint.h>

enum {
    WARP = 32,
    PACK_BYTES = 16,   // the widest load or store
    SECTOR_BYTES = 32, // the least that moves from or to device memory
};

// The least power of two that is not below `wanted`, or else `most`, which is one.
static inline int power_of_two(int64_t wanted, int most) {
    int power = 1;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}
