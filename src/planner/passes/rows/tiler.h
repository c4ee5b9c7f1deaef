// What the choice of a tiling and the prediction of its time know of a row program.
#pragma once

#include "ir/gpu.h"
#include "planner/passes/rows/group.h"

enum { WORD_BYTES = 4, LINE_BYTES = 128 };

// An operand or a result.
typedef struct RowAccess {
    View view;
    Axes axes;
    bool is_stored;
} RowAccess;

typedef struct Tiler {
    const Machine *machine;
    RowProgram *program;
    int64_t rows, columns;
    RowAccess
        accesses[ROW_MAX_OPERANDS + ROW_MAX_STAGES]; // the operands, and then one for each stage
    int operand_count;
    const RowAccess *matrix; // the largest access that varies along both rows and columns, or NULL
    int loops;               // the phases that have one
    bool reduces_rows, must_hold_row, has_inner_loop;
    int run_bytes; // that neighbouring threads are to read together, across memory
    BlockTiling best;
    double least_seconds;
} Tiler;

static inline bool is_matrix(const RowAccess *access) {
    return access->view.buffer != NO_BUFFER && (access->axes & ROW_AXES) &&
           (access->axes & COLUMN_AXES);
}

static inline double access_bytes(const RowAccess *access) {
    if (access->view.buffer == NO_BUFFER)
        return 0;
    return (double)view_distinct_count(&access->view) * (double)dtype_size(access->view.dtype);
}

static inline int words_of(DType dtype) {
    return (int)divide_up(dtype_size(dtype_widened(dtype)), WORD_BYTES);
}

static inline int accumulator_words(const RowStage *stage) {
    DType dtype = stage_term_dtype(stage);
    Reduction reduction = stage->program.reduction;
    int wide = words_of(dtype_of_kind(dtype_kind(dtype)));
    if (stage->is_product)
        return words_of(dtype);
    if (reduction_is_norm(reduction) || reduction_is_scaled(reduction))
        return wide * (reduction_is_norm(reduction) ? 3 : 2);
    return reduction >= REDUCTION_MIN ? words_of(dtype) + 2 : wide;
}

static inline int64_t count_tiles(const Tiler *tiler, const BlockTiling *tiling) {
    return divide_up(tiler->rows, (int64_t)tiling->threads / tiling->lanes * tiling->rows);
}

// seconds.c

// Roughly the machine's instructions for one point.
int seconds_count_operations(const Program *program);

// With the program's tiling and phases as they are.
double seconds_of_tiling(const Tiler *tiler);

// bands.c: as tiling_choose, for the CPU.
double bands_choose(Tiler *tiler);
