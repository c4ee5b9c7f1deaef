// The primitives on a matrix A in compressed sparse rows (CSR).
//
//   spmm       values, X, starts, indices -> A X
//   spreduce   values, starts -> the `reduction` of each row's entries: their sum, or for reals and
//              integers the least or the greatest. An empty row gives 0.
//
// Row i of A has the entries from starts[i] - starts[0] to before starts[i + 1] - starts[0], so a
// block of rows is a slice of each array, and any later entries are ignored. The starts are int32
// or int64, and the indices int32 and within the rows of X. X and the result have one type, which
// is inexact or int64. The values have that type, or in a spmm that of its real part. What is not
// stored adds nothing, even where X is not finite.
#pragma once

enum { SPMM_VALUES, SPMM_DENSE, SPMM_STARTS, SPMM_INDICES };
enum { SPREDUCE_VALUES, SPREDUCE_STARTS };
