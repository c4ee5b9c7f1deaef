#include "exec/cuda/compiler/writer.h"

#include "exec/cuda/compiler/index_ranges.h"
#include "ir/gpu.h"

#include <complex.h>
#include <inttypes.h>
#include <string.h>

Label writer_word(Writer *writer, int64_t word) {
    if (writer->word_count == writer->word_capacity)
        return label_format("(long long)0x%" PRIx64 "ULL", (uint64_t)word);
    writer->words[writer->word_count] = word;
    return label_format("w.word[%d]", writer->word_count++);
}

Label writer_stride(Writer *writer, const View *view, int64_t stride) {
    if (!writer->bundle)
        return writer_word(writer, stride);
    bool narrow = view->buffer != NO_BUFFER &&
                  writer->bound.plan->buffers.items[view->buffer].bytes <= INT32_MAX;
    return label_format("%" PRId64 "%s", stride, narrow ? "" : "LL");
}

static Label real_text(Writer *writer, double real) {
    int64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return label_format("__longlong_as_double(%s)", writer_word(writer, bits).chars);
}

Label writer_constant(Writer *writer, DType dtype, Wide value) {
    const char *type = dtype_names[dtype];
    if (!dtype_is_inexact(dtype))
        return label_format("%s_(%s)", type, writer_word(writer, value.integer).chars);
    if (!dtype_is_complex(dtype))
        return label_format("%s_(%s)", type, real_text(writer, value.real).chars);
    Label real = real_text(writer, creal(value.pair));
    return label_format("op_cast<%s_>(complex128_{%s, %s})", type, real.chars,
                        real_text(writer, cimag(value.pair)).chars);
}

Label writer_in_memory(Writer *writer, const char *type, int64_t offset) {
    if (writer->bundle)
        return label_format("w.template in_memory<%s>(%s)", type,
                            writer_word(writer, offset).chars);
    return label_format("reinterpret_cast<%s *>(%s)", type,
                        writer_word(writer, (intptr_t)writer->bound.memory + offset).chars);
}

Label writer_address(Writer *writer, const View *view) {
    Label type = label_format("%s_", dtype_names[view->dtype]);
    const Resident *resident =
        writer->bundle ? bundle_resident(writer->bundle, view->buffer) : NULL;
    if (!resident)
        return writer_in_memory(writer, type.chars, operand_offset(writer->bound.plan, view));
    if (writer->bundle->points > 0)
        return label_format("(&w.held.b%d)", (int)(resident - writer->bundle->residents.items));
    return label_format("shared_at<%s>(%" PRId64 ")", type.chars,
                        resident->offset + view->offset * dtype_size(view->dtype));
}

Label writer_accumulator(Reduction reduction, DType dtype, bool is_short) {
    if (is_short && dtype_kind(dtype) == KIND_REAL && reduction >= REDUCTION_MIN)
        return label_format("RealExtreme<%s_, %d, %d>", dtype_names[dtype],
                            reduction == REDUCTION_MAX || reduction == REDUCTION_ARGMAX,
                            reduction_gives_position(reduction));
    return label_format("reduce_%s<%s_>", reduction_name(reduction), dtype_names[dtype]);
}

// Within a small enough buffer an offset is worked out in 32 bits.
static bool has_narrow_offsets(const Writer *writer, const View *view) {
    return view->buffer != NO_BUFFER &&
           writer->bound.plan->buffers.items[view->buffer].bytes / dtype_size(view->dtype) <=
               INT32_MAX;
}

static const View *view_of(const Writer *writer, const Nest *nest, int operand) {
    const Task *task = writer->bound.task;
    return operand == nest->result ? &task->results[0].view : &task->operands[operand].view;
}

