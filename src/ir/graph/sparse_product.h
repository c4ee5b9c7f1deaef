// Making the nodes of ir/sparse.h.
#pragma once

#include "ir/graph/graph.h"

// A matrix, or a block of its rows, as ir/sparse.h describes it. The starts are int64 only if the
// whole matrix needs that, since cuSPARSE takes them in the type of the indices.
typedef struct CsrMatrix {
    const Value *starts, *indices, *values;
    int64_t longest_row; // an upper bound on the entries of a row, which guides the algorithm
    int64_t entries;     // of the whole matrix, whose starts begin at 0; or 0 if unknown
} CsrMatrix;

// A x, for a vector or a matrix x. The product has their common inexact type.
const Value *build_sparse_product(Graph *graph, const CsrMatrix *a, const Value *x);

// The sum, the least or the greatest of the entries in each row, which needs no indices. A sum of
// integers or bools is int64.
const Value *build_sparse_reduction(Graph *graph, const CsrMatrix *a, Reduction reduction);
