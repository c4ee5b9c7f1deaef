// LAPIPE_SHUFFLE=SEED runs a plan in an order that only its edges constrain, and on memory that
// holds NaN, so that a missing edge shows in the results.
#pragma once

#include "base/hash.h"

#include <stdlib.h>

// As a float of either size, bytes of this value are a NaN.
enum { SHUFFLE_POISON = 0xFF };

// 0 unless the variable is set.
static inline uint64_t shuffle_seed(void) {
    const char *text = getenv("LAPIPE_SHUFFLE");
    return text && text[0] ? hash_string(HASH_START, text) | 1U : 0;
}

// 32 random bits, from the top of Knuth's linear congruential generator.
static inline uint64_t shuffle_next(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state >> 32;
}
