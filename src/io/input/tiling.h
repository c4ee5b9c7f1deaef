// Cuts a box of a dataset into tiles of whole chunks, since cutting a chunk means decoding it
// again. A tile has whole rows as far as they fit.
#pragma once

#include "base/box.h"

typedef struct Tiling {
    Box box;
    // The dataset is cut into tiles of these sizes, from that origin.
    int64_t sizes[SHAPE_MAX_RANK], origin[SHAPE_MAX_RANK];
    int64_t count;
    int64_t most_chunks, most_elements; // of the box, in one tile
} Tiling;

typedef struct Tile {
    Box in_box, in_dataset; // the same elements, and never none
} Tile;

// The box has an axis and an element at least. A tile touches no more than `chunks_wanted` chunks
// where it can.
Tiling tiling_new(const Box *box, const Shape *chunk, int64_t chunks_wanted);

Tile tiling_tile(const Tiling *tiling, int64_t index);
