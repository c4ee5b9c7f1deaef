// An operation is one call of a primitive, reduced to what its cost and its choice of algorithm
// depend on. A node, a task and a call that a pass only considers can all be described by one.
#pragma once

#include "base/numbers.h"
#include "ir/leaf.h"

struct Task;

// It borrows the settings and the shapes, which must outlive it.
typedef struct Operation {
    Primitive primitive;
    const Settings *settings;
    DType dtype;              // of the first result
    const Shape *operands[2]; // the first two; NULL where it has fewer
    const Shape *result;      // the first; NULL if it has none
    double bytes;             // read and written in all, each distinct element once
    bool is_launched;         // known to be on a GPU and in no loop, so no bundle will take it
} Operation;

Operation operation_of_task(const struct Task *task);

// The bytes that the operation reads of an operand with that shape and so many distinct elements.
double operation_bytes_read(const Operation *operation, int operand, DType dtype,
                            const Shape *shape, int64_t distinct);

// The number of matrices in the batch that a matrix primitive works on.
static inline int64_t operation_members(const Operation *operation) {
    return matrix_members(operation->result);
}

// The bytes of member pointers that begin a matrix primitive's workspace.
static inline int64_t operation_pointer_bytes(const Operation *operation) {
    int64_t members = operation_members(operation);
    int64_t array = members > 1 ? round_up(members * 8, PRIMITIVE_ALIGNMENT) : 0;
    if (operation->primitive == PRIMITIVE_GEMM)
        return operation->settings->listed ? 3 * array : 0;
    return PRIMITIVE_POINTER_ARRAYS * array;
}
