// What the files of the libraries' module share.
#pragma once

#include "exec/cuda/libraries/module.h"

#include "products.h"
#include "strided.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

struct LibraryHandles {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    cusolverDnParams_t params;
    struct HostWorkspace *host_workspaces;
    FallbackCount *fallbacks; // mapped host memory, once a task has a guard of its own
};

// One task being enqueued. Both handles are on `stream`, and cuBLAS is in host pointer mode.
typedef struct Enqueue {
    LibraryHandles *handles;
    const Bound *bound;
    const Task *task;
    cudaStream_t stream;
    int64_t members;
    Workspace free; // what is left of the task's workspace
} Enqueue;

// Those on the host are copied when the call is enqueued.
typedef struct BlasScalars {
    const void *alpha, *beta;
    bool on_device;
} BlasScalars;

// C = alpha A B + beta C
typedef struct BlasProduct {
    Matrix a, b, c;
    BlasScalars scalars;
    ProductPart part; // unless it is the whole, B is the transpose of A,
    bool hermitian;   // or its adjoint, and then the scalars are real
} BlasProduct;

Status blas_status(cublasStatus_t result, const char *name, Error *error);
Status solver_status(cusolverStatus_t result, const char *name, Error *error);

// Takes bytes from the workspace, or reports that the planner's bound was too low.
Status calls_take(Enqueue *call, int64_t bytes, void **memory, Error *error);

// The same for a column-major matrix without gaps.
Status calls_take_matrix(Enqueue *call, DType dtype, int64_t rows, int64_t columns, Matrix *matrix,
                         Error *error);

// Between matrices of the same form. What the source lacks becomes zeros.
Status calls_copy(Enqueue *call, const Matrix *source, const Matrix *target, Error *error);

static inline InexactType element_type(DType dtype) {
    return (InexactType){dtype_size(dtype), dtype_is_complex(dtype)};
}

// Host memory that lasts as long as the call may run. NULL for 0 bytes.
Status calls_take_host(Enqueue *call, size_t bytes, void **memory, Error *error);

// Gives cuBLAS the rest of the workspace, so that it shares nothing with other branches.
Status calls_set_blas_workspace(Enqueue *call, Error *error);

// Tells cuBLAS where the scalars are.
Status calls_set_scalar_mode(Enqueue *call, const BlasScalars *scalars, Error *error);

// The constant -1, 0 or 1 on the host. It serves as its real part too.
const void *calls_integer(DType dtype, int value);

// An array on the device of the members' addresses.
Status calls_member_pointers(Enqueue *call, const Matrix *matrix, void **pointers, Error *error);

// Calls the routine for a type: BY_TYPE(dtype, cublas, gemm, ...) is cublasDgemm(...) for float64.
#define BY_TYPE(dtype, library, routine, ...)                                                      \
    ((dtype) == DTYPE_FLOAT32     ? library##S##routine(__VA_ARGS__)                               \
     : (dtype) == DTYPE_FLOAT64   ? library##D##routine(__VA_ARGS__)                               \
     : (dtype) == DTYPE_COMPLEX64 ? library##C##routine(__VA_ARGS__)                               \
                                  : library##Z##routine(__VA_ARGS__))

// Both need `call` and `error` in scope.
#define BLAS_TRY(dtype, routine, ...)                                                              \
    TRY(blas_status(BY_TYPE(dtype, cublas, routine, call->handles->blas, __VA_ARGS__), #routine,   \
                    error))
#define SOLVER_TRY(routine, ...)                                                                   \
    TRY(solver_status(cusolverDn##routine(call->handles->solver, __VA_ARGS__), #routine, error))

// As BLAS_TRY, for the Hermitian routines.
#define COMPLEX_BLAS_TRY(dtype, routine, ...)                                                      \
    TRY(blas_status((dtype) == DTYPE_COMPLEX64                                                     \
                        ? cublasC##routine(call->handles->blas, __VA_ARGS__)                       \
                        : cublasZ##routine(call->handles->blas, __VA_ARGS__),                      \
                    #routine, error))

// blas.c
Status cuda_multiply(Enqueue *call, const BlasProduct *product, Error *error);
Status cuda_gemm(Enqueue *call, Error *error);
Status cuda_symm(Enqueue *call, Error *error);
Status cuda_syrk(Enqueue *call, Error *error);
Status cuda_syr2k(Enqueue *call, Error *error);
Status cuda_trmm(Enqueue *call, Error *error);
Status cuda_trsm(Enqueue *call, Error *error);

// branches.c
typedef Status (*Branch)(Enqueue *call, void *context, Error *error);

// Runs branches[*index], where the index is 0 or 1 and on the device. Outside a graph, it waits for
// the stream.
Status calls_branch(Enqueue *call, const int32_t *index, const Branch branches[2], void *context,
                    Error *error);

// modular.c
Status cuda_multiply_modular(Enqueue *call, const BlasProduct *whole, Error *error);

// reflectors.c
Status cuda_geqrt(Enqueue *call, Error *error);
Status cuda_orgqrt(Enqueue *call, Error *error);

// gram.c
Status cuda_gram(Enqueue *call, GramCut cut, Error *error);

// panels.c
Status cuda_substitute(Enqueue *call, Error *error);
Status cuda_trsm_by_panels(Enqueue *call, Error *error);
Status cuda_potrf_by_panels(Enqueue *call, Error *error);

// Whether a trsm, a potrf or a getrf is done by these.
static inline bool task_has_panels(const Task *task) {
    return task->leaf == LEAF_PANELS || task->leaf == LEAF_MODULAR;
}

// lu.c
// Does nothing, and leaves `*done` false, if this part of a card cannot hold a panel.
Status cuda_getrf_by_panels(Enqueue *call, bool *done, Error *error);

// solver.c
Status cuda_potrf(Enqueue *call, Error *error);
Status cuda_getrf(Enqueue *call, Error *error);
Status cuda_permutation(Enqueue *call, Error *error);

// decompositions.c
Status cuda_geqrf(Enqueue *call, Error *error);
Status cuda_orgqr(Enqueue *call, Error *error);
Status cuda_gesvd(Enqueue *call, Error *error);
Status cuda_syevd(Enqueue *call, Error *error);
Status cuda_geev(Enqueue *call, Error *error);

// condensed.c
Status cuda_condensed(Enqueue *call, Error *error);

// two_stage.c
Status cuda_two_stage(Enqueue *call, Error *error);

// order.c
Status cuda_scan(Enqueue *call, Error *error);
Status cuda_sort(Enqueue *call, Error *error);
Status cuda_merge(Enqueue *call, Error *error);
Status cuda_scatter(Enqueue *call, Error *error);
