// Array operations that take several nodes. As in build.h, the arguments are trusted to fit. A
// member is one matrix of a batch.
#pragma once

#include "ir/graph/build.h"
#include "ir/graph/value.h"

// A @ B for matrices of one type, with their batch axes broadcast; and its shape.
const Value *build_matmul(Graph *graph, const Value *a, const Value *b);
Shape matrix_product_shape(const Value *a, const Value *b);

// True on and above diagonal `k` of the last two axes, or on and below it.
const Value *build_triangle_mask(Graph *graph, const Shape *shape, bool upper, int64_t k);

// True on diagonal `k` of the last two axes.
const Value *build_diagonal_mask(Graph *graph, const Shape *shape, int64_t k);

// Weak, and without batch axes.
const Value *build_identity(Graph *graph, int64_t size);

// Zeros in place of the members of which `condition` is false.
const Value *build_members_or_zero(Graph *graph, const Value *condition, const Value *matrix);

// The largest magnitude of a real or imaginary part along some axes; NaN if any is.
const Value *build_largest_part(Graph *graph, const Value *value, Axes axes);

// The Frobenius norm of each member.
const Value *build_member_norms(Graph *graph, const Value *matrix);

// In row-major order; the counts of elements are equal.
const Value *build_reshaped(Graph *graph, const Value *value, const Shape *shape);

// An array of `shape` with `values` in a window, which `map` picks as it does for value_remap. The
// rest is from `base`, or without one is left for later windows to fill. `label` is not copied.
const Value *build_window(Graph *graph, const Value *base, const Shape *shape,
                          const AxisSource *map, const Value *values, const char *label);

// The same for a window of `base`, which has the type of `values`. The window may be empty.
const Value *build_update(Graph *graph, const Value *base, const AxisSource *map,
                          const Value *values);

// Two matrices of one type, the second after the first along `axis`.
const Value *build_joined(Graph *graph, const Value *first, const Value *second, int axis);

// Whether every element is true.
const Value *build_all(Graph *graph, const Value *condition);

// Unlike SCALAR_ISNAN, it takes integers too.
const Value *build_is_nan(Graph *graph, const Value *x);

// The int64 indices that sort the last axis: stable, with NaN last.
const Value *build_argsort(Graph *graph, const Value *value, bool descending);

// The elements in that order.
const Value *build_sorted(Graph *graph, const Value *value, bool descending);
