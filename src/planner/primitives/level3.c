// Level-3 BLAS.
#include "planner/primitives/descriptors.h"

static double gemm_flops(const Task *task) {
    return 2 * weighted_elements(task) * (double)shape_columns(operand_shape(task, 0));
}

static double trsm_flops(const Task *task) {
    return weighted_elements(task) * (double)shape_rows(operand_shape(task, 0));
}

static void swap_factors(Task *task) {
    Operand first = task->operands[0];
    task->operands[0] = task->operands[1];
    task->operands[1] = first;
}

static void swap_sides(Task *task) {
    task->settings.right = !task->settings.right;
    task->settings.upper = !task->settings.upper;
}

const PrimitiveInfo primitive_gemm = {.name = "gemm",
                                      .operands = {READ_MATRIX, READ_MATRIX},
                                      .results = {LAYOUT_MATRIX},
                                      .mirror = swap_factors,
                                      .flops = gemm_flops,
                                      .workspace = blas_workspace,
                                      .efficiency = 1};

const PrimitiveInfo primitive_trsm = {.name = "trsm",
                                      .operands = {READ_MATRIX, OVERWRITTEN_MATRIX},
                                      .results = {LAYOUT_MATRIX},
                                      .mirror = swap_sides,
                                      .flops = trsm_flops,
                                      .workspace = blas_workspace,
                                      .efficiency = 0.5};

const PrimitiveInfo primitive_symm = {.name = "symm"};

const PrimitiveInfo primitive_syrk = {.name = "syrk"};

const PrimitiveInfo primitive_syr2k = {.name = "syr2k"};

const PrimitiveInfo primitive_trmm = {.name = "trmm"};
