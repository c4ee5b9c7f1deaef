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

static double geqrf_waits(const Operation *operation) {
    return 0.133 * log2((double)larger(shape_rows(operation->operands[0]), 2)) *
           (double)smaller(shape_rows(operation->operands[0]),
                           shape_columns(operation->operands[0])) *
           (double)operation_members(operation);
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
                                 .efficiency = 0.42,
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
