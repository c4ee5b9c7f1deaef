// Chooses the loops of kernels/program.cuh that run a scalar program, and how its points are dealt
// to threads. That follows from the plan alone, and so do the bits of a sum.
#include "exec/cuda/compiler/codegen.h"

#include "exec/cuda/compiler/caching.h"
#include "exec/cuda/compiler/writer.h"
#include "ir/gpu.h"

#include <stdlib.h>

_Static_assert(PROGRAM_MAX_AXES == SHAPE_MAX_RANK + 1, "the kernels have room for a whole nest");

enum {
    THREADS_TO_FILL = 200000,
    BYTES_IN_FLIGHT = 64, // for each thread
    MAX_UNROLL = 16,
    LEAST_LONG_ROW = 1024,
    UNROLLED_INSTRUCTIONS = 128,
    FUNCTION_INSTRUCTIONS = 8, // what one such as exp counts for
    MAX_TILE_BYTES = 32 * 1024,
    MAX_TILE_THREAD_BYTES = 256,
    POINTS_PER_LANE = 4,
    POINTS_PER_LANE_WHEN_FULL = 8, // fewer lanes then spend less on joining their parts
    // A thread gets through so many in the time that it takes to launch a second kernel.
    INSTRUCTIONS_PER_LAUNCH = 64,
};

// How a kernel runs the program.
typedef struct Loops {
    Label name, finishing_name; // with their template arguments
    int unroll;
    Operands transposed;
} Loops;

// In instructions. Working out an index only delays a load, so it does not count.
static int count_work(const Program *program) {
    int count = 1;
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        if (at->kind == INSTRUCTION_APPLY && scalar_op_is_function(at->op))
            count += FUNCTION_INSTRUCTIONS << dtype_is_complex(at->dtype);
        else
            count += at->dtype != DTYPE_INT64 || at->kind == INSTRUCTION_LOAD ||
                     at->kind == INSTRUCTION_GATHER;
    }
    return count;
}

static bool moves(const Nest *nest, int operand) {
    for (int axis = 0; axis < nest->kept + nest->reduced; axis++)
        if (nest->axes[axis].strides[operand] != 0)
            return true;
    return false;
}

// What a point reads, which takes registers until it is evaluated.
static int64_t loaded_bytes(const Program *program, const Nest *nest) {
    int64_t bytes = 0;
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        if (at->kind == INSTRUCTION_GATHER ||
            (at->kind == INSTRUCTION_LOAD && moves(nest, at->operand)))
            bytes += dtype_size(at->dtype);
    return bytes;
}

static DType value_dtype_of(const Program *program) {
    return program->code[program->length - 1].dtype;
}

// Enough points for a thread to have `bytes` in flight, unless the code would grow too long.
static int choose_unroll(const Program *program, const Nest *nest, int64_t bytes) {
    int64_t each =
        larger(larger(loaded_bytes(program, nest), 4), dtype_size(value_dtype_of(program)));
    int64_t most = UNROLLED_INSTRUCTIONS / count_work(program);
    return power_of_two(smaller(divide_up(bytes, each), most / 2 + 1), MAX_UNROLL);
}

// Of a map along one axis.
static int choose_pack(const Task *task, const Nest *nest) {
    if (nest->kept > 1 || task->settings.program->is_placed)
        return 1;
    int64_t widest = 4;
    for (int i = 0; i < task_use_count(task); i++) {
        const View *view = &task_use(task, i)->view;
        int64_t size = dtype_size(view->dtype);
        if (view->buffer == NO_BUFFER || nest->axes[0].strides[i] == 0)
            continue;
        if (nest->axes[0].strides[i] != 1 || view->offset * size % PACK_BYTES != 0)
            return 1;
        widest = larger(widest, size);
    }
    return (int)(PACK_BYTES / widest);
}

static bool has_gathers(const Program *program) {
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        if (at->kind == INSTRUCTION_GATHER)
            return true;
    return false;
}

// Whether divisions that depend on the row alone would be much of a point's work.
static bool suits_map_rows(const Program *program, const Nest *nest) {
    bool divides = nest->kept > 2;
    for (const Instruction *at = program->code; at < program->code + program->length; at++)
        divides |= at->kind == INSTRUCTION_APPLY && at->dtype == DTYPE_INT64 &&
                   (at->op == SCALAR_FLOOR_DIVIDE || at->op == SCALAR_REMAINDER);
    return divides && nest->kept > 1 && nest->axes[nest->kept - 1].size >= LEAST_LONG_ROW &&
           nest->results >= THREADS_TO_FILL && has_narrow_indices(nest);
}

