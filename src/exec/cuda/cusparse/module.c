// A sparse matrix times a vector, by the one algorithm of cuSPARSE's that repeats bit for bit.
#include "exec/cuda/libraries/module.h"

#include "exec/backend.h"
#include "ir/sparse.h"

#include <cusparse.h>

typedef struct Descriptors {
    cusparseConstSpMatDescr_t a;
    cusparseConstDnVecDescr_t x;
    cusparseDnVecDescr_t y;
} Descriptors;

static Status sparse_status(cusparseStatus_t result, const char *call, Error *error) {
    if (result == CUSPARSE_STATUS_SUCCESS)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "%.*s failed: %s", (int)strcspn(call, "("), call,
                     cusparseGetErrorString(result));
}

#define SPARSE_TRY(call) TRY(sparse_status(call, #call, error))

static Status describe(const Bound *bound, Descriptors *made, Error *error) {
    const Operand *operands = bound->task->operands;
    const Operand *values = &operands[SPMM_VALUES];
    const Operand *x = &operands[SPMM_DENSE];
    const Operand *y = bound->task->results;
    int64_t rows = shape_count(&y->view.shape);
    int64_t columns = shape_count(&x->view.shape);
    cudaDataType type = cuda_data_type(y->view.dtype);
    SPARSE_TRY(cusparseCreateConstCsr(
        &made->a, rows, columns, shape_count(&values->view.shape),
        bound_address(bound, &operands[SPMM_STARTS]), bound_address(bound, &operands[SPMM_INDICES]),
        bound_address(bound, values), CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I,
        CUSPARSE_INDEX_BASE_ZERO, cuda_data_type(values->view.dtype)));
    SPARSE_TRY(cusparseCreateConstDnVec(&made->x, columns, bound_address(bound, x), type));
    SPARSE_TRY(cusparseCreateDnVec(&made->y, rows, bound_address(bound, y), type));
    return STATUS_OK;
}

static Status multiply(cusparseHandle_t handle, const Bound *bound, const Descriptors *made,
                       Error *error) {
    static const _Alignas(16) double zero[2] = {0}, double_one[2] = {1};
    static const _Alignas(8) float single_one[2] = {1};
    DType dtype = bound->task->results[0].view.dtype;
    const void *one = dtype_is_single(dtype) ? (const void *)single_one : double_one;
    Workspace workspace = bound_workspace(bound);
    size_t needed = 0;
    SPARSE_TRY(cusparseSpMV_bufferSize(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, one, made->a,
                                       made->x, zero, made->y, cuda_data_type(dtype),
                                       CUSPARSE_SPMV_CSR_ALG2, &needed));
    if (needed > (size_t)workspace.bytes)
        return workspace_shortfall("cuSPARSE", needed, workspace.bytes, error);
    SPARSE_TRY(cusparseSpMV(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, one, made->a, made->x, zero,
                            made->y, cuda_data_type(dtype), CUSPARSE_SPMV_CSR_ALG2,
                            workspace.data));
    return STATUS_OK;
}

static Status release(const Descriptors *made, Error *error) {
    if (made->a)
        SPARSE_TRY(cusparseDestroySpMat(made->a));
    if (made->x)
        SPARSE_TRY(cusparseDestroyDnVec(made->x));
    if (made->y)
        SPARSE_TRY(cusparseDestroyDnVec(made->y));
    return STATUS_OK;
}

// The descriptors are the host's, and the kernels keep nothing of them.
static Status enqueue(LibraryHandles *handles, const Bound *bound, cudaStream_t stream,
                      Error *error) {
    cusparseHandle_t handle = (cusparseHandle_t)handles;
    SPARSE_TRY(cusparseSetStream(handle, stream));
    Descriptors made = {0};
    Status status = describe(bound, &made, error);
    if (status == STATUS_OK)
        status = multiply(handle, bound, &made, error);
    Status released = release(&made, status == STATUS_OK ? error : &(Error){0});
    return status == STATUS_OK ? released : status;
}

static Status open_handle(LibraryHandles **opened, Error *error) {
    cusparseHandle_t handle = NULL;
    SPARSE_TRY(cusparseCreate(&handle));
    *opened = (LibraryHandles *)handle;
    return STATUS_OK;
}

static void close_handle(LibraryHandles *opened) {
    cusparseDestroy((cusparseHandle_t)opened);
}

static Label versions(void) {
    int parts[3] = {0};
    for (int part = 0; part < 3; part++)
        if (cusparseGetProperty((libraryPropertyType)part, &parts[part]) != CUSPARSE_STATUS_SUCCESS)
            return (Label){"cuSPARSE"};
    return label_format("cuSPARSE %d.%d.%d", parts[0], parts[1], parts[2]);
}

MODULE_EXPORT const Libraries lapipe_libraries = {
    .version = LAPIPE_VERSION,
    .open = open_handle,
    .close = close_handle,
    .enqueue = enqueue,
    .versions = versions,
};
