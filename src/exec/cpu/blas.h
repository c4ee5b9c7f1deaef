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

Scalars cpu_scalars(const Bound *bound);
