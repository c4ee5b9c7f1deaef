// Sorting, and what takes a sort.
#pragma once

#include "base/arena.h"

#include <stdint.h>
#include <string.h>

typedef struct Keyed {
    uint64_t key;
    size_t index; // of what it stands for
} Keyed;

// In linear time, for long lists. Equal keys keep their order.
void sort_by_key(Arena *scratch, Keyed *items, size_t count);

// Both sort upwards, and the second drops repeats.
void sort_reals(double *reals, int count);
void indices_sort_distinct(Indices *indices);

// By bisection, for how many values of `index` below `count` a condition holds, given that those
// come first.
#define COUNT_LEADING(index, count, condition)                                                     \
    __extension__({                                                                                \
        int low_##index = 0;                                                                       \
        for (int high_##index = (count); low_##index < high_##index;) {                            \
            int(index) = low_##index + (high_##index - low_##index) / 2;                           \
            if (condition)                                                                         \
                low_##index = (index) + 1;                                                         \
            else                                                                                   \
                high_##index = (index);                                                            \
        }                                                                                          \
        low_##index;                                                                               \
    })

// Keys that are in the order of the numbers.
static inline uint64_t sort_key_of_integer(int64_t number) {
    return (uint64_t)number ^ UINT64_C(1) << 63;
}

static inline uint64_t sort_key_of_real(double number) {
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return bits >> 63 ? ~bits : bits ^ UINT64_C(1) << 63;
}

// A span of time.
typedef struct Interval {
    double start, seconds;
} Interval;

// The time during which at least one of the intervals runs.
double intervals_cover(Arena *arena, const Interval *intervals, int count);