static Loops plan_map(const Task *task, const Nest *nest, KernelCall *call) {
    const Program *program = task->settings.program;
    int64_t columns = nest->axes[nest->kept - 1].size;
    // With one axis there are no coordinates to work out, and more threads do better. The gathers
    // of a stencil find most of their elements in the cache.
    int64_t bytes = nest->kept == 1                                     ? BYTES_IN_FLIGHT / 2
                    : has_gathers(program) && columns >= LEAST_LONG_ROW ? 2 * BYTES_IN_FLIGHT
                                                                        : BYTES_IN_FLIGHT;
    int unroll = choose_unroll(program, nest, bytes);
    if (unroll > 1 && suits_map_rows(program, nest)) {
        // More points share that work, as long as few warps have parts of two rows.
        unroll = power_of_two(columns / WARP / 8, (int)smaller(2L * unroll, MAX_UNROLL));
        call->blocks = divide_up(nest->results, (int64_t)PROGRAM_THREADS * unroll);
        return (Loops){{"map_rows<P>"}, .unroll = unroll};
    }
    int64_t unrolled =
        nest->results < THREADS_TO_FILL ? 0 : nest->results / PROGRAM_THREADS / unroll;
    call->launch.unrolled_blocks = unrolled;
    call->blocks = divide_up(nest->results, PROGRAM_THREADS) - unrolled * (unroll - 1);
    return (Loops){label_format("map<P, %d>", (int)smaller(choose_pack(task, nest), unroll)),
                   .unroll = unroll};
}

// The operands that go through shared memory. Sets the bytes that a point takes there.
static Operands choose_transposed(const Program *program, const Nest *nest, int64_t *bytes) {
    const NestAxis *down = &nest->axes[nest->kept - 2];
    const NestAxis *across = down + 1;
    Operands chosen = 0;
    int64_t count = 0;
    int64_t widest = 0; // by which the struct of them may be padded
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        int64_t wider = larger(widest, dtype_size(at->dtype));
        if (at->kind != INSTRUCTION_LOAD || llabs(down->strides[at->operand]) != 1 ||
            llabs(across->strides[at->operand]) <= 1 ||
            (count + 1) * wider * WARP * WARP > MAX_TILE_BYTES)
            continue;
        chosen |= 1U << at->operand;
        count++;
        widest = wider;
    }
    *bytes = count * widest;
    return chosen;
}

static Loops plan_tiles(const Program *program, const Nest *nest, KernelCall *call) {
    const NestAxis *down = &nest->axes[nest->kept - 2];
    const NestAxis *across = down + 1;
    int64_t bytes = 0;
    Loops loops = {.transposed = choose_transposed(program, nest, &bytes)};
    // Unaligned rows waste less of their sectors in a larger tile.
    int side = 2 * WARP;
    int unroll = side * side / PROGRAM_THREADS;
    if (nest->results / unroll < THREADS_TO_FILL || smaller(down->size, across->size) / 2 < side ||
        bytes * side * side > MAX_TILE_BYTES ||
        choose_unroll(program, nest, MAX_TILE_THREAD_BYTES) < unroll)
        side = WARP;
    loops.name = label_format("map_tiles<P, %d>", side);
    loops.unroll = side * side / PROGRAM_THREADS;
    call->blocks = nest->results / (down->size * across->size) * divide_up(down->size, side) *
                   divide_up(across->size, side);
    return loops;
}

// Loads take whole sectors if neighbouring threads share a result along memory, or have enough
// neighbouring results across it.
static int most_lanes(const Nest *nest) {
    int neighbours = nest->results * nest->length < THREADS_TO_FILL ? WARP / 4 : WARP;
    return PROGRAM_THREADS /
           (nest->reduces_along_memory ? 1 : power_of_two(nest->results, neighbours));
}

static int choose_lanes(const Nest *nest, int64_t parts) {
    int64_t span = divide_up(nest->length, parts);
    int64_t to_fill = smaller(divide_up(THREADS_TO_FILL, nest->results * parts),
                              divide_up(span, POINTS_PER_LANE));
    int64_t to_coalesce =
        nest->reduces_along_memory ? smaller(divide_up(span, POINTS_PER_LANE_WHEN_FULL), WARP) : 1;
    return power_of_two(larger(to_fill, to_coalesce), most_lanes(nest));
}

