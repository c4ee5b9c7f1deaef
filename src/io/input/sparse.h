// A sparse input. Its Dataset has two axes, each shorter than 2^31, and can be read like any other,
// which gives the dense elements. These functions give its compressed arrays instead, along either
// axis of the stored shape, sorted and with repeated entries summed. Explicit zeros stay.
//
// The first call that needs the entries reads and checks them all. Any thread may call.
#pragma once

#include "base/sparse_array.h"
#include "io/input/dataset.h"

// What the header says.
typedef struct SparseSummary {
    const char *layout;   // such as "CSR"
    int axis;             // along which it is cheapest to have it compressed
    int64_t listed;       // the entries in the file
    int64_t most_entries; // a bound on the count
} SparseSummary;

SparseSummary sparse_summary(const Dataset *matrix);

// The exact number of entries, which is the same along both axes.
Status sparse_count(const Dataset *matrix, int64_t *entries, Error *error);

// `starts` has room for one more than the length of the axis.
Status sparse_read_starts(const Dataset *matrix, int axis, int64_t *starts, Error *error);

// One of the arrays as a dataset of one axis, for loads. sparse_count must have succeeded. `dtype`
// matters only for the starts, and is int64, or int32 if the count fits. It points into `matrix`.
Dataset sparse_array(const Dataset *matrix, int axis, SparseArray array, DType dtype);
