// Factorisations on LAPACKE, a batch member at a time.
#include "exec/cpu/tasks.h"

#include <lapacke.h>

// The _work forms, since the others refuse a matrix that holds NaN, and the job reports that
// itself.
#define LAPACK(dtype, routine, ...)                                                                \
    ((dtype) == DTYPE_FLOAT32     ? LAPACKE_s##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__)       \
     : (dtype) == DTYPE_FLOAT64   ? LAPACKE_d##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__)       \
     : (dtype) == DTYPE_COMPLEX64 ? LAPACKE_c##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__)       \
                                  : LAPACKE_z##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__))

// A positive `info` is a result, which the job looks at; a negative one is our mistake.
static Status check_info(const Bound *bound, int info, Error *error) {
    if (info >= 0)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "LAPACK's %s refused argument %d", bound->task->op,
                     -info);
}

Status cpu_potrf(const Bound *bound, Error *error) {
    Matrix a = bound_matrix(bound, &bound->task->results[0]);
    int32_t *info = bound_address(bound, &bound->task->results[1]);
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        info[member] =
            LAPACK(a.dtype, potrf, 'L', (int)a.rows, matrix_member(&a, member), (int)a.leading);
        TRY(check_info(bound, info[member], error));
    }
    return STATUS_OK;
}

Status cpu_getrf(const Bound *bound, Error *error) {
    Matrix a = bound_matrix(bound, &bound->task->results[0]);
    int32_t *pivots = bound_address(bound, &bound->task->results[1]);
    int32_t *info = bound_address(bound, &bound->task->results[2]);
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        info[member] =
            LAPACK(a.dtype, getrf, (int)a.rows, (int)a.columns, matrix_member(&a, member),
                   (int)a.leading, pivots + member * smaller(a.rows, a.columns));
        TRY(check_info(bound, info[member], error));
    }
    return STATUS_OK;
}

Status cpu_permutation(const Bound *bound, Error *error) {
    (void)error;
    const Shape *shape = &bound->task->results[0].view.shape;
    int64_t size = shape->sizes[shape->rank - 1];
    const int32_t *pivots = bound_address(bound, &bound->task->operands[0]);
    int32_t *rows = bound_address(bound, &bound->task->results[0]);
    for (int64_t done = 0; done < shape_count(shape); done += size, pivots += size, rows += size) {
        for (int32_t row = 0; row < size; row++)
            rows[row] = row;
        for (int64_t row = 0; row < size; row++) {
            int64_t other = clamp(pivots[row], 0, size - 1);
            int32_t displaced = rows[row];
            rows[row] = rows[other];
            rows[other] = displaced;
        }
    }
    return STATUS_OK;
}
