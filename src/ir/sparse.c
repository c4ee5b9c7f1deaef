// The figures are fitted to an H100, on meshes, random rows and power laws of 1 to 256 columns.
#include "ir/sparse.h"

#include "ir/gpu.h"

enum {
    LANE_BYTES = 24, // of a row of X, at most but for rounding up to packs
    RESIDENT_WARPS = 132 * 64,
    MAX_BALANCED_PIECES = 32768, // which bounds the workspace, and the pieces of one row
    MAX_STORED_COLUMNS = 15,     // more are transposed well in tiles
    STEPS_OF_SHORT_ROW = 4,
    USUAL_LONG_ROWS = 16,  // among those that a warp takes at once
    LEAST_WARP_LOADS = 96, // blocks with less work end faster than new ones start
    BYTES_PER_MICROSECOND = 3000000,
};

static int64_t result_row_bytes(const Operation *operation) {
    return shape_bytes(operation->result, operation->dtype) / operation->result->sizes[0];
}

// The sizes on which a tiling depends.
typedef struct CsrSizes {
    int64_t rows, entries, mean, longest;
    int64_t row_bytes; // of the result
    bool has_wide_values;
} CsrSizes;

static CsrTiling choose_teams(const CsrSizes *a) {
    CsrTiling tiling = {.panels = divide_up(a->row_bytes, (int64_t)WARP * LANE_BYTES)};
    tiling.across = power_of_two(divide_up(a->row_bytes, tiling.panels * LANE_BYTES), WARP);
    // Where a few rows have many of the entries, most are far shorter than the mean.
    int64_t usual = a->longest > 8 * a->mean ? a->mean / 4 : a->mean;
    // A lane that went along wide values alone would need too many lines of the cache at once.
    int64_t lanes = a->has_wide_values ? usual
                    : usual <= 8       ? 1
                                       : divide_up(2 * usual, INT64_C(7) * tiling.across);
    tiling.along = power_of_two(lanes, WARP / tiling.across);
    // Wide loads take registers, and so would leave fewer warps to hide the waits for memory.
    bool is_wide = a->has_wide_values || a->row_bytes > tiling.panels * WARP * PACK_BYTES;
    tiling.unroll = is_wide ? 2 : a->row_bytes <= 8 && tiling.along == 1 ? 8 : 4;
    int long_row = STEPS_OF_SHORT_ROW * tiling.along * tiling.unroll;
    tiling.long_row = tiling.across * tiling.along < WARP && a->longest > long_row ? long_row : 0;
    return tiling;
}

static void choose_pieces(const CsrSizes *a, CsrTiling *tiling) {
    int teams = WARP / tiling->across / tiling->along;
    // A warp takes about a microsecond for a step, in which each lane loads four entries.
    int64_t most_steps = teams * a->longest * tiling->across / (INT64_C(4) * WARP);
    int64_t bytes = a->entries * (12 + a->row_bytes / 4) + a->rows * a->row_bytes;
    // Balancing costs about a quarter, and of many teams seldom all have long rows at once.
    int64_t allowed_steps = bytes / BYTES_PER_MICROSECOND / 2 * divide_up(teams, USUAL_LONG_ROWS);
    tiling->is_balanced = most_steps > larger(8, allowed_steps);
    if (tiling->is_balanced) {
        int64_t path = a->rows + a->entries;
        int64_t length = clamp(path / RESIDENT_WARPS, 128, a->row_bytes <= PACK_BYTES ? 512 : 256);
        tiling->piece_length = larger(length, divide_up(path, MAX_BALANCED_PIECES));
        tiling->pieces = divide_up(path, tiling->piece_length);
    } else {
        int64_t rounds = divide_up(LEAST_WARP_LOADS, (a->mean + 1) * teams * tiling->across);
        tiling->piece_length = teams * clamp(a->rows / teams / 2 / RESIDENT_WARPS, 1, rounds);
        tiling->pieces = divide_up(a->rows, tiling->piece_length);
    }
}

CsrTiling csr_tiling(const Operation *operation) {
    CsrSizes a = {.rows = operation->result->sizes[0],
                  .entries = shape_count(operation->operands[SPMM_VALUES]),
                  .row_bytes = result_row_bytes(operation)};
    int64_t longest = operation->settings->longest_row;
    a.longest = longest > 0 ? smaller(longest, a.entries) : a.entries;
    a.mean = divide_up(a.entries, a.rows);
    a.has_wide_values = dtype_size(operation->dtype) == PACK_BYTES && a.row_bytes == PACK_BYTES;
    CsrTiling tiling = choose_teams(&a);
    choose_pieces(&a, &tiling);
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
