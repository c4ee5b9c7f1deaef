#include "ir/row_program.h"

#include "ir/leaf.h"

View stage_result_view(const RowStage *stage, const View *stored) {
    View view = {stored->buffer, stored->dtype, false, stage->program.space, stored->offset};
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++)
        if (axes_have(stage->program.reduced, axis))
            view.shape.sizes[axis] = 1;
    for (int axis = 0; axis < stored->shape.rank; axis++)
        if (stage->result_axes[axis] != ROW_NONE)
            view.strides[stage->result_axes[axis]] = stored->strides[axis];
    return view;
}

int64_t row_partials_offset(const RowProgram *program, int stage) {
    int64_t offset = 0;
    for (const RowStage *at = program->stages; at < program->stages + stage; at++) {
        int64_t size = at->is_product ? dtype_size(stage_dtype(at)) : PROGRAM_PARTIAL_BYTES;
        if (stage_reduces(at, ROW_AXES))
            offset += round_up(program->tiling.blocks * stage_kept(at, ~ROW_AXES) * size,
                               PRIMITIVE_ALIGNMENT);
    }
    return offset;
}

Axes row_view_axes(const View *view) {
    Axes axes = 0;
    for (int axis = 0; axis < view->shape.rank; axis++)
        axes |= (Axes)(view->strides[axis] != 0 && view->shape.sizes[axis] > 1) << axis;
    return axes;
}

bool row_view_is_preloaded(const View *view) {
    Axes axes = row_view_axes(view);
    return view->buffer != NO_BUFFER && view->shape.rank == ROW_SPACE_RANK && (axes & ROW_AXES) &&
           !(axes & INNER_AXES);
}

unsigned row_operand_phases(const RowProgram *program, int operand) {
    unsigned phases = 0;
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++)
        for (int i = 0; i < at->input_count; i++)
            phases |= at->inputs[i].operand == operand ? at->phases : 0;
    return phases;
}

unsigned row_stage_phases_reading(const RowProgram *program, int stage) {
    unsigned phases = 0;
    for (const RowStage *at = program->stages; at < program->stages + program->stage_count; at++)
        for (int i = 0; i < at->input_count; i++)
            phases |= at->inputs[i].stage == stage ? at->phases : 0;
    return phases;
}

StageInput stage_as_input(const RowStage *stage, int index) {
    StageInput input = {ROW_NONE, index};
    for (int k = 0, axis = ROW_FIRST_INNER_AXIS; k < ROW_KIND_RANK; k++, axis++)
        if (stage_kept(stage, 1U << axis) > 1)
            input.strides[k] = (int)stage_kept(stage, INNER_AXES & ~axes_all(axis + 1));
    return input;
}
