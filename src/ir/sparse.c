// The figures are fitted to an H100, on meshes, random rows and power laws of 1 to 256 columns.
#include "ir/sparse.h"

#include "ir/gpu.h"

enum {
    LANE_BYTES = 24, // of a row of X, at most but for rounding up to packs
    RESIDENT_WARPS = 132 * 64,
    MAX_BALANCED_PIECES = 32768, // which bounds the workspace, and the pieces of one row
    MAX_STORED_COLUMNS = 15,     // more are transposed well in tiles
    STEPS_OF_SHORT_ROW = 4,
};

static int64_t result_row_bytes(const Operation *operation) {
    return shape_bytes(operation->result, operation->dtype) / operation->result->sizes[0];
}

CsrTiling csr_tiling(const Operation *operation) {
    int64_t rows = operation->result->sizes[0];
    int64_t entries = shape_count(operation->operands[SPMM_VALUES]);
    int64_t given = operation->settings->longest_row;
    int64_t longest = given > 0 ? smaller(given, entries) : entries;
    int64_t mean = divide_up(entries, rows);
    int64_t row_bytes = result_row_bytes(operation);

    CsrTiling tiling = {.panels = divide_up(row_bytes, (int64_t)WARP * LANE_BYTES)};
    tiling.across = power_of_two(divide_up(row_bytes, tiling.panels * LANE_BYTES), WARP);
    // Where a few rows have many of the entries, most are far shorter than the mean.
    int64_t usual = longest > 8 * mean ? mean / 4 : mean;
    // Wide rows of X take registers, and so would leave fewer warps to hide the waits for memory.
    bool is_wide = tiling.across == WARP && row_bytes > tiling.panels * WARP * PACK_BYTES;
    // With the widest values, fewer lanes than this read too many lines of the cache at once.
    bool has_wide_values = dtype_size(operation->dtype) == PACK_BYTES && row_bytes == PACK_BYTES;
    int64_t lanes = divide_up(2 * usual << has_wide_values, INT64_C(7) * tiling.across);
    tiling.along = usual <= 8 && !has_wide_values ? 1 : power_of_two(lanes, WARP / tiling.across);
    tiling.unroll = is_wide || has_wide_values ? 2 : row_bytes <= 8 && tiling.along == 1 ? 8 : 4;
    int teams = WARP / tiling.across / tiling.along;
    int long_row = STEPS_OF_SHORT_ROW * tiling.along * tiling.unroll;
    tiling.long_row = teams > 1 && longest > long_row ? long_row : 0;

    // A warp takes about a microsecond for each step, in which its lanes load four entries.
    int64_t most_steps = teams * longest * tiling.across / (INT64_C(4) * WARP);
    int64_t microseconds = (entries * (12 + row_bytes / 4) + rows * row_bytes) / 3000000;
    tiling.is_balanced = most_steps > larger(8, microseconds / 2);
    if (tiling.is_balanced) {
        int64_t steps = rows + entries;
        int64_t length = clamp(steps / RESIDENT_WARPS, 128, row_bytes <= PACK_BYTES ? 512 : 256);
        tiling.piece_length = larger(length, divide_up(steps, MAX_BALANCED_PIECES));
        tiling.pieces = divide_up(steps, tiling.piece_length);
    } else {
        // Blocks with less work than this end faster than new ones start.
        int64_t rounds = divide_up(96, (mean + 1) * teams * tiling.across);
        tiling.piece_length = teams * clamp(rows / teams / 2 / RESIDENT_WARPS, 1, rounds);
        tiling.pieces = divide_up(rows, tiling.piece_length);
    }
    return tiling;
}

bool csr_can_store_columns(const Operation *operation) {
    return shape_columns(operation->result) <= MAX_STORED_COLUMNS &&
           !csr_tiling(operation).is_balanced;
}

int64_t csr_workspace(const Operation *operation) {
    CsrTiling tiling = csr_tiling(operation);
    return tiling.is_balanced
               ? csr_open_sums_offset(&tiling) + tiling.pieces * result_row_bytes(operation)
               : 0;
}
