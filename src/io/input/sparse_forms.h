// From one form of a sparse matrix's entries to another, on several threads. None of the results
// depends on their number. Those that give false have run out of memory. For src/io alone.
#pragma once

#include "io/formats/sparse_entries.h"

#include <string.h>

// The line of an entry. The starts must ascend.
int64_t sparse_line_of(const SparseEntries *entries, int64_t entry);

typedef struct IndexCheck {
    int64_t outlier; // the first entry whose index is out of range, or -1
    bool ascend;     // strictly, within each line
} IndexCheck;

// Of `count` indices, which are those of the entries from `first` on. If `entries` has no starts,
// only the range is checked.
IndexCheck sparse_check_indices(const SparseEntries *entries, const int32_t *indices, int64_t first,
                                int64_t count);

// Groups entries by their lines, and keeps their order within each.
bool sparse_group(const SparseEntries *listed, SparseEntries *grouped);

// Groups entries by their indices, which become the lines.
bool sparse_transpose(const SparseEntries *grouped, SparseEntries *transposed);

// Sorts each line, and sums the entries at one place in their order.
bool sparse_make_canonical(SparseEntries *grouped);

// For a constant size, the compiler needs no call.
static inline void sparse_copy_value(void *to, int64_t to_index, const void *from,
                                     int64_t from_index, int64_t size) {
    char *target = (char *)to + to_index * size;
    const char *source = (const char *)from + from_index * size;
    if (size == 8)
        memcpy(target, source, 8);
    else if (size == 4)
        memcpy(target, source, 4);
    else
        memcpy(target, source, (size_t)size);
}
