// Householder reflections by the library, with a call and one workspace for each member in turn.
#include "planner/algorithms/counts.h"
#include "planner/algorithms/qr/householder.h"

#include <math.h>

double householder_flops(const Operation *operation) {
    double shorter =
        (double)smaller(shape_rows(operation->operands[0]), shape_columns(operation->operands[0]));
    double longer =
        (double)larger(shape_rows(operation->operands[0]), shape_columns(operation->operands[0]));
    return 2 * weighted_elements(operation) * shorter * (1 - shorter / longer / 3);
}

// These two are fitted to cuSOLVER on 3,000 to 2,400,000 rows.
static double geqrf_waits(const Operation *operation) {
    double rows = (double)larger(shape_rows(operation->operands[0]), 2);
    return (0.133 * log2(rows) + fmin(rows / 8500, 4)) *
           (double)smaller(shape_rows(operation->operands[0]),
                           shape_columns(operation->operands[0])) *
           (double)operation_members(operation);
}

// Within a panel each column passes over the others, which is most of the time of a thin matrix.
// Fewer columns than a panel take a far slower path.
static double geqrf_efficiency(const Operation *operation) {
    double columns = (double)larger(shape_columns(operation->operands[0]), 1);
    double passes = dtype_is_complex(operation->dtype) ? 1780 : 3560;
    return 1 / (2.38 + (columns < 32 ? 11 : 1) * passes / columns);
}

static int64_t householder_workspace(const Operation *operation) {
    return dtype_size(operation->dtype) * panel_elements(operation);
}

// cuSOLVER's own cuBLAS handle has no workspace, and its long sums need one.
static bool allocates(const Operation *operation) {
    enum { LEAST_ROWS = 384 };
    return shape_rows(operation->operands[0]) >= LEAST_ROWS;
}

const Algorithm geqrf_library = {.name = "library",
                                 .primitive = PRIMITIVE_GEQRF,
                                 .flops = householder_flops,
                                 .waits = geqrf_waits,
                                 .efficiency_of = geqrf_efficiency,
                                 .cpu_efficiency = 0.6,
                                 .workspace = householder_workspace,
                                 .layouts = &layouts_of_factorisation,
                                 .allocates = allocates};

const Algorithm orgqr_library = {.name = "library",
                                 .primitive = PRIMITIVE_ORGQR,
                                 .flops = householder_flops,
                                 .efficiency = 0.3,
                                 .cpu_efficiency = 0.6,
                                 .workspace = householder_workspace,
                                 .layouts = &layouts_of_reflectors,
                                 .allocates = allocates};
