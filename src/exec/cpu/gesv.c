// The primitive gesv on LAPACKE, with a copy of one member at a time.
#include "base/philox.h"
#include "base/scalar_block.h"
#include "exec/cpu/lapack.h"
#include "exec/cpu/panel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void conjugate(Panel *panel) {
    int count = panel->rows * panel->columns;
    if (panel->dtype == DTYPE_COMPLEX64)
        LAPACKE_clacgv_work(count, panel->entries, 1);
    else
        LAPACKE_zlacgv_work(count, panel->entries, 1);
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
    start += first * strides[1] * size;
    BlockLayout layout = {panel->columns, panel->rows, strides[1], strides[0]};
    if (stores)
        block_store(panel->entries, start, &layout, size);
    else
        block_load(panel->entries, start, &layout, size);
    if (view->conjugated && dtype_is_complex(view->dtype))
        conjugate(panel);
}

static void swap_rows(Panel *panel, const int32_t *pivots) {
    for (int row = 0; row < panel->rows; row++) {
        int other = pivots[row] - 1;
        for (int column = 0; other != row && column < panel->columns; column++) {
            double _Complex kept = panel_entry(panel, other, column);
            panel_set(panel, other, column, panel_entry(panel, row, column));
            panel_set(panel, row, column, kept);
        }
    }
}

// Without their signs, numbers are ordered as their bits are, and NaN comes last.
VECTORISED static double largest_of(const void *numbers, int count, bool is_single) {
    union {
        int32_t bits;
        float number;
    } narrow = {0};
    union {
        int64_t bits;
        double number;
    } wide = {0};
    for (int i = 0; is_single && i < count; i++) {
        int32_t bits = 0;
        memcpy(&bits, (const float *)numbers + i, sizeof bits);
        narrow.bits = (bits & INT32_MAX) > narrow.bits ? bits & INT32_MAX : narrow.bits;
    }
    for (int i = 0; !is_single && i < count; i++) {
        int64_t bits = 0;
        memcpy(&bits, (const double *)numbers + i, sizeof bits);
        wide.bits = larger(bits & INT64_MAX, wide.bits);
    }
    double largest = is_single ? narrow.number : wide.number;
    return isnan(largest) ? INFINITY : largest;
}

// The largest real or imaginary part in some columns from `first` on; Inf if one is not finite.
static double largest_part(const Panel *a, int first, int columns, bool lower) {
    bool is_single = dtype_real_part(a->dtype) == DTYPE_FLOAT32;
    int parts = dtype_is_complex(a->dtype) ? 2 : 1;
    if (!lower)
        return largest_of(panel_at(a, 0, first), columns * a->rows * parts, is_single);
    double largest = 0;
    for (int column = first; column < first + columns; column++) {
        double own = largest_of(panel_at(a, column, column), (a->rows - column) * parts, is_single);
        largest = own > largest ? own : largest;
    }
    return largest;
}

static int factor_matrix(Matrix *a, bool definite, int32_t *pivots) {
    int order = (int)a->rows;
    if (order <= CPU_SMALL_ORDER)
        return definite ? small_potrf(a) : small_getrf(a, pivots);
    return definite ? LAPACK(a->dtype, potrf, 'L', order, a->data, order)
                    : LAPACK(a->dtype, getrf, order, order, a->data, order, pivots);
}

// A member between its factorisation and its solves.
typedef struct Factored {
    int32_t pivots[GESV_MAX_CPU_ORDER];
    int32_t fault;
    double largest; // of its elements and pivots
} Factored;

static Status factor(const Bound *bound, Panel *a, Factored *factored, Error *error) {
    const Task *task = bound->task;
    bool definite = task->settings.definite;
    bool is_ambiguous = task->settings.any_triangle && panel_choose_triangle(a).ambiguous;
    *factored = (Factored){.fault = GESV_SOUND, .largest = largest_part(a, 0, a->rows, definite)};
    bool finite = isfinite(factored->largest);
    Matrix matrix = {a->entries, a->dtype, FORM_PLAIN, a->rows, a->rows, a->rows};
    int info = factor_matrix(&matrix, definite, factored->pivots);
    for (int pivot = a->rows - 1; pivot >= 0; pivot--) {
        double _Complex entry = panel_entry(a, pivot, pivot);
        double size = definite || cimag(entry) == 0 ? fabs(creal(entry)) : cabs(entry);
        if (!isfinite(dtype_real_part(a->dtype) == DTYPE_FLOAT32 ? (float)size : size))
            factored->fault = pivot * PIVOT_FAULT_COUNT + PIVOT_OVERFLOW;
        factored->largest = definite || size < factored->largest ? factored->largest : size;
    }
    if (info > 0)
        factored->fault = (info - 1) * PIVOT_FAULT_COUNT + (int)gesv_small_pivot_fault(task);
    if (!finite || is_ambiguous)
        factored->fault = finite ? PIVOT_NOT_SYMMETRIC : PIVOT_MATRIX_NOT_FINITE;
    return lapack_status(bound, info, error);
}

