#include "planner/primitive.h"

#include "base/numbers.h"
#include "planner/plan.h"

Form primitive_form(const View *view, Order order, unsigned accepted) {
    int64_t stride = 0;
    if (!view_batch_stride(view, &stride))
        return 0;
    if (!view->conjugated && view_leading_dimension(view, order) && (accepted & FORM_PLAIN))
        return FORM_PLAIN;
    Form crossed = view->conjugated ? FORM_ADJOINT : FORM_TRANSPOSED;
    return view_leading_dimension(view, order_opposite(order)) && (accepted & crossed) ? crossed
                                                                                       : 0;
}

static const Shape *operand_shape(const Task *task, int index) {
    return &task->operands[index].view.shape;
}

// The elements of the first result, weighted by what a multiplication costs in their type.
static double weighted_elements(const Task *task) {
    const View *result = &task->results[0].view;
    return (double)shape_count(&result->shape) * (dtype_is_complex(result->dtype) ? 4 : 1);
}

static double program_flops(const Task *task) {
    const Program *program = task->settings.program;
    int operations = program->reduction != REDUCTION_NONE;
    for (int i = 0; i < program->length; i++)
        operations += program->code[i].kind == INSTRUCTION_APPLY &&
                      program->code[i].op != SCALAR_CAST &&
                      dtype_is_inexact(program->code[i].dtype);
    return operations * (double)shape_count(&program->space);
}

static double gemm_flops(const Task *task) {
    return 2 * weighted_elements(task) * (double)shape_columns(operand_shape(task, 0));
}

static double trsm_flops(const Task *task) {
    return weighted_elements(task) * (double)shape_rows(operand_shape(task, 0));
}

static double potrf_flops(const Task *task) {
    return trsm_flops(task) / 3;
}

static double getrf_flops(const Task *task) {
    return 2 * potrf_flops(task);
}

static int64_t program_workspace(const Task *task) {
    int64_t parts = task->settings.program->parts;
    return parts > 1 ? parts * shape_count(&task->results[0].view.shape) * PROGRAM_PARTIAL_BYTES
                     : 0;
}

// cuBLAS needs 16 KiB and can use 32 MiB. Each task has its own, so that branches may overlap.
static int64_t blas_workspace(const Task *task) {
    return task_pointer_bytes(task) + clamp((int64_t)task->bytes / 2, 16 * KIB, 32 * MIB);
}

// cuSOLVER 12 asks for about n * n / 256 + 16 n bytes; 64-bit pivots need 8 n more.
static int64_t factor_workspace(const Task *task) {
    int64_t n = larger(shape_rows(operand_shape(task, 0)), shape_columns(operand_shape(task, 0)));
    return blas_workspace(task) + n * shape_columns(operand_shape(task, 0)) / 64 + 256 * n;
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

#define READ_MATRIX                                                                                \
    { LAYOUT_MATRIX, FORM_ANY, false }
#define OVERWRITTEN_MATRIX                                                                         \
    { LAYOUT_MATRIX, FORM_PLAIN, true }

const PrimitiveInfo primitives[PRIMITIVE_COUNT] = {
    [PRIMITIVE_PROGRAM] = {.name = "elementwise",
                           .flops = program_flops,
                           .workspace = program_workspace,
                           .efficiency = 0.25},
    [PRIMITIVE_GEMM] = {.name = "gemm",
                        .operands = {READ_MATRIX, READ_MATRIX},
                        .results = {LAYOUT_MATRIX},
                        .mirror = swap_factors,
                        .flops = gemm_flops,
                        .workspace = blas_workspace,
                        .efficiency = 1},
    [PRIMITIVE_TRSM] = {.name = "trsm",
                        .operands = {READ_MATRIX, OVERWRITTEN_MATRIX},
                        .results = {LAYOUT_MATRIX},
                        .mirror = swap_sides,
                        .flops = trsm_flops,
                        .workspace = blas_workspace,
                        .efficiency = 0.5},
    [PRIMITIVE_POTRF] = {.name = "potrf",
                         .operands = {OVERWRITTEN_MATRIX},
                         .results = {LAYOUT_MATRIX, LAYOUT_DENSE},
                         .flops = potrf_flops,
                         .workspace = factor_workspace,
                         .efficiency = 0.65},
    [PRIMITIVE_GETRF] = {.name = "getrf",
                         .operands = {OVERWRITTEN_MATRIX},
                         .results = {LAYOUT_MATRIX, LAYOUT_DENSE, LAYOUT_DENSE},
                         .flops = getrf_flops,
                         .workspace = factor_workspace,
                         .efficiency = 0.35},
    [PRIMITIVE_PERMUTATION] = {.name = "permutation",
                               .operands = {{.layout = LAYOUT_DENSE}},
                               .results = {LAYOUT_DENSE},
                               .efficiency = 1},
};
