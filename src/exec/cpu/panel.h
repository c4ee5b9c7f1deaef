// A copy of a small matrix, for the files of the primitive gesv.
#pragma once

#include "base/triangles.h"
#include "exec/cpu/elements.h"
#include "ir/gesv.h"

// Some columns of a member, column-major without gaps, in any type.
typedef struct Panel {
    void *entries;
    DType dtype;
    int rows, columns;
} Panel;

static inline void *panel_at(const Panel *panel, int row, int column) {
    return element_at(panel->dtype, panel->entries, row + (int64_t)column * panel->rows);
}

static inline Complex128 panel_entry(const Panel *panel, int row, int column) {
    return element_get(panel->dtype, panel->entries, row + (int64_t)column * panel->rows);
}

static inline void panel_set(Panel *panel, int row, int column, Complex128 entry) {
    element_set(panel->dtype, panel->entries, row + (int64_t)column * panel->rows, entry);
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
