#include "exec/cpu/column_offsets.h"

#include <string.h>

enum { LEAST_MEAN_RUN = 16 }; // that repays a call of memcpy

void column_offsets_find_runs(ColumnOffsets *columns) {
    int runs = 0;
    for (int end = 1; end <= columns->count; end++) {
        if (end < columns->count && columns->offsets[end] == columns->offsets[end - 1] + 1)
            continue;
        if (runs == COLUMNS_MAX_RUNS || (runs + 1) * LEAST_MEAN_RUN > columns->count) {
            columns->run_ends[0] = 0;
            return;
        }
        columns->run_ends[runs++] = end;
    }
}

void column_offsets_load(const ColumnOffsets *columns, char *block, const char *elements, int rows,
                         int64_t row_stride, int64_t size) {
    for (int64_t row = 0; row < rows; row++, block += columns->count * size) {
        const char *start = elements + row * row_stride * size;
        if (columns->run_ends[0] == 0) {
            block_gather(block, start, columns->offsets, columns->count, size);
            continue;
        }
        for (int run = 0, first = 0; first < columns->count; first = columns->run_ends[run++])
            memcpy(block + first * size, start + columns->offsets[first] * size,
                   (size_t)((columns->run_ends[run] - first) * size));
    }
}
