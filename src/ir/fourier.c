#include "ir/fourier.h"

#include "ir/plan.h"

FourierBatch fourier_batch(const Operation *operation) {
    const Shape *shape = operation->operands[0];
    FourierBatch batch = {.outer = 1, .inner = 1};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (axes_have(operation->settings->reduced, axis))
            batch.lengths[batch.rank++] = shape->sizes[axis];
        else
            *(batch.rank > 0 ? &batch.inner : &batch.outer) *= shape->sizes[axis];
    }
    if (operation->primitive == PRIMITIVE_IRFFT) {
        int64_t *last = &batch.lengths[batch.rank - 1];
        *last = 2 * (*last - 1) + operation->settings->odd;
    }
    return batch;
}

FourierKind fourier_kind(const Task *task) {
    if (task->primitive == PRIMITIVE_IRFFT)
        return FOURIER_TO_REAL;
    if (!dtype_is_complex(task->operands[0].view.dtype))
        return FOURIER_FROM_REAL;
    return task->settings.inverse ? FOURIER_INVERSE : FOURIER_FORWARD;
}

int64_t fourier_points(const FourierBatch *batch) {
    int64_t points = 1;
    for (int axis = 0; axis < batch->rank; axis++)
        points *= batch->lengths[axis];
    return points;
}
