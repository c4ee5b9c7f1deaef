// A copy of a small matrix, for the files of the primitive gesv.
#pragma once

#include "base/triangles.h"
#include "ir/gesv.h"

#include <complex.h>

// Some columns of a member, column-major without gaps, in any type.
typedef struct Panel {
    void *entries;
    DType dtype;
    int rows, columns;
} Panel;

static inline void *panel_at(const Panel *panel, int row, int column) {
    return (char *)panel->entries +
           (row + (int64_t)column * panel->rows) * dtype_size(panel->dtype);
}

static inline double _Complex panel_entry(const Panel *panel, int row, int column) {
    const void *entries = panel->entries;
    int at = row + column * panel->rows;
    return panel->dtype == DTYPE_FLOAT64     ? ((const double *)entries)[at]
           : panel->dtype == DTYPE_FLOAT32   ? ((const float *)entries)[at]
           : panel->dtype == DTYPE_COMPLEX64 ? ((const float _Complex *)entries)[at]
                                             : ((const double _Complex *)entries)[at];
}

static inline void panel_set(Panel *panel, int row, int column, double _Complex entry) {
    void *entries = panel->entries;
    int at = row + column * panel->rows;
    if (panel->dtype == DTYPE_FLOAT64)
        ((double *)entries)[at] = creal(entry);
    else if (panel->dtype == DTYPE_FLOAT32)
        ((float *)entries)[at] = (float)creal(entry);
    else if (panel->dtype == DTYPE_COMPLEX64)
        ((float _Complex *)entries)[at] = (float _Complex)entry;
    else
        ((double _Complex *)panel->entries)[at] = entry;
}

// gesv_checks.c

// Leaves the filled triangle as the lower one.
TriangleChoice panel_choose_triangle(Panel *a);

// How far the roundings of a factorisation move a solution, as in
// planner/algorithms/solve/accuracy.c.
typedef struct PanelSensitivity {
    double by_unknown[GESV_MAX_CPU_ORDER], by_pivot[GESV_MAX_CPU_ORDER];
} PanelSensitivity;

// Here and below, `scratch` has room for another matrix like the factors.
void panel_find_sensitivity(const Panel *lu, void *scratch, PanelSensitivity *sensitivity);

// The largest among the columns of `x`.
double panel_solution_error(const PanelSensitivity *sensitivity, const Panel *x);

double panel_cholesky_error(const Panel *lower, void *scratch);
