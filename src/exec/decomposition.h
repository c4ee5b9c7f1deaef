// The results of a decomposition's task, a batch member at a time, for the backends.
#pragma once

#include "exec/operands.h"

// One member's part of each result. Vectors that the task does not have are NULL.
typedef struct Decomposition {
    DType dtype, value_dtype;
    int64_t rows, columns, leading;
    void *matrix;
    void *values; // one for each row or column, whichever are fewer
    int32_t *info;
    void *vectors[2]; // with leading dimensions `rows` and `columns`
} Decomposition;

// For geqrf, gesvd, syevd and geev, whose results come in this order.
static inline Decomposition bound_decomposition(const Bound *bound, int64_t member) {
    const Task *task = bound->task;
    Matrix a = bound_matrix(bound, &task->results[0]);
    Decomposition parts = {.dtype = a.dtype,
                           .value_dtype = task->results[1].view.dtype,
                           .rows = a.rows,
                           .columns = a.columns,
                           .leading = a.leading,
                           .matrix = matrix_member(&a, member)};
    parts.values = (char *)bound_address(bound, &task->results[1]) +
                   member * smaller(a.rows, a.columns) * dtype_size(parts.value_dtype);
    parts.info = (int32_t *)bound_address(bound, &task->results[2]) + member;
    for (int i = 3; i < task->result_count; i++) {
        Matrix vectors = bound_matrix(bound, &task->results[i]);
        parts.vectors[i - 3] = matrix_member(&vectors, member);
    }
    return parts;
}
