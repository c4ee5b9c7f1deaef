// The product of a matrix in compressed sparse rows (CSR) and a dense one.
//
//   spmm   values, X, starts, indices -> A X
//
// Row i of A has the entries from starts[i] - starts[0] to before starts[i + 1] - starts[0], so a
// block of rows is a slice of each array. The starts are int32 or int64, and the indices int32 and
// within the rows of X. X and the result are matrices of one type, which is inexact or int64. The
// values have that type or that of its real part. What is not stored adds nothing, even where X is
// not finite.
#pragma once

enum { SPMM_VALUES, SPMM_DENSE, SPMM_STARTS, SPMM_INDICES };
