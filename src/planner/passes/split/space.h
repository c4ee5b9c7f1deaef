// The index space of an operation: which of its axes each array runs along, where they are cut,
// and which device has each cell. A product has batch axes, rows, columns and an inner axis.
#pragma once

#include "planner/passes/split/splitter.h"

enum { SPACE_MAX_ARRAYS = PROGRAM_MAX_OPERANDS + 1 };

// An operand or a result.
typedef struct SpaceArray {
    const Value *value;
    int axes[SHAPE_MAX_RANK]; // for each of its own, the space's; NO_AXIS if it is needed whole
    bool is_result;
    Axes spanned;       // the axes of the space along which it varies
    int run_axis;       // the one along which it lies in memory or in its file, or NO_AXIS
    double bytes;       // of all of it
    double point_bytes; // of what one point of the space needs
    // Of an input that is decoded in chunks: their length along each axis of the space, or 0.
    double chunk[SHAPE_MAX_RANK];
} SpaceArray;

typedef struct Space {
    Shape shape;
    SpaceArray arrays[SPACE_MAX_ARRAYS]; // the first result comes first
    int array_count;
    Axes uncut;           // must stay whole
    Axes serial;          // each piece along these waits for the one before, so they gain no speed
    Axes tied_axes;       // two that must have the same cuts, or none
    Axes last_resort;     // cut only once all the others are in pieces of one
    Axes panel_axis;      // if it has one, the devices take turns along it
    bool is_triangle;     // only half of the cells along the tied axes have work
    bool only_moves_data; // it does no arithmetic, so it is cut only to suit its neighbours
    int band_axis;        // the only one that the devices are to divide, or NO_AXIS; see bands.c
    Grid grid;
    // Set by space_choose.
    const SpaceArray *anchor; // each cell runs on the device that holds its part of this; or NULL
    int devices, first_device;
    int spread[SHAPE_MAX_RANK]; // the devices form a grid, with so many along each axis
    Axes cyclic;  // these are distributed cyclically, and the others in contiguous ranges
    int64_t tile; // as in ShardingPreference
} Space;

void space_begin(Splitter *splitter, Space *space, const Shape *shape);

// Axis i of the value runs along `axes[i]`, or along axis i if `axes` is NULL.
void space_add_array(Space *space, const Value *value, const int *axes, bool is_result);

// Adds the results and then the operands, each along the first axes of the space.
void space_add_node(Splitter *splitter, Space *space, const Node *node);

// The space of the node's first result, with that as its only array.
void space_of_result(Splitter *splitter, Node *node, Space *space);

// The axis, and the one that is tied to it.
static inline Axes space_tied_to(const Space *space, int axis) {
    return axes_have(space->tied_axes, axis) ? space->tied_axes : 1U << axis;
}

// Replaces the cuts of an axis, and of the one that is tied to it.
void space_set_cuts(Space *space, int axis, Cuts cuts);

// The grid over the array's value that the space's implies.
Grid space_array_grid(Splitter *splitter, const Space *space, const SpaceArray *array);

// The array's part in a cell, as a value of its old result.
const Value *space_slice(Splitter *splitter, const Space *space, const SpaceArray *array,
                         const Cell *cell);

// The same, as a value of blocks.
const Value *space_fetch(Splitter *splitter, const Space *space, const SpaceArray *array,
                         const Cell *cell, int device);

// Records a block of a result. The array's value is that result or its transpose.
void space_put(Splitter *splitter, const Space *space, const SpaceArray *array, const Cell *cell,
               const Value *block);

// The last two axes of the result, if devices can take turns along both; else none.
Axes space_matrix_axes(const Space *space);

// The number of devices that differ along those axes.
int space_spread_over(const Space *space, Axes axes);

int space_device(Splitter *splitter, const Space *space, const Cell *cell);

// As grid_next, but false too once the pass has made too many nodes.
bool space_next(const Splitter *splitter, const Space *space, Axes axes, Cell *cell);

// In choose.c: cuts the space of the current node and assigns its cells to devices. While
// `is_tentative`, its operands have no blocks yet.
void space_choose(Splitter *splitter, Space *space, bool is_tentative);
