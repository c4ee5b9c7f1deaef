// LU factorisation on the pool, for matrices that OpenBLAS's threads share badly. One thread
// factors each panel, and all update strips of the trailing matrix.
#include "exec/cpu/lapack.h"

enum { PANEL_COLUMNS = 48, STRIP_COLUMNS = 8 };

typedef struct BlockedLu {
    Matrix a;
    int32_t *pivots;
    int64_t steps;      // the number of pivots
    int64_t first, end; // the columns of the panel
    int64_t width;      // of a strip
} BlockedLu;

static void swap_rows(const BlockedLu *lu, Matrix columns, int64_t first, int64_t end) {
    LAPACK(columns.dtype, laswp, (int)columns.columns, WHOLE(columns), (int)first + 1, (int)end,
           lu->pivots, 1);
}

// U12 = inv(L11) A12, and A22 -= L21 U12.
static Status update_strips(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const BlockedLu *lu = context;
    int64_t size = lu->end - lu->first;
    Matrix l11 = block_at(lu->a, lu->first, lu->first, size, size);
    Matrix l21 = block_at(lu->a, lu->end, lu->first, INT64_MAX, size);
#define UNIT_LOWER(SCALE)                                                                          \
    (CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, (int)size, (int)u12.columns,   \
     SCALE(1), WHOLE(l11), WHOLE(u12))
    for (int64_t index = first; index < end; index++) {
        Matrix strip = block_at(lu->a, 0, lu->end + index * lu->width, INT64_MAX, lu->width);
        Matrix u12 = block_at(strip, lu->first, 0, size, INT64_MAX);
        swap_rows(lu, strip, lu->first, lu->end);
        CBLAS(strip.dtype, trsm, UNIT_LOWER);
        if (l21.rows > 0)
            cpu_multiply(&(MatrixProduct){
                {-1, 1}, l21, u12, block_at(strip, lu->end, 0, INT64_MAX, INT64_MAX)});
    }
    return STATUS_OK;
}

// Each panel takes the swaps of those after it.
static Status swap_panels(void *context, int64_t first, int64_t end, Error *error) {
    (void)error;
    const BlockedLu *lu = context;
    for (int64_t panel = first; panel < end; panel++)
        swap_rows(lu, block_at(lu->a, 0, panel * PANEL_COLUMNS, INT64_MAX, PANEL_COLUMNS),
                  (panel + 1) * PANEL_COLUMNS, lu->steps);
    return STATUS_OK;
}

Status cpu_blocked_lu(const Bound *bound, Error *error) {
    const Operand *results = bound->task->results;
    BlockedLu lu = {bound_matrix(bound, &results[0]), bound_address(bound, &results[1])};
    int32_t *info = bound_address(bound, &results[2]);
    *info = 0;
    lu.steps = smaller(lu.a.rows, lu.a.columns);
    cpu_keep_calls_serial();
    for (; lu.first < lu.steps; lu.first = lu.end) {
        lu.end = smaller(lu.first + PANEL_COLUMNS, lu.steps);
        Matrix panel = block_at(lu.a, lu.first, lu.first, INT64_MAX, lu.end - lu.first);
        int zero_pivot = LAPACK(panel.dtype, getrf, (int)panel.rows, (int)panel.columns,
                                WHOLE(panel), lu.pivots + lu.first);
        TRY(lapack_status(bound, zero_pivot, error));
        if (zero_pivot > 0 && *info == 0)
            *info = (int32_t)lu.first + zero_pivot;
        for (int64_t k = lu.first; k < lu.end; k++)
            lu.pivots[k] += (int32_t)lu.first;
        int64_t trailing = lu.a.columns - lu.end;
        if (trailing == 0)
            break;
        double nanoseconds = 0.1 * (double)(panel.rows * panel.columns * trailing);
        lu.width = round_up(divide_up(trailing, cpu_count_calls(nanoseconds)), STRIP_COLUMNS);
        int64_t strips = divide_up(trailing, lu.width);
        TRY(cpu_share_calls(strips, nanoseconds / (double)strips, update_strips, &lu, error));
    }
    return cpu_share_calls((lu.steps - 1) / PANEL_COLUMNS, PANEL_COLUMNS * (double)lu.steps / 2,
                           swap_panels, &lu, error);
}
