// Reading and writing along one axis at indices that are computed at run time.
#pragma once

#include "planner/frontend/functions/ops.h"

typedef struct Pick {
    const Value *indices; // int64, counted from the start
    int64_t size;         // of the axis
    const Value *given;   // the user's own, unless they are a slice's
    bool may_repeat;
    bool weak;              // as the user's indices are
    const Value *offending; // true where one is out of range
    const char *message;    // for when one is
    const char *hint;
    Span span;
    const Value *mask; // whose true places the indices are, or NULL
} Pick;

// From a user's integers, which count from the end if negative, for `axis` of `shape`. Reports
// what is known to be wrong already.
bool pick_from_indices(Graph *graph, Span span, const Value *indices, const Shape *shape, int axis,
                       Pick *pick);

// A slice whose bounds are computed, and are known to lie `distance` apart.
typedef struct MovingSlice {
    const Value *start, *stop;
    int64_t distance, step;
} MovingSlice;

bool pick_from_slice(Graph *graph, Span span, MovingSlice slice, const Shape *shape, int axis,
                     Pick *pick);

// Reports a value that is not of integers.
bool pick_require_integers(Graph *graph, Span span, const Value *indices);

// Fails the job if an index is out of range and `subject` is computed.
void pick_check(Graph *graph, const Pick *pick, const Value *subject);

// With the axes of the indices in place of `axis`.
Shape pick_shape(const Pick *pick, const Shape *shape, int axis);

const Value *pick_read(Graph *graph, const Pick *pick, const Value *source, int axis);

// For indices that cannot repeat: `base` with the values in the picked part of the window that
// `map` gives, as for value_remap. They have the type of `base` and the shape that reading would
// give.
const Value *pick_place(Graph *graph, const Pick *pick, const Value *base, const AxisSource *map,
                        int axis, const Value *values);

// For an array of indices. Where one repeats, the last value stays, or all are added.
const Value *pick_write(Graph *graph, const Pick *pick, const Value *base, int axis,
                        const Value *values, bool adds);

// statistics.c: how often a vector of indices picks each place, or the sums of their `weights`.
const Value *ops_count_in_bins(Graph *graph, const Pick *pick, const Value *weights);
