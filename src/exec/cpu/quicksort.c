#include "exec/cpu/quicksort.h"

#include "base/numbers.h"
#include "exec/cpu/ordered_keys.h"
#include "exec/cpu/radix_sort.h"
#include "exec/cpu/threads.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#define AVX512 __attribute__((target("avx512f,popcnt")))

enum {
    LANES = 16,
    MOST_NETWORK_VECTORS = 16,
    MOST_SAMPLED_LEVELS = 64, // after these the range of keys is halved, which ends within 32 more
    // The first partitions have few threads, so with more than these the radix sort is quicker.
    MOST_THREADS = 16,
    MOST_RANGES = 8 * MOST_THREADS,
};

// Elements from `first` on, whose keys are from `least` to `most`.
typedef struct KeyRange {
    const int32_t *elements; // the whole row's: as given, or else the result or the spare
    int64_t first, count;
    int32_t least, most;
    int level;
} KeyRange;

// An element becomes a key by inverting these bits: if it is negative, and in any case.
typedef struct KeyEncoding {
    int32_t magnitude, flip;
} KeyEncoding;

typedef struct Quicksort {
    int32_t *result, *spare;
    KeyEncoding order;
    KeyRange ranges[MOST_RANGES];
    int range_count;
} Quicksort;

AVX512 ALWAYS_INLINE __m512i ordered(KeyEncoding order, __m512i bits) {
    return bits ^ (_mm512_srai_epi32(bits, 31) & _mm512_set1_epi32(order.magnitude));
}

AVX512 ALWAYS_INLINE __m512i keys_of(KeyEncoding order, __m512i elements) {
    return ordered(order, elements) ^ _mm512_set1_epi32(order.flip);
}

ALWAYS_INLINE __mmask16 first_lanes(int64_t count) {
    return (__mmask16)((1U << clamp(count, 0, LANES)) - 1);
}

AVX512 ALWAYS_INLINE __m512i lane_numbers(void) {
    return _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
}

// Orders each key with the one whose place differs in the bits of `partner`. Of the two, the place
// that has `top`, the highest of those bits, gets the larger.
AVX512 ALWAYS_INLINE void exchange(__m512i *keys, int vectors, int partner, int top) {
    __m512i lanes = lane_numbers() ^ _mm512_set1_epi32(partner % LANES);
    __mmask16 has_top = _mm512_test_epi32_mask(lane_numbers(), _mm512_set1_epi32(top));
#pragma GCC unroll 16
    for (int i = 0; i < vectors; i++) {
        int j = i ^ partner / LANES;
        if (j < i)
            continue;
        __m512i own = keys[i];
        __m512i other = partner % LANES ? _mm512_permutexvar_epi32(lanes, keys[j]) : keys[j];
        keys[i] = _mm512_min_epi32(own, other);
        if (j == i)
            keys[i] = _mm512_mask_max_epi32(keys[i], has_top, own, other);
        else // in any order of its lanes that leaves them bitonic
            keys[j] = _mm512_max_epi32(own, other);
    }
}

// Batcher's bitonic network, for 2^levels keys.
AVX512 ALWAYS_INLINE void sort_keys(__m512i *keys, int levels) {
#pragma GCC unroll 8
    for (int level = 0; level < levels; level++) {
        exchange(keys, (1 << levels) / LANES, (2 << level) - 1, 1 << level);
#pragma GCC unroll 7
        for (int bit = level - 1; bit >= 0; bit--)
            exchange(keys, (1 << levels) / LANES, 1 << bit, 1 << bit);
    }
}

AVX512 ALWAYS_INLINE void sort_few(const Quicksort *sort, const KeyRange *range, int levels) {
    __m512i keys[MOST_NETWORK_VECTORS];
    int count = 1 << levels;
#pragma GCC unroll 16
    for (int64_t at = 0; at < count; at += LANES) {
        __mmask16 present = first_lanes(range->count - at);
        __m512i elements = _mm512_maskz_loadu_epi32(present, range->elements + range->first + at);
        keys[at / LANES] = _mm512_mask_mov_epi32(_mm512_set1_epi32(INT32_MAX), present,
                                                 keys_of(sort->order, elements));
    }
    sort_keys(keys, levels);
#pragma GCC unroll 16
    for (int64_t at = 0; at < count; at += LANES)
        _mm512_mask_storeu_epi32(
            sort->result + range->first + at, first_lanes(range->count - at),
            ordered(sort->order, keys[at / LANES] ^ _mm512_set1_epi32(sort->order.flip)));
}

// A key from `least` to before `most`: if it can be, the median of a sample.
AVX512 static int32_t choose_pivot(const Quicksort *sort, const KeyRange *range) {
    if (range->level > MOST_SAMPLED_LEVELS)
        return (int32_t)(range->least + ((int64_t)range->most - range->least) / 2);
    int32_t sample[LANES];
    for (int64_t i = 0; i < LANES; i++)
        sample[i] = range->elements[range->first + (2 * i + 1) * (range->count / LANES / 2)];
    __m512i keys = keys_of(sort->order, _mm512_loadu_si512(sample));
    sort_keys(&keys, 4);
    _mm512_storeu_si512(sample, keys);
    return (int32_t)smaller(sample[LANES / 2 - 1], range->most - 1);
}

