// Large LU factorisations with partial pivoting, right-looking by blocks of columns.
#include "exec/cuda/libraries/panels.h"

#include "lu_panel.h"

// Measured on an H100.
enum {
    NARROW_BLOCK = 256, // the columns that are updated after each panel
    WIDE_BLOCK = 1024,
    MODULAR_BLOCK = 4096,
};

typedef struct PanelLu {
    Steps steps;
    Matrix a;
    PivotedMatrix kernel;
} PanelLu;

// A22 -= L21 U12, where L21 has the columns from `first` to `middle`, and A22 those up to `end`.
static Status update(const PanelLu *lu, int64_t first, int64_t middle, int64_t end, Error *error) {
    const Matrix *a = &lu->a;
    BlasProduct product = {matrix_block(a, middle, first, a->rows, middle - first),
                           matrix_block(a, first, middle, middle - first, end - middle),
                           matrix_block(a, middle, middle, a->rows, end - middle)};
    return steps_subtract(&lu->steps, product, error);
}

static Status factor_by_panels(const PanelLu *lu, int first, int end, Error *error) {
    NarrowPanel panel = {first, end, lu_panel_width(&lu->kernel, first), .first = first};
    for (; panel.first < end; panel.index++, panel.first = panel.end) {
        panel.end = (int)smaller(panel.first + panel.width, end);
        CUDA_TRY(launch_lu_panel(&lu->kernel, panel, lu->steps.call->stream));
        TRY(update(lu, panel.first, panel.end, end, error));
    }
    return STATUS_OK;
}

// The panels of the widest type have half the columns.
static int64_t narrow_block(const PanelLu *lu) {
    return lu->a.dtype == DTYPE_COMPLEX128 ? NARROW_BLOCK / 2 : NARROW_BLOCK;
}

// Wide blocks make the products faster, but leave more of the work to the slower solves, so they
// stay a small part of the rows that are left.
static int64_t block_width(const PanelLu *lu, int64_t first, int64_t end) {
    int64_t most = lu->steps.is_modular ? MODULAR_BLOCK : WIDE_BLOCK;
    int64_t parts = lu->a.dtype == DTYPE_COMPLEX128 ? 3 : 6;
    int64_t width = narrow_block(lu);
    while (width < most && 2 * width < end - first && parts * width < lu->a.rows - first)
        width *= 2;
    return width;
}

static Status factor(const PanelLu *lu, int64_t first, int64_t end, Error *error) {
    if (end - first <= narrow_block(lu))
        return factor_by_panels(lu, (int)first, (int)end, error);
    for (int64_t middle = 0; first < end; first = middle) {
        int64_t width = smaller(block_width(lu, first, end), end - first);
        middle = first + width;
        TRY(factor(lu, first, middle, error));
        // U12 = inv(L11) A12
        TRY(steps_solve_unit(&lu->steps, matrix_block(&lu->a, first, first, width, width),
                             matrix_block(&lu->a, first, middle, width, end - middle), error));
        TRY(update(lu, first, middle, end, error));
    }
    return STATUS_OK;
}

Status cuda_getrf_by_panels(Enqueue *call, bool *done, Error *error) {
    Matrix all = bound_matrix(call->bound, &call->task->results[0]);
    PanelLu lu = {.a = all,
                  .kernel = {element_type(all.dtype), all.data, all.rows, all.columns, all.leading,
                             bound_address(call->bound, &call->task->results[1])}};
    CUDA_TRY(lu_panel_cluster(lu.kernel.type, &lu.kernel.cluster));
    *done = lu_panel_width(&lu.kernel, 0) > 0;
    if (!*done)
        return STATUS_OK;
    TRY(calls_take(call, 2 * sizeof(RowMoves), (void **)&lu.kernel.moves, error));
    TRY(steps_begin(&lu.steps, call, all.columns, error));
    TRY(steps_clear_info(&lu.steps, &lu.kernel.info, error));
    for (int64_t member = 0; member < call->members; member++) {
        lu.a.data = lu.kernel.data = matrix_member(&all, member);
        TRY(factor(&lu, 0, all.columns, error));
        lu.kernel.pivots += all.columns;
        lu.kernel.info++;
    }
    return STATUS_OK;
}
