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

void view_reverse(View *view, int from_last) {
    int axis = view->shape.rank - 1 - from_last;
    view->offset += (view->shape.sizes[axis] - 1) * view->strides[axis];
    view->strides[axis] *= -1;
}

void task_as_lower_solve(const Task *task, View *a, View *b) {
    bool right = task->settings.right;
    *a = right ? view_transposed(&task->operands[0].view) : task->operands[0].view;
    *b = right ? view_transposed(&task->results[0].view) : task->results[0].view;
    if (task->settings.upper != right) {
        view_reverse(a, 0);
        view_reverse(a, 1);
        view_reverse(b, 1);
    }
}
