// The entries of a sparse matrix in host memory.
#pragma once

#include "base/dtype.h"
#include "base/huge_pages.h"

#include <stdlib.h>

// How a file lists them, by SciPy's names, for the stored shape.
typedef enum SparseLayout {
    LAYOUT_DENSE,
    LAYOUT_CSR,
    LAYOUT_CSC,
    LAYOUT_COO,
    LAYOUT_BSR,
    LAYOUT_DIA,
} SparseLayout;

// They are grouped into lines by `starts`, or else come in any order, each with its line. The
// arrays are from malloc.
typedef struct SparseEntries {
    int64_t line_count, line_length;
    DType dtype;
    int64_t count;
    int64_t *starts;
    int32_t *lines, *indices;
    void *values;
} SparseEntries;

// Room for an array of those, even an empty one; or NULL.
static inline void *sparse_allocate(int64_t count, int64_t size) {
    size_t bytes = (size_t)(count * size);
    void *array = malloc(bytes + 1);
    if (array)
        huge_pages_advise(array, bytes);
    return array;
}

static inline void sparse_entries_free(SparseEntries *entries) {
    free(entries->starts);
    free(entries->lines);
    free(entries->indices);
    free(entries->values);
    *entries = (SparseEntries){0};
}
