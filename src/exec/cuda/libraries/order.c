// Scans, sorts and scatters, on the kernels behind kernels/order.h.
#include "exec/cuda/libraries/calls.h"

#include "order.h"

static Rows rows_of(const Enqueue *call, const Operand *operand, int64_t length) {
    static const ElementType types[DTYPE_COUNT] = {
        [DTYPE_BOOL] = ELEMENT_BOOL,
        [DTYPE_INT32] = ELEMENT_INT32,
        [DTYPE_INT64] = ELEMENT_INT64,
        [DTYPE_FLOAT32] = ELEMENT_FLOAT32,
        [DTYPE_FLOAT64] = ELEMENT_FLOAT64,
        [DTYPE_COMPLEX64] = ELEMENT_COMPLEX64,
        [DTYPE_COMPLEX128] = ELEMENT_COMPLEX128,
    };
    return (Rows){bound_address(call->bound, operand), types[operand->view.dtype],
                  shape_count(&operand->view.shape) / length, length};
}

static Rows rows_along_last_axis(const Enqueue *call, const Operand *operand) {
    const Shape *shape = &operand->view.shape;
    return rows_of(call, operand, shape->sizes[shape->rank - 1]);
}

Status cuda_scan(Enqueue *call, Error *error) {
    const Task *task = call->task;
    Scan scan = {.from = rows_along_last_axis(call, &task->operands[0]),
                 .to = bound_address(call->bound, &task->results[0]),
                 .product = task->settings.reduction == REDUCTION_PRODUCT,
                 .exclusive = task->settings.exclusive};
    TRY(calls_take(call, scan_scratch_bytes(&scan), &scan.scratch, error));
    CUDA_TRY(launch_scan(&scan, call->stream));
    return STATUS_OK;
}

Status cuda_sort(Enqueue *call, Error *error) {
    const Task *task = call->task;
    Sort sort = {.from = rows_along_last_axis(call, &task->operands[0]),
                 .indices = bound_address(call->bound, &task->results[0]),
                 .descending = task->settings.descending};
    CUDA_TRY(sort_measure_scratch(&sort));
    TRY(calls_take(call, sort.scratch_bytes, &sort.scratch, error));
    CUDA_TRY(launch_sort(&sort, call->stream));
    return STATUS_OK;
}

Status cuda_scatter(Enqueue *call, Error *error) {
    const Task *task = call->task;
    const Shape *shape = &task->results[0].view.shape;
    Scatter scatter = {.base =
                           rows_of(call, &task->results[0], shape_count(shape) / shape->sizes[0]),
                       .values = bound_address(call->bound, &task->operands[1]),
                       .targets = bound_address(call->bound, &task->operands[2]),
                       .sources = bound_address(call->bound, &task->operands[3]),
                       .count = shape_count(&task->operands[2].view.shape),
                       .adds = task->settings.reduction == REDUCTION_SUM};
    CUDA_TRY(launch_scatter(&scatter, call->stream));
    return STATUS_OK;
}
