// Scalar programs.
#include "planner/primitives/descriptors.h"

static double program_flops(const Task *task) {
    const Program *program = task->settings.program;
    int operations = program->reduction != REDUCTION_NONE;
    for (int i = 0; i < program->length; i++)
        operations += program->code[i].kind == INSTRUCTION_APPLY &&
                      program->code[i].op != SCALAR_CAST &&
                      dtype_is_inexact(program->code[i].dtype);
    return operations * (double)shape_count(&program->space);
}

static int64_t program_workspace(const Task *task) {
    int64_t parts = task->settings.program->parts;
    return parts > 1 ? parts * shape_count(&task->results[0].view.shape) * PROGRAM_PARTIAL_BYTES
                     : 0;
}

const PrimitiveInfo primitive_program = {.name = "elementwise",
                                         .flops = program_flops,
                                         .workspace = program_workspace,
                                         .efficiency = 0.25};
