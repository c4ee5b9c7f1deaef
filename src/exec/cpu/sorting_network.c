#include "exec/cpu/sorting_network.h"

#include "base/numbers.h"
#include "base/scalar_block.h"

// Signed, since AVX2 compares no unsigned integers.
typedef int64_t KeyLanes[NETWORK_LANES];
static const uint64_t SIGN = UINT64_C(1) << 63;

ALWAYS_INLINE void exchange(int64_t *restrict low, int64_t *restrict high) {
    // Unrolled first, the loop would not be vectorised.
#pragma GCC unroll 1
    for (int lane = 0; lane < NETWORK_LANES; lane++) {
        int64_t least = smaller(low[lane], high[lane]);
        high[lane] = larger(low[lane], high[lane]);
        low[lane] = least;
    }
}

// Knuth's algorithm 5.2.2M, with its names.
VECTORISED static void merge_exchange(KeyLanes *keys, int64_t count) {
    int64_t top = 1;
    while (2 * top < count)
        top *= 2;
    for (int64_t p = top; p > 0; p /= 2)
        for (int64_t q = top, r = 0, d = p; d > 0; d = q - p, q /= 2, r = p)
            // Each i with i & p equal to r.
            for (int64_t i = r; i < count - d; i = r ? (i + 1) | p : ((i | p) + 1) & ~p)
                exchange(keys[i], keys[i + d]);
}

void sorting_network(uint64_t *const *rows, int64_t count) {
    _Alignas(CACHE_LINE) KeyLanes keys[NETWORK_MOST_KEYS];
    for (int64_t i = 0; i < count; i++)
        for (int lane = 0; lane < NETWORK_LANES; lane++)
            keys[i][lane] = (int64_t)(rows[lane][i] ^ SIGN);
    merge_exchange(keys, count);
    for (int lane = 0; lane < NETWORK_LANES; lane++)
        for (int64_t i = 0; i < count; i++)
            rows[lane][i] = (uint64_t)keys[i][lane] ^ SIGN;
}
