// Finds in the L2 cache some of an array that is too large for it.
#pragma once

#include "exec/operands.h"

// A matrix that a loop reads over and over pushes all of itself out, unless only a part is let in.
// This gives the sixteenths of the operand that the cache is to keep, as cache_policy in
// kernels/hardware.cuh takes them, if the task reads so many bytes of it. All of them leave the
// cache to itself.
enum { CACHING_WHOLE = 16 };
int caching_share(const Bound *bound, const View *operand, int64_t bytes);

// Whether a map is to run from its last point to its first, and so begin with what the task before
// it has left in the cache.
bool caching_runs_backwards(const Bound *bound);
