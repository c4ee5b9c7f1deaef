// A radix sort from the lowest digit, which passes over the bits in which all keys agree.
#include "base/sort.h"

#include <math.h>
#include <stdbool.h>

#include "base/numbers.h"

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

static int compare_reals(const void *left, const void *right) {
    return COMPARE(*(const double *)left, *(const double *)right);
}

void sort_reals(double *reals, int count) {
    qsort(reals, (size_t)count, sizeof *reals, compare_reals);
}

static int compare_indices(const void *left, const void *right) {
    return COMPARE(*(const int *)left, *(const int *)right);
}

// Nearly every list is a task's few edges, for which qsort's set-up costs more than the sorting.
void indices_sort_distinct(Indices *indices) {
    int *items = indices->items;
    if (indices->count > 16)
        LIST_SORT(*indices, compare_indices);
    for (int i = 1; i < indices->count; i++) {
        int item = items[i];
        int place = i;
        for (; place > 0 && items[place - 1] > item; place--)
            items[place] = items[place - 1];
        items[place] = item;
    }
    LIST_FILTER(index, *indices, index == items || *index != index[-1]);
}

double intervals_cover(Arena *arena, const Interval *intervals, int count) {
    Keyed *starts = ARENA_NEW(arena, Keyed, count);
    for (int i = 0; i < count; i++)
        starts[i] = (Keyed){sort_key_of_real(intervals[i].start), (size_t)i};
    sort_by_key(arena, starts, (size_t)count);
    double covered = 0;
    double reached = -INFINITY;
    for (int i = 0; i < count; i++) {
        Interval interval = intervals[starts[i].index];
        double end = interval.start + interval.seconds;
        covered += fmax(0, end - fmax(reached, interval.start));
        reached = fmax(reached, end);
    }
    return covered;
}
