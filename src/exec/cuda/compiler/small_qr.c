// Describes a geqr or a gels to kernels/small_qr.cuh.
#include "exec/cuda/compiler/small.h"
#include "ir/geqr.h"

// `more_bytes` of shared memory are for the caller.
static void write_householder(const SmallWriter *writer, QrTiling tiling, int64_t more_bytes) {
    const Task *task = writer->task;
    const View *a = &task->operands[0].view;
    const View *b = task->operand_count > 1 ? &task->operands[1].view : NULL;
    int lanes = tiling.row_lanes * tiling.column_lanes;
    int64_t size = dtype_size(a->dtype);
    // As SharedQr has them: the reflectors' scalars, and the parts of sums over several warps.
    int64_t steps = smaller(shape_rows(&a->shape), shape_columns(&a->shape));
    int64_t parts = tiling.row_lanes > WARP ? lanes / WARP * (tiling.width + 1) : 1;
    int64_t bytes = round_up((2 * steps + parts) * size, PACK_BYTES) + more_bytes;
    int64_t reflector_bytes = tiling.stored * tiling.reflector_bytes;
    bool is_shared =
        geqr_workspace_bytes(tiling) == 0 ||
        in_odd_packs(bytes + reflector_bytes) <= writer->bound->plan->machine.shared_bytes;
    small_write_constant(writer, "rows", shape_rows(&a->shape));
    small_write_constant(writer, "columns", shape_columns(&a->shape));
    small_write_constant(writer, "sides", b ? shape_columns(&b->shape) : 0);
    small_write_constant(writer, "row_lanes", tiling.row_lanes);
    small_write_constant(writer, "column_lanes", tiling.column_lanes);
    small_write_constant(writer, "depth", tiling.depth);
    small_write_constant(writer, "width", tiling.width);
    small_write_constant(writer, "chunks", tiling.chunks);
    small_write_constant(writer, "stored", tiling.stored);
    small_write_constant(writer, "parts", parts);
    small_write_constant(writer, "is_shared", is_shared);
    small_write_faults(writer);
    small_write_matrices(writer, "A", a);
    small_write_matrices(writer, "B", b ? b : a);
    small_write_matrices(writer, "X", &task->results[0].view);
    small_write_teams(writer, lanes, in_odd_packs(bytes + (is_shared ? reflector_bytes : 0)));
}

void small_write_geqr(const SmallWriter *writer) {
    Operation operation = operation_of_task(writer->task);
    QrTiling tiling = geqr_tiling(&operation);
    const Operand *results = writer->task->results;
    int64_t size = dtype_size(operation.dtype);
    const Shape *r = &results[QR_R].view.shape;
    int64_t sides = operation.operands[1] ? shape_columns(operation.operands[1]) : 0;
    int64_t staged_bytes = shape_rows(r) * larger(shape_columns(r), sides) * size;
    bool is_staged = tiling.chunks == 1 && tiling.column_lanes * size < SECTOR_BYTES &&
                     geqr_workspace_bytes(tiling) == 0;
    write_householder(writer, tiling, is_staged ? staged_bytes : 0);
    small_write_constant(writer, "is_staged", is_staged);
}

void small_write_gels(const SmallWriter *writer) {
    const View *a = &writer->task->operands[0].view;
    int64_t columns = shape_columns(&a->shape);
    int64_t all = columns + shape_columns(&writer->task->operands[1].view.shape);
    // As SharedTriangle has them: R and Q.H B, two scalars for each column of A, and the exponents.
    Operation operation = operation_of_task(writer->task);
    write_householder(writer, geqr_tiling(&operation),
                      round_up(columns * (all + 2) * dtype_size(a->dtype) + 4 * all, PACK_BYTES));
    text_append(writer->source, "    static constexpr double inverse_limit = %a;\n",
                rank_inverse_limit(rank_noise(a->dtype, shape_rows(&a->shape), columns), columns));
}
