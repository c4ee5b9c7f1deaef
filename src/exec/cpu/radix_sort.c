#include "exec/cpu/radix_sort.h"

#include "base/numbers.h"
#include "base/scalar_block.h"
#include "exec/cpu/threads.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_DIGIT_BITS = 12,
    MOST_INSERTED = 24, // keys with one digit, that are left to the insertion sort
    MOST_CACHED = 65536,

    PARTS = 256,
    SAMPLES = 8 * PARTS,
    CELLS = 65536,
    MOST_SLICES = 64,
};

ALWAYS_INLINE void order_pair(uint64_t *low, uint64_t *high) {
    uint64_t least = *low < *high ? *low : *high;
    *high = *low < *high ? *high : *low;
    *low = least;
}

// The largest four so far are in registers, and are ordered without branches. So a key that is near
// its place costs no misprediction. `to` may be `from`.
static void insertion_sort(uint64_t *to, const uint64_t *from, int64_t count) {
    uint64_t top[4] = {0};
    for (int64_t i = 0; i < count; i++) {
        uint64_t key = from[i];
        for (int j = 3; j >= 0; j--)
            order_pair(&key, &top[j]);
        int64_t place = i - 4;
        for (; place > 0 && to[place - 1] > key; place--)
            to[place] = to[place - 1];
        if (place >= 0)
            to[place] = key;
    }
    for (int64_t i = larger(count - 4, 0); i < count; i++)
        to[i] = top[i - count + 4];
}

VECTORISED static KeySurvey survey(const uint64_t *keys, int64_t count) {
    uint64_t least = keys[0];
    uint64_t most = keys[0];
    uint64_t falls = 0;
    for (int64_t i = 1; i < count; i++) {
        least = keys[i] < least ? keys[i] : least;
        most = keys[i] > most ? keys[i] : most;
        falls += keys[i] < keys[i - 1];
    }
    return (KeySurvey){least, most, falls == 0};
}

KeySurvey radix_survey(const uint64_t *keys, int64_t count) {
    return survey(keys, count);
}

// For keys whose range has only two digits, the lower first. No comparisons are left to make.
static void sort_two_digits(uint64_t *keys, uint64_t *spare, int count, uint64_t least,
                            int digit_bits) {
    int places[2][1 << MOST_DIGIT_BITS];
    uint64_t mask = (UINT64_C(1) << digit_bits) - 1;
    for (int digit = 0; digit < 2; digit++)
        memset(places[digit], 0, sizeof(int) << digit_bits);
    for (int i = 0; i < count; i++) {
        places[0][(keys[i] - least) & mask]++;
        places[1][(keys[i] - least) >> digit_bits]++;
    }
    int next[2] = {0};
    for (uint64_t value = 0; value <= mask; value++)
        for (int digit = 0; digit < 2; digit++) {
            int length = places[digit][value];
            places[digit][value] = next[digit];
            next[digit] += length;
        }
    for (int i = 0; i < count; i++)
        spare[places[0][(keys[i] - least) & mask]++] = keys[i];
    for (int i = 0; i < count; i++)
        keys[places[1][(spare[i] - least) >> digit_bits]++] = spare[i];
}

// The digit is the leading bits of the keys' range, with about as many values as there are keys.
void radix_sort(uint64_t *keys, uint64_t *spare, int64_t count) {
    if (count <= MOST_INSERTED) {
        insertion_sort(keys, keys, count);
        return;
    }
    KeySurvey range = survey(keys, count);
    if (range.is_sorted)
        return;
    int64_t bits = smaller(bit_length((uint64_t)count), MOST_DIGIT_BITS);
    int shift = (int)larger(bit_length(range.most - range.least) - bits, 0);
    if (shift > 0 && shift < bits - 1 && count <= MOST_CACHED) {
        sort_two_digits(keys, spare, (int)count, range.least, (int)(bits + shift + 1) / 2);
        return;
    }
    size_t digits = ((range.most - range.least) >> shift) + 1;
    int64_t places[1 << MOST_DIGIT_BITS];
    memset(places, 0, digits * sizeof *places);
    for (int64_t i = 0; i < count; i++)
        places[(keys[i] - range.least) >> shift]++;
    int64_t longest = 0;
    int64_t next = 0;
    for (size_t digit = 0; digit < digits; digit++) {
        int64_t length = places[digit];
        longest = larger(longest, length);
        places[digit] = next;
        next += length;
    }
    for (int64_t i = 0; i < count; i++)
        spare[places[(keys[i] - range.least) >> shift]++] = keys[i];
    for (int64_t digit = 0, first = 0; longest > MOST_INSERTED && first < count;
         first = places[digit++])
        if (places[digit] - first > MOST_INSERTED)
            radix_sort(spare + first, keys + first, places[digit] - first);
    insertion_sort(keys, spare, count);
}

