#include "ir/plan.h"

#include <stdlib.h>

// Rounded to the nearest, so that a small negative stride stays within its row.
static int64_t rows_in(int64_t stride, int64_t row) {
    return (stride < 0 ? -1 : 1) * ((llabs(stride) + row / 2) / row);
}

bool resident_view(const Resident *resident, const View *given, View *padded) {
    const View view = *given;
    *padded = view;
    if (resident->row_bytes == 0)
        return true;
    int64_t size = dtype_size(view.dtype);
    // Integers may be the swaps of an LU, which the kernels take to be dense.
    if (!dtype_is_inexact(view.dtype) || resident->row_bytes % size != 0 ||
        resident->gap_bytes % size != 0)
        return false;
    int64_t row = resident->row_bytes / size;
    int64_t gap = resident->gap_bytes / size;
    View within_row = view;
    within_row.offset %= row;
    padded->offset += view.offset / row * gap;
    for (int axis = 0; axis < view.shape.rank; axis++) {
        within_row.strides[axis] -= rows_in(view.strides[axis], row) * row;
        padded->strides[axis] += rows_in(view.strides[axis], row) * gap;
    }
    int64_t lowest = 0;
    int64_t highest = 0;
    view_extent(&within_row, &lowest, &highest);
    int64_t stride = 0;
    bool breaks_batch = view_batch_stride(&view, &stride) && !view_batch_stride(padded, &stride);
    return lowest >= 0 && highest < row && !breaks_batch;
}

bool resident_suits_views(const Plan *plan, const Bundle *bundle, const Resident *resident) {
    for (int id = bundle->first; id < bundle->first + bundle->count; id++) {
        const Task *task = &plan->tasks.items[id];
        bool needs_dense =
            task->primitive == PRIMITIVE_SCATTER || primitive_is_sparse(task->primitive);
        for (int n = 0; n < bundle_view_count(task); n++) {
            const View *view = &task_use(task, n)->view;
            if (view->buffer == resident->buffer &&
                (needs_dense || !resident_view(resident, view, &(View){0})))
                return false;
        }
    }
    return true;
}

// The kernel reads only the condition of a task that begins or ends a body.
int bundle_view_count(const Task *task) {
    return task_is_boundary(task) ? 1 : task_use_count(task);
}

bool bundle_writes(const Plan *plan, const Bundle *bundle, int buffer) {
    for (int id = bundle->first; id < bundle->first + bundle->count; id++) {
        const Task *task = &plan->tasks.items[id];
        for (int i = 0; i < task->result_count; i++)
            if (task->results[i].view.buffer == buffer)
                return true;
    }
    return false;
}

View bundle_matvec_matrix(const Task *task) {
    View none = {NO_BUFFER};
    if (task->primitive != PRIMITIVE_GEMM || task->settings.listed || task_members(task) > 1)
        return none;
    const Shape *shape = &task->results[0].view.shape;
    View matrix = shape_columns(shape) == 1 ? task->operands[0].view
                  : shape_rows(shape) == 1  ? view_transposed(&task->operands[1].view)
                                            : none;
    return matrix.buffer != NO_BUFFER && matrix.strides[matrix.shape.rank - 1] == 1 ? matrix : none;
}

int64_t resident_bytes(const Plan *plan, const Resident *resident) {
    int64_t bytes = plan->buffers.items[resident->buffer].bytes;
    int64_t rows = resident->row_bytes > 0 ? divide_up(bytes, resident->row_bytes) : 0;
    return round_up(bytes + rows * resident->gap_bytes, BUNDLE_ALIGNMENT);
}
