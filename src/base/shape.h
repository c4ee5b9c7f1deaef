// The sizes of an array's axes.
#pragma once

#include "base/dtype.h"
#include "base/text.h"

enum {
    SHAPE_MAX_USER_RANK = 8,
    // The planner needs spare axes, for instance to index with an array.
    SHAPE_MAX_RANK = 10,
};

// Leaves room to count an array's bytes, and sums of those, in 64 bits.
#define SHAPE_MAX_ELEMENTS (INT64_C(1) << 52)

typedef struct Shape {
    int rank;
    int64_t sizes[SHAPE_MAX_RANK];
} Shape;

// A set of axes, one bit each.
typedef unsigned Axes;

static inline Axes axes_all(int rank) {
    return (1U << rank) - 1;
}

static inline bool axes_have(Axes axes, int axis) {
    return (axes >> axis) & 1U;
}

static inline Shape shape_vector(int64_t length) {
    return (Shape){1, {length}};
}

static inline Shape shape_matrix(int64_t rows, int64_t columns) {
    return (Shape){2, {rows, columns}};
}

// Of the last two axes.
static inline int64_t shape_rows(const Shape *shape) {
    return shape->sizes[shape->rank - 2];
}

static inline int64_t shape_columns(const Shape *shape) {
    return shape->sizes[shape->rank - 1];
}

// False if the product of the sizes, zeros aside, is past SHAPE_MAX_ELEMENTS.
bool shape_is_countable(const Shape *shape);

// The number of elements; meaningless unless the shape is countable.
static inline int64_t shape_count(const Shape *shape) {
    uint64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= (uint64_t)shape->sizes[axis];
    return (int64_t)count;
}

static inline int64_t shape_bytes(const Shape *shape, DType dtype) {
    return shape_count(shape) * dtype_size(dtype);
}

// Those whose size is not 1.
static inline Axes shape_long_axes(const Shape *shape) {
    Axes axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (Axes)(shape->sizes[axis] != 1) << axis;
    return axes;
}

static inline bool shape_equal(const Shape *a, const Shape *b) {
    if (a->rank != b->rank)
        return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (a->sizes[axis] != b->sizes[axis])
            return false;
    return true;
}

// NumPy's broadcasting. `result` may be either operand, and is untouched if they do not fit.
bool shape_broadcast(const Shape *a, const Shape *b, Shape *result);

// Without its last `count` axes.
Shape shape_leading(const Shape *shape, int count);

// The number of matrices in a batch of that shape.
static inline int64_t matrix_members(const Shape *shape) {
    Shape batch = shape_leading(shape, 2);
    return shape_count(&batch);
}

// With the axes of `tail` after its own.
Shape shape_join(Shape shape, Shape tail);

// With only the given axes.
Shape shape_select(const Shape *shape, Axes axes);

Shape shape_reversed(const Shape *shape);

// As NumPy prints it: "(3, 4)", "(5,)", "()".
Label shape_text(const Shape *shape);

// The index of the element at a row-major position: "[2, 0]".
Label shape_index_text(const Shape *shape, int64_t position);
