// Level-3 operations as nodes. Their arguments have been checked, so none of these can fail.
#pragma once

#include "ir/graph/arrays.h"

// The matrices have one type and are already transposed as the call asks.
typedef struct Blas {
    Graph *graph;
    const char *name;
    const Value *a, *b, *c; // any but `a` may be NULL
    const Value *alpha, *beta;
    Shape shape; // of the result
    Settings settings;
} Blas;

// A scalar of zero gives zeros, whatever the matrix holds.
const Value *blas_scale(Graph *graph, const Value *scalar, const Value *matrix);

const Value *blas_gemm(const Blas *blas);
const Value *blas_geam(const Blas *blas);
const Value *blas_symm(const Blas *blas);

// Of rank k without `b`, and of rank 2k with it.
const Value *blas_update(const Blas *blas);

// The same two as a gemm and masks, which is how a batch is done.
const Value *blas_symm_by_gemm(const Blas *blas);
const Value *blas_update_by_gemm(const Blas *blas);

const Value *blas_trmm(const Blas *blas);

// Without the checks of its triangle.
const Value *blas_trsm(const Blas *blas);
