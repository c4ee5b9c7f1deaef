// A radix sort from the lowest digit, which passes over the bits in which all keys agree.
#include "base/sort.h"

#include <stdbool.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

static void sort_by_digit(const Keyed *from, Keyed *to, size_t count, int shift) {
    size_t places[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
        places[(from[i].key >> shift) % DIGITS]++;
    for (size_t digit = 0, start = 0; digit < DIGITS; digit++) {
        size_t members = places[digit];
        places[digit] = start;
        start += members;
    }
    for (size_t i = 0; i < count; i++)
        to[places[(from[i].key >> shift) % DIGITS]++] = from[i];
}

void sort_by_key(Arena *scratch, Keyed *items, size_t count) {
    uint64_t differing = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < count; i++) {
        differing |= items[i].key ^ items[0].key;
        is_sorted &= items[i - 1].key <= items[i].key;
    }
    if (is_sorted)
        return;
    Keyed *latest = items;
    Keyed *spare = ARENA_NEW(scratch, Keyed, count);
    while (differing) {
        int shift = __builtin_ctzll(differing);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        sort_by_digit(latest, spare, count, shift);
        Keyed *filled = spare;
        spare = latest;
        latest = filled;
    }
    if (latest != items)
        memcpy(items, latest, count * sizeof *items);
}
