#include "exec/cuda/compiler/codegen.h"

#include <complex.h>
#include <string.h>

_Static_assert(PROGRAM_MAX_AXES == SHAPE_MAX_RANK + 1, "the kernels have room for a whole nest");

enum {
    UNROLL = 4,
    LONGEST_UNROLLED = 32, // instructions; longer programs have parallel work enough
    WARP = 32,
    POINTS_PER_LANE = 4,
};

typedef struct Writer {
    const Bound *bound;
    const Program *program;
    Nest nest;
    Text *source;
    KernelCall *call;
} Writer;

static int add_word(Writer *writer, int64_t word) {
    writer->call->words[writer->call->word_count] = word;
    return writer->call->word_count++;
}

static int add_address(Writer *writer, const Operand *operand) {
    const Bound *bound = writer->bound;
    return add_word(writer, (intptr_t)bound->memory + operand_offset(bound->plan, &operand->view));
}

static int add_real(Writer *writer, double real) {
    int64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return add_word(writer, bits);
}

// Appends " + at[0] * stride + ..." for the first `axes` axes.
static void write_offset(Writer *writer, int operand, int axes) {
    for (int axis = 0; axis < axes; axis++) {
        int64_t stride = writer->nest.axes[axis].strides[operand];
        if (stride == 1)
            text_append(writer->source, " + (long long)at[%d]", axis);
        else if (stride != 0)
            text_append(writer->source, " + at[%d] * w.word[%d]", axis, add_word(writer, stride));
    }
}

static void write_constant(Writer *writer, const Instruction *instruction) {
    const char *type = dtype_names[instruction->dtype];
    Wide value = instruction->constant;
    if (!dtype_is_inexact(instruction->dtype)) {
        text_append(writer->source, "%s_(w.word[%d])", type, add_word(writer, value.integer));
    } else if (!dtype_is_complex(instruction->dtype)) {
        text_append(writer->source, "%s_(w.real(%d))", type, add_real(writer, value.real));
    } else {
        int first = add_real(writer, creal(value.pair));
        text_append(writer->source, "op_cast<%s_>(complex128_{w.real(%d), w.real(%d)})", type,
                    first, add_real(writer, cimag(value.pair)));
    }
}

// Ends a call of clamp_index.
static void write_picked_axis(Writer *writer, int operand) {
    GatheredAxis axis = nest_gathered_axis(writer->bound->task, operand);
    int size = add_word(writer, axis.size);
    text_append(writer->source, ", w.word[%d]) * w.word[%d]", size, add_word(writer, axis.stride));
}

static void write_access(Writer *writer, const Instruction *instruction) {
    const Task *task = writer->bound->task;
    const Operand *operand = &task->operands[instruction->operand];
    if (instruction->kind == INSTRUCTION_POSITION)
        text_append(writer->source, "(w.word[%d]", add_word(writer, operand->view.offset));
    else
        text_append(writer->source, "*(w.template address<%s_>(%d)",
                    dtype_names[instruction->dtype], add_address(writer, operand));
    write_offset(writer, instruction->operand, writer->nest.kept + writer->nest.reduced);
    if (instruction->kind == INSTRUCTION_GATHER) {
        text_append(writer->source, " + clamp_index(v%d", instruction->arguments[0]);
        write_picked_axis(writer, instruction->operand);
    }
    text_append(writer->source, ")");
}

static void write_application(Writer *writer, const Instruction *instruction) {
    const ScalarOpInfo *info = &scalar_ops[instruction->op];
    text_append(writer->source, "op_%s", info->name);
    if (instruction->op == SCALAR_CAST)
        text_append(writer->source, "<%s_>", dtype_names[instruction->dtype]);
    for (int i = 0; i < info->arity; i++)
        text_append(writer->source, "%sv%d", i ? ", " : "(", instruction->arguments[i]);
    text_append(writer->source, ")");
}

static void write_evaluate(Writer *writer) {
    text_append(writer->source,
                "    template <class W>\n"
                "    static __device__ Value evaluate(const W &w, const Index *at) {\n");
    for (int i = 0; i < writer->program->length; i++) {
        const Instruction *instruction = &writer->program->code[i];
        text_append(writer->source, "        const %s_ v%d = ", dtype_names[instruction->dtype], i);
        if (instruction->kind == INSTRUCTION_CONSTANT)
            write_constant(writer, instruction);
        else if (instruction->kind == INSTRUCTION_APPLY)
            write_application(writer, instruction);
        else
            write_access(writer, instruction);
        text_append(writer->source, ";\n");
    }
    text_append(writer->source, "        return v%d;\n    }\n", writer->program->length - 1);
}

