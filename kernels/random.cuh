// The scalar operations that give random numbers, from the source that the host uses too.
#pragma once

#include "philox.h"

__device__ inline long long op_uniform(long long seed, long long stream, long long position) {
    return philox_uniform(philox_bits(seed, stream, position));
}

__device__ inline long long op_normal(long long seed, long long stream, long long position) {
    return philox_normal(philox_bits(seed, stream, position));
}
