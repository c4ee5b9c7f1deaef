// A matrix that a loop reads over and over pushes all of itself out of the L2 cache, unless only a
// part of it is let in.
#pragma once

#include "exec/operands.h"

// The sixteenths of the operand that the cache is to keep, as cache_policy in kernels/hardware.cuh
// takes them, if the task reads so many bytes of it. All of them leave the cache to itself.
enum { CACHING_WHOLE = 16 };
int caching_share(const Bound *bound, const View *operand, int64_t bytes);
