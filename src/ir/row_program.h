// A row program: scalar programs, called stages, that run as one task and pass their values on in
// registers, or on the CPU in the cache. Softmax, a distance matrix with its minima, and A.T @ f(A
// @ x) are each one of these.
//
// Every stage has the same nine axes, most of them of size 1:
//
//   rows      all stages have them. Rows are independent, and a team of threads takes each.
//   columns   a stage has all or none. The lanes of a team share them.
//   inner     each stage has its own, and one thread loops over them.
//
// A stage reduces all of the rows or none, and likewise the columns. It reads an earlier stage only
// in its own row and column, and never one that reduces the rows.
#pragma once

#include "base/numbers.h"
#include "base/view.h"
#include "ir/program.h"

enum {
    ROW_KIND_RANK = 3, // axes of each kind
    ROW_FIRST_COLUMN_AXIS = ROW_KIND_RANK,
    ROW_FIRST_INNER_AXIS = 2 * ROW_KIND_RANK,
    ROW_SPACE_RANK = 3 * ROW_KIND_RANK,
    ROW_MAX_STAGES = 16,
    ROW_MAX_OPERANDS = 32,
    ROW_MAX_UNROLLED = 64, // an inner axis that is longer stays a loop, and must be reduced
    ROW_LOOP_UNROLL = 4,   // of such a loop
    ROW_NONE = -1,
};

#define ROW_AXES 0007U
#define COLUMN_AXES 0070U
#define INNER_AXES 0700U

// Where a stage finds one of its program's operands.
typedef struct StageInput {
    int operand; // of the task, or ROW_NONE for the values of an earlier stage
    // Those are in row-major order over that stage's inner axes, and these index them.
    int stage, offset, strides[ROW_KIND_RANK];
} StageInput;

typedef struct RowStage {
    Program program;
    const StageInput *inputs;
    int input_count;
    // A matrix product: the last instruction multiplies, and the sum is kept in its type and uses
    // fused multiply-adds, as in BLAS.
    bool is_product;
    // A phase is one loop over the columns, which the stages without columns precede. A stage has a
    // bit for each phase that computes it; the lowest stores it.
    unsigned phases;
    int result;                      // of the task, or ROW_NONE if it is not stored
    int result_axes[SHAPE_MAX_RANK]; // which of the nine each of that result's is, or ROW_NONE
    uint32_t reusable;               // a bit for each operand whose place that result may take
} RowStage;

// How the threads of a block share the rows and the columns. The CPU has only `rows`, those of a
// band, and `along_memory`, and each stage is a phase.
typedef struct BlockTiling {
    int threads, lanes; // of a block, and of a team
    bool
        along_memory; // neighbouring threads are of one team; otherwise they take neighbouring rows
    int rows, columns; // that a thread works on at once
    // Those are all its columns, and stay in registers. Otherwise each phase loops, and reads and
    // computes again what it needs.
    bool holds_row;
    int resident_blocks; // for which a multiprocessor must have registers
    // A block that is alone on its multiprocessor has the tile so far ahead fetched into the cache,
    // or memory would idle while it computes. 0 for none.
    int prefetched_tile;
    int64_t blocks;
} BlockTiling;

typedef struct RowProgram {
    Shape space; // the rows and the columns
    RowStage *stages;
    int stage_count;
    BlockTiling tiling;
} RowProgram;

static inline int64_t row_points(const Shape *space, Axes axes) {
    int64_t points = 1;
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++)
        points *= axes_have(axes, axis) ? space->sizes[axis] : 1;
    return points;
}

// The points that it keeps among those axes.
static inline int64_t stage_kept(const RowStage *stage, Axes axes) {
    return row_points(&stage->program.space, axes & ~stage->program.reduced);
}

static inline bool stage_has_columns(const RowStage *stage) {
    return row_points(&stage->program.space, COLUMN_AXES) > 1;
}

static inline bool stage_gives_columns(const RowStage *stage) {
    return stage_kept(stage, COLUMN_AXES) > 1;
}

static inline bool stage_reduces(const RowStage *stage, Axes axes) {
    return (stage->program.reduced & axes) != 0;
}

static inline int stage_phase(const RowStage *stage) {
    return __builtin_ctz(stage->phases);
}

// Of the values that it reduces, and of those that it gives.
static inline DType stage_term_dtype(const RowStage *stage) {
    return stage->program.code[stage->program.length - 1].dtype;
}

static inline DType stage_dtype(const RowStage *stage) {
    return reduction_gives_position(stage->program.reduction) ? DTYPE_INT64
                                                              : stage_term_dtype(stage);
}

// The stored result, seen from the nine axes.
View stage_result_view(const RowStage *stage, const View *stored);

// Each block leaves a partial result of a stage that reduces the rows, for a second kernel to join.
// Gives where that stage's begin in the workspace, or for `stage_count` the size of the workspace.
int64_t row_partials_offset(const RowProgram *program, int stage);

// The axes along which an operand's or a result's view moves.
Axes row_view_axes(const View *view);

// Whether the operand has one element for each row, or for each row and column. Such elements are
// loaded once for all the stages of a phase, before any of them, so that the loads overlap.
bool row_view_is_preloaded(const View *view);

// The phases in which some stage reads the operand, or the values of that stage.
unsigned row_operand_phases(const RowProgram *program, int operand);
unsigned row_stage_phases_reading(const RowProgram *program, int stage);

// How the stage with that index finds its own values.
StageInput stage_as_input(const RowStage *stage, int index);
