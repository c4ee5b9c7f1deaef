#include "planner/passes/draft.h"

#include <string.h>

void draft_begin(Draft *draft) {
    draft->length = draft->operand_count = 0;
}

void draft_take(Draft *draft, const Node *node) {
    const Program *program = node->call->settings.program;
    draft->length = program->length;
    memcpy(draft->code, program->code, (size_t)program->length * sizeof *program->code);
    for (draft->operand_count = 0; draft->operand_count < node->operands.count;
         draft->operand_count++)
        draft->operands[draft->operand_count] = node->operands.items[draft->operand_count];
}

int draft_append(Draft *draft, Instruction instruction) {
    draft->code[draft->length] = instruction;
    return draft->length++;
}

int draft_append_once(Draft *draft, Instruction instruction) {
    bool is_constant = instruction.kind == INSTRUCTION_CONSTANT;
    size_t arity = is_constant ? 0 : (size_t)scalar_ops[instruction.op].arity;
    bool is_index = instruction.dtype == DTYPE_INT64 || instruction.dtype == DTYPE_BOOL;
    for (int i = 0; is_index && i < draft->length; i++) {
        const Instruction *known = &draft->code[i];
        if (known->kind == instruction.kind && known->dtype == instruction.dtype &&
            (is_constant ? known->constant.integer == instruction.constant.integer
                         : known->op == instruction.op) &&
            memcmp(known->arguments, instruction.arguments, arity * sizeof(int)) == 0)
            return i;
    }
    return draft_append(draft, instruction);
}

int draft_access(Draft *draft, Instruction access, const Value *value) {
    access.dtype = dtype_widened(value_dtype(value));
    access.operand = draft->operand_count++;
    draft->operands[access.operand] = value;
    return draft_append(draft, access);
}

// Each user of positions has a result of its own for them.
static bool reads_the_same(const Value *a, const Value *b) {
    Value other = *b;
    if (!a->source->node && !b->source->node && shape_equal(a->source->shape, b->source->shape))
        other.source = a->source;
    return value_equal(a, &other);
}

int draft_access_once(Draft *draft, Instruction access, const Value *value) {
    for (int i = 0; access.kind != INSTRUCTION_GATHER && i < draft->length; i++)
        if (draft->code[i].kind == access.kind &&
            reads_the_same(draft->operands[draft->code[i].operand], value))
            return i;
    return draft_access(draft, access, value);
}

int draft_load(Draft *draft, const Value *value) {
    return draft_access(draft, (Instruction){.kind = INSTRUCTION_LOAD}, value);
}

int draft_constant(Draft *draft, Scalar constant) {
    return draft_append(
        draft, (Instruction){INSTRUCTION_CONSTANT, constant.dtype, .constant = constant.value});
}

int draft_cast(Draft *draft, int argument, DType dtype) {
    if (draft->code[argument].dtype == dtype)
        return argument;
    return draft_append(
        draft, (Instruction){INSTRUCTION_APPLY, dtype, SCALAR_CAST, .arguments = {argument}});
}

int draft_conjugate_if(Draft *draft, bool conjugated, int argument) {
    Instruction conjugate = {INSTRUCTION_APPLY, draft->code[argument].dtype, SCALAR_CONJ,
                             .arguments = {argument}};
    return conjugated ? draft_append(draft, conjugate) : argument;
}

int draft_binary(Draft *draft, ScalarOp op, int left, int right) {
    DType dtype = scalar_ops[op].yield == YIELD_BOOL ? DTYPE_BOOL : draft->code[left].dtype;
    return draft_append(draft,
                        (Instruction){INSTRUCTION_APPLY, dtype, op, .arguments = {left, right}});
}

int draft_with_integer(Draft *draft, ScalarOp op, int left, int64_t right) {
    return draft_binary(draft, op, left, draft_constant(draft, scalar_integer(right)));
}

int draft_where(Draft *draft, int condition, int chosen, int otherwise) {
    return draft_append(draft,
                        (Instruction){INSTRUCTION_APPLY, draft->code[chosen].dtype, SCALAR_WHERE,
                                      .arguments = {condition, chosen, otherwise}});
}

Result *draft_positions(Graph *graph, const Shape *shape) {
    Result *positions =
        ARENA_MAKE(graph->arena, Result, .dtype = DTYPE_INT64, .shape = graph_shape(graph, shape));
    graph_lay_out(graph, positions, ORDER_ROW);
    return positions;
}

int draft_position(Draft *draft, Graph *graph, const Shape *space, int axis) {
    Shape line = shape_vector(space->sizes[axis]);
    const Value *positions = graph_result(graph, draft_positions(graph, &line), false);
    return draft_access(draft, (Instruction){.kind = INSTRUCTION_POSITION},
                        value_remap(graph, positions, space, &value_identity_map[axis]));
}

Program *draft_finish(Arena *arena, const Draft *draft, const Shape *space, Reduction reduction,
                      Axes reduced) {
    const Instruction *code = ARENA_COPY(arena, draft->code, draft->length);
    Program *program = ARENA_MAKE(arena, Program, *space, code, draft->length, reduction, reduced);
    program->parts = program_choose_parts(program);
    return program;
}