static Loops plan_reduction(const Program *program, const Nest *nest, KernelCall *call) {
    Label accumulator =
        writer_accumulator(program->reduction, value_dtype_of(program), has_narrow_indices(nest));
    bool is_short =
        divide_up(nest->length, most_lanes(nest)) * count_work(program) <= INSTRUCTIONS_PER_LAUNCH;
    int64_t parts =
        is_short ? 1 : smaller(program->parts, (int64_t)PROGRAM_THREADS * PROGRAM_PARTS_PER_LANE);
    int lanes = choose_lanes(nest, parts);
    int64_t terms = divide_up(nest->length, parts * lanes);
    int unroll = power_of_two(terms, choose_unroll(program, nest, BYTES_IN_FLIGHT));
    // A few terms are loaded all at once, and none twice.
    if (parts == 1 && terms > unroll &&
        terms * loaded_bytes(program, nest) <= 2L * BYTES_IN_FLIGHT && terms <= 2L * unroll &&
        nest->results >= THREADS_TO_FILL)
        unroll = (int)terms;
    Loops loops = {label_format("reduce<P, %s, %d, %s>", accumulator.chars, lanes,
                                parts > 1 ? "true" : "false"),
                   .unroll = unroll};
    call->launch.parts = parts;
    call->blocks = divide_up(nest->results, PROGRAM_THREADS / lanes) * parts;
    if (parts == 1)
        return loops;
    lanes = power_of_two(divide_up(parts, PROGRAM_PARTS_PER_LANE), PROGRAM_THREADS);
    loops.finishing_name = label_format("finish_reduction<P, %s, %d>", accumulator.chars, lanes);
    call->finishing_blocks = divide_up(nest->results, PROGRAM_THREADS / lanes);
    return loops;
}

// How often a map runs through a source that it repeats along its slowest axis, as tile does.
static int64_t count_periods(const Program *program, const Nest *nest) {
    for (const Instruction *at = program->code; at < program->code + program->length; at++) {
        if (at->kind != INSTRUCTION_APPLY || at->op != SCALAR_REMAINDER || at->dtype != DTYPE_INT64)
            continue;
        const Instruction *index = &program->code[at->arguments[0]];
        const Instruction *period = &program->code[at->arguments[1]];
        if (index->kind == INSTRUCTION_POSITION && nest->axes[0].strides[index->operand] == 1 &&
            period->kind == INSTRUCTION_CONSTANT && period->constant.integer > 0)
            return nest->axes[0].size / period->constant.integer;
    }
    return 1;
}

// Side by side, the periods find in the cache what the first has read.
static void interleave_periods(const Program *program, const Nest *nest, KernelCall *call) {
    enum { MOST_PERIODS = 16, LEAST_BLOCKS = 1024 };
    int64_t periods = count_periods(program, nest);
    if (periods < 2 || periods > MOST_PERIODS || call->blocks < LEAST_BLOCKS ||
        !has_narrow_indices(nest))
        return;
    call->launch.stretches = (unsigned)periods;
    call->launch.stretch_blocks = (unsigned)divide_up(call->blocks, periods);
    call->blocks = round_up(call->blocks, periods);
}

static Loops plan_loops(const Task *task, const Nest *nest, KernelCall *call) {
    const Program *program = task->settings.program;
    if (program->reduction != REDUCTION_NONE)
        return plan_reduction(program, nest, call);
    if (nest->crosses)
        return plan_tiles(program, nest, call);
    Loops loops = plan_map(task, nest, call);
    interleave_periods(program, nest, call);
    return loops;
}

static void write_kernel(Writer *writer, const char *name, Label loops) {
    text_append(writer->source,
                "\nextern \"C\" __global__ void __launch_bounds__(PROGRAM_THREADS)\n"
                "%s(const __grid_constant__ ProgramLaunch launch, const __grid_constant__ "
                "Words<%d> words) {\n"
                "    await_earlier_kernels();\n    %s(launch, words);\n}\n",
                name, writer->word_count, loops.chars);
}

void codegen_program(const Bound *bound, Text *source, KernelCall *call) {
    Writer writer = {*bound, NULL, source, call->words, 0, CODEGEN_MAX_WORDS};
    Nest nest;
    nest_of_task(bound->task, &nest);
    *call = (KernelCall){.launch = {.results = nest.results, .length = nest.length}};
    for (int axis = 0; axis < nest.kept + nest.reduced; axis++) {
        call->launch.sizes[axis] = nest.axes[axis].size;
        call->launch.divisors[axis] = writer_divisor(nest.axes[axis].size);
    }
    if (bound->memory)
        call->launch.partials = bound_workspace(bound).data;

    Loops loops = plan_loops(bound->task, &nest, call);
    call->launch.first_block = caching_runs_backwards(bound) ? call->blocks - 1 : 0;
    text_append(source, "#include \"program.cuh\"\n");
    writer_program(&writer, &nest, "P", loops.unroll, loops.transposed);
    text_append(source, "};\n");
    write_kernel(&writer, CODEGEN_KERNEL, loops.name);
    if (call->finishing_blocks > 0)
        write_kernel(&writer, CODEGEN_FINISHING_KERNEL, loops.finishing_name);
}

void codegen_boundary(Text *source) {
    text_append(source, "#include \"boundary.cuh\"\n\nextern \"C\" __global__ void " CODEGEN_KERNEL
                        "(const BoundaryLaunch boundary) {\n    cross_boundary(boundary);\n}\n");
}
