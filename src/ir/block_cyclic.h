// The layout that ScaLAPACK and cuSOLVERMp share. A matrix is cut into square tiles, which are
// dealt along both axes to a grid of ranks, each with one device. A rank keeps its tiles together
// as one column-major local matrix.
//
// A distributed call is a task on every device, with LEAF_DISTRIBUTED. These members are
// consecutive in the plan, in the order of their devices, and run at the same time. Their operands
// and results are the primitive's: vectors and `info` are whole on every rank, and each matrix is
// the local one. potrf ignores the tiles above the diagonal.
#pragma once

#include "base/numbers.h"

#include <stdbool.h>

// One axis of the matrix.
typedef struct CyclicAxis {
    int64_t length, block;
    int ranks; // of the grid along it
} CyclicAxis;

typedef struct BlockCyclic {
    CyclicAxis rows, columns;
    bool is_on_gpus; // and so for cuSOLVERMp
} BlockCyclic;

// The rows of as square a grid as there is. It has no fewer columns.
static inline int process_grid_rows(int ranks) {
    int rows = 1;
    for (int tried = 2; tried * tried <= ranks; tried++)
        rows = ranks % tried == 0 ? tried : rows;
    return rows;
}

static inline int block_cyclic_ranks(const BlockCyclic *layout) {
    return layout->rows.ranks * layout->columns.ranks;
}

// The ranks fill the grid row by row.
static inline int block_cyclic_row(const BlockCyclic *layout, int rank) {
    return rank / layout->columns.ranks;
}

static inline int block_cyclic_column(const BlockCyclic *layout, int rank) {
    return rank % layout->columns.ranks;
}

// The position in the grid of those that have an index.
static inline int cyclic_owner(CyclicAxis axis, int64_t index) {
    return (int)(index / axis.block % axis.ranks);
}

// Where it is in their local matrices.
static inline int64_t cyclic_local_index(CyclicAxis axis, int64_t index) {
    return index / (axis.block * axis.ranks) * axis.block + index % axis.block;
}

// ScaLAPACK's numroc. Position 0 has the most.
static inline int64_t cyclic_local_length(CyclicAxis axis, int position) {
    int64_t round = axis.block * axis.ranks;
    return axis.length / round * axis.block +
           clamp(axis.length % round - position * axis.block, 0, axis.block);
}

static inline int block_cyclic_owner(const BlockCyclic *layout, int64_t row, int64_t column) {
    return cyclic_owner(layout->rows, row) * layout->columns.ranks +
           cyclic_owner(layout->columns, column);
}

// The length of the matrix's diagonal.
static inline int64_t block_cyclic_order(const BlockCyclic *layout) {
    return smaller(layout->rows.length, layout->columns.length);
}

// Of the largest local matrix.
static inline int64_t block_cyclic_elements(const BlockCyclic *layout) {
    return cyclic_local_length(layout->rows, 0) * cyclic_local_length(layout->columns, 0);
}
