// Simplifies a program for one block, by the range of values that each instruction can take there.
#include "planner/passes/split/methods.h"

#include "ir/graph/value.h"

// Sums and differences of numbers within this cannot overflow.
#define MAX_MAGNITUDE (INT64_C(1) << 61)

// The values that a bool or an int64 may take.
typedef struct ValueRange {
    bool is_known;
    int64_t low, high;
} ValueRange;

static ValueRange between(int64_t low, int64_t high) {
    return (ValueRange){low >= -MAX_MAGNITUDE && high <= MAX_MAGNITUDE, low, high};
}

static ValueRange truth(bool always, bool never) {
    return between(always, !never);
}

static ValueRange binary_range(const Instruction *instruction, ValueRange a, ValueRange b) {
    bool is_bool = instruction->dtype == DTYPE_BOOL;
    bool apart = a.high < b.low || b.high < a.low;
    bool same = a.low == b.high && a.high == b.low;
    switch (instruction->op) {
    case SCALAR_ADD:
        return is_bool ? (ValueRange){0} : between(a.low + b.low, a.high + b.high);
    case SCALAR_SUBTRACT:
        return is_bool ? (ValueRange){0} : between(a.low - b.high, a.high - b.low);
    case SCALAR_LESS:
        return truth(a.high < b.low, a.low >= b.high);
    case SCALAR_LESS_EQUAL:
        return truth(a.high <= b.low, a.low > b.high);
    case SCALAR_EQUAL:
        return truth(same, apart);
    case SCALAR_NOT_EQUAL:
        return truth(apart, same);
    case SCALAR_AND:
        return is_bool ? between(a.low && b.low, a.high && b.high) : (ValueRange){0};
    case SCALAR_OR:
        return is_bool ? between(a.low || b.low, a.high || b.high) : (ValueRange){0};
    default:
        return (ValueRange){0};
    }
}

static ValueRange range_of(const Instruction *instruction, const Value *const *operands,
                           const ValueRange *ranges) {
    if (instruction->dtype != DTYPE_BOOL && instruction->dtype != DTYPE_INT64)
        return (ValueRange){0};
    ValueRange range = {0};
    if (instruction->kind == INSTRUCTION_CONSTANT) {
        range = between(instruction->constant.integer, instruction->constant.integer);
    } else if (instruction->kind == INSTRUCTION_POSITION) {
        View view = value_view(operands[instruction->operand]);
        view_extent(&view, &range.low, &range.high);
        range.is_known = true;
    } else if (instruction->kind == INSTRUCTION_APPLY) {
        ValueRange a = ranges[instruction->arguments[0]];
        if (scalar_ops[instruction->op].arity == 2 && a.is_known &&
            ranges[instruction->arguments[1]].is_known)
            range = binary_range(instruction, a, ranges[instruction->arguments[1]]);
        else if (instruction->op == SCALAR_INVERT && instruction->dtype == DTYPE_BOOL)
            range = between(!a.high, !a.low);
    }
    return range.is_known || instruction->dtype != DTYPE_BOOL ? range : between(0, 1);
}

static int argument_count(const Instruction *instruction) {
    return instruction->kind == INSTRUCTION_APPLY ? scalar_ops[instruction->op].arity
                                                  : instruction->kind == INSTRUCTION_GATHER;
}

// Decides the conditions that it can. Gives the instruction that now has the program's value.
static int fold(const Program *program, const Value *const *operands, Instruction *code) {
    ValueRange ranges[PROGRAM_MAX_INSTRUCTIONS];
    int stand_ins[PROGRAM_MAX_INSTRUCTIONS];
    int last = 0;
    for (int i = 0; i < program->length; i++) {
        Instruction *instruction = &code[i];
        *instruction = program->code[i];
        int *arguments = instruction->arguments;
        for (int j = 0; j < argument_count(instruction); j++)
            arguments[j] = stand_ins[arguments[j]];
        ranges[i] = range_of(instruction, operands, ranges);
        last = i;
        if (instruction->kind == INSTRUCTION_APPLY && instruction->op == SCALAR_WHERE &&
            ranges[arguments[0]].low == ranges[arguments[0]].high)
            last = arguments[ranges[arguments[0]].low ? 1 : 2];
        else if (instruction->dtype == DTYPE_BOOL && ranges[i].low == ranges[i].high)
            *instruction = (Instruction){INSTRUCTION_CONSTANT, DTYPE_BOOL,
                                         .constant = {.integer = ranges[i].low}};
        stand_ins[i] = last;
    }
    return last;
}

void specialise_program(const Program *program, const Value *const *operands, Draft *draft) {
    Instruction code[PROGRAM_MAX_INSTRUCTIONS] = {0};
    int last = fold(program, operands, code);
    bool is_needed[PROGRAM_MAX_INSTRUCTIONS] = {0};
    is_needed[last] = true;
    for (int i = last; i >= 0; i--)
        for (int j = 0; is_needed[i] && j < argument_count(&code[i]); j++)
            is_needed[code[i].arguments[j]] = true;
    int numbers[PROGRAM_MAX_INSTRUCTIONS] = {0};
    draft_begin(draft);
    for (int i = 0; i <= last; i++) {
        if (!is_needed[i])
            continue;
        for (int j = 0; j < argument_count(&code[i]); j++)
            code[i].arguments[j] = numbers[code[i].arguments[j]];
        numbers[i] = instruction_has_operand(&code[i])
                         ? draft_access(draft, code[i], operands[code[i].operand])
                         : draft_append(draft, code[i]);
    }
}
