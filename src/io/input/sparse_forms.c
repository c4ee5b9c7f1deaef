#include "io/input/sparse_forms.h"

#include "base/numbers.h"
#include "base/sort.h"
#include "base/system.h"

#include <stdatomic.h>

// The entries that a thread takes at a time.
enum { BAND_ENTRIES = 1 << 18 };

// The lines that end at or before an entry.
int64_t sparse_line_of(const SparseEntries *entries, int64_t entry) {
    return COUNT_LEADING(line, (int)entries->line_count, entries->starts[line + 1] <= entry);
}

typedef struct Checker {
    const SparseEntries *entries;
    const int32_t *indices;
    int64_t first, count;
    atomic_bool has_outlier, has_descent;
} Checker;

// The indices ascend within the lines if they fail to only where a line starts.
static void check_band(void *context, int64_t band) {
    Checker *checker = context;
    const SparseEntries *entries = checker->entries;
    const int32_t *indices = checker->indices;
    int64_t begin = band * BAND_ENTRIES;
    int64_t end = smaller(begin + BAND_ENTRIES, checker->count);
    uint32_t greatest = (uint32_t)indices[begin];
    int descents = 0;
    begin = larger(begin, 1);
    for (int64_t i = begin; i < end; i++) {
        greatest = (uint32_t)indices[i] > greatest ? (uint32_t)indices[i] : greatest;
        descents += indices[i] <= indices[i - 1];
    }
    if (greatest >= entries->line_length)
        checker->has_outlier = true;
    if (!entries->starts)
        return;
    const int64_t *start = entries->starts + sparse_line_of(entries, checker->first + begin - 1);
    for (int64_t i = 0; (i = *++start - checker->first) < end;)
        descents -= start[0] != start[-1] && indices[i] <= indices[i - 1];
    if (descents > 0)
        checker->has_descent = true;
}

IndexCheck sparse_check_indices(const SparseEntries *entries, const int32_t *indices, int64_t first,
                                int64_t count) {
    Checker checker = {entries, indices, first, count};
    system_parallel_for(divide_up(count, BAND_ENTRIES), check_band, &checker);
    for (int64_t i = 0; checker.has_outlier && i < count; i++)
        if (indices[i] < 0 || indices[i] >= entries->line_length)
            return (IndexCheck){first + i};
    return (IndexCheck){-1, !checker.has_descent};
}

// A counting sort by keys. Each thread has a share of the entries, and a cursor for each new line.
typedef struct CountingSort {
    const SparseEntries *from;
    const int32_t *keys;
    SparseEntries *to;
    int64_t shares;
    int64_t *cursors; // by share, then by line
} CountingSort;

static int64_t share_start(const CountingSort *sort, int64_t share) {
    return smaller(divide_up(sort->from->count, sort->shares) * share, sort->from->count);
}

static void count_share(void *context, int64_t share) {
    const CountingSort *sort = context;
    int64_t *counts = sort->cursors + share * sort->to->line_count;
    memset(counts, 0, (size_t)sort->to->line_count * sizeof *counts);
    for (int64_t i = share_start(sort, share), end = share_start(sort, share + 1); i < end; i++)
        counts[sort->keys[i]]++;
}

static void move_share(void *context, int64_t share) {
    const CountingSort *sort = context;
    const SparseEntries from = *sort->from;
    const SparseEntries to = *sort->to;
    const int32_t *keys = sort->keys;
    int64_t *cursors = sort->cursors + share * to.line_count;
    int64_t size = dtype_size(from.dtype);
    int64_t first = share_start(sort, share);
    int64_t line = from.starts ? sparse_line_of(&from, first) : 0;
    for (int64_t i = first, end = share_start(sort, share + 1); i < end; i++) {
        while (from.starts && from.starts[line + 1] <= i)
            line++;
        int64_t place = cursors[keys[i]]++;
        to.indices[place] = from.starts ? (int32_t)line : from.indices[i];
        sparse_copy_value(to.values, place, from.values, i, size);
    }
}

static bool group_by(const SparseEntries *from, const int32_t *keys, SparseEntries *to) {
    int64_t lines = to->line_count;
    // The cursors of the further shares take no more memory than the indices.
    int64_t shares = smaller(smaller(from->count / BAND_ENTRIES, from->count / (2 * lines + 1)) + 1,
                             system_core_count());
    CountingSort sort = {from, keys, to, shares, sparse_allocate(shares * lines, sizeof(int64_t))};
    to->starts = sparse_allocate(lines + 1, sizeof *to->starts);
    to->indices = sparse_allocate(to->count, sizeof *to->indices);
    to->values = sparse_allocate(to->count, dtype_size(to->dtype));
    bool has_room = sort.cursors && to->starts && to->indices && to->values;
    if (has_room) {
        system_parallel_for(shares, count_share, &sort);
        int64_t place = to->starts[0] = 0;
        for (int64_t line = 0; line < lines; to->starts[++line] = place)
            for (int64_t share = 0; share < shares; share++) {
                int64_t *cursor = &sort.cursors[share * lines + line];
                place += *cursor;
                *cursor = place - *cursor;
            }
        system_parallel_for(shares, move_share, &sort);
    } else {
        sparse_entries_free(to);
    }
    free(sort.cursors);
    return has_room;
}

bool sparse_group(const SparseEntries *listed, SparseEntries *grouped) {
    *grouped =
        (SparseEntries){listed->line_count, listed->line_length, listed->dtype, listed->count};
    return group_by(listed, listed->lines, grouped);
}

bool sparse_transpose(const SparseEntries *grouped, SparseEntries *transposed) {
    *transposed =
        (SparseEntries){grouped->line_length, grouped->line_count, grouped->dtype, grouped->count};
    return group_by(grouped, grouped->indices, transposed);
}

