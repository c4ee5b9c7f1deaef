// Runs a row program: each thread takes a band of rows through all the stages, whose values stay in
// its cache. A stage on a band is an ordinary scalar program.
#include "exec/cpu/tasks.h"
#include "exec/cpu/threads.h"
#include "ir/row_program.h"

#include <stdlib.h>

enum { DEVICE_BUFFER, SCRATCH_BUFFER };

typedef struct RowRun {
    const Bound *bound;
    const RowProgram *program;
    // A band has `extent` indices of this axis, one of those before it and all of those after it.
    int axis;
    int64_t extent, rows;
    int64_t offsets[ROW_MAX_STAGES + 1]; // of each stage's values in the scratch memory
} RowRun;

typedef struct RowBand {
    const RowRun *run;
    const Plan *plan; // of two buffers: the device's memory, and the thread's scratch memory
    int64_t corner[ROW_KIND_RANK], sizes[ROW_KIND_RANK];
} RowBand;

static Shape space_in_band(const RowBand *band, Shape space) {
    for (int axis = 0; axis < ROW_KIND_RANK; axis++)
        space.sizes[axis] = band->sizes[axis];
    return space;
}

// The band's part of an operand or a result, with the shape of `space` and any gathered axis.
static Operand in_device(const RowBand *band, View view, const Shape *space) {
    if (view.buffer != NO_BUFFER) {
        view.offset = operand_offset(band->run->bound->plan, &view) / dtype_size(view.dtype);
        view.buffer = DEVICE_BUFFER;
    }
    for (int axis = 0; axis < ROW_SPACE_RANK; axis++) {
        view.offset += axis < ROW_KIND_RANK ? band->corner[axis] * view.strides[axis] : 0;
        view.shape.sizes[axis] = space->sizes[axis];
    }
    return (Operand){view};
}

// A stage's values, as `input` indexes them. The inner axes are the slowest, since they are short.
static Operand in_scratch(const RowBand *band, const StageInput *input, const Shape *space) {
    const RowProgram *program = band->run->program;
    const RowStage *stage = &program->stages[input->stage];
    View view = {SCRATCH_BUFFER, stage_dtype(stage), .shape = *space};
    Shape own = space_in_band(band, stage->program.space);
    int64_t stride = 1;
    for (int turn = ROW_FIRST_INNER_AXIS - 1; turn >= 0; turn--) {
        int axis =
            program->tiling.along_memory ? turn : (turn + ROW_KIND_RANK) % ROW_FIRST_INNER_AXIS;
        int64_t size = axes_have(stage->program.reduced, axis) ? 1 : own.sizes[axis];
        view.strides[axis] = size > 1 ? stride : 0;
        stride *= size;
    }
    for (int k = 0; k < ROW_KIND_RANK; k++)
        view.strides[ROW_FIRST_INNER_AXIS + k] = input->strides[k] * stride;
    view.offset =
        band->run->offsets[input->stage] / dtype_size(view.dtype) + input->offset * stride;
    return (Operand){view};
}

// The result is given on all nine axes.
static Status run_program(const RowBand *band, const Program *program, Operand *operands, int count,
                          Operand result, Error *error) {
    result.view.shape = shape_select(&program->space, ~program->reduced);
    for (int axis = 0, kept = 0; axis < ROW_SPACE_RANK; axis++)
        if (!axes_have(program->reduced, axis))
            result.view.strides[kept++] = result.view.strides[axis];
    Task task = {.kind = TASK_COMPUTE,
                 .settings = {.program = program},
                 .operands = operands,
                 .operand_count = count,
                 .results = &result,
                 .result_count = 1,
                 .workspace = NO_BUFFER};
    return cpu_program(&(Bound){band->plan, &task, band->run->bound->memory}, error);
}

static Status run_stage(const RowBand *band, int index, Error *error) {
    const Task *task = band->run->bound->task;
    const RowStage *stage = &band->run->program->stages[index];
    Program program = stage->program;
    program.space = space_in_band(band, program.space);
    Operand operands[PROGRAM_MAX_OPERANDS];
    for (int i = 0; i < stage->input_count; i++) {
        const StageInput *input = &stage->inputs[i];
        operands[i] = input->operand == ROW_NONE
                          ? in_scratch(band, input, &program.space)
                          : in_device(band, task->operands[input->operand].view, &program.space);
    }
    StageInput own = stage_as_input(stage, index);
    if (stage->result == ROW_NONE)
        return run_program(band, &program, operands, stage->input_count,
                           in_scratch(band, &own, &program.space), error);
    View whole = stage_result_view(stage, &task->results[stage->result].view);
    Shape kept = space_in_band(band, whole.shape);
    Operand stored = in_device(band, whole, &kept);
    if (!row_stage_phases_reading(band->run->program, index))
        return run_program(band, &program, operands, stage->input_count, stored, error);
    Operand values = in_scratch(band, &own, &kept);
    TRY(run_program(band, &program, operands, stage->input_count, values, error));
    Program copy = {kept, &(Instruction){INSTRUCTION_LOAD, whole.dtype}, 1, .parts = 1};
    return run_program(band, &copy, &values, 1, stored, error);
}

static void locate_band(RowBand *band, int64_t number) {
    const RowRun *run = band->run;
    for (int axis = ROW_KIND_RANK - 1; axis >= 0; axis--) {
        int64_t size = run->program->space.sizes[axis];
        int64_t extent = axis > run->axis ? size : axis == run->axis ? run->extent : 1;
        band->corner[axis] = number % divide_up(size, extent) * extent;
        band->sizes[axis] = smaller(extent, size - band->corner[axis]);
        number /= divide_up(size, extent);
    }
}

static Status run_bands(void *context, int64_t first, int64_t end, Error *error) {
    const RowRun *run = context;
    char *scratch =
        aligned_alloc(PRIMITIVE_ALIGNMENT, (size_t)run->offsets[run->program->stage_count]);
    if (!scratch)
        return error_out_of_memory(error);
    Buffer buffers[] = {
        [SCRATCH_BUFFER] = {.offset = (intptr_t)scratch - (intptr_t)run->bound->memory}};
    RowBand band = {run, &(Plan){.buffers = {buffers, COUNT_OF(buffers)}}};
    Status status = STATUS_OK;
    for (int64_t number = first; number < end && status == STATUS_OK; number++) {
        locate_band(&band, number);
        for (int index = 0; index < run->program->stage_count && status == STATUS_OK; index++)
            status = run_stage(&band, index, error);
    }
    free(scratch);
    return status;
}

Status cpu_rows(const Bound *bound, Error *error) {
    const RowProgram *program = bound->task->settings.rows;
    const int64_t *sizes = program->space.sizes;
    RowRun run = {bound, program, ROW_KIND_RANK - 1, .rows = 1};
    while (run.axis > 0 && run.rows * sizes[run.axis] <= program->tiling.rows)
        run.rows *= sizes[run.axis--];
    run.extent = smaller(program->tiling.rows / run.rows, sizes[run.axis]);
    run.rows *= run.extent;
    for (int i = 0; i < program->stage_count; i++) {
        const RowStage *stage = &program->stages[i];
        int64_t bytes = run.rows * stage_kept(stage, ~ROW_AXES) * dtype_size(stage_dtype(stage));
        run.offsets[i + 1] = run.offsets[i] + round_up(bytes, PRIMITIVE_ALIGNMENT);
    }
    int64_t bands =
        row_points(&program->space, axes_all(run.axis)) * divide_up(sizes[run.axis], run.extent);
    return cpu_parallel(bands, CPU_RANGE_NANOSECONDS, run_bands, &run, error);
}
