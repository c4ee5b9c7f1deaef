// What a list of subscripts picks from an array, and reading and writing there.
//
// A selection is three stages: a window, which is a view; picks along the window's axes, at indices
// that the run computes; and the final arrangement of the axes.
#pragma once

#include "ir/graph/graph.h"
#include "planner/frontend/functions/picks.h"
#include "planner/frontend/scope.h"

typedef struct AxisPick {
    Pick pick;
    int axis; // among those that the picks before it leave
} AxisPick;

typedef struct Selection {
    Shape window;
    AxisSource map[SHAPE_MAX_RANK];      // for value_remap
    AxisPick picks[SHAPE_MAX_USER_RANK]; // an array of indices, if there is one, is the last
    int pick_count;
    Shape shape;  // after the picks, and with the added axes
    Axes added;   // of size 1, in `shape`
    Axes leading; // those of `shape` that finally move to the front
} Selection;

// Both add the checks of the indices' range, or report an error and give NULL.
const Value *selection_read(Scope *scope, const Selection *selection, const Value *source);

// `base` with `values` in the selected places, or added to them. `span` is that of the values.
const Value *selection_write(Scope *scope, const Selection *selection, const Value *base,
                             const Value *values, Span span, bool adds);

// index_groups.c: several arrays of indices, or a mask. They apply to what a selection has picked
// with a whole slice in the place of each.

typedef struct GroupMember {
    int axis;          // the first of a mask's
    const Value *mask; // or NULL
    Pick pick;         // unless it is a mask
    Span span;
} GroupMember;

typedef struct IndexGroup {
    GroupMember members[SHAPE_MAX_USER_RANK];
    int count;
    Axes axes;
    bool is_apart; // so the axes of the indices come first
} IndexGroup;

// As selection_read and selection_write.
const Value *group_read(Scope *scope, const IndexGroup *group, const Value *source);
const Value *group_write(Scope *scope, const IndexGroup *group, const Value *base,
                         const Value *values, Span span, bool adds);

// distance.c: whether `to - from` is the same whatever the run computes, as far as expanding sums
// and constant multiples can show. Both are integer scalars.
bool distance_is_constant(Graph *graph, const Value *from, const Value *to, int64_t *distance);
