// New views of a value. None of these makes a node or checks its arguments.
#pragma once

#include "ir/graph/graph.h"

extern const AxisSource value_identity_map[SHAPE_MAX_RANK];

// The general form: `map` says where each axis of `value` takes its index from in `shape`.
Value *value_remap(Graph *graph, const Value *value, const Shape *shape, const AxisSource *map);

// An operand of an elementwise node, through the map by which `value` sees that node. The extra
// axes of a gather's source stay last.
const Value *value_seen_through(Graph *graph, const Value *value, const Value *operand);

// Axis i of the new value is axis `axes[i]` of the old.
const Value *value_permute(Graph *graph, const Value *value, const int *axes);
const Value *value_reverse_axes(Graph *graph, const Value *value);
const Value *value_move_axis(Graph *graph, const Value *value, int from, int to);

// Swaps the last two axes; a vector or a scalar stays as it is.
const Value *value_transpose(Graph *graph, const Value *value);
const Value *value_conjugate(Graph *graph, const Value *value);
const Value *value_adjoint(Graph *graph, const Value *value);

// The adjoint if `hermitian`, and else the transpose.
const Value *value_reflect(Graph *graph, const Value *value, bool hermitian);

const Value *value_broadcast(Graph *graph, const Value *value, const Shape *shape);

// Broadcasts the axes before the last two.
const Value *value_broadcast_batch(Graph *graph, const Value *matrix, const Shape *batch);

// Adds axes of size 1; `added` are their positions in the new value.
const Value *value_add_axes(Graph *graph, const Value *value, Axes added);

// Adds `count` axes of size 1 after the last.
const Value *value_append_axes(Graph *graph, const Value *value, int count);

// Fixes the index on one axis, which is dropped.
const Value *value_select(Graph *graph, const Value *value, int axis, int64_t index);

// A 1 x 1 matrix, which is how MATLAB stores a scalar, as one. Anything else as it is, NULL too.
const Value *value_as_scalar(Graph *graph, const Value *value);

const Value *value_slice(Graph *graph, const Value *value, int axis, int64_t start, int64_t length);

// The last axis, backwards.
const Value *value_flip_last_axis(Graph *graph, const Value *value);

// The main diagonal of the last two axes.
const Value *value_diagonal(Graph *graph, const Value *value);

// The same view of another result of the same shape.
const Value *value_with_source(Graph *graph, const Value *value, Result *source);

const Value *value_with_weakness(Graph *graph, const Value *value, bool weak);

// Passes `column_from_input` on from an operand, if the value is a column too.
const Value *value_inherit_column(Graph *graph, const Value *value, const Value *operand);

// The same elements in the same places as the source.
bool value_is_identity(const Value *value);

// Every element of the source once, in any order of the axes.
bool value_is_whole(const Value *value);

// The axes along which its elements differ; it is broadcast along the others.
Axes value_varying_axes(const Value *value);

// Whether it is a matrix that may be computed on the entries of sparse inputs alone.
static inline bool value_is_sparse(const Value *value) {
    return value->source->is_sparse && __builtin_popcount(value_varying_axes(value)) == 2;
}

// The number of its elements, and their bytes, which broadcasting does not raise.
int64_t value_distinct_count(const Value *value);
double value_distinct_bytes(const Value *value);

// The smallest box of its source that holds it.
Box value_box(const Value *value);

bool value_equal(const Value *a, const Value *b);

// Whether all its elements are one number that is known now.
bool value_constant(const Value *value, Scalar *constant);

// Where its elements lie, once its source has a view.
View value_view(const Value *value);
