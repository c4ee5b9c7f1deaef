// The libraries' module: its table, its handles and its workspaces.
#include "exec/backend.h"
#include "exec/cuda/libraries/calls.h"

#include "indices.h"
#include "matrix_copy.h"

#include <stdlib.h>

static const struct {
    Status (*enqueue)(Enqueue *call, Error *error);
    bool uses_solver;
} routines[PRIMITIVE_COUNT] = {
    [PRIMITIVE_GEMM] = {cuda_gemm, false},
    [PRIMITIVE_TRSM] = {cuda_trsm, false},
    [PRIMITIVE_GESV] = {cuda_substitute, false},
    [PRIMITIVE_POTRF] = {cuda_potrf, true},
    [PRIMITIVE_GETRF] = {cuda_getrf, true},
    [PRIMITIVE_PERMUTATION] = {cuda_permutation, false},
    [PRIMITIVE_SCAN] = {cuda_scan, false},
    [PRIMITIVE_SORT] = {cuda_sort, false},
    [PRIMITIVE_MERGE] = {cuda_merge, false},
    [PRIMITIVE_SCATTER] = {cuda_scatter, false},
    [PRIMITIVE_GEQRF] = {cuda_geqrf, true},
    [PRIMITIVE_ORGQR] = {cuda_orgqr, true},
    [PRIMITIVE_GEQRT] = {cuda_geqrt, false},
    [PRIMITIVE_ORGQRT] = {cuda_orgqrt, false},
    [PRIMITIVE_GESVD] = {cuda_gesvd, true},
    [PRIMITIVE_SYEVD] = {cuda_syevd, true},
    [PRIMITIVE_GEEV] = {cuda_geev, true},
    [PRIMITIVE_SYMM] = {cuda_symm, false},
    [PRIMITIVE_SYRK] = {cuda_syrk, false},
    [PRIMITIVE_SYR2K] = {cuda_syr2k, false},
    [PRIMITIVE_TRMM] = {cuda_trmm, false},
};

Status blas_status(cublasStatus_t result, const char *name, Error *error) {
    if (result == CUBLAS_STATUS_SUCCESS)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "cuBLAS %s failed: %s", name,
                     cublasGetStatusString(result));
}

Status solver_status(cusolverStatus_t result, const char *name, Error *error) {
    if (result == CUSOLVER_STATUS_SUCCESS)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "cuSOLVER %s failed with status %d%s", name,
                     (int)result,
                     result == CUSOLVER_STATUS_ALLOC_FAILED ? ": not enough memory" : "");
}

Status calls_take(Enqueue *call, int64_t bytes, void **memory, Error *error) {
    if (bytes > call->free.bytes)
        return error_set(error, STATUS_MACHINE,
                         "%s asks for %s of workspace, and the plan has %s left for it",
                         call->task->op, bytes_text((double)bytes).chars,
                         bytes_text((double)call->free.bytes).chars);
    int64_t taken = smaller(round_up(bytes, PRIMITIVE_ALIGNMENT), call->free.bytes);
    *memory = call->free.data;
    call->free = (Workspace){call->free.data + taken, call->free.bytes - taken};
    return STATUS_OK;
}

Status calls_take_matrix(Enqueue *call, DType dtype, int64_t rows, int64_t columns, Matrix *matrix,
                         Error *error) {
    *matrix = (Matrix){NULL, dtype, FORM_PLAIN, rows, columns, rows};
    return calls_take(call, rows * columns * dtype_size(dtype), &matrix->data, error);
}

Status calls_copy(Enqueue *call, const Matrix *source, const Matrix *target, Error *error) {
    MatrixCopy copy = {element_type(source->dtype),
                       source->data,
                       source->rows,
                       source->columns,
                       source->leading,
                       target->data,
                       target->rows,
                       target->columns,
                       target->leading};
    CUDA_TRY(launch_matrix_copy(&copy, call->stream));
    return STATUS_OK;
}

Status calls_take_host(Enqueue *call, size_t bytes, void **memory, Error *error) {
    *memory = NULL;
    if (bytes == 0)
        return STATUS_OK;
    HostWorkspace *workspace = malloc(sizeof *workspace + bytes);
    if (!workspace)
        return error_out_of_memory(error);
    workspace->next = call->handles->host_workspaces;
    call->handles->host_workspaces = workspace;
    *memory = workspace->bytes;
    return STATUS_OK;
}

Status calls_set_blas_workspace(Enqueue *call, Error *error) {
    return blas_status(
        cublasSetWorkspace(call->handles->blas, call->free.data, (size_t)call->free.bytes),
        "SetWorkspace", error);
}

