// How the space of a scalar program is cut into tiles of two axes. That follows from the task
// alone, and so do the bits of a sum.
#pragma once

#include "exec/cpu/column_offsets.h"
#include "exec/nest.h"
#include "exec/operands.h"

enum {
    TILE_MAX_POINTS = 1024,
    TILE_MAX_FOLDED = 256,   // the points of the short axes that one row may cover
    TILE_MAX_IRREGULAR = 12, // operands that have no stride along such a row
    NO_TILE_AXIS = -1,
};

// What all tiles of a task share.
typedef struct ProgramTiling {
    const Task *task;
    Nest nest;
    char *addresses[NEST_MAX_OPERANDS];
    int row_axis, column_axis; // in the nest; there may be no row axis
    const NestAxis *down, *along;
    int rows, columns; // of a whole tile
    // Where short axes are folded into the column axis, what takes the place of an operand's stride
    // along it, which is then 0. NULL for an operand that has a stride.
    const ColumnOffsets *irregular[NEST_MAX_OPERANDS];
    ColumnOffsets tables[TILE_MAX_IRREGULAR];
    int64_t table_offsets[TILE_MAX_IRREGULAR][TILE_MAX_FOLDED];
} ProgramTiling;

typedef struct ProgramTile {
    int64_t at[SHAPE_MAX_RANK + 1]; // its first point
    int rows, columns;
} ProgramTile;

// A tile whose columns are reduced has at least `least_rows`, if there are so many.
void program_tiling_choose(ProgramTiling *tiling, const Bound *bound, int least_rows);

static inline bool tiling_keeps(const ProgramTiling *tiling, int axis) {
    return axis != NO_TILE_AXIS && axis < tiling->nest.kept;
}

// How far a whole tile reaches along an axis.
static inline int tiling_extent(const ProgramTiling *tiling, int axis) {
    return axis == tiling->column_axis ? tiling->columns
           : axis == tiling->row_axis  ? tiling->rows
                                       : 1;
}

// The same for a tile that the end of the axis may cut short.
static inline int tile_extent(const ProgramTiling *tiling, const ProgramTile *tile, int axis) {
    if (axis == NO_TILE_AXIS)
        return 1;
    return (int)smaller(tiling_extent(tiling, axis), tiling->nest.axes[axis].size - tile->at[axis]);
}

// In elements, from the operand's address to the tile's first point.
static inline int64_t tile_offset(const ProgramTiling *tiling, const ProgramTile *tile,
                                  int operand) {
    int64_t offset = 0;
    for (int axis = 0; axis < tiling->nest.kept + tiling->nest.reduced; axis++)
        offset += tile->at[axis] * tiling->nest.axes[axis].strides[operand];
    return offset;
}

static inline BlockLayout tile_layout(const ProgramTiling *tiling, const ProgramTile *tile,
                                      int operand) {
    return (BlockLayout){tile->rows, tile->columns, tiling->down->strides[operand],
                         tiling->along->strides[operand]};
}

// The tiles of the results, which span the kept axes alone, are numbered in row-major order.
int64_t tiling_count_results(const ProgramTiling *tiling);
ProgramTile tile_of_results(const ProgramTiling *tiling, int64_t number);
void tile_advance(const ProgramTiling *tiling, ProgramTile *tile);
