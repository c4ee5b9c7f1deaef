// The sort of one row, which scatters use too.
#pragma once

#include "base/dtype.h"
#include "base/error.h"

enum { SORT_WORKSPACE_WORDS = 3 }; // for each element

typedef struct SortedRow {
    const char *elements;
    int64_t count;
    DType dtype;
    bool descending;
    bool gives_keys; // or else the int64 indices
    char *result;
    uint64_t *workspace;
} SortedRow;

Status cpu_sort_row(const SortedRow *row, Error *error);
