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

static Status require_indexable(int64_t count, Error *error) {
    if (count <= ORDER_MAX_INDICES)
        return STATUS_OK;
    return error_set(error, STATUS_MACHINE, "it has too many indices for one kernel");
}

Status cuda_scan(Enqueue *call, Error *error) {
    const Task *task = call->task;
    const Shape *shape = &task->operands[0].view.shape;
    Shape after = shape_select(shape, ~axes_all(task->settings.axis + 1));
    Rows lines = rows_of(call, &task->operands[0], shape->sizes[task->settings.axis]);
    Scan scan = {.from = lines.data,
                 .to = bound_address(call->bound, &task->results[0]),
                 .type = lines.type,
                 .outer = lines.count / shape_count(&after),
                 .length = lines.length,
                 .inner = shape_count(&after),
                 .product = task->settings.reduction == REDUCTION_PRODUCT,
                 .exclusive = task->settings.exclusive};
    TRY(calls_take(call, scan_scratch_bytes(&scan), &scan.scratch, error));
    CUDA_TRY(launch_scan(&scan, call->stream));
    return STATUS_OK;
}

Status cuda_sort(Enqueue *call, Error *error) {
    const Task *task = call->task;
    const Shape *shape = &task->operands[0].view.shape;
    void *result = bound_address(call->bound, &task->results[0]);
    Sort sort = {.from = rows_of(call, &task->operands[0], shape->sizes[shape->rank - 1]),
                 .keys = task->settings.gives_keys ? result : NULL,
                 .indices = task->settings.gives_keys ? NULL : result,
                 .descending = task->settings.descending};
    if (sort.indices)
        TRY(require_indexable(sort.from.length, error));
    TRY(calls_take(call, sort_scratch_bytes(&sort), &sort.scratch, error));
    CUDA_TRY(launch_sort(&sort, call->stream));
    return STATUS_OK;
}

static Rows one_row(const Enqueue *call, const Operand *operand) {
    return rows_of(call, operand, shape_count(&operand->view.shape));
}

Status cuda_merge(Enqueue *call, Error *error) {
    const Task *task = call->task;
    Merge merge = {{one_row(call, &task->operands[0]), one_row(call, &task->operands[1])},
                   bound_address(call->bound, &task->results[0])};
    TRY(calls_take(call, merge_scratch_bytes(&merge), &merge.scratch, error));
    CUDA_TRY(launch_merge(&merge, call->stream));
    return STATUS_OK;
}

static const ScatterMethod *scatter_method(Leaf leaf) {
    return leaf == LEAF_ATOMIC        ? &scatter_by_atomics
           : leaf == LEAF_PRIVATISED  ? &scatter_by_copies
           : leaf == LEAF_PARTITIONED ? &scatter_by_buckets
                                      : &scatter_by_sorting;
}

Status cuda_scatter(Enqueue *call, Error *error) {
    const Task *task = call->task;
    const Shape *shape = &task->results[0].view.shape;
    const ScatterMethod *method = scatter_method(task->leaf);
    int64_t columns = shape_count(shape) / shape->sizes[0];
    Scatter scatter = {.base = rows_of(call, &task->results[0], columns),
                       .targets = one_row(call, &task->operands[SCATTER_TARGETS]),
                       .values = bound_address(call->bound, &task->operands[SCATTER_VALUES]),
                       .value_step = task_scatters_one_row(task) ? 0 : columns,
                       .adds = task->settings.reduction == REDUCTION_SUM,
                       .from_start = task->settings.from_start,
                       .scratch_bytes = call->free.bytes};
    TRY(require_indexable(scatter.targets.length, error));
    TRY(calls_take(call, method->scratch_bytes(&scatter), &scatter.scratch, error));
    if (task->result_count > SCATTER_STRAYS) {
        scatter.strays = bound_address(call->bound, &task->results[SCATTER_STRAYS]);
        CUDA_TRY(cudaMemsetAsync(scatter.strays, 0, sizeof *scatter.strays, call->stream));
    }
    CUDA_TRY(method->launch(&scatter, call->stream));
    return STATUS_OK;
}
