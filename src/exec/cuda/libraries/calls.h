// What the files of the libraries' module share.
#pragma once

#include "exec/cuda/libraries/module.h"

#include <cublas_v2.h>
#include <cusolverDn.h>

struct LibraryHandles {
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    cusolverDnParams_t params;
    struct HostWorkspace *host_workspaces;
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

Status blas_status(cublasStatus_t result, const char *name, Error *error);
Status solver_status(cusolverStatus_t result, const char *name, Error *error);

// Takes bytes from the workspace, or reports that the planner's bound was too low.
Status calls_take(Enqueue *call, int64_t bytes, void **memory, Error *error);

// Host memory that lasts as long as the call may run. NULL for 0 bytes.
Status calls_take_host(Enqueue *call, size_t bytes, void **memory, Error *error);

// Gives cuBLAS the rest of the workspace, so that it shares nothing with other branches.
Status calls_set_blas_workspace(Enqueue *call, Error *error);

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

// The address of -1, 0 or 1 in that type, or in its real part: a complex number begins with that.
static inline const void *blas_unit(DType dtype, int value) {
    static const cuDoubleComplex doubles[] = {{-1, 0}, {0, 0}, {1, 0}};
    static const cuComplex floats[] = {{-1, 0}, {0, 0}, {1, 0}};
    return dtype_is_single(dtype) ? (const void *)&floats[value + 1] : &doubles[value + 1];
}

// blas.c
Status cuda_gemm(Enqueue *call, Error *error);
Status cuda_symm(Enqueue *call, Error *error);
Status cuda_syrk(Enqueue *call, Error *error);
Status cuda_syr2k(Enqueue *call, Error *error);
Status cuda_trmm(Enqueue *call, Error *error);
Status cuda_trsm(Enqueue *call, Error *error);

// gram.c
Status cuda_gram(Enqueue *call, GramCut cut, Error *error);

// panels.c
Status cuda_substitute(Enqueue *call, Error *error);
Status cuda_trsm_by_panels(Enqueue *call, Error *error);
Status cuda_potrf_by_panels(Enqueue *call, Error *error);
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

// order.c
Status cuda_scan(Enqueue *call, Error *error);
Status cuda_sort(Enqueue *call, Error *error);
Status cuda_merge(Enqueue *call, Error *error);
Status cuda_scatter(Enqueue *call, Error *error);
