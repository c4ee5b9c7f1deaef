// Describes a gemm of LEAF_BLOCKED to kernels/pipelined_product.cuh.
#include "exec/cuda/compiler/small.h"

#include <stdlib.h>

enum {
    FRAGMENT_ROWS = 16,
    FRAGMENT_COLUMNS = 8,
    FRAGMENT_TERMS = 4,
    MOST_SIDE = 96,    // of a block's tile, in real numbers
    THIN_ROWS = 128,   // of the tile of a single product that has more
    SLICE_BYTES = 128, // of the terms of one line
    LONG_SLICE_TERMS = 32,
    STAGES = 3,
    LEAST_PART_SLICES = 4,
    PARTS_PER_LANE = 8,   // of the second kernel
    SPARE_REGISTERS = 56, // beside the sums
    MULTIPROCESSOR_REGISTERS = 65536,
    MOST_BLOCKS = 16, // on a multiprocessor
};

// A, with a row for each row of C, or the transpose of B; and how a slice of it is stored.
typedef struct SlicedFactor {
    View view;
    int64_t lines; // of a block
    bool along_terms;
} SlicedFactor;

// Of the fewest equal parts of at most `most` that cover the length, in whole fragments.
static int64_t tile_side(int64_t length, int64_t most, int64_t fragment) {
    return round_up(divide_up(length, divide_up(length, most)), fragment);
}

static int64_t reals_in(DType dtype) {
    return dtype_is_complex(dtype) ? 2 : 1;
}

static SlicedFactor factor_of(View view, int64_t most_lines, int64_t fragment) {
    int64_t lines = shape_rows(&view.shape);
    return (SlicedFactor){view, tile_side(lines, most_lines, fragment),
                          lines == 1 || llabs(view.strides[view.shape.rank - 1]) == 1};
}

// With this pitch, the lanes that read a fragment together are in different banks.
static int64_t slice_pitch(const SlicedFactor *factor, int64_t depth) {
    int64_t period = factor->along_terms ? 8 : 64 / dtype_size(factor->view.dtype);
    return round_up((factor->along_terms ? depth : factor->lines) + period / 2, period) -
           period / 2;
}

static int64_t slice_bytes(const SlicedFactor *factor, int64_t depth) {
    return (factor->along_terms ? factor->lines : depth) * slice_pitch(factor, depth) *
           dtype_size(factor->view.dtype);
}

// Gives the terms of a slice, and sizes the block, in which each warp has a fragment of the rows.
static int64_t write_block(const SmallWriter *writer, const SlicedFactor *a,
                           const SlicedFactor *b) {
    SmallCall *call = writer->call;
    int64_t room = writer->bound->plan->machine.shared_bytes;
    int64_t inner = shape_columns(&a->view.shape);
    // The long rows of a single product are far apart, and each slice wastes a sector of each.
    bool has_long_rows = call->launch.members == 1 && a->along_terms;
    int64_t most_terms = has_long_rows && !dtype_is_complex(a->view.dtype)
                             ? LONG_SLICE_TERMS
                             : SLICE_BYTES / dtype_size(a->view.dtype);
    int64_t depth = tile_side(inner, most_terms, FRAGMENT_TERMS);
    while (depth > FRAGMENT_TERMS &&
           STAGES * (slice_bytes(a, depth) + slice_bytes(b, depth)) > room)
        depth -= FRAGMENT_TERMS;
    call->threads = (int)(a->lines / FRAGMENT_ROWS * WARP);
    call->shared_bytes =
        smaller(STAGES, divide_up(inner, depth)) * (slice_bytes(a, depth) + slice_bytes(b, depth));
    int64_t registers = reals_in(a->view.dtype) * b->lines + SPARE_REGISTERS;
    int64_t fitting = smaller(room / (call->shared_bytes + KIB),
                              MULTIPROCESSOR_REGISTERS / registers / call->threads);
    call->resident_blocks = (int)clamp(fitting, 1, MOST_BLOCKS);
    small_write_constant(writer, "threads", call->threads);
    small_write_constant(writer, "block_rows", a->lines);
    small_write_constant(writer, "block_columns", b->lines);
    small_write_constant(writer, "tile_rows", FRAGMENT_ROWS);
    small_write_constant(writer, "tile_columns", b->lines);
    small_write_constant(writer, "depth", depth);
    small_write_constant(writer, "stages", STAGES);
    small_write_constant(writer, "a_along_terms", a->along_terms);
    small_write_constant(writer, "b_along_terms", b->along_terms);
    small_write_constant(writer, "a_pitch", slice_pitch(a, depth));
    small_write_constant(writer, "b_pitch", slice_pitch(b, depth));
    return depth;
}

