// Level-3 BLAS on cuBLAS's 64-bit interface.
#include "exec/cuda/libraries/calls.h"

#include "indices.h"

#include <stdalign.h>

// Constants are on the host, and capture copies them into the graph. Computed scalars are read on
// the device when the call runs.
typedef struct ScalarPointers {
    const void *alpha, *beta;
    alignas(cuDoubleComplex) char constants[2][sizeof(cuDoubleComplex)];
} ScalarPointers;

// Sets the pointer mode, and gives cuBLAS what is left of the workspace.
static Status begin(Enqueue *call, ScalarPointers *scalars, Error *error) {
    TRY(calls_set_blas_workspace(call, error));
    if (call->task->settings.scaling == SCALING_COMPUTED) {
        const Operand *computed = task_computed_scalars(call->task);
        scalars->alpha = bound_address(call->bound, &computed[0]);
        scalars->beta = bound_address(call->bound, &computed[1]);
        return blas_status(cublasSetPointerMode(call->handles->blas, CUBLAS_POINTER_MODE_DEVICE),
                           "SetPointerMode", error);
    }
    Scalar pair[2];
    task_constant_scalars(call->task, &pair[0], &pair[1]);
    for (int i = 0; i < 2; i++)
        scalar_store(pair[i], scalars->constants[i]);
    scalars->alpha = scalars->constants[0];
    scalars->beta = scalars->constants[1];
    return STATUS_OK;
}

static Matrix operand(const Enqueue *call, int64_t index) {
    return bound_matrix(call->bound, &call->task->operands[index]);
}

static Matrix result(const Enqueue *call) {
    return bound_matrix(call->bound, &call->task->results[0]);
}

static cublasOperation_t operation(const Matrix *matrix) {
    return matrix->form == FORM_PLAIN        ? CUBLAS_OP_N
           : matrix->form == FORM_TRANSPOSED ? CUBLAS_OP_T
                                             : CUBLAS_OP_C;
}

static cublasOperation_t update_operation(const Enqueue *call, const Matrix *matrix) {
    if (!matrix_updates_transposed(matrix, call->task))
        return CUBLAS_OP_N;
    return call->task->settings.hermitian ? CUBLAS_OP_C : CUBLAS_OP_T;
}

static cublasSideMode_t side(const Enqueue *call) {
    return call->task->settings.right ? CUBLAS_SIDE_RIGHT : CUBLAS_SIDE_LEFT;
}

static cublasFillMode_t fill(const Enqueue *call, const Matrix *matrix) {
    return matrix_stores_upper(matrix, call->task) ? CUBLAS_FILL_MODE_UPPER
                                                   : CUBLAS_FILL_MODE_LOWER;
}

static cublasDiagType_t diagonal(const Enqueue *call) {
    return call->task->settings.unit ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
}

// An array on the device of the addresses of one operand for each member, from `first` on.
static Status list_pointers(Enqueue *call, int64_t first, void **pointers, Error *error) {
    TRY(calls_take(call, call->members * (int64_t)sizeof(void *), pointers, error));
    for (int64_t done = 0; done < call->members; done += POINTER_LIST_LENGTH) {
        PointerList list = {.count = (int)smaller(call->members - done, POINTER_LIST_LENGTH)};
        for (int i = 0; i < list.count; i++)
            list.items[i] = operand(call, first + done + i).data;
        CUDA_TRY(launch_listed_pointers((void **)*pointers + done, &list, call->stream));
    }
    return STATUS_OK;
}

static Status multiply_listed(Enqueue *call, Error *error) {
    Matrix a = operand(call, 0);
    Matrix b = operand(call, call->members);
    Matrix c = result(call);
    void *lefts = NULL;
    void *rights = NULL;
    void *products = NULL;
    TRY(list_pointers(call, 0, &lefts, error));
    TRY(list_pointers(call, call->members, &rights, error));
    TRY(calls_member_pointers(call, &c, &products, error));
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    BLAS_TRY(c.dtype, gemmBatched_64, operation(&a), operation(&b), c.rows, c.columns, a.columns,
             scalars.alpha, lefts, a.leading, rights, b.leading, scalars.beta, products, c.leading,
             call->members);
    return STATUS_OK;
}

Status cuda_gemm(Enqueue *call, Error *error) {
    if (call->task->settings.listed)
        return multiply_listed(call, error);
    Matrix a = operand(call, 0);
    Matrix b = operand(call, 1);
    Matrix c = result(call);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    if (call->members == 1)
        BLAS_TRY(c.dtype, gemm_64, operation(&a), operation(&b), c.rows, c.columns, a.columns,
                 scalars.alpha, a.data, a.leading, b.data, b.leading, scalars.beta, c.data,
                 c.leading);
    else
        BLAS_TRY(c.dtype, gemmStridedBatched_64, operation(&a), operation(&b), c.rows, c.columns,
                 a.columns, scalars.alpha, a.data, a.leading, a.stride, b.data, b.leading, b.stride,
                 scalars.beta, c.data, c.leading, c.stride, call->members);
    return STATUS_OK;
}

