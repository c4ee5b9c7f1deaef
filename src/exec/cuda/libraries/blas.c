// Level-3 BLAS on cuBLAS's 64-bit interface.
#include "exec/cuda/libraries/calls.h"

#include "indices.h"
#include "stream_k_product.h"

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

Status cuda_multiply(Enqueue *call, const BlasProduct *product, Error *error) {
    const Matrix *a = &product->a;
    const Matrix *b = &product->b;
    const Matrix *c = &product->c;
    TRY(calls_set_scalar_mode(call, &product->scalars, error));
    const void *alpha = product->scalars.alpha;
    const void *beta = product->scalars.beta;
    cublasFillMode_t triangle =
        product->part == PRODUCT_UPPER ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
    if (product->part == PRODUCT_WHOLE)
        BLAS_TRY(c->dtype, gemm_64, operation(a), operation(b), c->rows, c->columns, a->columns,
                 alpha, a->data, a->leading, b->data, b->leading, beta, c->data, c->leading);
    else if (product->hermitian)
        COMPLEX_BLAS_TRY(c->dtype, herk_64, triangle, operation(a), c->rows, a->columns, alpha,
                         a->data, a->leading, beta, c->data, c->leading);
    else
        BLAS_TRY(c->dtype, syrk_64, triangle, operation(a), c->rows, a->columns, alpha, a->data,
                 a->leading, beta, c->data, c->leading);
    return STATUS_OK;
}

static Status multiply_by_stream_k(Enqueue *call, const BlasProduct *product, Error *error) {
    const Matrix *a = &product->a;
    const Matrix *b = &product->b;
    StreamKProduct launch = {
        .left = {a->data, a->rows, a->leading, a->form != FORM_PLAIN},
        .right = {b->data, b->columns, b->leading, b->form == FORM_PLAIN},
        .inner = a->columns,
        .result = product->c.data,
        .leading = product->c.leading,
        .part = product->part,
        .is_symmetric = call->task->settings.symmetric,
        .blocks = (int)smaller(call->bound->plan->machine.multiprocessors, STREAM_K_MAX_BLOCKS)};
    const double *scalars[] = {product->scalars.alpha, product->scalars.beta};
    for (int i = 0; i < 2; i++)
        if (product->scalars.on_device)
            launch.computed[i] = scalars[i];
        else
            launch.scalars[i] = *scalars[i];
    TRY(calls_take(call, STREAM_K_WORKSPACE_BYTES, (void **)&launch.partials, error));
    CUDA_TRY(launch_stream_k_product(&launch, call->stream));
    return STATUS_OK;
}

static Status multiply_by_gauss(const Enqueue *call, const BlasProduct *product, Error *error) {
    const Matrix *a = &product->a;
    const Matrix *b = &product->b;
    const Matrix *c = &product->c;
    return blas_status(cublasZgemm3m_64(call->handles->blas, operation(a), operation(b), c->rows,
                                        c->columns, a->columns, product->scalars.alpha, a->data,
                                        a->leading, b->data, b->leading, product->scalars.beta,
                                        c->data, c->leading),
                       "gemm3m", error);
}

// By the task's leaf.
static Status multiply(Enqueue *call, BlasProduct product, Error *error) {
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    product.scalars = (BlasScalars){scalars.alpha, scalars.beta,
                                    call->task->settings.scaling == SCALING_COMPUTED};
    if (call->task->leaf == LEAF_MODULAR)
        return cuda_multiply_modular(call, &product, error);
    if (call->task->leaf == LEAF_GAUSS)
        return multiply_by_gauss(call, &product, error);
    if (call->task->leaf == LEAF_STREAM_K)
        return multiply_by_stream_k(call, &product, error);
    return cuda_multiply(call, &product, error);
}

// The members take turns in the workspace.
static Status multiply_each(const Enqueue *call, BlasProduct all, Error *error) {
    for (int64_t member = 0; member < call->members; member++) {
        Enqueue own = *call;
        BlasProduct product = all;
        product.a.data = matrix_member(&all.a, member);
        product.b.data = matrix_member(&all.b, member);
        product.c.data = matrix_member(&all.c, member);
        TRY(multiply(&own, product, error));
    }
    return STATUS_OK;
}

Status cuda_gemm(Enqueue *call, Error *error) {
    if (call->task->settings.listed)
        return multiply_listed(call, error);
    Matrix a = operand(call, 0);
    Matrix b = operand(call, 1);
    Matrix c = result(call);
    if (call->members == 1 || call->task->leaf == LEAF_MODULAR)
        return multiply_each(call, (BlasProduct){a, b, c}, error);
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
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

Status cuda_syrk(Enqueue *call, Error *error) {
    const Task *task = call->task;
    if (task->leaf == LEAF_GRAM)
        return cuda_gram(call, *task->gram, error);
    Matrix a = operand(call, 0);
    Matrix stored = a.form == FORM_PLAIN ? a : matrix_turned(&a, FORM_PLAIN);
    Matrix turned =
        matrix_turned(&stored, task->settings.hermitian ? FORM_ADJOINT : FORM_TRANSPOSED);
    bool is_turned_first = matrix_updates_transposed(&a, task);
    BlasProduct product = {is_turned_first ? turned : stored, is_turned_first ? stored : turned,
                           result(call), .hermitian = task->settings.hermitian};
    product.part = matrix_stores_upper(&product.c, task) ? PRODUCT_UPPER : PRODUCT_LOWER;
    return multiply(call, product, error);
}

#define UPDATE                                                                                     \
    fill(call, &c), update_operation(call, &a), c.rows,                                            \
        call->task->settings.right ? a.rows : a.columns, scalars.alpha, a.data, a.leading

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
    Matrix source = b;
    if (call->task->leaf == LEAF_COPIED) {
        TRY(calls_take_matrix(call, b.dtype, b.rows, b.columns, &source, error));
        TRY(calls_copy(call, &b, &source, error));
    }
    ScalarPointers scalars = {0};
    TRY(begin(call, &scalars, error));
    const Settings *settings = &call->task->settings;
    // An alpha of 0 reads no matrix.
    if (b.dtype == DTYPE_COMPLEX128 && b.rows == 1 && settings->right &&
        !(settings->scaling == SCALING_CONSTANT && scalar_is(settings->alpha, 0)))
        return multiply_row(call, &a, &b, scalars.alpha, error);
    BLAS_TRY(b.dtype, trmm_64, side(call), fill(call, &a), operation(&a), diagonal(call), b.rows,
             b.columns, scalars.alpha, a.data, a.leading, source.data, source.leading, b.data,
             b.leading);
    return STATUS_OK;
}

Status cuda_trsm(Enqueue *call, Error *error) {
    if (call->task->leaf == LEAF_SUBSTITUTION)
        return cuda_substitute(call, error);
    if (task_has_panels(call->task))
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
