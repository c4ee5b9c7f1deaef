#include "exec/operands.h"

void *bound_address(const Bound *bound, const Operand *operand) {
    return bound->memory + operand_offset(bound->plan, &operand->view);
}

Matrix bound_matrix(const Bound *bound, const Operand *operand) {
    const View *view = &operand->view;
    Matrix matrix = {
        .data = bound_address(bound, operand),
        .dtype = view->dtype,
        .form = operand->form,
        .rows = shape_rows(&view->shape),
        .columns = shape_columns(&view->shape),
        .leading = view_leading_dimension(view, operand_order(operand)),
    };
    view_batch_stride(view, &matrix.stride);
    return matrix;
}

Workspace bound_workspace(const Bound *bound) {
    if (bound->task->workspace == NO_BUFFER)
        return (Workspace){0};
    const Buffer *buffer = &bound->plan->buffers.items[bound->task->workspace];
    return (Workspace){bound->memory + buffer->offset, buffer->bytes};
}

void task_constant_scalars(const Task *task, Scalar *alpha, Scalar *beta) {
    DType dtype = task->results[0].view.dtype;
    bool given = task->settings.scaling == SCALING_CONSTANT;
    *alpha = given ? task->settings.alpha : scalar_convert(scalar_integer(1), dtype);
    *beta = given ? task->settings.beta : scalar_convert(scalar_integer(0), dtype);
}
