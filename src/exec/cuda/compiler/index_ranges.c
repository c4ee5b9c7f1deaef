#include "exec/cuda/compiler/index_ranges.h"

static IntegerRange between(int64_t least, int64_t most) {
    return (IntegerRange){least > INT32_MIN && most < INT32_MAX, least, most};
}

static IntegerRange range_of_operation(const Instruction *at, const IntegerRange *ranges) {
    int first = at->op == SCALAR_WHERE;
    if (scalar_ops[at->op].arity != first + 2)
        return (IntegerRange){0};
    IntegerRange a = ranges[at->arguments[first]];
    IntegerRange b = ranges[at->arguments[first + 1]];
    if (!a.is_narrow || !b.is_narrow)
        return (IntegerRange){0};
    switch (at->op) {
    case SCALAR_ADD:
        return between(a.least + b.least, a.most + b.most);
    case SCALAR_SUBTRACT:
        return between(a.least - b.most, a.most - b.least);
    case SCALAR_MULTIPLY: {
        int64_t most = larger(a.most, -a.least) * larger(b.most, -b.least);
        return between(a.least >= 0 && b.least >= 0 ? 0 : -most, most);
    }
    case SCALAR_FLOOR_DIVIDE:
        return b.least > 0 ? between(smaller(a.least, 0), larger(a.most, 0)) : (IntegerRange){0};
    case SCALAR_REMAINDER:
        return b.least > 0 ? between(0, b.most - 1) : (IntegerRange){0};
    case SCALAR_WHERE:
    case SCALAR_MINIMUM:
    case SCALAR_MAXIMUM:
        return between(smaller(a.least, b.least), larger(a.most, b.most));
    default:
        return (IntegerRange){0};
    }
}

void index_ranges(const Task *task, IntegerRange *ranges) {
    const Program *program = task->settings.program;
    for (int i = 0; i < program->length; i++) {
        const Instruction *at = &program->code[i];
        ranges[i] = (IntegerRange){0};
        if (at->dtype != DTYPE_INT64)
            continue;
        if (at->kind == INSTRUCTION_CONSTANT) {
            ranges[i] = between(at->constant.integer, at->constant.integer);
        } else if (at->kind == INSTRUCTION_POSITION) {
            view_extent(&task->operands[at->operand].view, &ranges[i].least, &ranges[i].most);
            ranges[i] = between(ranges[i].least, ranges[i].most);
        } else if (at->kind == INSTRUCTION_APPLY) {
            ranges[i] = range_of_operation(at, ranges);
        }
    }
}

bool applies_to_narrow(const Program *program, const IntegerRange *ranges, int number) {
    const Instruction *at = &program->code[number];
    if (at->kind != INSTRUCTION_APPLY)
        return false;
    if (at->op >= SCALAR_LESS && at->op <= SCALAR_NOT_EQUAL)
        return ranges[at->arguments[0]].is_narrow && ranges[at->arguments[1]].is_narrow;
    return ranges[number].is_narrow;
}
