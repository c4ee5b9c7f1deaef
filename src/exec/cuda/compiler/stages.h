// What the files that write a bundle's kernel share.
#pragma once

#include "exec/cuda/compiler/writer.h"
#include "ir/gpu.h"

static inline int stage_threads(const Stage *stage) {
    return stage->warp == ALL_WARPS ? BUNDLE_THREADS : WARP;
}

static inline int stage_blocks(const Writer *writer, const Stage *stage) {
    return stage->spread ? writer->bundle->blocks : 1;
}

// A reduction or a product, as far as the choice of its teams depends on it.
typedef struct Sums {
    int64_t results, length;
    bool along_memory; // neighbouring terms are neighbours in memory; else neighbouring results are
    bool resident;     // its largest operand
    int loads, instructions; // for each term
    int accumulator_bytes;
} Sums;

// teams.c
Label stage_group(const Writer *writer, const Stage *stage);
// A call for a stage of a reduction or a product is these two around the expression of its Work.
void sums_begin_call(Writer *writer, const Stage *stage, Sums sums);
void sums_end_call(Writer *writer, const Stage *stage);

// matrices.c: the statement for a task that is no program and no boundary.
void matrices_write_stage(Writer *writer, const Stage *stage);
// The statement that fills the stage's `cached_rows`.
void matrices_write_caching(Writer *writer, const Stage *stage);

// sparse.c: the struct that kernels/csr.cuh takes, and the statement that uses it.
void sparse_write_struct(Text *source, const Task *task, const char *name);
void sparse_write_stage(Writer *writer, const Stage *stage);

// bundle.c: of the struct for a task's program, or its sparse matrix.
Label bundle_program_name(const Writer *writer, int id);

// pointwise.c: the struct Loop, for a bundle that has `points`.
void pointwise_write_loop(Writer *writer);
