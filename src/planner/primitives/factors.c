// LU and Cholesky.
#include "planner/primitives/descriptors.h"

static double potrf_flops(const Task *task) {
    return weighted_elements(task) * (double)shape_rows(operand_shape(task, 0)) / 3;
}

static double getrf_flops(const Task *task) {
    return 2 * potrf_flops(task);
}

// cuSOLVER 12 asks for about n * n / 256 + 16 n bytes; 64-bit pivots need 8 n more.
static int64_t factor_workspace(const Task *task) {
    int64_t n = larger(shape_rows(operand_shape(task, 0)), shape_columns(operand_shape(task, 0)));
    return blas_workspace(task) + n * shape_columns(operand_shape(task, 0)) / 64 + 256 * n;
}

const PrimitiveInfo primitive_potrf = {.name = "potrf",
                                       .operands = {OVERWRITTEN_MATRIX},
                                       .results = {LAYOUT_MATRIX, LAYOUT_DENSE},
                                       .flops = potrf_flops,
                                       .workspace = factor_workspace,
                                       .efficiency = 0.65};

const PrimitiveInfo primitive_getrf = {.name = "getrf",
                                       .operands = {OVERWRITTEN_MATRIX},
                                       .results = {LAYOUT_MATRIX, LAYOUT_DENSE, LAYOUT_DENSE},
                                       .flops = getrf_flops,
                                       .workspace = factor_workspace,
                                       .efficiency = 0.35};

const PrimitiveInfo primitive_permutation = {.name = "permutation",
                                             .operands = {{.layout = LAYOUT_DENSE}},
                                             .results = {LAYOUT_DENSE},
                                             .efficiency = 1};

static double gesv_flops(const Task *task) {
    double order = (double)shape_rows(operand_shape(task, 0));
    double columns = (double)shape_columns(operand_shape(task, 1));
    return 2 * weighted_elements(task) * order * (1 + order / 3 / columns);
}

// See gesv.h.
const PrimitiveInfo primitive_gesv = {
    .name = "gesv",
    .operands = {READ_MATRIX, READ_MATRIX},
    .results = {LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE, LAYOUT_DENSE},
    .flops = gesv_flops,
    .efficiency = 0.035};
