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
    int axis;             // along which it is cheapest to have it compressed
    int64_t most_entries; // a bound on the count
} SparseSummary;

SparseSummary sparse_summary(const Dataset *matrix);

// "sparse CSR, 12 stored entries".
Label sparse_text(const Dataset *matrix);

// The exact number of entries, which is the same along both axes.
Status sparse_count(const Dataset *matrix, int64_t *entries, Error *error);

// `starts` has room for one more than the length of the axis.
Status sparse_read_starts(const Dataset *matrix, int axis, int64_t *starts, Error *error);

// Consecutive indices or values.
Status sparse_read_entries(const Dataset *matrix, int axis, SparseArray array, int64_t first,
                           int64_t count, void *elements, Error *error);

// One of the arrays as a dataset of one axis, for loads. sparse_count must have succeeded. `dtype`
// matters only for the starts, and is int64, or int32 if the count fits. It points into `matrix`.
Dataset sparse_array(const Dataset *matrix, int axis, SparseArray array, DType dtype);

// For such an array of ACCESS_COMPRESSED, as dataset_read_raw.
Status sparse_read_array(const Dataset *array, const Box *box, int64_t offset, int64_t length,
                         void *bytes, Error *error);

// The matrices of a series are never needed together, so one may take another's place in memory.
// `series` is any address that they alone share.
void sparse_set_series(const Dataset *matrix, const void *series);

// Between these two, whatever has been read of a matrix, or of that of an array, stays in memory.
void sparse_hold(const Dataset *dataset);
void sparse_release(const Dataset *dataset);

// Receives an entry, and its position among the row-major elements of a box.
typedef void (*EntryVisitor)(void *context, int64_t position, const void *value);

// Visits the entries within a box that is not empty, in any order.
Status sparse_visit_box(const Dataset *matrix, const Box *box, EntryVisitor visit, void *context,
                        Error *error);
