#include "exec/cuda/compiler/codegen.h"

#include "exec/cuda/compiler/writer.h"

_Static_assert(PROGRAM_MAX_AXES == SHAPE_MAX_RANK + 1, "the kernels have room for a whole nest");

enum {
    UNROLL = 4,
    LONGEST_UNROLLED = 32, // instructions; longer programs have parallel work enough
    WARP = 32,
    POINTS_PER_LANE = 4,
    POINTS_PER_LANE_WHEN_FULL = 12, // fewer lanes then spend less on joining their parts
    THREADS_TO_FILL = 200000,
};

static void write_kernel(Writer *writer, const char *name, const char *loops) {
    Reduction reduction = writer->bound.task->settings.program->reduction;
    text_append(writer->source,
                "\nextern \"C\" __global__ void __launch_bounds__(PROGRAM_THREADS)\n"
                "%s(const __grid_constant__ ProgramLaunch launch, const __grid_constant__ "
                "Words<%d> words) {\n"
                "    %s<P",
                name, writer->word_count, loops);
    if (reduction != REDUCTION_NONE)
        text_append(writer->source, ", reduce_%s<P::Value>", reduction_name(reduction));
    text_append(writer->source, ">(launch, words);\n}\n");
}

static void size_reduction(const Nest *nest, KernelCall *call) {
    ProgramLaunch *launch = &call->launch;
    int64_t span = divide_up(nest->length, launch->parts);
    int64_t to_fill = smaller(divide_up(THREADS_TO_FILL, nest->results * launch->parts),
                              divide_up(span, POINTS_PER_LANE));
    // Loads take whole sectors if neighbouring threads share a result along memory, or have a
    // warp's worth of neighbouring results across it.
    int64_t to_coalesce = smaller(divide_up(span, POINTS_PER_LANE_WHEN_FULL), WARP);
    launch->lanes =
        nest->reduces_along_memory
            ? power_of_two(larger(to_fill, to_coalesce), PROGRAM_THREADS)
            : power_of_two(to_fill, PROGRAM_THREADS / power_of_two(nest->results, WARP));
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

// Kernels with 64-bit coordinates do not use it.
static SizeDivisor divisor_of(int64_t size) {
    uint64_t narrow = (uint64_t)smaller(size, INT32_MAX);
    unsigned shift = 0;
    while (1ULL << shift < narrow)
        shift++;
    return (SizeDivisor){(unsigned)((((1ULL << shift) - narrow) << 32) / narrow + 1), shift};
}

// Working out an index only delays a load, so it does not count.
static int count_work(const Program *program) {
    int count = 0;
    for (int i = 0; i < program->length; i++)
        count += program->code[i].dtype != DTYPE_INT64 ||
                 program->code[i].kind == INSTRUCTION_LOAD ||
                 program->code[i].kind == INSTRUCTION_GATHER;
    return count;
}

void codegen_program(const Bound *bound, Text *source, KernelCall *call) {
    const Program *program = bound->task->settings.program;
    Writer writer = {*bound, NULL, source, call->words, 0, CODEGEN_MAX_WORDS};
    Nest nest;
    nest_of_task(bound->task, &nest);
    *call = (KernelCall){
        .launch = {.results = nest.results, .length = nest.length, .parts = program->parts}};
    for (int axis = 0; axis < nest.kept + nest.reduced; axis++) {
        call->launch.sizes[axis] = nest.axes[axis].size;
        call->launch.divisors[axis] = divisor_of(nest.axes[axis].size);
    }
    if (bound->memory)
        call->launch.partials = bound_workspace(bound).data;

    int unroll = count_work(program) <= LONGEST_UNROLLED ? UNROLL : 1;
    text_append(source, "#include \"program.cuh\"\n");
    writer_program(&writer, &nest, "P", unroll);
    text_append(source, "};\n");

    if (program->reduction == REDUCTION_NONE) {
        call->blocks = nest.crosses ? count_tiles(&nest)
                                    : divide_up(nest.results, (int64_t)PROGRAM_THREADS * unroll);
        write_kernel(&writer, CODEGEN_KERNEL, nest.crosses ? "map_tiles" : "map");
        return;
    }
    size_reduction(&nest, call);
    write_kernel(&writer, CODEGEN_KERNEL, "reduce");
    if (call->finishing_blocks > 0)
        write_kernel(&writer, CODEGEN_FINISHING_KERNEL, "finish_reduction");
}

void codegen_boundary(Text *source) {
    text_append(source, "#include \"boundary.cuh\"\n\nextern \"C\" __global__ void " CODEGEN_KERNEL
                        "(const BoundaryLaunch boundary) {\n    cross_boundary(boundary);\n}\n");
}