void draft_give(const Draft *draft, Graph *graph, Node *node) {
    Program *program = graph_resize_program(graph, node, &node->call->settings.program->space);
    program->code = ARENA_COPY(graph->arena, draft->code, draft->length);
    program->length = draft->length;
    node->operands = (Values){0};
    for (int i = 0; i < draft->operand_count; i++)
        LIST_PUSH(graph->arena, node->operands, draft->operands[i]);
}

Instruction draft_renumbered(Instruction instruction, const int *numbers) {
    for (int i = 0; i < SCALAR_MAX_ARITY; i++)
        instruction.arguments[i] = numbers[instruction.arguments[i]];
    return instruction;
}

// An access of the map, as the draft would make it.
typedef struct InlinedAccess {
    const Value *operand;
    int indices[2 * SCALAR_MAX_ARITY];
    int count;
} InlinedAccess;

// `access` has the draft's instructions as its arguments.
static InlinedAccess inline_access(Graph *graph, const DraftInlining *inlining,
                                   const Instruction *access) {
    const Value *own = inlining->map->operands.items[access->operand];
    InlinedAccess inlined = {value_seen_through(graph, inlining->seen, own)};
    for (int i = 0; i < inlining->seen->shape->rank - inlining->rank; i++) {
        int axis = inlining->rank + inlined.count;
        if (axes_have(value_varying_axes(inlined.operand), axis))
            inlined.indices[inlined.count++] = inlining->indices[i];
        else
            inlined.operand = value_select(graph, inlined.operand, axis, 0);
    }
    for (int i = 0; i < own->shape->rank - inlining->seen->source->shape->rank; i++)
        inlined.indices[inlined.count++] = access->arguments[i];
    return inlined;
}

static int with_integer_once(Draft *draft, ScalarOp op, int left, int64_t integer) {
    Instruction constant = {INSTRUCTION_CONSTANT, DTYPE_INT64, .constant.integer = integer};
    int right = draft_append_once(draft, constant);
    return draft_append_once(
        draft, (Instruction){INSTRUCTION_APPLY, DTYPE_INT64, op, .arguments = {left, right}});
}

// A position along gathered axes follows from their indices.
static int inline_position(Draft *draft, Graph *graph, const InlinedAccess *inlined, int rank) {
    View view = value_view(inlined->operand);
    const Value *first = inlined->operand;
    int sum = -1;
    for (int i = 0; i < inlined->count; i++) {
        int64_t stride = view.strides[rank + i];
        int term = inlined->indices[i];
        term = stride == 1 ? term : with_integer_once(draft, SCALAR_MULTIPLY, term, stride);
        sum = i == 0 ? term : draft_binary(draft, SCALAR_ADD, sum, term);
        first = value_select(graph, first, rank, 0);
    }
    if (value_varying_axes(first))
        return draft_binary(
            draft, SCALAR_ADD, sum,
            draft_access_once(draft, (Instruction){.kind = INSTRUCTION_POSITION}, first));
    return view.offset == 0 ? sum : with_integer_once(draft, SCALAR_ADD, sum, view.offset);
}

bool draft_can_inline(const Draft *draft, Graph *graph, const DraftInlining *inlining,
                      int instructions, int operands) {
    const Program *program = inlining->map->call->settings.program;
    if (inlining->seen->shape->rank + SCALAR_MAX_ARITY > SHAPE_MAX_RANK)
        return false;
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        int indices = instruction_has_operand(at) ? inline_access(graph, inlining, at).count : 0;
        if (indices > SCALAR_MAX_ARITY)
            return false;
        instructions += at->kind == INSTRUCTION_POSITION && indices > 0 ? 3 * indices + 3 : 1;
    }
    return draft->length + instructions <= PROGRAM_MAX_INSTRUCTIONS &&
           draft->operand_count + inlining->map->operands.count + operands <= PROGRAM_MAX_OPERANDS;
}

int draft_inline(Draft *draft, Graph *graph, const DraftInlining *inlining) {
    const Program *program = inlining->map->call->settings.program;
    int numbers[PROGRAM_MAX_INSTRUCTIONS] = {0};
    for (int i = 0; i < program->length; i++) {
        Instruction instruction = draft_renumbered(program->code[i], numbers);
        // The value of a program is that of its last instruction, so that one is always new.
        bool is_last = i == program->length - 1;
        if (!instruction_has_operand(&instruction)) {
            numbers[i] = (is_last ? draft_append : draft_append_once)(draft, instruction);
            continue;
        }
        InlinedAccess inlined = inline_access(graph, inlining, &instruction);
        if (instruction.kind == INSTRUCTION_POSITION && inlined.count > 0) {
            numbers[i] = inline_position(draft, graph, &inlined, inlining->rank);
            if (is_last)
                numbers[i] = draft_with_integer(draft, SCALAR_ADD, numbers[i], 0);
            continue;
        }
        instruction.kind = inlined.count > 0 ? INSTRUCTION_GATHER : instruction.kind;
        memcpy(instruction.arguments, inlined.indices, sizeof instruction.arguments);
        numbers[i] =
            (is_last ? draft_access : draft_access_once)(draft, instruction, inlined.operand);
    }
    return numbers[program->length - 1];
}
