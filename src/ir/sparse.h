// The primitives on a matrix A in compressed sparse rows (CSR).
//
//   spmm       values, X, starts, indices -> A X
//   spreduce   values, starts -> the `reduction` of each row's entries: their sum, or for reals and
//              integers the least or the greatest. An empty row gives 0.
//
// Row i of A has the entries from starts[i] - starts[0] to before starts[i + 1] - starts[0], so a
// block of rows is a slice of each array, and any later entries are ignored. The starts are int32
// or int64, and the indices int32 and within the rows of X. X and the result have one type, which
// is inexact, or in a spreduce may be int64. The values have that type, or in a spmm that of its
// real part. What is not stored adds nothing, even where X is not finite. X is stored by rows, and
// so is the result unless csr_can_store_columns holds.
#pragma once

#include "ir/operation.h"

enum { SPMM_VALUES, SPMM_DENSE, SPMM_STARTS, SPMM_INDICES, SPMM_WEIGHTS };
// On a GPU, a product with one real column and a tiling that is not balanced may take a vector of
// weights. Its second result then has, for each piece, the weighted sum of those rows of the first.
enum { SPMM_WEIGHTED_SUMS = 1 };
enum { SPREDUCE_VALUES, SPREDUCE_STARTS };

// How a GPU divides the work. It follows from the operation alone, and so do the bits of the sums.
// A warp takes one panel of the result's columns, for one piece of the matrix.
typedef struct CsrTiling {
    int across, along; // the lanes that share a row: over the panel's columns, and over the entries
    int unroll;        // the entries that a lane loads at once
    int long_row;      // the whole warp takes a row with more entries; 0 if it never does
    int64_t panels, pieces;
    // The length of a piece counts rows, or if it is balanced rows and entries together. A second
    // kernel then finishes the rows that are cut.
    int64_t piece_length;
    bool is_balanced;
} CsrTiling;

CsrTiling csr_tiling(const Operation *operation);

// Whether a product may store its result by columns. It does so where that is faster than a copy.
bool csr_can_store_columns(const Operation *operation);

// In bytes. Each balanced piece has there the row that it leaves open, and after all those its
// sums.
int64_t csr_workspace(const Operation *operation);

static inline int64_t csr_open_sums_offset(const CsrTiling *tiling) {
    return round_up(tiling->pieces * (int64_t)sizeof(uint32_t), PRIMITIVE_ALIGNMENT);
}
