// What the calls of CBLAS share. The backend has checked that sizes fit int.
#pragma once

#include "exec/cpu/blas_threads.h"
#include "exec/cpu/small_matrices.h"
#include "exec/cpu/tasks.h"

#include <cblas.h>

// Calls the routine for a type. ARGUMENTS is a macro that takes another, SCALE, and gives the
// arguments; SCALE(x) is a scalar as that routine takes it.
#define CBLAS(dtype, routine, ARGUMENTS)                                                           \
    ((dtype) == DTYPE_FLOAT32     ? cblas_s##routine ARGUMENTS(AS_FLOAT)                           \
     : (dtype) == DTYPE_FLOAT64   ? cblas_d##routine ARGUMENTS(AS_DOUBLE)                          \
     : (dtype) == DTYPE_COMPLEX64 ? cblas_c##routine ARGUMENTS(AS_FLOAT_PAIR)                      \
                                  : cblas_z##routine ARGUMENTS(AS_DOUBLE_PAIR))
#define AS_FLOAT(x) ((float)(x))
#define AS_DOUBLE(x) ((double)(x))
#define AS_FLOAT_PAIR(x) (&(float _Complex){(float _Complex)(x)})
#define AS_DOUBLE_PAIR(x) (&(double _Complex){x})

#define WHOLE(matrix) (matrix).data, (int)(matrix).leading

static inline CBLAS_TRANSPOSE operation(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN        ? CblasNoTrans
           : matrix->form == FORM_TRANSPOSED ? CblasTrans
                                             : CblasConjTrans;
}

// That of the matrix's transpose.
static inline CBLAS_TRANSPOSE transposed_operation(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN        ? CblasTrans
           : matrix->form == FORM_TRANSPOSED ? CblasNoTrans
                                             : CblasConjNoTrans;
}

// Without conjugating.
static inline Matrix transposed(Matrix matrix) {
    return (Matrix){
        matrix.data,    matrix.dtype, matrix.form == FORM_PLAIN ? FORM_TRANSPOSED : FORM_PLAIN,
        matrix.columns, matrix.rows,  matrix.leading};
}

static inline Matrix member_of(Matrix batch, int64_t member) {
    batch.data = matrix_member(&batch, member);
    return batch;
}

// At most so many rows and columns of it, from this element on.
static inline Matrix block_at(Matrix matrix, int64_t row, int64_t column, int64_t rows,
                              int64_t columns) {
    return matrix_block(&matrix, row, column, rows, columns);
}

Scalars cpu_scalars(const Bound *bound);

// C = alpha A B + beta C
typedef struct MatrixProduct {
    Scalars scalars;
    Matrix a, b, c;
} MatrixProduct;

// gemm.c: in one call, or in pieces on the pool, given roughly how long one core takes.
void cpu_multiply(const MatrixProduct *p);
Status cpu_multiply_on_pool(const MatrixProduct *p, double nanoseconds, Error *error);

// A symm, trmm or trsm. The last two overwrite B, and C is B again.
typedef void SidedCall(const Task *task, const MatrixProduct *operands);

// Makes the call for each member, or for strips of the columns of B and C, which are independent;
// of their rows if A is on the right.
Status cpu_call_sided(const Bound *bound, BlasCalls calls, SidedCall *call, Error *error);
