// Batcher's merge exchange, on several short rows at once: each is in one lane of the vectors.
#pragma once

#include <stdint.h>

enum { NETWORK_LANES = 8, NETWORK_MOST_KEYS = 512 };

// Sorts each of NETWORK_LANES rows of `count` keys.
void sorting_network(uint64_t *const *rows, int64_t count);
