// Products, factorisations and solves of matrices so small that a call of OpenBLAS would mostly be
// overhead. It also takes a lock for each call, for which the threads of a batch would queue.
#pragma once

#include "exec/operands.h"

enum { CPU_SMALL_ORDER = 32 };

typedef struct Scalars {
    double _Complex alpha, beta;
} Scalars;

// In elements.
static inline int64_t matrix_row_stride(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN ? 1 : matrix->leading;
}

static inline int64_t matrix_column_stride(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN ? matrix->leading : 1;
}

// C = alpha A B + beta C. C is plain, and no size is above CPU_SMALL_ORDER.
void small_gemm(Scalars scalars, const Matrix *a, const Matrix *b, const Matrix *c);

// B = inv(A) B, from one triangle of A as its form shows it.
void small_trsm(const Matrix *a, bool upper, bool unit, const Matrix *b);

// As in LAPACK, of plain matrices. They give its `info`.
int small_getrf(const Matrix *a, int32_t *pivots);
int small_potrf(const Matrix *a);

// LAPACK's hetrd or sytrd of the lower triangle, which also overwrites the upper one.
void small_hetrd(const Matrix *a, void *diagonal, void *subdiagonal, void *scales);
