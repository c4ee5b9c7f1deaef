#include "exec/cuda/compiler/writer.h"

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

// Appends " + at[0] * stride + ..." for the first `axes` axes.
static void write_offset(Writer *writer, const Nest *nest, int operand, int axes) {
    const Task *task = writer->bound.task;
    const View *view =
        operand == nest->result ? &task->results[0].view : &task->operands[operand].view;
    for (int axis = 0; axis < axes; axis++) {
        int64_t stride = nest->axes[axis].strides[operand];
        if (stride == 1)
            text_append(writer->source, " + (long long)at[%d]", axis);
        else if (stride != 0)
            text_append(writer->source, " + at[%d] * %s", axis,
                        writer_stride(writer, view, stride).chars);
    }
}

// Ends a call of clamp_index for an axis of an operand.
static void write_picked_axis(Writer *writer, const View *view, int axis) {
    Label size = writer_word(writer, view->shape.sizes[axis]);
    text_append(writer->source, ", (%s)%s) * %s",
                view->shape.sizes[axis] <= INT32_MAX ? "int" : "long long", size.chars,
                writer_stride(writer, view, view->strides[axis]).chars);
}

// Within a small enough buffer the offset is worked out in 32 bits. A stencil has many gathers.
static void write_gather(Writer *writer, const Nest *nest, const Instruction *instruction) {
    const View *view = &writer->bound.task->operands[instruction->operand].view;
    int64_t bytes = writer->bound.plan->buffers.items[view->buffer].bytes;
    text_append(writer->source, "*(%s + %s(0", writer_address(writer, view).chars,
                bytes / dtype_size(view->dtype) <= INT32_MAX ? "int" : "");
    write_offset(writer, nest, instruction->operand, nest->kept + nest->reduced);
    int rank = writer->bound.task->settings.program->space.rank;
    for (int axis = rank; axis < view->shape.rank; axis++) {
        text_append(writer->source, " + clamp_index(v%d", instruction->arguments[axis - rank]);
        write_picked_axis(writer, view, axis);
    }
    text_append(writer->source, "))");
}

static void write_access(Writer *writer, const Nest *nest, const Instruction *instruction) {
    const View *view = &writer->bound.task->operands[instruction->operand].view;
    if (instruction->kind == INSTRUCTION_POSITION)
        text_append(writer->source, "(%s", writer_word(writer, view->offset).chars);
    else
        text_append(writer->source, "*(%s", writer_address(writer, view).chars);
    write_offset(writer, nest, instruction->operand, nest->kept + nest->reduced);
    text_append(writer->source, ")");
}

void writer_application(Writer *writer, const Instruction *instruction) {
    const ScalarOpInfo *info = &scalar_ops[instruction->op];
    text_append(writer->source, "op_%s", info->name);
    if (instruction->op == SCALAR_CAST)
        text_append(writer->source, "<%s_>", dtype_names[instruction->dtype]);
    for (int i = 0; i < info->arity; i++)
        text_append(writer->source, "%sv%d", i ? ", " : "(", instruction->arguments[i]);
    text_append(writer->source, ")");
}

static void write_evaluate(Writer *writer, const Nest *nest) {
    const Program *program = writer->bound.task->settings.program;
    text_append(writer->source,
                "    template <class W>\n"
                "    static __device__ Value evaluate(const W &w, const Index *at) {\n");
    for (int i = 0; i < program->length; i++) {
        const Instruction *instruction = &program->code[i];
        text_append(writer->source, "        const %s_ v%d = ", dtype_names[instruction->dtype], i);
        if (instruction->kind == INSTRUCTION_CONSTANT)
            text_append(writer->source, "%s",
                        writer_constant(writer, instruction->dtype, instruction->constant).chars);
        else if (instruction->kind == INSTRUCTION_APPLY)
            writer_application(writer, instruction);
        else if (instruction->kind == INSTRUCTION_GATHER)
            write_gather(writer, nest, instruction);
        else
            write_access(writer, nest, instruction);
        text_append(writer->source, ";\n");
    }
    text_append(writer->source, "        return v%d;\n    }\n", program->length - 1);
}

static void write_target(Writer *writer, const Nest *nest) {
    const Task *task = writer->bound.task;
    text_append(writer->source,
                "    template <class W>\n"
                "    static __device__ auto target(const W &w, const Index *at) {\n"
                "        return %s",
                writer_address(writer, &task->results[0].view).chars);
    write_offset(writer, nest, nest->result, nest->kept);
    if (task->settings.program->is_placed) {
        text_append(writer->source, " + clamp_index(");
        write_access(writer, nest,
                     &(Instruction){INSTRUCTION_LOAD, DTYPE_INT64, .operand = PROGRAM_PLACES});
        write_picked_axis(writer, &task->operands[PROGRAM_BASE].view,
                          task->settings.program->space.rank);
    }
    text_append(writer->source, ";\n    }\n");
}

void writer_program(Writer *writer, const Nest *nest, const char *name, int unroll) {
    const Program *program = writer->bound.task->settings.program;
    // Dividing 64-bit numbers is slow on a GPU.
    const char *index = writer->bundle                              ? "int"
                        : nest->results * nest->length <= INT32_MAX ? "unsigned"
                                                                    : "unsigned long long";
    text_append(writer->source,
                "\nstruct %s {\n    using Index = %s;\n    using Value = %s_;\n"
                "    static constexpr int kept = %d, reduced = %d, unroll = %d;\n"
                "    static constexpr bool along_memory = %s;\n",
                name, index, dtype_names[program->code[program->length - 1].dtype], nest->kept,
                nest->reduced, unroll, nest->reduces_along_memory ? "true" : "false");
    write_evaluate(writer, nest);
    write_target(writer, nest);
}
