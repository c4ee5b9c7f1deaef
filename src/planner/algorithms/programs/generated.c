// A scalar program as one generated kernel, or two if its reduction is in parts.
#include "planner/algorithms/counts.h"

enum {
    MIN_ELEMENTS_IN_PARTS = 16384,
    MIN_ELEMENTS_PER_PART = 1024,
    MIN_PART_LENGTH = 64,
    MAX_PARTS = 1024,
    PARTIALS_WANTED = 32768, // enough blocks to fill a GPU
};

int64_t program_choose_parts(const Program *program) {
    Shape reduced = shape_select(&program->space, program->reduced);
    int64_t total = shape_count(&program->space);
    int64_t length = shape_count(&reduced);
    if (total < MIN_ELEMENTS_IN_PARTS)
        return 1;
    int64_t affordable = smaller(total / MIN_ELEMENTS_PER_PART, length / MIN_PART_LENGTH);
    return clamp(smaller(PARTIALS_WANTED / (total / length), affordable), 1, MAX_PARTS);
}

static double program_flops(const Operation *operation) {
    const Program *program = operation->settings->program;
    int operations = program->reduction != REDUCTION_NONE;
    for (int i = 0; i < program->length; i++)
        operations += program->code[i].kind == INSTRUCTION_APPLY &&
                      program->code[i].op != SCALAR_CAST &&
                      dtype_is_inexact(program->code[i].dtype);
    return operations * (double)shape_count(&program->space);
}

static int64_t program_workspace(const Operation *operation) {
    int64_t parts = operation->settings->program->parts;
    return parts > 1 ? parts * shape_count(operation->result) * PROGRAM_PARTIAL_BYTES : 0;
}

const Algorithm program_generated = {.name = "generated",
                                     .primitive = PRIMITIVE_PROGRAM,
                                     .flops = program_flops,
                                     .efficiency = 0.25,
                                     .workspace = program_workspace};
