// Evaluates a scalar program on a tile of its space, one instruction at a time.
#pragma once

#include "base/scalar_block.h"
#include "exec/nest.h"

enum { TILE_MAX_POINTS = 1024 };

// What all tiles of a task share.
typedef struct ProgramTiling {
    const Task *task;
    Nest nest;
    char *addresses[NEST_MAX_OPERANDS];
    const NestAxis *row_axis, *column_axis;
    int rows, columns; // of a whole tile
} ProgramTiling;

typedef struct ProgramTile {
    int64_t at[SHAPE_MAX_RANK + 1]; // its first point
    int rows, columns;
} ProgramTile;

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
    return (BlockLayout){tile->rows, tile->columns, tiling->row_axis->strides[operand],
                         tiling->column_axis->strides[operand]};
}

typedef struct Interpreter Interpreter;

// One for each thread, which the caller frees with free(). NULL for want of memory.
Interpreter *interpreter_new(const ProgramTiling *tiling);

// The program's values as a block, good until the next call. They may be left in `destination`, if
// that is not NULL. If `may_skip_zeros`, the block may be NULL when all are zero.
const void *interpreter_run(Interpreter *interpreter, const ProgramTile *tile, void *destination,
                            bool may_skip_zeros);
