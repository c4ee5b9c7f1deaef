// Writes the source that calls kernels/csr.cuh, for a task of its own or a stage of a bundle.
#include "ir/sparse.h"
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/stages.h"
#include "ir/gpu.h"

#include <inttypes.h>

_Static_assert(CSR_WARPS *WARP == ROW_FINISHING_THREADS, "both kernels have the same grid");
_Static_assert(sizeof(CsrLaunch) <= sizeof(int64_t) * ROW_MAX_WORDS, "it goes in a RowCall");

static CsrTiling tiling_of(const Task *task) {
    Operation operation = operation_of_task(task);
    return csr_tiling(&operation);
}

static const Operand *starts_of(const Task *task) {
    return &task->operands[task->primitive == PRIMITIVE_SPMM ? SPMM_STARTS : SPREDUCE_STARTS];
}

static bool has_weights(const Task *task) {
    return task->operand_count > SPMM_WEIGHTS;
}

// The widest load to which all rows of X and of the result are aligned.
static int64_t pack_bytes(const Task *task, int64_t row_bytes) {
    const View *x = &task->operands[SPMM_DENSE].view;
    int64_t offsets = (x->offset | task->results[0].view.offset) * dtype_size(x->dtype);
    return common_divisor(common_divisor(PACK_BYTES, row_bytes), offsets);
}

// Beside real values, a complex X counts as a real one with twice the columns.
void sparse_write_struct(Text *source, const Task *task, const char *name) {
    CsrTiling tiling = tiling_of(task);
    DType dtype = task->operands[SPMM_VALUES].view.dtype;
    text_append(source,
                "#include \"csr.cuh\"\n\nstruct %s {\n    using T = %s_;\n    using Position = "
                "unsigned%s;\n"
                "    static constexpr bool is_balanced = %d, has_weights = %d;\n"
                "    static constexpr unsigned across = %d, along = %d, unroll = %d, "
                "long_row = %d, panels = %" PRId64 ";\n",
                name, dtype_names[dtype],
                starts_of(task)->view.dtype == DTYPE_INT64 ? " long long" : "", tiling.is_balanced,
                has_weights(task), tiling.across, tiling.along, tiling.unroll, tiling.long_row,
                tiling.panels);
    if (task->primitive == PRIMITIVE_SPREDUCE) {
        text_append(source, "    using Row = RowReduction<%s, %s>;\n};\n", name,
                    writer_accumulator(task->settings.reduction, dtype, true).chars);
        return;
    }
    const View *result = &task->results[0].view;
    int64_t row_bytes = shape_columns(&result->shape) * dtype_size(result->dtype);
    int64_t pack = pack_bytes(task, row_bytes);
    text_append(
        source,
        "    static constexpr unsigned each = %" PRId64 ", packs = %" PRId64 ", depth = %" PRId64
        ", column_parts = %" PRId64 ";\n    using Row = RowProduct<%s>;\n};\n",
        pack / dtype_size(dtype), row_bytes / pack,
        divide_up(row_bytes / pack, tiling.panels * tiling.across),
        view_is_dense(result, ORDER_ROW) ? 0 : dtype_size(result->dtype) / dtype_size(dtype), name);
}

void sparse_write_stage(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    CsrTiling tiling = tiling_of(task);
    bool is_product = task->primitive == PRIMITIVE_SPMM;
    const Operand *arrays[] = {task->results, &task->operands[SPMM_VALUES], starts_of(task),
                               is_product ? &task->operands[SPMM_DENSE] : NULL,
                               is_product ? &task->operands[SPMM_INDICES] : NULL};
    text_append(writer->source, "csr_in_bundle<%s>(%s, CsrLaunch{",
                bundle_program_name(writer, stage->task).chars, stage_group(writer, stage).chars);
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        text_append(writer->source, "%s, ",
                    arrays[i] ? writer_address(writer, &arrays[i]->view).chars : "nullptr");
    text_append(writer->source, "%" PRId64 ", %" PRId64 ", %" PRId64 "});\n",
                task->results[0].view.shape.sizes[0], tiling.pieces, tiling.piece_length);
}

static void write_kernel(Text *source, const char *name) {
    text_append(source,
                "\nextern \"C\" __global__ void __launch_bounds__(CSR_WARPS * WARP)\n"
                "%s(const __grid_constant__ CsrLaunch a) {\n    csr_%s<M>(a);\n}\n",
                name, name);
}

static CsrLaunch launch_of(const Bound *bound, const CsrTiling *tiling) {
    const Task *task = bound->task;
    CsrLaunch launch = {.result = bound_address(bound, task->results),
                        .values = bound_address(bound, &task->operands[SPMM_VALUES]),
                        .starts = bound_address(bound, starts_of(task)),
                        .rows = task->results[0].view.shape.sizes[0],
                        .pieces = tiling->pieces,
                        .piece_length = tiling->piece_length};
    if (task->primitive == PRIMITIVE_SPMM) {
        launch.x = bound_address(bound, &task->operands[SPMM_DENSE]);
        launch.indices = bound_address(bound, &task->operands[SPMM_INDICES]);
    }
    if (has_weights(task)) {
        launch.weights = bound_address(bound, &task->operands[SPMM_WEIGHTS]);
        launch.weighted_sums = bound_address(bound, &task->results[SPMM_WEIGHTED_SUMS]);
    }
    if (tiling->is_balanced) {
        char *workspace = bound_workspace(bound).data;
        launch.open_rows = (unsigned *)workspace;
        launch.open_sums = workspace + csr_open_sums_offset(tiling);
    }
    return launch;
}

void codegen_sparse(const Bound *bound, Text *source, RowCall *call) {
    CsrTiling tiling = tiling_of(bound->task);
    sparse_write_struct(source, bound->task, "M");
    write_kernel(source, CODEGEN_KERNEL);
    if (tiling.is_balanced)
        write_kernel(source, CODEGEN_FINISHING_KERNEL);
    call->threads = CSR_WARPS * WARP;
    call->blocks = divide_up(tiling.pieces, CSR_WARPS) * tiling.panels;
    call->finishing_blocks = tiling.is_balanced ? call->blocks : 0;
    CsrLaunch launch = bound->memory ? launch_of(bound, &tiling) : (CsrLaunch){0};
    memcpy(call->words, &launch, sizeof launch);
}
