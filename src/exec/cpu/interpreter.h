// Evaluates a scalar program on a tile of its space, one instruction at a time.
#pragma once

#include "exec/cpu/tiling.h"

typedef struct Interpreter Interpreter;

// One for each thread, which the caller frees with free(). NULL for want of memory.
Interpreter *interpreter_new(const ProgramTiling *tiling);

// The program's values as a block, good until the next call. They may be left in `destination`, if
// that is not NULL. If `may_skip_zeros`, the block may be NULL when all are zero.
const void *interpreter_run(Interpreter *interpreter, const ProgramTile *tile, void *destination,
                            bool may_skip_zeros);

// Two blocks, whose product is wanted.
typedef struct BlockFactors {
    const void *left, *right;
    bool conjugates_left;
} BlockFactors;

// For a program that ends in a product of complex numbers: its factors, good until the next call.
BlockFactors interpreter_run_factors(Interpreter *interpreter, const ProgramTile *tile);