// Appends " + (at[0] * stride + ...)" for the first `axes` axes.
static void write_offset(Writer *writer, const Nest *nest, int operand, int axes) {
    const View *view = view_of(writer, nest, operand);
    bool is_narrow = !writer->bundle && has_narrow_offsets(writer, view);
    const char *type = is_narrow ? "(int)" : "";
    text_append(writer->source, "%s", is_narrow ? " + (0" : "");
    for (int axis = 0; axis < axes; axis++) {
        int64_t stride = nest->axes[axis].strides[operand];
        if (stride == 1)
            text_append(writer->source, " + %sat[%d]", is_narrow ? type : "(long long)", axis);
        else if (stride != 0)
            text_append(writer->source, " + %sat[%d] * %s%s", type, axis, type,
                        writer_stride(writer, view, stride).chars);
    }
    text_append(writer->source, "%s", is_narrow ? ")" : "");
}

// Ends a call of clamp_index for an axis of an operand.
static void write_picked_axis(Writer *writer, const View *view, int axis) {
    Label size = writer_word(writer, view->shape.sizes[axis]);
    text_append(writer->source, ", (%s)%s) * %s",
                view->shape.sizes[axis] <= INT32_MAX ? "int" : "long long", size.chars,
                writer_stride(writer, view, view->strides[axis]).chars);
}

static void write_gather(Writer *writer, const Nest *nest, const Instruction *instruction) {
    const View *view = &writer->bound.task->operands[instruction->operand].view;
    text_append(writer->source, "*(%s + %s(0", writer_address(writer, view).chars,
                has_narrow_offsets(writer, view) ? "int" : "");
    write_offset(writer, nest, instruction->operand, nest->kept + nest->reduced);
    int rank = writer->bound.task->settings.program->space.rank;
    for (int axis = rank; axis < view->shape.rank; axis++) {
        text_append(writer->source, " + clamp_index(v%d", instruction->arguments[axis - rank]);
        write_picked_axis(writer, view, axis);
    }
    text_append(writer->source, "))");
}

void writer_aligned_address(Writer *writer, const View *view, Label address) {
    text_append(writer->source, "in_device_memory<%" PRId64 ">(%s)",
                common_divisor(view->offset * dtype_size(view->dtype), PACK_BYTES), address.chars);
}

static void write_address(Writer *writer, const Nest *nest, int operand, int axes) {
    const View *view = view_of(writer, nest, operand);
    if (view->buffer == NO_BUFFER)
        text_append(writer->source, "%s", writer_word(writer, view->offset).chars);
    else if (writer->bundle)
        text_append(writer->source, "%s", writer_address(writer, view).chars);
    else
        writer_aligned_address(writer, view, writer_address(writer, view));
    write_offset(writer, nest, operand, axes);
}

static void write_access(Writer *writer, const Nest *nest, const Instruction *instruction) {
    text_append(writer->source, instruction->kind == INSTRUCTION_POSITION ? "(" : "*(");
    write_address(writer, nest, instruction->operand, nest->kept + nest->reduced);
    text_append(writer->source, ")");
}

SizeDivisor writer_divisor(int64_t size) {
    uint64_t narrow = (uint64_t)smaller(size, INT32_MAX);
    unsigned shift = 0;
    while (1ULL << shift < narrow)
        shift++;
    return (SizeDivisor){(unsigned)((((1ULL << shift) - narrow) << 32) / narrow + 1), shift};
}

void writer_include_functions(Text *source, const Program *program) {
    bool has_special = false;
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        has_special |= at->kind == INSTRUCTION_APPLY && scalar_op_is_special(at->op);
    if (has_special)
        text_append(source, "#include \"special_ops.cuh\"\n");
}

void writer_application(Writer *writer, const Instruction *instruction) {
    const ScalarOpInfo *info = &scalar_ops[instruction->op];
    text_append(writer->source, "%sop_%s", scalar_op_is_special(instruction->op) ? "special::" : "",
                info->name);
    if (instruction->op == SCALAR_CAST)
        text_append(writer->source, "<%s_>", dtype_names[instruction->dtype]);
    for (int i = 0; i < info->arity; i++)
        text_append(writer->source, "%sv%d", i ? ", " : "(", instruction->arguments[i]);
    text_append(writer->source, ")");
}

