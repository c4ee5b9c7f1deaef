// Factorisations on LAPACKE, a batch member at a time.
#include "exec/cpu/lapack.h"

Status cpu_potrf(const Bound *bound, Error *error) {
    Matrix a = bound_matrix(bound, &bound->task->results[0]);
    int32_t *info = bound_address(bound, &bound->task->results[1]);
    for (int64_t member = 0; member < task_members(bound->task); member++) {
        info[member] =
            LAPACK(a.dtype, potrf, 'L', (int)a.rows, matrix_member(&a, member), (int)a.leading);
        TRY(lapack_status(bound, info[member], error));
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
        TRY(lapack_status(bound, info[member], error));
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