static bool needs_partition(const KeyRange *range) {
    return range->count > (int64_t)MOST_NETWORK_VECTORS * LANES && range->least < range->most;
}

// Moves up to a vector of elements to the two ends of a gap. If that is wide, whole vectors are
// stored, whose other lanes are overwritten later.
AVX512 ALWAYS_INLINE void split_vector(KeyEncoding order, int32_t pivot, const int32_t *from,
                                       int64_t count, bool is_wide, int32_t **low, int32_t **high) {
    __mmask16 present = first_lanes(count);
    __m512i elements = _mm512_maskz_loadu_epi32(present, from);
    __mmask16 is_low =
        _mm512_mask_cmple_epi32_mask(present, keys_of(order, elements), _mm512_set1_epi32(pivot));
    int lows = __builtin_popcount(is_low);
    int highs = __builtin_popcount(present) - lows;
    __m512i others = _mm512_maskz_compress_epi32(_mm512_kandn(is_low, present), elements);
    _mm512_mask_storeu_epi32(*low, present, _mm512_maskz_compress_epi32(is_low, elements));
    if (is_wide)
        _mm512_storeu_si512(*high - LANES, _mm512_permutexvar_epi32(~lane_numbers(), others));
    else
        _mm512_mask_storeu_epi32(*high - highs, first_lanes(highs), others);
    *low += lows;
    *high -= highs;
}

// Copies the range to the other array, with the keys up to a pivot first. Leaves those in `range`,
// and gives the others.
AVX512 static KeyRange partition(const Quicksort *sort, KeyRange *range) {
    KeyEncoding order = sort->order;
    int32_t pivot = choose_pivot(sort, range);
    int32_t *to = range->elements == sort->result ? sort->spare : sort->result;
    int32_t *low = to + range->first;
    int32_t *high = low + range->count;
    const int32_t *from = range->elements + range->first;
    int64_t left = range->count;
    for (; left >= INT64_C(2) * LANES; left -= LANES, from += LANES)
        split_vector(order, pivot, from, LANES, true, &low, &high);
    for (; left > 0; left -= LANES, from += LANES)
        split_vector(order, pivot, from, left, false, &low, &high);
    int64_t lows = low - to - range->first;
    KeyRange rest = {to,        range->first + lows, range->count - lows,
                     pivot + 1, range->most,         range->level + 1};
    *range = (KeyRange){to, range->first, lows, range->least, pivot, rest.level};
    return rest;
}

AVX512 static void sort_range(const Quicksort *sort, KeyRange range) {
    while (needs_partition(&range))
        sort_range(sort, partition(sort, &range));
    if (range.least == range.most)
        memmove(sort->result + range.first, range.elements + range.first,
                (size_t)range.count * sizeof(int32_t));
    else if (range.count <= 1 << 5)
        sort_few(sort, &range, 5);
    else if (range.count <= 1 << 6)
        sort_few(sort, &range, 6);
    else if (range.count <= 1 << 7)
        sort_few(sort, &range, 7);
    else
        sort_few(sort, &range, 8);
}

static Status partition_ranges(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    Quicksort *sort = context;
    for (KeyRange *range = sort->ranges + first; range < sort->ranges + end; range++)
        range[sort->range_count] =
            needs_partition(range) ? partition(sort, range) : (KeyRange){sort->result};
    return STATUS_OK;
}

static Status sort_ranges(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const Quicksort *sort = context;
    for (; first < end; first++)
        sort_range(sort, sort->ranges[first]);
    return STATUS_OK;
}

bool quicksort_applies(const SortedRow *row) {
    return row->gives_keys && dtype_size(row->dtype) == sizeof(int32_t) &&
           __builtin_cpu_supports("avx512f") &&
           (row->count < RADIX_LEAST_PARTITIONED || cpu_thread_count() <= MOST_THREADS) &&
           !keys_lose_bits(row->elements, row->count, row->dtype);
}

Status quicksort_row(const SortedRow *row, Error *error) {
    Quicksort sort; // not zeroed as a whole, which would take as long as a short row
    sort.result = (void *)row->result;
    sort.spare = (void *)row->workspace;
    sort.order = (KeyEncoding){row->dtype == DTYPE_FLOAT32 ? INT32_MAX : 0, -row->descending};
    sort.ranges[0] = (KeyRange){(const void *)row->elements, 0, row->count, INT32_MIN, INT32_MAX};
    int64_t wanted = smaller(INT64_C(8) * cpu_thread_count(), row->count / RADIX_LEAST_PARTITIONED);
    for (sort.range_count = 1; INT64_C(2) * sort.range_count <= wanted; sort.range_count *= 2)
        TRY(cpu_parallel(sort.range_count, 0.3 * (double)row->count / sort.range_count,
                         partition_ranges, &sort, error));
    return cpu_parallel(sort.range_count, 3 * (double)row->count / sort.range_count, sort_ranges,
                        &sort, error);
}
#else
bool quicksort_applies(const SortedRow *row) {
    (void)row;
    return false;
}

Status quicksort_row(const SortedRow *row, Error *error) {
    (void)row;
    return error_set(error, STATUS_MACHINE, "the quicksort needs AVX-512");
}
#endif
