// The primitives gesv and factor on LAPACKE, with a copy of one member at a time.
#include "exec/cpu/lapack.h"
#include "exec/cpu/panel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

static double largest_in_lower(const Panel *a) {
    double largest = 0;
    for (int column = 0; column < a->rows; column++) {
        double own = largest_part(a->dtype, panel_at(a, column, column), a->rows - column);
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
    int32_t info, fault;
    double largest; // of its elements and pivots
} Factored;

static Status factor(const Bound *bound, Panel *a, Factored *factored, Error *error) {
    const Task *task = bound->task;
    bool definite = task->settings.definite;
    bool is_ambiguous = task->settings.any_triangle && panel_choose_triangle(a).ambiguous;
    factored->fault = GESV_SOUND;
    factored->largest =
        definite ? largest_in_lower(a) : largest_part(a->dtype, a->entries, a->rows * a->rows);
    bool finite = isfinite(factored->largest);
    Matrix matrix = {a->entries, a->dtype, FORM_PLAIN, a->rows, a->rows, a->rows};
    int info = factor_matrix(&matrix, definite, factored->pivots);
    for (int pivot = a->rows - 1; pivot >= 0; pivot--) {
        double _Complex entry = panel_entry(a, pivot, pivot);
        double size = pivot_size(a->dtype, definite ? creal(entry) : entry);
        if (!isfinite(size))
            factored->fault = pivot * PIVOT_FAULT_COUNT + PIVOT_OVERFLOW;
        factored->largest = definite || size < factored->largest ? factored->largest : size;
    }
    if (info > 0)
        factored->fault = (info - 1) * PIVOT_FAULT_COUNT + (int)gesv_small_pivot_fault(task);
    if (!finite || is_ambiguous)
        factored->fault = finite ? PIVOT_NOT_SYMMETRIC : PIVOT_MATRIX_NOT_FINITE;
    factored->info = info;
    return lapack_status(bound, info, error);
}

// Solves with the probes as more columns, and gives whether the error needs an estimate.
static bool solve_with_probes(const Task *task, const Panel *a, const Factored *factored,
                              Panel *x) {
    bool definite = task->settings.definite;
    int probes = gesv_probe_count(task);
    panel_set_probes(x, probes, factored->largest);
    cpu_solve_factored(a->dtype, definite, a->rows, x->columns + probes, a->entries, x->entries);
    return probes > 0 && factored->fault == GESV_SOUND &&
           panel_probed_size(x, probes) * sqrt(a->rows) >= (double)gesv_probe_limit(task);
}

static Status solve_member(const Bound *bound, int64_t member, Panel *a, Panel *x, void *scratch,
                           Error *error) {
    const Task *task = bound->task;
    bool definite = task->settings.definite;
    Factored factored;
    panel_exchange(bound, &task->operands[0], member, 0, a, false);
    TRY(factor(bound, a, &factored, error));
    int64_t columns = shape_columns(&task->operands[1].view.shape);
    bool is_doubtful = false;
    PanelSensitivity sensitivity;
    double worst = 0;
    for (int64_t first = 0; first < columns; first += x->columns) {
        x->columns = (int)smaller(columns - first, larger(a->rows, CPU_SMALL_ORDER) -
                                                       (first == 0 ? gesv_probe_count(task) : 0));
        panel_exchange(bound, &task->operands[1], member, first, x, false);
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
        panel_exchange(bound, &task->results[GESV_SOLUTION], member, first, x, true);
    }
    gesv_report(bound, member, factored.fault,
                is_doubtful && definite ? panel_cholesky_error(a, scratch) : worst);
    return STATUS_OK;
}

static Status factor_member(const Bound *bound, int64_t member, Panel *a, Error *error) {
    const Operand *results = bound->task->results;
    Factored factored;
    panel_exchange(bound, &bound->task->operands[0], member, 0, a, false);
    TRY(factor(bound, a, &factored, error));
    for (int column = 1; column < a->rows; column++)
        memset(panel_at(a, 0, column), 0, (size_t)(column * dtype_size(a->dtype)));
    panel_exchange(bound, &results[FACTOR_FACTORS], member, 0, a, true);
    ((int32_t *)bound_address(bound, &results[FACTOR_INFO]))[member] = factored.info;
    ((int32_t *)bound_address(bound, &results[FACTOR_FAULTS]))[member] = factored.fault;
    return STATUS_OK;
}

static Status run_members(void *context, int64_t first, int64_t end, Error *error) {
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
        status = bound->task->primitive == PRIMITIVE_FACTOR
                     ? factor_member(bound, member, &a, error)
                     : solve_member(bound, member, &a, &x, memory + 2 * bytes, error);
    free(memory);
    return status;
}

Status cpu_gesv(const Bound *bound, Error *error) {
    if (bound->task->settings.triangular)
        return gesv_triangle(bound, error);
    bool is_small = shape_rows(&bound->task->operands[0].view.shape) <= CPU_SMALL_ORDER;
    return cpu_each_member(bound, is_small ? CALLS_NONE : CALLS_LOCKED, run_members, error);
}