// The same in 32 bits. Dividing by a constant is a multiplication.
static void write_narrow_application(Writer *writer, const Instruction *instruction,
                                     const IntegerRange *ranges) {
    const int *arguments = instruction->arguments;
    const char *name = scalar_ops[instruction->op].name;
    IntegerRange divisor = ranges[arguments[1]];
    if (instruction->op == SCALAR_WHERE) {
        text_append(writer->source, "v%d ? int(v%d) : int(v%d)", arguments[0], arguments[1],
                    arguments[2]);
    } else if ((instruction->op == SCALAR_FLOOR_DIVIDE || instruction->op == SCALAR_REMAINDER) &&
               divisor.least == divisor.most) {
        SizeDivisor by = writer_divisor(divisor.most);
        Label word = writer_word(writer, (int64_t)by.shift << 32 | by.multiplier);
        text_append(writer->source, "%s_by(int(v%d), int(v%d), %s)", name, arguments[0],
                    arguments[1], word.chars);
    } else {
        text_append(writer->source, "op_%s(int(v%d), int(v%d))", name, arguments[0], arguments[1]);
    }
}

// The function of P that does an instruction.
typedef enum ProgramPhase { PHASE_TRANSPOSE, PHASE_LOAD, PHASE_EVALUATE } ProgramPhase;

typedef struct ProgramPhases {
    ProgramPhase of[PROGRAM_MAX_INSTRUCTIONS];
    bool is_passed[PROGRAM_MAX_INSTRUCTIONS]; // from an earlier phase to the last
} ProgramPhases;

static int count_arguments(const Task *task, const Instruction *instruction) {
    if (instruction->kind == INSTRUCTION_GATHER)
        return task->operands[instruction->operand].view.shape.rank -
               task->settings.program->space.rank;
    return instruction->kind == INSTRUCTION_APPLY ? scalar_ops[instruction->op].arity : 0;
}

// Loads and gathers come first, with what their indices need.
static void choose_phases(const Task *task, Operands transposed, ProgramPhases *phases) {
    const Program *program = task->settings.program;
    phases->is_passed[program->length - 1] = true;
    for (int i = program->length - 1; i >= 0; i--) {
        const Instruction *instruction = &program->code[i];
        if (instruction->kind == INSTRUCTION_LOAD && phases->of[i] == PHASE_EVALUATE &&
            (transposed >> instruction->operand & 1))
            phases->of[i] = PHASE_TRANSPOSE;
        else if (instruction->kind == INSTRUCTION_LOAD || instruction->kind == INSTRUCTION_GATHER)
            phases->of[i] = PHASE_LOAD;
        for (int k = 0; k < count_arguments(task, instruction); k++) {
            if (phases->of[i] == PHASE_LOAD)
                phases->of[instruction->arguments[k]] = PHASE_LOAD;
            else
                phases->is_passed[instruction->arguments[k]] = true;
        }
    }
}

static void write_instructions(Writer *writer, const Nest *nest, const ProgramPhases *phases,
                               ProgramPhase phase) {
    const Program *program = writer->bound.task->settings.program;
    IntegerRange ranges[PROGRAM_MAX_INSTRUCTIONS];
    index_ranges(writer->bound.task, ranges);
    for (int i = 0; i < program->length; i++) {
        const Instruction *instruction = &program->code[i];
        if (phases->of[i] != phase && !(phase == PHASE_EVALUATE && phases->is_passed[i]))
            continue;
        text_append(writer->source, "        const %s_ v%d = ", dtype_names[instruction->dtype], i);
        if (phases->of[i] != phase)
            text_append(writer->source, "%s.v%d",
                        phases->of[i] == PHASE_LOAD ? "loaded" : "transposed", i);
        else if (instruction->kind == INSTRUCTION_CONSTANT)
            text_append(writer->source, "%s",
                        writer_constant(writer, instruction->dtype, instruction->constant).chars);
        else if (applies_to_narrow(program, ranges, i))
            write_narrow_application(writer, instruction, ranges);
        else if (instruction->kind == INSTRUCTION_APPLY)
            writer_application(writer, instruction);
        else if (instruction->kind == INSTRUCTION_GATHER)
            write_gather(writer, nest, instruction);
        else
            write_access(writer, nest, instruction);
        text_append(writer->source, ";\n");
    }
}