Status calls_set_scalar_mode(Enqueue *call, const BlasScalars *scalars, Error *error) {
    return blas_status(cublasSetPointerMode(call->handles->blas, scalars->on_device
                                                                     ? CUBLAS_POINTER_MODE_DEVICE
                                                                     : CUBLAS_POINTER_MODE_HOST),
                       "SetPointerMode", error);
}

const void *calls_integer(DType dtype, int value) {
    static const cuFloatComplex singles[] = {{-1, 0}, {0, 0}, {1, 0}};
    static const cuDoubleComplex doubles[] = {{-1, 0}, {0, 0}, {1, 0}};
    return dtype_real_part(dtype) == DTYPE_FLOAT32 ? (const void *)&singles[value + 1]
                                                   : &doubles[value + 1];
}

Status calls_member_pointers(Enqueue *call, const Matrix *matrix, void **pointers, Error *error) {
    TRY(calls_take(call, call->members * (int64_t)sizeof(void *), pointers, error));
    CUDA_TRY(launch_member_pointers(*pointers, matrix->data,
                                    matrix->stride * dtype_size(matrix->dtype), call->members,
                                    call->stream));
    return STATUS_OK;
}

static Status open_handles(LibraryHandles **opened, Error *error) {
    LibraryHandles *handles = *opened = calloc(1, sizeof *handles);
    if (!handles)
        return error_out_of_memory(error);
    TRY(blas_status(cublasCreate(&handles->blas), "start", error));
    TRY(solver_status(cusolverDnCreate(&handles->solver), "start", error));
    return solver_status(cusolverDnCreateParams(&handles->params), "start", error);
}

static void close_handles(LibraryHandles *handles) {
    if (handles->params)
        cusolverDnDestroyParams(handles->params);
    if (handles->solver)
        cusolverDnDestroy(handles->solver);
    if (handles->blas)
        cublasDestroy(handles->blas);
    if (handles->fallbacks)
        cudaFreeHost(handles->fallbacks);
    host_workspaces_free(handles->host_workspaces);
    free(handles);
}

static Status enqueue(LibraryHandles *handles, const Bound *bound, cudaStream_t stream,
                      Error *error) {
    const Task *task = bound->task;
    Enqueue call = {handles,
                    bound,
                    task,
                    stream,
                    task->results[0].form ? task_members(task) : 1,
                    bound_workspace(bound)};
    TRY(blas_status(cublasSetStream(handles->blas, stream), "SetStream", error));
    TRY(blas_status(cublasSetPointerMode(handles->blas, CUBLAS_POINTER_MODE_HOST), "SetPointerMode",
                    error));
    TRY(solver_status(cusolverDnSetStream(handles->solver, stream), "SetStream", error));
    return routines[task->primitive].enqueue(&call, error);
}

static HostWorkspace *take_host_workspaces(LibraryHandles *handles) {
    HostWorkspace *list = handles->host_workspaces;
    handles->host_workspaces = NULL;
    return list;
}

static int64_t take_fallbacks(LibraryHandles *handles, int *task) {
    if (!handles->fallbacks)
        return 0;
    FallbackCount taken = *handles->fallbacks;
    *handles->fallbacks = (FallbackCount){0};
    *task = taken.first_task;
    return (int64_t)taken.count;
}

// cuSOLVER keeps a cuBLAS handle of its own, with a workspace that cannot be set.
static bool shares_state(const Task *task) {
    bool is_own_cholesky = task->primitive == PRIMITIVE_POTRF && task_has_panels(task);
    return routines[task->primitive].uses_solver && !is_own_cholesky;
}

static Label versions(void) {
    int blas[3] = {0};
    int solver[3] = {0};
    Label label = {0};
    for (int part = 0; part < 3; part++)
        if (cublasGetProperty((libraryPropertyType)part, &blas[part]) != CUBLAS_STATUS_SUCCESS ||
            cusolverGetProperty((libraryPropertyType)part, &solver[part]) !=
                CUSOLVER_STATUS_SUCCESS)
            return label;
    label_append(&label, "cuBLAS %d.%d.%d, cuSOLVER %d.%d.%d", blas[0], blas[1], blas[2], solver[0],
                 solver[1], solver[2]);
    return label;
}

MODULE_EXPORT const Libraries lapipe_libraries = {
    .version = LAPIPE_VERSION,
    .open = open_handles,
    .close = close_handles,
    .enqueue = enqueue,
    .take_host_workspaces = take_host_workspaces,
    .take_fallbacks = take_fallbacks,
    .shares_state = shares_state,
    .versions = versions,
};