// Solves with the probes as more columns, and gives whether the error needs an estimate. A quarter
// of a probe cannot overflow.
static bool solve_with_probes(const Task *task, const Panel *a, const Factored *factored,
                              Panel *x) {
    bool definite = task->settings.definite;
    int probes = gesv_probe_count(task);
    for (int probe = 0; probe < probes; probe++)
        for (int row = 0; row < x->rows; row++)
            panel_set(x, row, x->columns + probe,
                      factored->largest / 4 *
                          quick_probe((unsigned)(row + larger(x->rows, SMALL_MAX_ORDER) * probe)));
    cpu_solve_factored(a->dtype, definite, a->rows, x->columns + probes, a->entries, x->entries);
    return probes > 0 && factored->fault == GESV_SOUND &&
           4 * largest_part(x, x->columns, probes, false) * sqrt(a->rows) >=
               (double)gesv_probe_limit(task);
}

static Status solve_member(const Bound *bound, int64_t member, Panel *a, Panel *x, void *scratch,
                           Error *error) {
    const Task *task = bound->task;
    bool definite = task->settings.definite;
    Factored factored;
    exchange(bound, &task->operands[0], member, 0, a, false);
    TRY(factor(bound, a, &factored, error));
    int64_t columns = shape_columns(&task->operands[1].view.shape);
    bool is_doubtful = false;
    PanelSensitivity sensitivity;
    double worst = 0;
    for (int64_t first = 0; first < columns; first += x->columns) {
        x->columns = (int)smaller(columns - first, larger(a->rows, CPU_SMALL_ORDER) -
                                                       (first == 0 ? gesv_probe_count(task) : 0));
        exchange(bound, &task->operands[1], member, first, x, false);
        if (!definite)
            swap_rows(x, factored.pivots);
        if (first == 0)
            is_doubtful = solve_with_probes(task, a, &factored, x);
        else
            cpu_solve_factored(a->dtype, definite, a->rows, x->columns, a->entries, x->entries);
        if (first == 0 && is_doubtful && !definite)
            panel_find_sensitivity(a, scratch, &sensitivity);
        if (is_doubtful && !definite)
            worst = fmax(worst, panel_solution_error(&sensitivity, x));
        exchange(bound, &task->results[GESV_SOLUTION], member, first, x, true);
    }
    const Operand *errors = &task->results[GESV_ERRORS];
    double estimate = is_doubtful && definite ? panel_cholesky_error(a, scratch) : worst;
    scalar_store((Scalar){errors->view.dtype, {.real = estimate}},
                 (char *)bound_address(bound, errors) + member * dtype_size(errors->view.dtype));
    ((int32_t *)bound_address(bound, &task->results[GESV_FAULTS]))[member] = factored.fault;
    return STATUS_OK;
}

static Status solve_members(void *context, int64_t first, int64_t end, Error *error) {
    const Bound *bound = context;
    const View *view = &bound->task->operands[0].view;
    int order = (int)shape_rows(&view->shape);
    int64_t bytes = dtype_size(view->dtype) * order * larger(order, CPU_SMALL_ORDER);
    char *memory = malloc((size_t)(3 * bytes));
    if (!memory)
        return error_out_of_memory(error);
    Panel a = {memory, view->dtype, order, order};
    Panel x = {memory + bytes, view->dtype, order};
    Status status = STATUS_OK;
    for (int64_t member = first; member < end && status == STATUS_OK; member++)
        status = solve_member(bound, member, &a, &x, memory + 2 * bytes, error);
    free(memory);
    return status;
}

Status cpu_gesv(const Bound *bound, Error *error) {
    bool is_small = shape_rows(&bound->task->operands[0].view.shape) <= CPU_SMALL_ORDER;
    return cpu_each_member(bound, is_small ? CALLS_NONE : CALLS_LOCKED, solve_members, error);
}