// A single product is cut along its inner axis until it fills the device once.
static void write_parts(const SmallWriter *writer, const View *c, int64_t inner, int64_t depth) {
    const Plan *plan = writer->bound->plan;
    SmallCall *call = writer->call;
    int64_t room = writer->task->workspace == NO_BUFFER
                       ? 0
                       : plan->buffers.items[writer->task->workspace].bytes;
    int64_t wanted = (int64_t)plan->machine.multiprocessors * call->resident_blocks / call->blocks;
    wanted = smaller(wanted, smaller(room / shape_bytes(&c->shape, c->dtype),
                                     inner / depth / LEAST_PART_SLICES));
    int64_t part_terms = round_up(divide_up(inner, larger(wanted, 1)), depth);
    int64_t parts = divide_up(inner, part_terms);
    int side = ROW_FINISHING_THREADS / power_of_two(divide_up(parts, PARTS_PER_LANE), WARP);
    small_write_constant(writer, "parts", parts);
    small_write_constant(writer, "part_terms", part_terms);
    small_write_constant(writer, "finishing_threads", ROW_FINISHING_THREADS);
    small_write_constant(writer, "finishing_side", side);
    call->blocks *= parts;
    call->finishing_blocks = parts > 1 ? divide_up(shape_count(&c->shape), side) : 0;
}

static void write_kernel(const SmallWriter *writer, const char *name, int threads,
                         int resident_blocks, const char *routine) {
    text_append(writer->source,
                "\nextern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
                "%s(const __grid_constant__ SmallLaunch launch) {\n"
                "    await_earlier_kernels();\n    %s<S>(launch);\n}\n",
                threads, resident_blocks, name, routine);
}

void pipelined_write_gemm(const SmallWriter *writer) {
    const Task *task = writer->task;
    SmallCall *call = writer->call;
    // The longer side gives the rows, which the warps share out.
    View c = task->results[0].view;
    bool transposes = shape_columns(&c.shape) > shape_rows(&c.shape);
    c = transposes ? view_transposed(&c) : c;
    View views[] = {task->operands[0].view, view_transposed(&task->operands[1].view)};
    int64_t most = MOST_SIDE / reals_in(c.dtype);
    SlicedFactor a = factor_of(views[transposes],
                               shape_rows(&c.shape) <= MOST_SIDE ? most : THIN_ROWS, FRAGMENT_ROWS);
    SlicedFactor b = factor_of(views[!transposes], most, FRAGMENT_COLUMNS);
    View right = view_transposed(&b.view);
    call->launch.operands[0] = small_address(writer, &a.view);
    call->launch.operands[1] = small_address(writer, &right);
    call->blocks = call->launch.members * divide_up(shape_rows(&c.shape), a.lines) *
                   divide_up(shape_columns(&c.shape), b.lines);
    text_append(writer->source,
                "#include \"pipelined_product.cuh\"\n\nstruct S {\n    using T = %s_;\n",
                dtype_names[c.dtype]);
    small_write_product(writer, &a.view, &right, &c);
    write_parts(writer, &c, shape_columns(&a.view.shape), write_block(writer, &a, &b));
    text_append(writer->source, "};\n");
    write_kernel(writer, CODEGEN_KERNEL, call->threads, call->resident_blocks, "multiply_part");
    if (call->finishing_blocks > 0)
        write_kernel(writer, CODEGEN_FINISHING_KERNEL, ROW_FINISHING_THREADS, 1, "join_parts");
}
