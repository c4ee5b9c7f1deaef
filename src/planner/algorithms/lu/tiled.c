// LU with partial pivoting on panels of columns, for several devices or too little memory. A pivot
// is sought in the whole of its column, so the pivots are those of one factorisation.
#include "planner/algorithms/tiles.h"

static bool factor_panel(TiledMatrix *matrix, int column) {
    return matrix->add(matrix, (TileCall){PRIMITIVE_GETRF, .target = {column, column}});
}

static bool update(TiledMatrix *matrix, int column, int finished) {
    return matrix->add(
        matrix, (TileCall){PRIMITIVE_GEMM, .target = {finished, column}, {finished, finished}});
}

// Right-looking among as many panels as the devices hold, and left-looking from one such group to
// the next, so that a panel leaves its device only once it is finished. The next panel is factored
// as soon as it can be, which is a look-ahead of one.
static void factor(TiledMatrix *matrix) {
    factor_panel(matrix, 0);
    for (int first = 0; first < matrix->side; first += matrix->held_panels) {
        int end = (int)smaller(first + matrix->held_panels, matrix->side);
        for (int finished = 0; finished < end - 1; finished++)
            for (int column = (int)larger(first, finished + 1); column < end; column++)
                if (!update(matrix, column, finished) ||
                    (column == finished + 1 && !factor_panel(matrix, column)))
                    return;
    }
}

const Algorithm getrf_tiled = {
    .name = "tiled", .primitive = PRIMITIVE_GETRF, .factor_tiles = factor};
