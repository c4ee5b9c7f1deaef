// syevd, and gesvd without vectors, by the own reductions of kernels/condensed_form.h. The kernels
// of kernels/tridiagonal.h solve what they leave, and the libraries do the products in between.
#include "exec/cuda/libraries/calls.h"
#include "ir/spectra.h"

#include "condensed_form.h"
#include "tridiagonal.h"

// The columns that one product updates: cuBLAS's syr2k and syrkx are slower than such products.
enum { UPDATE_COLUMNS = 1024 };

static void *element_at(void *matrix, DType dtype, int64_t leading, int64_t row, int64_t column) {
    return (char *)matrix + (row + column * leading) * dtype_size(dtype);
}

// What remains from that row and column on loses left @ right.H.
static Status update_trailing(Enqueue *call, DType dtype, const CondensedForm *form, int first,
                              Error *error) {
    int64_t leading = form->leading;
    int width = form->hermitian ? UPDATE_COLUMNS : form->columns;
    for (int at = first; at < form->columns; at += width)
        BLAS_TRY(dtype, gemm_64, CUBLAS_OP_N, CUBLAS_OP_C, form->rows - at,
                 smaller(width, form->columns - at), CONDENSED_TERMS, calls_integer(dtype, -1),
                 element_at(form->left, dtype, leading, at, 0), leading,
                 element_at(form->right, dtype, leading, at, 0), leading, calls_integer(dtype, 1),
                 element_at(form->matrix, dtype, leading, at, at), leading);
    return STATUS_OK;
}

static Status reduce(Enqueue *call, const Decomposition *a, const CondensedForm *form,
                     Error *error) {
    TRY(calls_set_blas_workspace(call, error));
    CUDA_TRY(launch_condensed_start(form, a->matrix, a->leading, call->stream));
    for (int origin = 0; origin < form->columns; origin += CONDENSED_PANEL) {
        if (origin > 0)
            TRY(update_trailing(call, a->dtype, form, origin, error));
        CUDA_TRY(launch_condensed_panel(form, origin, call->stream));
    }
    return STATUS_OK;
}

// For so many pairs of that size from column `first` on, of which the last may be short.
static Status multiply_pairs(Enqueue *call, DType dtype, const DivideAndConquer *problem,
                             void *products, int64_t half, int64_t first, int64_t pairs,
                             Error *error) {
    int64_t leading = problem->leading;
    int64_t size = smaller(2 * half, problem->matrix.order - first);
    int64_t stride = 2 * half * (leading + 1);
    for (int64_t top = first; pairs > 0 && top < first + size; top += half) {
        int64_t rows = smaller(half, first + size - top);
        BLAS_TRY(dtype, gemmStridedBatched_64, CUBLAS_OP_N, CUBLAS_OP_N, rows, size, rows,
                 calls_integer(dtype, 1), element_at(problem->vectors, dtype, leading, top, top),
                 leading, stride, element_at(problem->factors, dtype, leading, top, first), leading,
                 stride, calls_integer(dtype, 0), element_at(products, dtype, leading, top, first),
                 leading, stride, pairs);
    }
    return STATUS_OK;
}

// The values go to `a`, and so do the vectors of the tridiagonal matrix.
static Status divide_and_conquer(Enqueue *call, const Decomposition *a,
                                 TridiagonalMatrix tridiagonal, Error *error) {
    int order = tridiagonal.order;
    DivideAndConquer problem = {tridiagonal, round_up(order, CONDENSED_PANEL)};
    int64_t bytes = problem.leading * order * tridiagonal.real_bytes;
    void *products = NULL;
    TRY(calls_take(call, bytes, &problem.vectors, error));
    TRY(calls_take(call, bytes, &problem.factors, error));
    TRY(calls_take(call, bytes, &products, error));
    TRY(calls_take(call, divide_and_conquer_bytes(order), &problem.scratch, error));
    TRY(calls_set_blas_workspace(call, error));
    CUDA_TRY(launch_tear(&problem, call->stream));
    for (int half = 1; half < order; half *= 2) {
        int pairs = order / (2 * half);
        CUDA_TRY(launch_merge_level(&problem, half, call->stream));
        TRY(multiply_pairs(call, a->value_dtype, &problem, products, half, 0, pairs, error));
        TRY(multiply_pairs(call, a->value_dtype, &problem, products, half,
                           order - order % (2 * half), 1, error));
        void *spare = problem.vectors;
        problem.vectors = products;
        products = spare;
    }
    CUDA_TRY(launch_sorted_pairs(&problem, a->values, a->matrix, a->leading,
                                 dtype_is_complex(a->dtype), call->stream));
    return STATUS_OK;
}

