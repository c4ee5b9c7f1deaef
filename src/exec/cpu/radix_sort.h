// Sorts of unsigned integers, by their most significant digits first.
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

enum { RADIX_LEAST_PARTITIONED = 32768 }; // keys that are worth sharing among threads

typedef struct KeySurvey {
    uint64_t least, most;
    bool is_sorted;
} KeySurvey;

// Of one key at least.
KeySurvey radix_survey(const uint64_t *keys, int64_t count);

// `spare` has room for as many keys.
void radix_sort(uint64_t *keys, uint64_t *spare, int64_t count);

// Takes the `count` sorted keys that belong from `first` on. It may change them and `spare`.
typedef void SortedKeys(void *context, uint64_t *keys, uint64_t *spare, int64_t first,
                        int64_t count);

// Sorts on all threads if there are enough keys, and gives them to `finish` in parts. Keys that
// differ only in their `low_bits` are in the same part.
Status radix_sort_in_parts(uint64_t *keys, uint64_t *spare, int64_t count, int low_bits,
                           SortedKeys *finish, void *context, Error *error);

static inline int bit_length(uint64_t value) {
    return value ? 64 - __builtin_clzll(value) : 0;
}