Status cuda_symm(Enqueue *call, Error *error) {
    Matrix a = operand(call, 0);
    Matrix b = operand(call, 1);
    Matrix c = result(call);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
#define SYMM                                                                                       \
    side(call), fill(call, &a), c.rows, c.columns, scalars.alpha, a.data, a.leading, b.data,       \
        b.leading, scalars.beta, c.data, c.leading
    if (call->task->settings.hermitian)
        COMPLEX_BLAS_TRY(c.dtype, hemm_64, SYMM);
    else
        BLAS_TRY(c.dtype, symm_64, SYMM);
    return STATUS_OK;
}

#define UPDATE                                                                                     \
    fill(call, &c), update_operation(call, &a), c.rows,                                            \
        call->task->settings.right ? a.rows : a.columns, scalars.alpha, a.data, a.leading

Status cuda_syrk(Enqueue *call, Error *error) {
    if (call->task->leaf == LEAF_GRAM)
        return cuda_gram(call, *call->task->gram, error);
    Matrix a = operand(call, 0);
    Matrix c = result(call);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    if (call->task->settings.hermitian)
        COMPLEX_BLAS_TRY(c.dtype, herk_64, UPDATE, scalars.beta, c.data, c.leading);
    else
        BLAS_TRY(c.dtype, syrk_64, UPDATE, scalars.beta, c.data, c.leading);
    return STATUS_OK;
}

Status cuda_syr2k(Enqueue *call, Error *error) {
    Matrix a = operand(call, 0);
    Matrix b = operand(call, 1);
    Matrix c = result(call);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    if (call->task->settings.hermitian)
        COMPLEX_BLAS_TRY(c.dtype, her2k_64, UPDATE, b.data, b.leading, scalars.beta, c.data,
                         c.leading);
    else
        BLAS_TRY(c.dtype, syr2k_64, UPDATE, b.data, b.leading, scalars.beta, c.data, c.leading);
    return STATUS_OK;
}

// Before CUDA 13, Ztrmm is wrong on some cards for one row with the triangle on its right. As a
// vector, the row is multiplied by the transpose; for an adjoint, between two conjugations.
static Status multiply_row(Enqueue *call, const Matrix *a, const Matrix *row, const void *alpha,
                           Error *error) {
    cublasHandle_t blas = call->handles->blas;
    cublasOperation_t transposed = a->form == FORM_PLAIN ? CUBLAS_OP_T : CUBLAS_OP_N;
    for (int half = 0; half < 2; half++) {
        if (half == 1)
            TRY(blas_status(cublasZtrmv_64(blas, fill(call, a), transposed, diagonal(call), a->rows,
                                           a->data, a->leading, row->data, row->leading),
                            "trmv", error));
        if (a->form == FORM_ADJOINT)
            TRY(blas_status(cublasDscal_64(blas, a->rows, &(double){-1}, (double *)row->data + 1,
                                           2 * row->leading),
                            "scal", error));
    }
    if (call->task->settings.scaling == SCALING_NONE)
        return STATUS_OK;
    return blas_status(cublasZscal_64(blas, a->rows, alpha, row->data, row->leading), "scal",
                       error);
}

// cuBLAS's trmm has a separate result, which may be B itself.
Status cuda_trmm(Enqueue *call, Error *error) {
    Matrix a = operand(call, 0);
    Matrix b = result(call);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    const Settings *settings = &call->task->settings;
    // An alpha of 0 reads no matrix.
    if (b.dtype == DTYPE_COMPLEX128 && b.rows == 1 && settings->right &&
        !(settings->scaling == SCALING_CONSTANT && scalar_is(settings->alpha, 0)))
        return multiply_row(call, &a, &b, scalars.alpha, error);
    BLAS_TRY(b.dtype, trmm_64, side(call), fill(call, &a), operation(&a), diagonal(call), b.rows,
             b.columns, scalars.alpha, a.data, a.leading, b.data, b.leading, b.data, b.leading);
    return STATUS_OK;
}

Status cuda_trsm(Enqueue *call, Error *error) {
    if (call->task->leaf == LEAF_SUBSTITUTION)
        return cuda_substitute(call, error);
    if (call->task->leaf == LEAF_PANELS)
        return cuda_trsm_by_panels(call, error);
    Matrix a = operand(call, 0);
    Matrix b = result(call);
    ScalarPointers scalars = {0};
    if (call->task->leaf == LEAF_BATCHED) {
        void *triangles = NULL;
        void *sides = NULL;
        TRY(calls_member_pointers(call, &a, &triangles, error));
        TRY(calls_member_pointers(call, &b, &sides, error));
        TRY(begin(call, &scalars, error));
        BLAS_TRY(b.dtype, trsmBatched_64, side(call), fill(call, &a), operation(&a), diagonal(call),
                 b.rows, b.columns, scalars.alpha, triangles, a.leading, sides, b.leading,
                 call->members);
        return STATUS_OK;
    }
    TRY(begin(call, &scalars, error));
    for (int64_t member = 0; member < call->members; member++)
        BLAS_TRY(b.dtype, trsm_64, side(call), fill(call, &a), operation(&a), diagonal(call),
                 b.rows, b.columns, scalars.alpha, matrix_member(&a, member), a.leading,
                 matrix_member(&b, member), b.leading);
    return STATUS_OK;
}