// The vectors Z of the tridiagonal matrix become those of the Hermitian one. A block V of
// reflectors is I - V inv(U) diag(tau) V.H, where U is the unit upper triangle of diag(tau) V.H V.
static Status transform_back(Enqueue *call, const Decomposition *a, const CondensedForm *form,
                             Error *error) {
    DType dtype = a->dtype;
    int64_t n = a->rows;
    int64_t block = smaller(n, SPECTRA_REFLECTOR_BLOCK);
    void *u = NULL;
    TRY(calls_take(call, block * (block + n) * dtype_size(dtype), &u, error));
    TRY(calls_set_blas_workspace(call, error));
    CUDA_TRY(launch_condensed_clear(form, call->stream));
    void *y = element_at(u, dtype, block, 0, block);
    const void *one = calls_integer(dtype, 1);
    const void *zero = calls_integer(dtype, 0);
    for (int64_t first = round_up(n - 1, block) - block; first >= 0; first -= block) {
        int64_t count = smaller(block, n - 1 - first);
        void *v = element_at(form->matrix, dtype, form->leading, first, first);
        void *z = element_at(a->matrix, dtype, a->leading, first, 0);
        void *tau = element_at(form->taus, dtype, 0, first, 0);
        BLAS_TRY(dtype, gemm_64, CUBLAS_OP_C, CUBLAS_OP_N, count, count, n - first, one, v,
                 form->leading, v, form->leading, zero, u, block);
        BLAS_TRY(dtype, gemm_64, CUBLAS_OP_C, CUBLAS_OP_N, count, n, n - first, one, v,
                 form->leading, z, a->leading, zero, y, block);
        // Y follows U, so one call scales both.
        BLAS_TRY(dtype, dgmm_64, CUBLAS_SIDE_LEFT, count, block + n, u, block, tau, 1, u, block);
        BLAS_TRY(dtype, trsm_64, CUBLAS_SIDE_LEFT, CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N,
                 CUBLAS_DIAG_UNIT, count, n, one, u, block, y, block);
        BLAS_TRY(dtype, gemm_64, CUBLAS_OP_N, CUBLAS_OP_N, n - first, n, count,
                 calls_integer(dtype, -1), v, form->leading, y, block, one, z, a->leading);
    }
    return STATUS_OK;
}

// `call` is copied wherever later work is to find the same workspace free.
static Status decompose(Enqueue call, const Decomposition *a, bool hermitian, bool vectors,
                        Error *error) {
    CondensedForm form = {{dtype_size(a->dtype), dtype_is_complex(a->dtype)},
                          (int)a->rows,
                          (int)a->columns,
                          hermitian};
    void *scratch = NULL;
    condensed_lay_out(&form, NULL);
    TRY(calls_take(&call, form.bytes, &scratch, error));
    condensed_lay_out(&form, scratch);
    CUDA_TRY(cudaMemsetAsync(a->info, 0, sizeof *a->info, call.stream));
    TRY(reduce(&call, a, &form, error));
    TridiagonalMatrix tridiagonal = {form.columns * (hermitian ? 1 : 2),
                                     (int)dtype_size(a->value_dtype), form.diagonal, form.beside};
    if (!vectors) {
        CUDA_TRY(launch_bisection(&tridiagonal, !hermitian, a->values, call.stream));
        return STATUS_OK;
    }
    Enqueue stage = call;
    TRY(divide_and_conquer(&stage, a, tridiagonal, error));
    return transform_back(&call, a, &form, error);
}

Status cuda_condensed(Enqueue *call, Error *error) {
    for (int64_t member = 0; member < call->members; member++) {
        Decomposition a = bound_decomposition(call->bound, member);
        TRY(decompose(*call, &a, call->task->primitive == PRIMITIVE_SYEVD,
                      call->task->settings.vectors, error));
    }
    return STATUS_OK;
}
