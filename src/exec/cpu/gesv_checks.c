// What gesv checks of a member beside its pivots: its triangles, and the error of its solutions.
#include "exec/cpu/panel.h"
#include "exec/cpu/tasks.h"

#include <float.h>
#include <math.h>
#include <string.h>

static double size_at(const Panel *panel, int row, int column) {
    double _Complex entry = panel_entry(panel, row, column);
    return dtype_is_complex(panel->dtype) ? cabs(entry) : fabs(creal(entry));
}

static inline bool is_hermitian_in(Panel a, DType dtype) {
    a.dtype = dtype;
    bool equal = true;
    for (int column = 0; column < a.rows; column++)
        for (int row = column; row < a.rows; row++)
            equal &= panel_entry(&a, row, column) == conj(panel_entry(&a, column, row));
    return equal;
}

// With a constant type, the compiler makes a loop for each.
static bool is_exactly_hermitian(const Panel *a) {
    return a->dtype == DTYPE_FLOAT64   ? is_hermitian_in(*a, DTYPE_FLOAT64)
           : a->dtype == DTYPE_FLOAT32 ? is_hermitian_in(*a, DTYPE_FLOAT32)
                                       : is_hermitian_in(*a, a->dtype);
}

TriangleChoice panel_choose_triangle(Panel *a) {
    if (is_exactly_hermitian(a))
        return (TriangleChoice){0};
    double allowed[GESV_MAX_CPU_ORDER];
    for (int i = 0; i < a->rows; i++)
        allowed[i] = sqrt(size_at(a, i, i)) * sqrt(sqrt(dtype_epsilon(a->dtype)));
    int summary = 0;
    for (int column = 0; column < a->rows; column++) {
        for (int row = 0; row < a->rows; row++) {
            double _Complex entry = panel_entry(a, row, column);
            double _Complex gap = entry - conj(panel_entry(a, column, row));
            summary |= triangles_element_bits(
                row, column, entry == 0, isnan(creal(entry)) || isnan(cimag(entry)),
                isfinite(creal(entry)) && isfinite(cimag(entry)),
                (cimag(gap) == 0 ? fabs(creal(gap)) : cabs(gap)) <= allowed[row] * allowed[column]);
        }
    }
    TriangleChoice choice = triangles_choose(summary);
    for (int column = 0; choice.upper && column < a->rows; column++)
        for (int row = column + 1; row < a->rows; row++)
            panel_set(a, row, column, conj(panel_entry(a, column, row)));
    return choice;
}

// Epsilon times the norm of each column of D inv(A) D.
static void invert(const Panel *factors, bool definite, const double *d, void *scratch,
                   double *norms) {
    int order = factors->rows;
    Panel inverse = {scratch, factors->dtype, order, order};
    memset(scratch, 0, (size_t)(dtype_size(inverse.dtype) * order * order));
    for (int i = 0; i < order; i++)
        panel_set(&inverse, i, i, dtype_epsilon(factors->dtype) * d[i]);
    cpu_solve_factored(factors->dtype, definite, order, order, factors->entries, inverse.entries);
    for (int column = 0; column < order; column++) {
        norms[column] = 0;
        for (int row = 0; row < order; row++)
            norms[column] = hypot(norms[column], d[row] * size_at(&inverse, row, column));
    }
}

void panel_find_sensitivity(const Panel *lu, void *scratch, PanelSensitivity *sensitivity) {
    double ones[GESV_MAX_CPU_ORDER];
    double by_equation[GESV_MAX_CPU_ORDER];
    for (int i = 0; i < GESV_MAX_CPU_ORDER; i++)
        ones[i] = 1;
    invert(lu, false, ones, scratch, by_equation);
    *sensitivity = (PanelSensitivity){0};
    for (int pivot = 0; pivot < lu->rows; pivot++) {
        double weight = by_equation[pivot];
        sensitivity->by_pivot[pivot] = 2 * weight * size_at(lu, pivot, pivot);
        for (int below = pivot + 1; below < lu->rows; below++)
            weight = hypot(weight, by_equation[below] * size_at(lu, below, pivot));
        for (int right = pivot; right < lu->rows; right++)
            sensitivity->by_unknown[right] =
                hypot(sensitivity->by_unknown[right], weight * size_at(lu, pivot, right));
    }
}

double panel_solution_error(const PanelSensitivity *sensitivity, const Panel *x) {
    double heaviest = 0;
    for (int row = 0; row < x->rows; row++)
        heaviest = fmax(heaviest, fmin(sensitivity->by_pivot[row], DBL_MAX));
    double worst = 0;
    for (int column = 0; column < x->columns; column++) {
        double independent = 0;
        double alike = 0;
        double norm = 0;
        for (int row = 0; row < x->rows; row++) {
            double size = size_at(x, row, column);
            independent = hypot(independent, fmin(sensitivity->by_unknown[row], DBL_MAX) * size);
            alike += fmin(sensitivity->by_pivot[row], DBL_MAX) * size;
            norm = hypot(norm, size);
        }
        worst = fmax(worst, isfinite(norm) ? fmax(independent, alike) / norm
                                           : dtype_epsilon(x->dtype) * heaviest);
    }
    return worst;
}

double panel_cholesky_error(const Panel *lower, void *scratch) {
    double scales[GESV_MAX_CPU_ORDER] = {0};
    double norms[GESV_MAX_CPU_ORDER];
    for (int row = 0; row < lower->rows; row++)
        for (int column = 0; column <= row; column++)
            scales[row] = hypot(scales[row], size_at(lower, row, column));
    invert(lower, true, scales, scratch, norms);
    double error = 0;
    for (int i = 0; i < lower->rows; i++)
        error = hypot(error, norms[i]);
    return error;
}
