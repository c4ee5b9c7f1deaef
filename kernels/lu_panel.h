// LU with partial pivoting of a narrow panel, in the registers of one cluster of thread blocks.
#pragma once

#include "strided.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { PANEL_MAX_WIDTH = 32 };

// What a panel's swaps amount to, in rows from its first. Row i of its top square comes from
// `sources[i]`, and what was there goes to `destinations[i]`.
typedef struct RowMoves {
    int32_t sources[PANEL_MAX_WIDTH], destinations[PANEL_MAX_WIDTH];
} RowMoves;

// A column-major matrix that is not wide, in the course of its factorisation.
typedef struct PivotedMatrix {
    InexactType type;
    void *data;
    int64_t rows, columns, leading;
    int32_t *pivots; // from 1
    int32_t *info;   // if it is 0, it gets the first zero pivot, from 1
    RowMoves *moves; // workspace for two
    int cluster;     // from lu_panel_cluster
} PivotedMatrix;

// A block of columns is cut into panels of one width, but for a narrower last one.
typedef struct NarrowPanel {
    int block_first, block_end, width;
    int index, first, end; // of this one
} NarrowPanel;

// The most thread blocks that the current device gives a panel; 0 if it has no clusters.
cudaError_t lu_panel_cluster(InexactType type, int *blocks);

// For the block that begins at this column; 0 if it has too many rows.
int lu_panel_width(const PivotedMatrix *matrix, int64_t first);

// Factors the panel, and gives the later columns of its block their rows of U. The caller updates
// those before the next panel. After a block's last panel, all the columns have all its swaps.
cudaError_t launch_lu_panel(const PivotedMatrix *matrix, NarrowPanel panel, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