static void open_function(Writer *writer, const char *type, const char *name, const char *more) {
    text_append(writer->source,
                "    template <class W>\n"
                "    static __device__ %s %s(const W &w, const Index *at%s) {\n",
                type, name, more);
}

// The function of an early phase, and the struct in which it gives its values.
static void write_loads(Writer *writer, const Nest *nest, const ProgramPhases *phases,
                        ProgramPhase phase) {
    const Program *program = writer->bound.task->settings.program;
    const char *type = phase == PHASE_LOAD ? "Loaded" : "Transposed";
    text_append(writer->source, "    struct %s {", type);
    for (int i = 0; i < program->length; i++)
        if (phases->of[i] == phase && phases->is_passed[i])
            text_append(writer->source, " %s_ v%d;", dtype_names[program->code[i].dtype], i);
    text_append(writer->source, " };\n");
    open_function(writer, type, phase == PHASE_LOAD ? "load" : "load_transposed", "");
    write_instructions(writer, nest, phases, phase);
    text_append(writer->source, "        return {");
    for (int i = 0; i < program->length; i++)
        if (phases->of[i] == phase && phases->is_passed[i])
            text_append(writer->source, "v%d, ", i);
    text_append(writer->source, "};\n    }\n");
}

// A bundle's programs have only the last phase.
static void write_evaluate(Writer *writer, const Nest *nest, Operands transposed) {
    const Task *task = writer->bound.task;
    ProgramPhases phases = {0};
    for (int i = 0; i < task->settings.program->length; i++)
        phases.of[i] = PHASE_EVALUATE;
    if (!writer->bundle) {
        choose_phases(task, transposed, &phases);
        write_loads(writer, nest, &phases, PHASE_TRANSPOSE);
        write_loads(writer, nest, &phases, PHASE_LOAD);
    }
    open_function(writer, "Value", "evaluate",
                  writer->bundle ? "" : ", Loaded loaded, Transposed transposed");
    write_instructions(writer, nest, &phases, PHASE_EVALUATE);
    text_append(writer->source, "        return v%d;\n    }\n", task->settings.program->length - 1);
}

static void write_target(Writer *writer, const Nest *nest) {
    const Task *task = writer->bound.task;
    open_function(writer, "auto", "target", "");
    text_append(writer->source, "        return ");
    write_address(writer, nest, nest->result, nest->kept);
    if (task->settings.program->is_placed) {
        text_append(writer->source, " + clamp_index(");
        write_access(writer, nest,
                     &(Instruction){INSTRUCTION_LOAD, DTYPE_INT64, .operand = PROGRAM_PLACES});
        write_picked_axis(writer, &task->operands[PROGRAM_BASE].view,
                          task->settings.program->space.rank);
    }
    text_append(writer->source, ";\n    }\n");
}

void writer_program(Writer *writer, const Nest *nest, const char *name, int unroll,
                    Operands transposed) {
    const Program *program = writer->bound.task->settings.program;
    const char *index = writer->bundle || has_narrow_indices(nest) ? "int" : "long long";
    writer_include_functions(writer->source, program);
    text_append(writer->source,
                "\nstruct %s {\n    using Index = %s;\n    using Value = %s_;\n"
                "    static constexpr int kept = %d, reduced = %d, unroll = %d;\n"
                "    static constexpr bool along_memory = %s;\n",
                name, index, dtype_names[program->code[program->length - 1].dtype], nest->kept,
                nest->reduced, unroll, nest->reduces_along_memory ? "true" : "false");
    write_evaluate(writer, nest, transposed);
    write_target(writer, nest);
}
