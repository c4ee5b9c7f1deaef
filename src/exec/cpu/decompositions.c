// QR, singular values and eigenvalues on LAPACKE, a batch member at a time. The iterations never
// see NaN, so they can use the forms that size their own workspaces.
#include "exec/cpu/lapack.h"
#include "exec/decomposition.h"

#include <inttypes.h>
#include <string.h>

#define LAPACK_REAL(dtype, routine, ...)                                                           \
    ((dtype) == DTYPE_FLOAT32 ? LAPACKE_s##routine(LAPACK_COL_MAJOR, __VA_ARGS__)                  \
                              : LAPACKE_d##routine(LAPACK_COL_MAJOR, __VA_ARGS__))
#define LAPACK_COMPLEX(dtype, routine, ...)                                                        \
    ((dtype) == DTYPE_COMPLEX64 ? LAPACKE_c##routine(LAPACK_COL_MAJOR, __VA_ARGS__)                \
                                : LAPACKE_z##routine(LAPACK_COL_MAJOR, __VA_ARGS__))
#define LAPACK_EITHER(dtype, real, complex, ...)                                                   \
    (dtype_is_complex(dtype) ? LAPACK_COMPLEX(dtype, complex, __VA_ARGS__)                         \
                             : LAPACK_REAL(dtype, real, __VA_ARGS__))

static int workspace_length(const Bound *bound, DType dtype) {
    return (int)smaller(bound_workspace(bound).bytes / dtype_size(dtype), INT32_MAX);
}

// For vectors LAPACK wants `squares` times n^2 elements of workspace, and counts them in an int.
static Status require_countable(const Bound *bound, int64_t squares, Error *error) {
    int64_t size = shape_columns(&bound->task->results[0].view.shape);
    if (!bound->task->settings.vectors || size * (size + 8) <= INT32_MAX / squares)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE,
                     "%s of size %" PRId64 " is too large for this 32-bit LAPACK", bound->task->op,
                     size);
}

Status cpu_geqrf(const Bound *bound, Error *error) {
    void *work = bound_workspace(bound).data;
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        Decomposition a = bound_decomposition(bound, member);
        *a.info = LAPACK(a.dtype, geqrf, (int)a.rows, (int)a.columns, a.matrix, (int)a.leading,
                         a.values, work, workspace_length(bound, a.dtype));
        TRY(lapack_status(bound, *a.info, error));
    }
    return STATUS_OK;
}

Status cpu_orgqr(const Bound *bound, Error *error) {
    Matrix a = bound_matrix(bound, &bound->task->results[0]);
    const char *scales = bound_address(bound, &bound->task->operands[1]);
    void *work = bound_workspace(bound).data;
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        const void *tau = scales + member * a.columns * dtype_size(a.dtype);
        int info = LAPACK_EITHER(a.dtype, orgqr_work, ungqr_work, (int)a.rows, (int)a.columns,
                                 (int)a.columns, matrix_member(&a, member), (int)a.leading, tau,
                                 work, workspace_length(bound, a.dtype));
        TRY(lapack_status(bound, info, error));
    }
    return STATUS_OK;
}

// By divide and conquer, as NumPy does it.
Status cpu_gesvd(const Bound *bound, Error *error) {
    TRY(require_countable(bound, 6, error));
    char job = bound->task->settings.vectors ? 'S' : 'N';
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        Decomposition a = bound_decomposition(bound, member);
        *a.info = LAPACK_EITHER(a.dtype, gesdd, gesdd, job, (int)a.rows, (int)a.columns, a.matrix,
                                (int)a.leading, a.values, a.vectors[0], (int)a.rows, a.vectors[1],
                                (int)a.columns);
        TRY(lapack_status(bound, *a.info, error));
    }
    return STATUS_OK;
}

Status cpu_syevd(const Bound *bound, Error *error) {
    TRY(require_countable(bound, 2, error));
    char job = bound->task->settings.vectors ? 'V' : 'N';
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        Decomposition a = bound_decomposition(bound, member);
        *a.info = LAPACK_EITHER(a.dtype, syevd, heevd, job, 'L', (int)a.rows, a.matrix,
                                (int)a.leading, a.values);
        TRY(lapack_status(bound, *a.info, error));
    }
    return STATUS_OK;
}

// LAPACK gives the eigenvalues' real and imaginary parts apart, and this joins them.
static int real_geev(const Decomposition *a, char job, char *work) {
    size_t part = (size_t)dtype_size(a->dtype);
    size_t count = (size_t)a->rows;
    char *imaginary = work + count * part;
    int info = LAPACK_REAL(a->dtype, geev, 'N', job, (int)a->rows, a->matrix, (int)a->leading,
                           (void *)work, (void *)imaginary, NULL, 1, a->vectors[0], (int)a->rows);
    char *values = a->values;
    for (size_t i = 0; i < count; i++) {
        memcpy(values + 2 * i * part, work + i * part, part);
        memcpy(values + (2 * i + 1) * part, imaginary + i * part, part);
    }
    return info;
}

Status cpu_geev(const Bound *bound, Error *error) {
    char job = bound->task->settings.vectors ? 'V' : 'N';
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        Decomposition a = bound_decomposition(bound, member);
        *a.info = dtype_is_complex(a.dtype)
                      ? LAPACK_COMPLEX(a.dtype, geev, 'N', job, (int)a.rows, a.matrix,
                                       (int)a.leading, a.values, NULL, 1, a.vectors[0], (int)a.rows)
                      : real_geev(&a, job, bound_workspace(bound).data);
        TRY(lapack_status(bound, *a.info, error));
    }
    return STATUS_OK;
}