static void write_target(Writer *writer) {
    const Operand *result = &writer->bound->task->results[0];
    text_append(writer->source,
                "    template <class W>\n"
                "    static __device__ auto target(const W &w, const Index *at) {\n"
                "        return reinterpret_cast<%s_ *>(w.word[%d])",
                dtype_names[result->view.dtype], add_address(writer, result));
    write_offset(writer, writer->nest.result, writer->nest.kept);
    if (writer->program->is_placed) {
        text_append(writer->source, " + clamp_index(");
        write_access(writer,
                     &(Instruction){INSTRUCTION_LOAD, DTYPE_INT64, .operand = PROGRAM_PLACES});
        write_picked_axis(writer, PROGRAM_BASE);
    }
    text_append(writer->source, ";\n    }\n");
}

static void write_kernel(Writer *writer, const char *name, const char *loops) {
    text_append(writer->source,
                "\nextern \"C\" __global__ void __launch_bounds__(PROGRAM_THREADS)\n"
                "%s(const __grid_constant__ ProgramLaunch launch, const __grid_constant__ "
                "Words<%d> words) {\n"
                "    %s<P",
                name, writer->call->word_count, loops);
    if (writer->program->reduction != REDUCTION_NONE)
        text_append(writer->source, ", reduce_%s<P::Value>",
                    reduction_name(writer->program->reduction));
    text_append(writer->source, ">(launch, words);\n}\n");
}

// The power of two, at most `most`, that is nearest above `wanted`.
static int power_of_two(int64_t wanted, int most) {
    int power = 1;
    while (power < wanted && power < most)
        power *= 2;
    return power;
}

static void size_reduction(const Nest *nest, KernelCall *call) {
    ProgramLaunch *launch = &call->launch;
    int64_t useful_lanes = divide_up(divide_up(nest->length, launch->parts), POINTS_PER_LANE);
    // Across memory, a warp's worth of neighbouring results keeps the loads whole.
    int most_lanes =
        PROGRAM_THREADS / (nest->reduces_along_memory ? 1 : power_of_two(nest->results, WARP));
    launch->lanes = power_of_two(useful_lanes, most_lanes);
    launch->finishing_lanes =
        power_of_two(divide_up(launch->parts, POINTS_PER_LANE), PROGRAM_THREADS);
    call->blocks = divide_up(nest->results, PROGRAM_THREADS / launch->lanes) * launch->parts;
    call->finishing_blocks =
        launch->parts > 1 ? divide_up(nest->results, PROGRAM_THREADS / launch->finishing_lanes) : 0;
}

static int64_t count_tiles(const Nest *nest) {
    int64_t rows = nest->axes[nest->kept - 2].size;
    int64_t columns = nest->axes[nest->kept - 1].size;
    return nest->results / (rows * columns) * divide_up(rows, PROGRAM_TILE) *
           divide_up(columns, PROGRAM_TILE);
}

void codegen_program(const Bound *bound, Text *source, KernelCall *call) {
    const Program *program = bound->task->settings.program;
    Writer writer = {.bound = bound, .program = program, .source = source, .call = call};
    const Nest *nest = &writer.nest;
    nest_of_task(bound->task, &writer.nest);
    *call = (KernelCall){
        .launch = {.results = nest->results, .length = nest->length, .parts = program->parts}};
    for (int axis = 0; axis < nest->kept + nest->reduced; axis++)
        call->launch.sizes[axis] = nest->axes[axis].size;
    if (bound->memory)
        call->launch.partials = bound_workspace(bound).data;

    int unroll = program->length <= LONGEST_UNROLLED ? UNROLL : 1;
    // Dividing 64-bit numbers is slow on a GPU.
    bool narrow = nest->results * nest->length <= INT32_MAX;
    text_append(source,
                "#include \"program.cuh\"\n\nstruct P {\n"
                "    using Index = unsigned%s;\n    using Value = %s_;\n"
                "    static constexpr int kept = %d, reduced = %d, unroll = %d;\n"
                "    static constexpr bool along_memory = %s;\n",
                narrow ? "" : " long long", dtype_names[program->code[program->length - 1].dtype],
                nest->kept, nest->reduced, unroll, nest->reduces_along_memory ? "true" : "false");
    write_evaluate(&writer);
    write_target(&writer);
    text_append(source, "};\n");

    if (program->reduction == REDUCTION_NONE) {
        call->blocks = nest->crosses ? count_tiles(nest)
                                     : divide_up(nest->results, (int64_t)PROGRAM_THREADS * unroll);
        write_kernel(&writer, CODEGEN_KERNEL, nest->crosses ? "map_tiles" : "map");
        return;
    }
    size_reduction(nest, call);
    write_kernel(&writer, CODEGEN_KERNEL, "reduce");
    if (call->finishing_blocks > 0)
        write_kernel(&writer, CODEGEN_FINISHING_KERNEL, "finish_reduction");
}

void codegen_border(Text *source) {
    text_append(source, "#include \"border.cuh\"\n\nextern \"C\" __global__ void " CODEGEN_KERNEL
                        "(const BorderLaunch border) {\n    pass_border(border);\n}\n");
}
