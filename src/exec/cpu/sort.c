// Sorts, as sorts of integer keys. For indices, each key's low bits make way for its index, which
// also makes the sort stable. Keys that then tie are sorted again by the bits that were dropped.
#include "exec/cpu/sort.h"

#include "exec/cpu/ordered_keys.h"
#include "exec/cpu/quicksort.h"
#include "exec/cpu/radix_sort.h"
#include "exec/cpu/sorting_network.h"
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"

#include <stdatomic.h>

enum { KEY_NANOSECONDS = 8, ENCODED_AT_ONCE = 2048 };

typedef struct RowSort {
    SortedRow row;
    int64_t size; // of an element
    uint64_t *keys, *spare;
    uint64_t *packed; // what is sorted, which for a sort that gives keys is just those
    atomic_bool loses_bits;
    _Atomic uint64_t least, most;
    int index_bits, dropped_bits;
} RowSort;

static uint64_t low_mask(int bits) {
    return (UINT64_C(1) << bits) - 1;
}

static void widen_range(RowSort *sort, KeySurvey range) {
    uint64_t known = sort->least;
    while (range.least < known && !atomic_compare_exchange_weak(&sort->least, &known, range.least))
        continue;
    known = sort->most;
    while (range.most > known && !atomic_compare_exchange_weak(&sort->most, &known, range.most))
        continue;
}

static Status encode(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    RowSort *sort = context;
    const SortedRow *row = &sort->row;
    for (; first < end; first += ENCODED_AT_ONCE) {
        int64_t count = smaller(ENCODED_AT_ONCE, end - first);
        const char *elements = row->elements + first * sort->size;
        keys_encode(sort->keys + first, elements, count, row->dtype, row->descending);
        if (!row->gives_keys)
            widen_range(sort, radix_survey(sort->keys + first, count));
        else if (keys_lose_bits(elements, count, row->dtype))
            sort->loses_bits = true;
    }
    return STATUS_OK;
}

// Puts the elements that have this number's key in their places as they are, in their order.
static void restore(const RowSort *sort, double number) {
    const SortedRow *row = &sort->row;
    Wide element;
    uint64_t key = 0;
    scalar_store((Scalar){row->dtype, {.real = number}}, &element);
    keys_encode(&key, &element, 1, row->dtype, row->descending);
    int64_t place = 0;
    for (int64_t i = 0; i < row->count; i++)
        place += sort->keys[i] < key;
    for (int64_t i = 0; i < row->count; i++)
        if (sort->keys[i] == key)
            memcpy(row->result + place++ * sort->size, row->elements + i * sort->size,
                   (size_t)sort->size);
}

static Status pack(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const RowSort *sort = context;
    uint64_t least = sort->least;
    for (int64_t i = first; i < end; i++)
        sort->packed[i] =
            (sort->keys[i] - least) >> sort->dropped_bits << sort->index_bits | (uint64_t)i;
    return STATUS_OK;
}

static void break_ties(const RowSort *sort, uint64_t *packed, uint64_t *spare, int64_t count,
                       int dropped_bits) {
    int index_bits = sort->index_bits;
    int still_dropped = (int)larger(dropped_bits + index_bits - 64, 0);
    for (int64_t first = 0, end = 1; dropped_bits > 0 && first < count; first = end++) {
        while (end < count && (packed[end] ^ packed[first]) >> index_bits == 0)
            end++;
        if (end - first == 1)
            continue;
        for (int64_t i = first; i < end; i++) {
            uint64_t index = packed[i] & low_mask(index_bits);
            uint64_t rest = (sort->keys[index] - sort->least) & low_mask(dropped_bits);
            packed[i] = rest >> still_dropped << index_bits | index;
        }
        radix_sort(packed + first, spare + first, end - first);
        break_ties(sort, packed + first, spare + first, end - first, still_dropped);
    }
}

static Status begin_sort(const SortedRow *row, RowSort *sort, Error *error) {
    int64_t count = row->count;
    *sort = (RowSort){*row,
                      dtype_size(row->dtype),
                      row->workspace,
                      row->workspace + count,
                      row->workspace + (row->gives_keys ? 0 : 2 * count),
                      .least = UINT64_MAX,
                      .index_bits = row->gives_keys ? 0 : bit_length((uint64_t)count - 1)};
    TRY(cpu_parallel(count, 0.5, encode, sort, error));
    if (row->gives_keys)
        return STATUS_OK;
    sort->dropped_bits =
        (int)larger(bit_length(sort->most - sort->least) + sort->index_bits - 64, 0);
    return cpu_parallel(count, 0.5, pack, sort, error);
}

