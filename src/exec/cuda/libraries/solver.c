// Factorisations: cuSOLVER's 64-bit interface for large matrices, batched routines for many small.
#include "exec/cuda/libraries/solver.h"

#include "column_scaling.h"
#include "indices.h"

// The batched routines count in int, inside and out.
static int batch_limit(const Matrix *matrix) {
    return (int)larger(1, INT32_MAX / (matrix->rows * matrix->columns));
}

static Status potrf_batched(Enqueue *call, const Matrix *a, int32_t *info, Error *error) {
    void *pointers = NULL;
    TRY(calls_member_pointers(call, a, &pointers, error));
    for (int64_t first = 0; first < call->members; first += batch_limit(a)) {
        void *members = (void **)pointers + first;
        TRY(solver_status(BY_TYPE(a->dtype, cusolverDn, potrfBatched, call->handles->solver,
                                  CUBLAS_FILL_MODE_LOWER, (int)a->rows, members, (int)a->leading,
                                  info + first,
                                  (int)smaller(batch_limit(a), call->members - first)),
                          "potrfBatched", error));
    }
    return STATUS_OK;
}

Status cuda_potrf(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    int32_t *info = bound_address(call->bound, &call->task->results[1]);
    if (call->task->leaf == LEAF_BATCHED)
        return potrf_batched(call, &a, info, error);
    if (task_has_panels(call->task))
        return cuda_potrf_by_panels(call, error);
    cudaDataType type = cuda_data_type(a.dtype);
    Scratch scratch = {0};
    SOLVER_TRY(Xpotrf_bufferSize, call->handles->params, CUBLAS_FILL_MODE_LOWER, a.rows, type,
               a.data, a.leading, type, SCRATCH_SIZES(scratch));
    TRY(solver_take_scratch(call, &scratch, error));
    for (int64_t member = 0; member < call->members; member++)
        SOLVER_TRY(Xpotrf, call->handles->params, CUBLAS_FILL_MODE_LOWER, a.rows, type,
                   matrix_member(&a, member), a.leading, type, SCRATCH(scratch), info + member);
    return STATUS_OK;
}

static Status getrf_batched(Enqueue *call, const Matrix *a, int32_t *pivots, int32_t *info,
                            Error *error) {
    void *pointers = NULL;
    TRY(calls_member_pointers(call, a, &pointers, error));
    ColumnScaling scaling = {a->data, call->members, a->rows, a->dtype == DTYPE_COMPLEX64};
    if (dtype_is_complex(a->dtype)) {
        TRY(calls_take(call, call->members * a->rows * (int64_t)sizeof(int),
                       (void **)&scaling.exponents, error));
        CUDA_TRY(launch_scale_columns(&scaling, call->stream));
    }
    TRY(calls_set_blas_workspace(call, error));
    for (int64_t first = 0; first < call->members; first += batch_limit(a)) {
        void *members = (void **)pointers + first;
        BLAS_TRY(a->dtype, getrfBatched, (int)a->rows, members, (int)a->leading,
                 pivots + first * a->rows, info + first,
                 (int)smaller(batch_limit(a), call->members - first));
    }
    if (scaling.exponents)
        CUDA_TRY(launch_restore_columns(&scaling, call->stream));
    return STATUS_OK;
}

Status cuda_getrf(Enqueue *call, Error *error) {
    Matrix a = bound_matrix(call->bound, &call->task->results[0]);
    const Task *task = call->task;
    int32_t *pivots =
        task->settings.unpivoted ? NULL : bound_address(call->bound, &task->results[1]);
    int32_t *info = bound_address(call->bound, &task->results[task->result_count - 1]);
    if (call->task->leaf == LEAF_BATCHED)
        return getrf_batched(call, &a, pivots, info, error);
    bool done = false;
    if (task_has_panels(call->task))
        TRY(cuda_getrf_by_panels(call, &done, error));
    if (done)
        return STATUS_OK;
    cudaDataType type = cuda_data_type(a.dtype);
    Scratch scratch = {0};
    void *wide_pivots = NULL;
    SOLVER_TRY(Xgetrf_bufferSize, call->handles->params, a.rows, a.columns, type, a.data, a.leading,
               type, SCRATCH_SIZES(scratch));
    TRY(solver_take_scratch(call, &scratch, error));
    if (pivots)
        TRY(calls_take(call, a.rows * (int64_t)sizeof(int64_t), &wide_pivots, error));
    for (int64_t member = 0; member < call->members; member++) {
        SOLVER_TRY(Xgetrf, call->handles->params, a.rows, a.columns, type,
                   matrix_member(&a, member), a.leading, wide_pivots, type, SCRATCH(scratch),
                   info + member);
        if (pivots)
            CUDA_TRY(launch_narrow_pivots(pivots + member * a.columns, wide_pivots, a.columns,
                                          call->stream));
    }
    return STATUS_OK;
}

Status cuda_permutation(Enqueue *call, Error *error) {
    const Shape *shape = &call->task->results[0].view.shape;
    int64_t size = shape->sizes[shape->rank - 1];
    CUDA_TRY(launch_permutation(bound_address(call->bound, &call->task->results[0]),
                                bound_address(call->bound, &call->task->operands[0]), size,
                                shape_count(shape) / size, call->stream));
    return STATUS_OK;
}
