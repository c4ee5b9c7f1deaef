// How a factorisation on square tiles is written. pass_split chooses the tiles and their devices,
// and the algorithm only lists its calls in order.
#pragma once

#include "planner/algorithms/algorithm.h"

typedef struct TileIndex {
    int row, column;
    bool adjoint; // of an operand
} TileIndex;

// It overwrites `target`, on that tile's device. A gemm or a syrk subtracts its product from it, a
// trsm solves for it, and the primitive that is being tiled factors it.
//
// LU works on a target and all the tiles below it at once, which are a panel. Its gemm stands for
// the whole update by the finished panel `a`: the row swaps, the solve and the product.
typedef struct TileCall {
    Primitive primitive;
    Settings settings;
    TileIndex target, a, b; // those that the primitive takes
} TileCall;

typedef struct TiledMatrix {
    int side; // in tiles
    DType dtype;
    bool is_spread; // over several devices; otherwise the tiles are streamed through one
    // False once there are too many calls to plan, when the algorithm should return.
    bool (*add)(struct TiledMatrix *matrix, TileCall call);
    int held_panels; // for LU: how many the devices can update together
} TiledMatrix;