// A key is an entry's index, and below that its position in the line.
enum { POSITION_BITS = 33, SHORT_RUN = 8 };

static void merge(const uint64_t *from, int64_t middle, int64_t count, uint64_t *to) {
    int64_t left = 0;
    int64_t right = middle;
    while (left < middle && right < count) {
        bool takes_right = from[right] < from[left];
        *to++ = takes_right ? from[right] : from[left];
        right += takes_right;
        left += !takes_right;
    }
    memcpy(to, from + (left < middle ? left : right),
           (size_t)(middle - left + count - right) * sizeof *to);
}

// Gives the one of the two arrays in which the keys end.
static const uint64_t *sort_keys(uint64_t *keys, uint64_t *spare, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        int64_t place = i;
        for (; place % SHORT_RUN != 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
    for (int64_t run = SHORT_RUN; run < count; run *= 2) {
        for (int64_t start = 0; start < count; start += 2 * run)
            merge(keys + start, smaller(run, count - start), smaller(2 * run, count - start),
                  spare + start);
        uint64_t *merged = spare;
        spare = keys;
        keys = merged;
    }
    return keys;
}

// Integers wrap, and bools are or-ed, as in SciPy.
static void add_value(DType dtype, void *sums, int64_t sum, const void *terms, int64_t term) {
    int parts = dtype_is_complex(dtype) ? 2 : 1;
    if (dtype == DTYPE_BOOL)
        ((uint8_t *)sums)[sum] |= ((const uint8_t *)terms)[term];
    else if (dtype == DTYPE_INT32)
        ((uint32_t *)sums)[sum] += ((const uint32_t *)terms)[term];
    else if (dtype == DTYPE_INT64)
        ((uint64_t *)sums)[sum] += ((const uint64_t *)terms)[term];
    else if (dtype_is_single(dtype))
        for (int part = 0; part < parts; part++)
            ((float *)sums)[sum * parts + part] += ((const float *)terms)[term * parts + part];
    else
        for (int part = 0; part < parts; part++)
            ((double *)sums)[sum * parts + part] += ((const double *)terms)[term * parts + part];
}

typedef struct LineSorter {
    SparseEntries *entries;
    int32_t *lengths; // of the lines, once their repeats are summed
    atomic_bool lacks_memory;
} LineSorter;

// `room` is for two keys and a value for each entry. Gives the new length.
static int32_t sort_line(const SparseEntries *entries, int64_t first, int64_t count,
                         uint64_t *room) {
    int64_t size = dtype_size(entries->dtype);
    int32_t *indices = entries->indices + first;
    void *values = (char *)entries->values + first * size;
    const void *unsorted = memcpy(room + 2 * count, values, (size_t)(count * size));
    for (int64_t i = 0; i < count; i++)
        room[i] = (uint64_t)indices[i] << POSITION_BITS | (uint64_t)i;
    const uint64_t *keys = sort_keys(room, room + count, count);
    int32_t length = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t index = (int32_t)(keys[i] >> POSITION_BITS);
        int64_t position = (int64_t)(keys[i] % (UINT64_C(1) << POSITION_BITS));
        if (length > 0 && indices[length - 1] == index) {
            add_value(entries->dtype, values, length - 1, unsorted, position);
        } else {
            sparse_copy_value(values, length, unsorted, position, size);
            indices[length++] = index;
        }
    }
    return length;
}

// A band has the lines that end within it.
static void sort_band(void *context, int64_t band) {
    LineSorter *sorter = context;
    const SparseEntries *entries = sorter->entries;
    const int64_t *starts = entries->starts;
    int64_t first = band > 0 ? sparse_line_of(entries, band * BAND_ENTRIES) : 0;
    int64_t end = sparse_line_of(entries, (band + 1) * BAND_ENTRIES);
    int64_t longest = 0;
    for (int64_t line = first; line < end; line++)
        longest = larger(longest, starts[line + 1] - starts[line]);
    uint64_t *room =
        longest >> POSITION_BITS
            ? NULL
            : sparse_allocate(longest, 2 * (int64_t)sizeof *room + dtype_size(entries->dtype));
    if (!room)
        sorter->lacks_memory = true;
    for (int64_t line = first; room && line < end; line++)
        sorter->lengths[line] =
            sort_line(entries, starts[line], starts[line + 1] - starts[line], room);
    free(room);
}

static void close_gaps(SparseEntries *entries, const int32_t *lengths) {
    size_t size = (size_t)dtype_size(entries->dtype);
    char *values = entries->values;
    size_t to = 0;
    for (int64_t line = 0; line < entries->line_count; line++) {
        size_t from = (size_t)entries->starts[line];
        size_t length = (size_t)lengths[line];
        if (from != to) {
            memmove(entries->indices + to, entries->indices + from, length * sizeof(int32_t));
            memmove(values + to * size, values + from * size, length * size);
        }
        entries->starts[line] = (int64_t)to;
        to += length;
    }
    entries->count = entries->starts[entries->line_count] = (int64_t)to;
}

bool sparse_make_canonical(SparseEntries *grouped) {
    if (grouped->count == 0)
        return true;
    LineSorter sorter = {grouped, sparse_allocate(grouped->line_count, sizeof(int32_t))};
    if (sorter.lengths)
        system_parallel_for(divide_up(grouped->count, BAND_ENTRIES), sort_band, &sorter);
    bool is_sorted = sorter.lengths && !sorter.lacks_memory;
    if (is_sorted)
        close_gaps(grouped, sorter.lengths);
    free(sorter.lengths);
    return is_sorted;
}
