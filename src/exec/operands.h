// A task's operands as addresses, for the backends.
#pragma once

#include "ir/plan.h"

// Where the view's first element is in its device's allocation, in bytes.
static inline int64_t operand_offset(const Plan *plan, const View *view) {
    return plan->buffers.items[view->buffer].offset + view->offset * dtype_size(view->dtype);
}

static inline Order operand_order(const Operand *matrix) {
    return matrix->form == FORM_PLAIN ? ORDER_COLUMN : ORDER_ROW;
}

// A task with the allocation of its device.
typedef struct Bound {
    const Plan *plan;
    const Task *task;
    char *memory;
} Bound;

// A batch of column-major matrices, as BLAS takes it.
typedef struct Matrix {
    void *data;
    DType dtype;
    Form form;
    int64_t rows, columns;   // of the operand; stored the other way round unless its form is plain
    int64_t leading, stride; // in elements
} Matrix;

typedef struct Workspace {
    char *data;
    int64_t bytes;
} Workspace;

void *bound_address(const Bound *bound, const Operand *operand);
Matrix bound_matrix(const Bound *bound, const Operand *operand);
Workspace bound_workspace(const Bound *bound);

// The constant alpha and beta of a level-3 call whose scalars are not computed.
void task_constant_scalars(const Task *task, Scalar *alpha, Scalar *beta);

// Turns one axis round: the last with `from_last` 0.
void view_reverse(View *view, int from_last);

// Views in which a trsm is inv(A) B, with the lower triangle of A.
void task_as_lower_solve(const Task *task, View *a, View *b);

// Computed alpha, with beta after it.
static inline const Operand *task_computed_scalars(const Task *task) {
    return &task->operands[task->operand_count - 2];
}

// Whether a scatter's values are one row for all its targets.
static inline bool task_scatters_one_row(const Task *task) {
    return task->operands[SCATTER_VALUES].view.shape.rank < task->results[0].view.shape.rank;
}

// Whether the first factor of a rank-k update is the transpose of the matrix as it is stored.
static inline bool matrix_updates_transposed(const Matrix *matrix, const Task *task) {
    return task->settings.right == (matrix->form == FORM_PLAIN);
}

static inline void *matrix_member(const Matrix *matrix, int64_t member) {
    return (char *)matrix->data + member * matrix->stride * dtype_size(matrix->dtype);
}

// The same storage with rows and columns swapped, which the form must agree with.
static inline Matrix matrix_turned(const Matrix *matrix, Form form) {
    return (Matrix){matrix->data, matrix->dtype,   form,          matrix->columns,
                    matrix->rows, matrix->leading, matrix->stride};
}

// The block that begins there, cut off at the matrix's edges.
static inline Matrix matrix_block(const Matrix *matrix, int64_t row, int64_t column, int64_t rows,
                                  int64_t columns) {
    Matrix block = *matrix;
    int64_t offset = matrix->form == FORM_PLAIN ? row + column * matrix->leading
                                                : column + row * matrix->leading;
    block.data = (char *)matrix->data + offset * dtype_size(matrix->dtype);
    block.rows = smaller(rows, matrix->rows - row);
    block.columns = smaller(columns, matrix->columns - column);
    return block;
}

// Whether the triangle that a task reads is the upper one of the matrix as it is stored.
static inline bool matrix_stores_upper(const Matrix *matrix, const Task *task) {
    return task->settings.upper == (matrix->form == FORM_PLAIN);
}

// One member's part of each result of a decomposition. Vectors that the task lacks are NULL.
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
