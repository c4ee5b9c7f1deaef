// Where the elements of a tile's row lie, when no stride describes that: they are picked by an
// index, or the row covers several axes.
#pragma once

#include "base/scalar_block.h"

enum { COLUMNS_MAX_RUNS = 3 }; // as many as a cyclic shift leaves

typedef struct ColumnOffsets {
    int64_t *offsets; // in elements
    int count;
    // The ends of its runs of neighbouring elements, if there are so few; otherwise the first is 0.
    int run_ends[COLUMNS_MAX_RUNS];
} ColumnOffsets;

// Call this once the offsets are written.
void column_offsets_find_runs(ColumnOffsets *columns);

// As block_load.
void column_offsets_load(const ColumnOffsets *columns, char *block, const char *elements, int rows,
                         int64_t row_stride, int64_t size);
