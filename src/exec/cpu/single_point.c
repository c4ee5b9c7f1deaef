#include "exec/cpu/single_point.h"

#include "base/scalar_block.h"

#include <string.h>

typedef struct PointRun {
    const Bound *bound;
    const Instruction *code;
    const void *values[PROGRAM_MAX_INSTRUCTIONS]; // NULL until they are needed
    Wide own[PROGRAM_MAX_INSTRUCTIONS];
} PointRun;

bool single_point_applies(const Task *task) {
    const Program *program = task->settings.program;
    if (program->reduction != REDUCTION_NONE || program->is_placed ||
        shape_count(&program->space) != 1)
        return false;
    // The interpreter has its own ways with these, such as a product for a square.
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        if (at->kind == INSTRUCTION_GATHER ||
            (at->kind == INSTRUCTION_APPLY && at->op == SCALAR_POWER))
            return false;
    return true;
}

static const void *evaluate(PointRun *run, int index);

static const void *apply(PointRun *run, const Instruction *instruction, Wide *result) {
    const int *sources = instruction->arguments;
    const void *arguments[SCALAR_MAX_ARITY] = {evaluate(run, sources[0])};
    if (instruction->op == SCALAR_WHERE)
        return evaluate(run, sources[*(const bool *)arguments[0] ? 1 : 2]);
    for (int i = 1; i < scalar_ops[instruction->op].arity; i++)
        arguments[i] = evaluate(run, sources[i]);
    scalar_op_apply(instruction->op, run->code[sources[0]].dtype, instruction->dtype, arguments,
                    result, 1);
    return result;
}

static const void *load(const PointRun *run, const Instruction *instruction, Wide *result) {
    const Operand *operand = &run->bound->task->operands[instruction->operand];
    if (instruction->kind == INSTRUCTION_POSITION)
        return &operand->view.offset;
    const void *element = bound_address(run->bound, operand);
    if (operand->view.dtype == instruction->dtype)
        return element;
    block_convert(result, instruction->dtype, element, operand->view.dtype, 1);
    return result;
}

static const void *evaluate(PointRun *run, int index) {
    const Instruction *instruction = &run->code[index];
    Wide *own = &run->own[index];
    if (run->values[index])
        return run->values[index];
    if (instruction->kind == INSTRUCTION_CONSTANT) {
        if (instruction->dtype == DTYPE_INT64 || instruction->dtype == DTYPE_FLOAT64)
            return &instruction->constant;
        scalar_store((Scalar){instruction->dtype, instruction->constant}, own);
        return run->values[index] = own;
    }
    return run->values[index] = instruction->kind == INSTRUCTION_APPLY
                                    ? apply(run, instruction, own)
                                    : load(run, instruction, own);
}

void single_point_run(const Bound *bound) {
    const Program *program = bound->task->settings.program;
    // Not zeroed as a whole, which would take most of the time.
    PointRun run;
    run.bound = bound;
    run.code = program->code;
    memset((void *)run.values, 0, (size_t)program->length * sizeof *run.values);
    const void *value = evaluate(&run, program->length - 1);
    const Operand *result = &bound->task->results[0];
    void *target = bound_address(bound, result);
    DType dtype = program->code[program->length - 1].dtype;
    Wide converted;
    if (dtype != result->view.dtype) {
        block_convert(&converted, result->view.dtype, value, dtype, 1);
        value = &converted;
    }
    memmove(target, value, (size_t)dtype_size(result->view.dtype));
}
