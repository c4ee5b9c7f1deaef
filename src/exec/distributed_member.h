// A rank's part in a distributed call, as addresses; see ir/block_cyclic.h.
#pragma once

#include "exec/operands.h"
#include "ir/block_cyclic.h"

typedef struct DistributedMember {
    const Task *task;
    const BlockCyclic *layout;
    int rank, row, column; // in the grid
    Matrix local;
    char *vector;  // the pivots, the scales of the reflectors or the eigenvalues; NULL for potrf
    int32_t *info; // NULL for orgqr
    Workspace unused;
} DistributedMember;

DistributedMember distributed_member_of(const Bound *bound);

// The bytes of the local matrix, which has no gaps.
static inline int64_t member_matrix_bytes(const DistributedMember *member) {
    return member->local.rows * member->local.columns * dtype_size(member->local.dtype);
}

// Takes them from the workspace, and fails if too few are left.
Status member_take(DistributedMember *member, int64_t bytes, void **taken, Error *error);

// A tile on the diagonal. The libraries keep their vectors in pieces that go with these.
typedef struct DiagonalPiece {
    int64_t first, length; // along the whole diagonal
    int64_t local_row, local_column;
    bool is_in_own_row, is_in_own_column; // of the grid
} DiagonalPiece;

// Of length 0 past the last.
DiagonalPiece member_diagonal_tile(const DistributedMember *member, int64_t first);

#define DIAGONAL_TILES_EACH(tile, member)                                                          \
    for (DiagonalPiece tile = member_diagonal_tile(member, 0); (tile).length > 0;                  \
         (tile) = member_diagonal_tile(member, (tile).first + (tile).length))
