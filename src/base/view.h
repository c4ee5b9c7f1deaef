// An array as it lies in a buffer: transposes, slices and broadcasts are all strides.
#pragma once

#include "base/dtype.h"
#include "base/shape.h"

enum { NO_BUFFER = -1 };

typedef enum Order { ORDER_ROW, ORDER_COLUMN } Order;

typedef struct View {
    int buffer;
    DType dtype;
    bool conjugated; // the array is the conjugate of what is stored
    Shape shape;
    int64_t offset; // in elements, as are the strides
    int64_t strides[SHAPE_MAX_RANK];
} View;

// A view without gaps. The order is that of the last two axes; any others lie outside them.
View view_dense(DType dtype, const Shape *shape, Order order);

// Whether the strides are those of view_dense, axes of size 1 aside.
bool view_is_dense(const View *view, Order order);

// With the last two axes swapped.
View view_transposed(const View *view);

// The leading dimension, if BLAS can address the last two axes in that order; otherwise 0.
int64_t view_leading_dimension(const View *view, Order order);

// Whether one stride, not negative, steps through all the axes before the last two.
bool view_batch_stride(const View *view, int64_t *stride);

// The lowest and the highest element that a view which is not empty reaches.
void view_extent(const View *view, int64_t *lowest, int64_t *highest);

// The number of distinct elements, which broadcasting does not raise.
int64_t view_distinct_count(const View *view);

static inline Order order_opposite(Order order) {
    return order == ORDER_ROW ? ORDER_COLUMN : ORDER_ROW;
}
