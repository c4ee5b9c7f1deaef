// The products of level-3 BLAS, each as one call.
#include "planner/algorithms/cost.h"
#include "planner/algorithms/products/sizes.h"

static double symm_flops(const Operation *operation) {
    return 2 * triangle_flops(operation);
}

static double syr2k_flops(const Operation *operation) {
    return 2 * syrk_flops(operation);
}

const Algorithm gemm_library = {.name = "library",
                                .primitive = PRIMITIVE_GEMM,
                                .flops = gemm_flops,
                                .efficiency = 1,
                                .workspace = product_workspace,
                                .layouts = &layouts_of_gemm};

// Three real products in place of four (Gauss). The smaller part of an element then has the errors
// of the larger, so a job's own products do without. In complex64 cuBLAS gains nothing by it.
static bool gauss_applies(const Operation *operation, const Conditions *conditions) {
    return (operation->settings->normwise || conditions->forced == &gemm_gauss) &&
           operation->dtype == DTYPE_COMPLEX128 && operation_members(operation) == 1 &&
           has_generated_kernels(conditions);
}

static bool gauss_is_fastest(const Operation *operation) {
    enum { MIN_TERMS = 1024, MIN_SIDE = 64, MIN_ELEMENTS = 64 * KIB };
    return operation_order(operation) >= MIN_TERMS &&
           smaller(shape_rows(operation->result), shape_columns(operation->result)) >= MIN_SIDE &&
           shape_count(operation->result) >= MIN_ELEMENTS;
}

const Algorithm gemm_gauss = {.name = "gauss",
                              .primitive = PRIMITIVE_GEMM,
                              .applies = gauss_applies,
                              .is_fastest = gauss_is_fastest,
                              .flops = gemm_flops,
                              .efficiency = 1.05,
                              .workspace = blas_workspace,
                              .leaf = LEAF_GAUSS,
                              .layouts = &layouts_of_gemm};

const Algorithm symm_library = {
    .name = "library",
    .primitive = PRIMITIVE_SYMM,
    .flops = symm_flops,
    .efficiency = 0.8,
    .workspace = blas_workspace,
    .layouts = &(const Layouts){{SYMMETRIC_MATRIX, PLAIN_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}}};

const Algorithm syrk_library = {.name = "library",
                                .primitive = PRIMITIVE_SYRK,
                                .flops = syrk_flops,
                                .efficiency = 0.8,
                                .workspace = blas_workspace,
                                .layouts = &layouts_of_syrk};

const Algorithm syr2k_library = {
    .name = "library",
    .primitive = PRIMITIVE_SYR2K,
    .flops = syr2k_flops,
    .efficiency = 0.8,
    .workspace = blas_workspace,
    .layouts = &(const Layouts){
        {SYMMETRIC_MATRIX, SYMMETRIC_MATRIX, PLAIN_MATRIX}, {LAYOUT_MATRIX}, .one_form = true}};

// In place, cuBLAS's trmm takes longer than a whole gemm.
static Estimate trmm_cost(const Operation *operation, const Machine *machine) {
    double on_gpu = operation->dtype == DTYPE_FLOAT64     ? 0.32
                    : operation->dtype == DTYPE_COMPLEX64 ? 0.72
                                                          : 0.48;
    return cost_of_effort(
        machine, (Effort){operation->dtype, triangle_flops(operation), operation->bytes,
                          machine->multiprocessors > 0 ? on_gpu : trmm_library.efficiency});
}

const Algorithm trmm_library = {.name = "library",
                                .primitive = PRIMITIVE_TRMM,
                                .flops = triangle_flops,
                                .efficiency = 0.8,
                                .cost = trmm_cost,
                                .workspace = blas_workspace,
                                .layouts = &layouts_of_trsm};

static int64_t operand_bytes(const Operation *operation) {
    return shape_count(operation->result) * dtype_size(operation->dtype);
}

static bool can_copy(const Operation *operation, const Conditions *conditions) {
    enum { MEMORY_SHARE = 8 };
    return has_generated_kernels(conditions) && !conditions->as_written &&
           operand_bytes(operation) <= conditions->machine->memory_bytes / MEMORY_SHARE;
}

static bool is_worth_copying(const Operation *operation) {
    enum { MIN_ORDER = 256, MIN_SIDES = 32 };
    return operation_order(operation) >= MIN_ORDER && operation_sides(operation) >= MIN_SIDES;
}

static int64_t copy_workspace(const Operation *operation) {
    return round_up(operand_bytes(operation), PRIMITIVE_ALIGNMENT) + blas_workspace(operation);
}

const Algorithm trmm_copied = {.name = "copied",
                               .primitive = PRIMITIVE_TRMM,
                               .applies = can_copy,
                               .is_fastest = is_worth_copying,
                               .flops = triangle_flops,
                               .efficiency = 0.6,
                               .workspace = copy_workspace,
                               .leaf = LEAF_COPIED,
                               .rewrite = "multiplied a copy, which is faster than in place",
                               .layouts = &layouts_of_trsm};
