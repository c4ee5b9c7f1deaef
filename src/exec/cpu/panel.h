// A copy of a small matrix or of a few vectors, and what else the files of the primitive gesv
// share.
#pragma once

#include "base/triangles.h"
#include "exec/cpu/elements.h"
#include "exec/operands.h"
#include "ir/gesv.h"

#include <math.h>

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

// The modulus, as it is in the precision of that type.
static inline double pivot_size(DType dtype, Complex128 pivot) {
    double size = cimag(pivot) == 0 ? fabs(creal(pivot)) : cabs(pivot);
    return dtype == DTYPE_COMPLEX64 ? (float)size : size;
}

// Copies between the panel and the columns of a member from `first` on.
void panel_exchange(const Bound *bound, const Operand *operand, int64_t member, int64_t first,
                    Panel *panel, bool stores);

// The largest real or imaginary part of some elements without gaps; Inf if one is not finite.
double largest_part(DType dtype, const void *elements, int count);

// The probes are more columns after the panel's own, for a matrix whose elements have that size.
void panel_set_probes(Panel *x, int probes, double size);

// The largest part of their solutions.
double panel_probed_size(const Panel *x, int probes);

void gesv_report(const Bound *bound, int64_t member, int32_t fault, double error);

// gesv_triangle.c: the gesv that is `triangular`.
Status gesv_triangle(const Bound *bound, Error *error);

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
