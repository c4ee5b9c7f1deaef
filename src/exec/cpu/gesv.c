// The primitive gesv on LAPACKE, with a copy of one member at a time.
#include "planner/primitives/gesv.h"
#include "exec/cpu/lapack.h"

#include <complex.h>
#include <math.h>
#include <string.h>

// Some columns of a member, column-major without gaps, in any type.
typedef struct Panel {
    double _Complex room[GESV_MAX_ORDER * GESV_MAX_ORDER];
    DType dtype;
    int rows, columns;
} Panel;

typedef struct Verdict {
    int32_t fault;
    double smallest, largest;
} Verdict;

static void *panel_at(Panel *panel, int row, int column) {
    return (char *)panel->room + (row + (int64_t)column * panel->rows) * dtype_size(panel->dtype);
}

static double _Complex panel_entry(Panel *panel, int row, int column) {
    Scalar entry = scalar_load(panel_at(panel, row, column), panel->dtype);
    return dtype_is_complex(panel->dtype) ? entry.value.pair : entry.value.real;
}

static void conjugate(Panel *panel) {
    bool single = panel->dtype == DTYPE_COMPLEX64;
    int count = panel->rows * panel->columns;
    if (single)
        LAPACKE_clacgv_work(count, (void *)panel->room, 1);
    else
        LAPACKE_zlacgv_work(count, panel->room, 1);
}

// Copies between the panel and the columns of a member from `first` on.
static void exchange(const Bound *bound, const Operand *operand, int64_t member, int64_t first,
                     Panel *panel, bool stores) {
    const View *view = &operand->view;
    int64_t size = dtype_size(view->dtype);
    int64_t stride = 0;
    view_batch_stride(view, &stride);
    const int64_t *strides = &view->strides[view->shape.rank - 2];
    char *start = (char *)bound_address(bound, operand) + member * stride * size;
    char *own = (char *)panel->room;
    for (int64_t column = first; column < first + panel->columns; column++) {
        for (int row = 0; row < panel->rows; row++, own += size) {
            char *other = start + (row * strides[0] + column * strides[1]) * size;
            memcpy(stores ? other : own, stores ? own : other, (size_t)size);
        }
    }
    if (view->conjugated && dtype_is_complex(view->dtype))
        conjugate(panel);
}

static void swap_rows(Panel *panel, const int32_t *pivots) {
    size_t size = (size_t)dtype_size(panel->dtype);
    for (int column = 0; column < panel->columns; column++) {
        for (int row = 0; row < panel->rows; row++) {
            void *other = panel_at(panel, (int)clamp(pivots[row] - 1, 0, panel->rows - 1), column);
            double _Complex kept;
            memcpy(&kept, other, size);
            memmove(other, panel_at(panel, row, column), size);
            memcpy(panel_at(panel, row, column), &kept, size);
        }
    }
}

static bool is_finite(Panel *a, bool lower) {
    bool single = dtype_real_part(a->dtype) == DTYPE_FLOAT32;
    int parts = dtype_is_complex(a->dtype) ? 2 : 1;
    bool finite = true;
    for (int column = 0; column < a->columns; column++) {
        int top = lower ? column : 0;
        const void *start = panel_at(a, top, column);
        for (int i = 0; i < (a->rows - top) * parts; i++)
            finite &=
                isfinite(single ? ((const float *)start)[i] : ((const double *)start)[i]) != 0;
    }
    return finite;
}

static Verdict judge(const Task *task, Panel *factors, bool finite, int info) {
    Verdict verdict = {GESV_SOUND, INFINITY, 0};
    for (int pivot = factors->rows - 1; pivot >= 0; pivot--) {
        double _Complex entry = panel_entry(factors, pivot, pivot);
        double size = task->settings.definite ? creal(entry) : cabs(entry);
        if (!isfinite(dtype_real_part(factors->dtype) == DTYPE_FLOAT32 ? (float)size : size))
            verdict.fault = pivot * PIVOT_FAULT_COUNT + PIVOT_OVERFLOW;
        verdict.smallest = fmin(verdict.smallest, size);
        verdict.largest = fmax(verdict.largest, size);
    }
    if (info > 0)
        verdict.fault = (info - 1) * PIVOT_FAULT_COUNT + (int)gesv_small_pivot_fault(task);
    verdict.fault = finite ? verdict.fault : PIVOT_MATRIX_NOT_FINITE;
    return verdict;
}

static void store_size(const Bound *bound, GesvResult which, int64_t member, double size) {
    const Operand *result = &bound->task->results[which];
    if (result->view.dtype == DTYPE_FLOAT32)
        ((float *)bound_address(bound, result))[member] = (float)size;
    else
        ((double *)bound_address(bound, result))[member] = size;
}

static Status solve_member(const Bound *bound, int64_t member, Panel *a, Panel *x, Error *error) {
    const Task *task = bound->task;
    bool definite = task->settings.definite;
    int order = a->rows;
    void *factors = a->room;
    int32_t pivots[GESV_MAX_ORDER] = {0};
    exchange(bound, &task->operands[0], member, 0, a, false);
    bool finite = is_finite(a, definite);
    int info = definite ? LAPACK(a->dtype, potrf, 'L', order, factors, order)
                        : LAPACK(a->dtype, getrf, order, order, factors, order, pivots);
    TRY(lapack_status(bound, info, error));
    Verdict verdict = judge(task, a, finite, info);
    ((int32_t *)bound_address(bound, &task->results[GESV_FAULTS]))[member] = verdict.fault;
    store_size(bound, GESV_SMALLEST, member, verdict.smallest);
    store_size(bound, GESV_LARGEST, member, verdict.largest);
    int64_t columns = shape_columns(&task->operands[1].view.shape);
    for (int64_t first = 0; first < columns; first += GESV_MAX_ORDER) {
        x->columns = (int)smaller(columns - first, GESV_MAX_ORDER);
        exchange(bound, &task->operands[1], member, first, x, false);
        if (!definite)
            swap_rows(x, pivots);
        cpu_solve_factored(a->dtype, definite, order, x->columns, factors, x->room);
        exchange(bound, &task->results[GESV_SOLUTION], member, first, x, true);
    }
    return STATUS_OK;
}

Status cpu_gesv(const Bound *bound, Error *error) {
    const View *view = &bound->task->operands[0].view;
    int order = (int)shape_rows(&view->shape);
    Panel a = {.dtype = view->dtype, .rows = order, .columns = order};
    Panel x = a;
    for (int64_t member = 0; member < task_members(bound->task); member++)
        TRY(solve_member(bound, member, &a, &x, error));
    return STATUS_OK;
}