static void store(void *context, uint64_t *packed, uint64_t *spare, int64_t first, int64_t count) {
    const RowSort *sort = context;
    const SortedRow *row = &sort->row;
    if (row->gives_keys) {
        keys_decode(row->result + first * sort->size, packed, count, row->dtype, row->descending);
        return;
    }
    break_ties(sort, packed, spare, count, sort->dropped_bits);
    uint64_t *indices = (uint64_t *)(void *)row->result + first;
    uint64_t mask = low_mask(sort->index_bits);
    for (int64_t i = 0; i < count; i++)
        indices[i] = packed[i] & mask;
}

static Status end_sort(RowSort *sort, Error *error) {
    if (!sort->loses_bits)
        return STATUS_OK;
    TRY(cpu_parallel(sort->row.count, 0.5, encode, sort, error));
    restore(sort, 0);
    restore(sort, NAN);
    return STATUS_OK;
}

Status cpu_sort_row(const SortedRow *row, Error *error) {
    if (quicksort_applies(row))
        return quicksort_row(row, error);
    RowSort sort;
    TRY(begin_sort(row, &sort, error));
    TRY(radix_sort_in_parts(sort.packed, sort.spare, row->count, sort.index_bits, store, &sort,
                            error));
    return end_sort(&sort, error);
}

// A row of the array whose first is given, with the workspace of another.
static SortedRow row_at(SortedRow row, int64_t index, int64_t workspace_index) {
    row.elements += index * row.count * dtype_size(row.dtype);
    row.result += index * row.count * dtype_size(row.gives_keys ? row.dtype : DTYPE_INT64);
    row.workspace += workspace_index * row.count * SORT_WORKSPACE_WORDS;
    return row;
}

static Status sort_by_network(const SortedRow *array, int64_t first, int64_t first_workspace,
                              Error *error) {
    RowSort sorts[NETWORK_LANES];
    uint64_t *packed[NETWORK_LANES];
    for (int lane = 0; lane < NETWORK_LANES; lane++) {
        SortedRow row = row_at(*array, first + lane, first_workspace + lane);
        TRY(begin_sort(&row, &sorts[lane], error));
        packed[lane] = sorts[lane].packed;
    }
    sorting_network(packed, array->count);
    for (RowSort *sort = sorts; sort < sorts + NETWORK_LANES; sort++) {
        store(sort, sort->packed, sort->spare, 0, array->count);
        TRY(end_sort(sort, error));
    }
    return STATUS_OK;
}

// The rows of a range take turns in the workspace of the first few, which stays in the cache.
static Status sort_rows(void *context, int64_t first, int64_t end, Error *error) {
    const SortedRow *array = context;
    int64_t index = first;
    bool is_short = array->count <= NETWORK_MOST_KEYS && !quicksort_applies(array);
    for (; is_short && index + NETWORK_LANES <= end; index += NETWORK_LANES)
        TRY(sort_by_network(array, index, first, error));
    for (; index < end; index++)
        TRY(cpu_sort_row((SortedRow[]){row_at(*array, index, first)}, error));
    return STATUS_OK;
}

Status cpu_sort(const Bound *bound, Error *error) {
    const Task *task = bound->task;
    const View *view = &task->operands[0].view;
    SortedRow row = {bound_address(bound, &task->operands[0]),
                     shape_columns(&view->shape),
                     view->dtype,
                     task->settings.descending,
                     task->settings.gives_keys,
                     bound_address(bound, &task->results[0]),
                     (void *)bound_workspace(bound).data};
    int64_t rows = shape_count(&view->shape) / row.count;
    // A few long rows are each shared among the threads.
    if (rows < cpu_thread_count() && row.count >= RADIX_LEAST_PARTITIONED)
        return sort_rows(&row, 0, rows, error);
    return cpu_parallel(rows, KEY_NANOSECONDS * (double)row.count, sort_rows, &row, error);
}
