// Factorisations on LAPACKE, a batch member at a time.
#include "exec/cpu/lapack.h"

enum { LEAST_BLOCKED_COLUMNS = 256 };

static bool is_small(const Matrix *a) {
    return larger(a->rows, a->columns) <= CPU_SMALL_ORDER;
}

// B = inv(T) B with the unit lower triangle of `a`, or B inv(T) with the upper.
static void divide_by_triangle(const Matrix *a, const Matrix *b, bool upper) {
#define ARGUMENTS(SCALE)                                                                           \
    (CblasColMajor, upper ? CblasRight : CblasLeft, upper ? CblasUpper : CblasLower, CblasNoTrans, \
     upper ? CblasNonUnit : CblasUnit, (int)b->rows, (int)b->columns, SCALE(1), WHOLE(*a),         \
     WHOLE(*b))
    CBLAS(a->dtype, trsm, ARGUMENTS);
#undef ARGUMENTS
}

// LAPACK has no LU without pivoting.
static void factor_unpivoted(Matrix a) {
    int64_t half = a.rows / 2;
    if (half == 0)
        return;
    Matrix first = block_at(a, 0, 0, half, half);
    Matrix right = block_at(a, 0, half, half, a.columns);
    Matrix below = block_at(a, half, 0, a.rows, half);
    Matrix trailing = block_at(a, half, half, a.rows, a.columns);
    factor_unpivoted(first);
    divide_by_triangle(&first, &right, false);
    divide_by_triangle(&first, &below, true);
    cpu_multiply(&(MatrixProduct){{-1, 1}, below, right, trailing});
    factor_unpivoted(trailing);
}

// Cholesky factors have no pivots, and their `info` comes in that place.
static Status factor_members(void *context, int64_t first, int64_t end, Error *error) {
    const Bound *bound = context;
    const Task *task = bound->task;
    Matrix batch = bound_matrix(bound, &task->results[0]);
    int32_t *all_pivots = bound_address(bound, &task->results[1]);
    int32_t *info = bound_address(bound, &task->results[task->result_count - 1]);
    for (int64_t member = first; member < end; member++) {
        Matrix a = member_of(batch, member);
        if (task->primitive == PRIMITIVE_POTRF) {
            info[member] =
                is_small(&a) ? small_potrf(&a) : LAPACK(a.dtype, potrf, 'L', (int)a.rows, WHOLE(a));
        } else if (task->settings.unpivoted) {
            factor_unpivoted(a);
            info[member] = 0;
        } else {
            int32_t *pivots = all_pivots + member * smaller(a.rows, a.columns);
            info[member] = is_small(&a) ? small_getrf(&a, pivots)
                                        : LAPACK(a.dtype, getrf, (int)a.rows, (int)a.columns,
                                                 WHOLE(a), pivots);
        }
        TRY(lapack_status(bound, info[member], error));
    }
    return STATUS_OK;
}

Status cpu_factor(const Bound *bound, Error *error) {
    Matrix a = bound_matrix(bound, &bound->task->results[0]);
    if (bound->task->primitive == PRIMITIVE_GETRF && a.columns >= LEAST_BLOCKED_COLUMNS &&
        cpu_prefers_pool(bound->task, a.columns))
        return cpu_blocked_lu(bound, error);
    return cpu_each_member(bound, is_small(&a) ? CALLS_NONE : CALLS_LOCKED, factor_members, error);
}

static Status permute_members(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const Bound *bound = context;
    int64_t size = shape_columns(&bound->task->results[0].view.shape);
    const int32_t *pivots =
        (int32_t *)bound_address(bound, &bound->task->operands[0]) + first * size;
    int32_t *rows = (int32_t *)bound_address(bound, &bound->task->results[0]) + first * size;
    for (int64_t member = first; member < end; member++, pivots += size, rows += size) {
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

Status cpu_permutation(const Bound *bound, Error *error) {
    const Shape *shape = &bound->task->results[0].view.shape;
    int64_t size = shape_columns(shape);
    return cpu_parallel(shape_count(shape) / size, 2 * (double)size, permute_members, (void *)bound,
                        error);
}
