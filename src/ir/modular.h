// How a product by the Chinese remainder theorem is cut into tiles, and the workspace of one. Read
// as C and as C++.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MODULAR_MODULI = 7,
    MODULAR_PADDING = 128,    // every size of the integer products is a multiple
    MODULAR_LINE_BYTES = 256, // of statistics, for each row of A and each column of B
    // The columns of B are converted again for each band of rows, so the bands are long.
    MODULAR_MAX_ROWS = 12288,
    MODULAR_MAX_COLUMNS = 6144,
    MODULAR_MAX_INNER = 16384,
    MODULAR_STRIP = 1280, // the most columns of a triangle that are multiplied together
};

// The sizes of a column-major product, or of a tile of one.
typedef struct GemmSizes {
    int64_t rows, columns, inner;
} GemmSizes;

static inline int64_t modular_padded(int64_t size) {
    return (size + MODULAR_PADDING - 1) / MODULAR_PADDING * MODULAR_PADDING;
}

static inline int64_t modular_part(int64_t size, int64_t most) {
    int64_t parts = (size + most - 1) / most;
    return modular_padded((size + parts - 1) / parts);
}

// With its padding. The last along each axis may be smaller. Those of a triangle are square.
static inline GemmSizes modular_tile(GemmSizes whole, bool is_triangle) {
    GemmSizes tile = {
        modular_part(whole.rows, is_triangle ? MODULAR_MAX_COLUMNS : MODULAR_MAX_ROWS),
        modular_part(whole.columns, MODULAR_MAX_COLUMNS),
        modular_part(whole.inner, MODULAR_MAX_INNER)};
    return tile;
}

// The integer products of a tile. A complex number has two residues for each modulus.
static inline int64_t modular_products(bool is_complex) {
    return is_complex ? 2 * MODULAR_MODULI : MODULAR_MODULI;
}

// The residues and the statistics of both factors, and the integer products.
static inline int64_t modular_tile_bytes(GemmSizes tile, bool is_complex) {
    int64_t lines = tile.rows + tile.columns;
    return modular_products(is_complex) * (lines * tile.inner + 4 * tile.rows * tile.columns) +
           lines * MODULAR_LINE_BYTES;
}
