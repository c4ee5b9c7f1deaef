#include "ir/geqr.h"

#include "ir/gpu.h"

enum {
    // Of the matrix in one lane's registers: what leaves room for enough warps, and the most.
    USUAL_LANE_BYTES = 384,
    MOST_LANE_BYTES = 640,
    SURELY_SHARED_BYTES = 32 * 1024,
};

// The deeper a lane, the fewer shuffles for its arithmetic; but it holds a reflector's rows too.
static int64_t most_depth(DType dtype) {
    return dtype == DTYPE_COMPLEX128 ? 8 : 16;
}

int64_t geqr_max_rows(DType dtype) {
    return GEQR_MAX_LANES * most_depth(dtype);
}

static int lanes_for(int64_t count, int64_t each, int most) {
    int lanes = 1;
    while (lanes * each < count && lanes < most)
        lanes *= 2;
    return lanes;
}

QrTiling geqr_tiling(const Operation *operation) {
    const Shape *a = operation->operands[0];
    const Shape *b = operation->operands[1];
    int64_t size = dtype_size(operation->dtype);
    int64_t columns = shape_columns(a) + (b ? shape_columns(b) : 0);
    int row_lanes = lanes_for(shape_rows(a), most_depth(operation->dtype), GEQR_MAX_LANES);
    int64_t depth = divide_up(shape_rows(a), row_lanes);
    // Each column also has a sum and a scale.
    int64_t column_bytes = (depth + 1) * larger(size, 6);
    int column_lanes =
        lanes_for(columns, larger(USUAL_LANE_BYTES / column_bytes, 1), GEQR_MAX_LANES / row_lanes);
    int64_t chunks = divide_up(columns, MOST_LANE_BYTES / column_bytes * column_lanes);
    return (QrTiling){.row_lanes = row_lanes,
                      .column_lanes = column_lanes,
                      .depth = (int)depth,
                      .width = (int)divide_up(columns, chunks * column_lanes),
                      .chunks = (int)chunks,
                      .reflector_bytes = round_up(depth * size, PACK_BYTES) * row_lanes,
                      .stored = b && chunks == 1 ? 2 : smaller(shape_rows(a), shape_columns(a))};
}

int64_t geqr_workspace_bytes(QrTiling tiling) {
    int64_t bytes = tiling.stored * tiling.reflector_bytes;
    return bytes > SURELY_SHARED_BYTES ? bytes : 0;
}