// The range of the keys is cut into equal cells, and a sample joins those into parts of about equal
// length. Threads first move slices of the keys to their parts, and then sort each part.
typedef struct KeyPartition {
    uint64_t *keys, *spare;
    int64_t count, slices;
    SortedKeys *finish;
    void *context;
    uint64_t least; // of the first cell, which also takes all below
    int shift;
    uint8_t part_of_cell[CELLS];
    int64_t places[MOST_SLICES][PARTS]; // first the counts
    int64_t starts[PARTS + 1];
} KeyPartition;

ALWAYS_INLINE uint64_t cell_of(uint64_t key, uint64_t least, int shift) {
    uint64_t cell = ((key > least ? key : least) - least) >> shift;
    return cell < CELLS - 1 ? cell : CELLS - 1;
}

static void choose_parts(KeyPartition *partition, int low_bits) {
    uint64_t sample[SAMPLES];
    // At irregular places, since data are often periodic.
    uint64_t step = (uint64_t)partition->count / SAMPLES;
    for (uint64_t i = 0; i < SAMPLES; i++)
        sample[i] = partition->keys[i * step + (i * 0x9e3779b97f4a7c15 >> 32) % step];
    radix_sort(sample, partition->spare, SAMPLES);
    const uint64_t spacing = SAMPLES / PARTS;
    partition->least = sample[spacing / 2] >> low_bits << low_bits;
    int bits = bit_length(sample[SAMPLES - spacing / 2] - partition->least);
    partition->shift = (int)larger(bits - bit_length(CELLS - 1), low_bits);
    for (uint64_t part = 0, first = 0, end = 0; part < PARTS; part++, first = end) {
        end = part == PARTS - 1
                  ? CELLS
                  : cell_of(sample[(part + 1) * spacing], partition->least, partition->shift);
        memset(&partition->part_of_cell[first], (int)part, end - first);
    }
}

ALWAYS_INLINE void visit_slices(KeyPartition *partition, int64_t first, int64_t end, bool moves) {
    const uint64_t *keys = partition->keys;
    uint64_t least = partition->least;
    int shift = partition->shift;
    for (int64_t slice = first; slice < end; slice++) {
        int64_t *places = partition->places[slice];
        int64_t last = partition->count * (slice + 1) / partition->slices;
        for (int64_t i = partition->count * slice / partition->slices; i < last; i++) {
            int64_t place = places[partition->part_of_cell[cell_of(keys[i], least, shift)]]++;
            if (moves) {
                // The processor cannot foresee so many runs.
                __builtin_prefetch(&partition->spare[place] + CACHE_LINE / sizeof *keys * 2, 1);
                partition->spare[place] = keys[i];
            }
        }
    }
}

static Status count_slices(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    visit_slices(context, first, end, false);
    return STATUS_OK;
}

static Status move_slices(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    visit_slices(context, first, end, true);
    return STATUS_OK;
}

static Status sort_parts(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const KeyPartition *partition = context;
    for (int64_t part = first; part < end; part++) {
        int64_t start = partition->starts[part];
        int64_t count = partition->starts[part + 1] - start;
        radix_sort(partition->spare + start, partition->keys + start, count);
        partition->finish(partition->context, partition->spare + start, partition->keys + start,
                          start, count);
    }
    return STATUS_OK;
}

static Status partition_and_sort(KeyPartition *partition, Error *error) {
    double slice_keys = (double)partition->count / (double)partition->slices;
    TRY(cpu_parallel(partition->slices, slice_keys, count_slices, partition, error));
    int64_t next = 0;
    for (int part = 0; part < PARTS; part++) {
        for (int slice = 0; slice < partition->slices; slice++) {
            int64_t length = partition->places[slice][part];
            partition->places[slice][part] = next;
            next += length;
        }
        partition->starts[part + 1] = next;
    }
    TRY(cpu_parallel(partition->slices, 2 * slice_keys, move_slices, partition, error));
    return cpu_parallel(PARTS, 5 * (double)partition->count / PARTS, sort_parts, partition, error);
}

Status radix_sort_in_parts(uint64_t *keys, uint64_t *spare, int64_t count, int low_bits,
                           SortedKeys *finish, void *context, Error *error) {
    if (count < RADIX_LEAST_PARTITIONED) {
        radix_sort(keys, spare, count);
        finish(context, keys, spare, 0, count);
        return STATUS_OK;
    }
    KeyPartition *partition = malloc(sizeof *partition);
    if (!partition)
        return error_out_of_memory(error);
    *partition = (KeyPartition){keys,   spare,  count, smaller(cpu_thread_count(), MOST_SLICES),
                                finish, context};
    choose_parts(partition, low_bits);
    Status status = partition_and_sort(partition, error);
    free(partition);
    return status;
}
