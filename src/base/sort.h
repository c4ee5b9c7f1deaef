// Sorts long lists by a key, in linear time.
#pragma once

#include "base/arena.h"

#include <stdint.h>
#include <string.h>

typedef struct Keyed {
    uint64_t key;
    size_t index; // of what it stands for
} Keyed;

// Equal keys keep their order.
void sort_by_key(Arena *scratch, Keyed *items, size_t count);

// Keys that are in the order of the numbers.
static inline uint64_t sort_key_of_integer(int64_t number) {
    return (uint64_t)number ^ UINT64_C(1) << 63;
}

static inline uint64_t sort_key_of_real(double number) {
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits >> 63 ? ~bits : bits ^ UINT64_C(1) << 63;
}
