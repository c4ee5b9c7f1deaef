// The three arrays of a matrix that is compressed along one axis: CSR along axis 0, and CSC along
// axis 1. A line is a row of the first, or a column of the second.
#pragma once

typedef enum SparseArray {
    SPARSE_STARTS,  // the first entry of each line, and then the number of entries
    SPARSE_INDICES, // int32: each entry's place in its line, strictly ascending within that
    SPARSE_VALUES,
} SparseArray;
