// Level-3 BLAS on cuBLAS's 64-bit interface.
#include "exec/cuda/libraries/calls.h"

#include <stdalign.h>

// A scalar on the host, in the type of a call. Capture copies it into the graph.
typedef struct HostScalar {
    alignas(cuDoubleComplex) char bytes[sizeof(cuDoubleComplex)];
} HostScalar;

static const void *host_scalar(HostScalar *storage, int value, DType dtype) {
    Scalar converted = scalar_convert(scalar_integer(value), dtype);
    wide_store(&converted.value, 1, storage->bytes, 1, dtype);
    return storage->bytes;
}

static cublasOperation_t operation(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN        ? CUBLAS_OP_N
           : matrix->form == FORM_TRANSPOSED ? CUBLAS_OP_T
                                             : CUBLAS_OP_C;
}

Status cuda_gemm(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->operands[0]);
    Matrix b = bound_matrix(call->bound, &call->task->operands[1]);
    Matrix c = bound_matrix(call->bound, &call->task->results[0]);
    const void *one = host_scalar(&(HostScalar){0}, 1, c.dtype);
    const void *zero = host_scalar(&(HostScalar){0}, 0, c.dtype);
    TRY(calls_lend_to_blas(call, error));
    if (call->members == 1)
        BLAS_TRY(c.dtype, gemm_64, operation(&a), operation(&b), c.rows, c.columns, a.columns, one,
                 a.data, a.leading, b.data, b.leading, zero, c.data, c.leading);
    else
        BLAS_TRY(c.dtype, gemmStridedBatched_64, operation(&a), operation(&b), c.rows, c.columns,
                 a.columns, one, a.data, a.leading, a.stride, b.data, b.leading, b.stride, zero,
                 c.data, c.leading, c.stride, call->members);
    return STATUS_OK;
}

Status cuda_trsm(Enqueue *call, Error *error) {
    const Settings *settings = &call->task->settings;
    Matrix a = bound_matrix(call->bound, &call->task->operands[0]);
    Matrix b = bound_matrix(call->bound, &call->task->results[0]);
    const void *one = host_scalar(&(HostScalar){0}, 1, b.dtype);
    cublasSideMode_t side = settings->right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
    cublasFillMode_t fill =
        matrix_stores_upper(&a, call->task) ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    cublasDiagType_t diagonal = settings->unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
    if (calls_prefer_batched(call, a.rows)) {
        void *triangles = NULL;
        void *sides = NULL;
        TRY(calls_member_pointers(call, &a, &triangles, error));
        TRY(calls_member_pointers(call, &b, &sides, error));
        TRY(calls_lend_to_blas(call, error));
        BLAS_TRY(b.dtype, trsmBatched_64, side, fill, operation(&a), diagonal, b.rows, b.columns,
                 one, triangles, a.leading, sides, b.leading, call->members);
        return STATUS_OK;
    }
    TRY(calls_lend_to_blas(call, error));
    for (int64_t member = 0; member < call->members; member++) {
        if (b.columns == 1 && !settings->right)
            BLAS_TRY(b.dtype, trsv_64, fill, operation(&a), diagonal, b.rows,
                     matrix_member(&a, member), a.leading, matrix_member(&b, member), 1);
        else
            BLAS_TRY(b.dtype, trsm_64, side, fill, operation(&a), diagonal, b.rows, b.columns, one,
                     matrix_member(&a, member), a.leading, matrix_member(&b, member), b.leading);
    }
    return STATUS_OK;
}

Status cuda_symm(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_syrk(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_syr2k(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}

Status cuda_trmm(Enqueue *call, Error *error) {
    return error_set(error, STATUS_MACHINE, "STUB %s", call->task->op);
}
