// Writes the CUDA source of a row program, with the parts in kernels/rows.cuh. In that source
//
//   operandN, resultN    give the address at row i, column j and the inner indices k0, k1, k2
//   loadedN              holds the thread's elements of a preloaded operand
//   sumN, stageN         are the accumulators and the values of a stage
//   r, c                 count the thread's rows and columns
#include "exec/cuda/compiler/caching.h"
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/writer.h"
#include "ir/row_program.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_BUILT_IN = 256, // a longer stride is an argument, so that the kernel serves other sizes
    MAX_SHORT_NORM = 4,
    MAX_FINISHED_SIDE = 8,
};

#define AT "(i, j, k0, k1, k2)"

typedef struct RowWriter {
    Writer writer;
    const Task *task;
    const RowProgram *program;
    const BlockTiling *tiling;
    Label rows, columns; // their numbers
} RowWriter;

#define emit(out, ...) text_append((out)->writer.source, __VA_ARGS__)

#define STAGES_EACH(stage, program)                                                                \
    for (const RowStage *(stage) = (program)->stages;                                              \
         (stage) < (program)->stages + (program)->stage_count; (stage)++)

static int number_of(const RowWriter *out, const RowStage *stage) {
    return (int)(stage - out->program->stages);
}

static Label number_text(RowWriter *out, int64_t number) {
    return llabs(number) <= MAX_BUILT_IN ? label_format("%" PRId64 "LL", number)
                                         : writer_word(&out->writer, number);
}

// Appends " + coordinate * stride" for the three axes from `first` on, of which `index` is the
// row-major position. Axes that follow each other in memory count as one.
static void write_coordinates(RowWriter *out, const View *view, int first, const char *index) {
    const int64_t *sizes = out->program->space.sizes;
    int64_t all = row_points(&out->program->space, axes_all(ROW_KIND_RANK) << first);
    int64_t below = 1;
    for (int axis = first + ROW_KIND_RANK - 1; below < all;) {
        int64_t stride = view->strides[axis];
        int64_t extent = sizes[axis--];
        while (below * extent < all && view->strides[axis] == stride * extent)
            extent *= sizes[axis--];
        if (stride != 0 && extent == all) {
            emit(out, " + %s * %s", index, number_text(out, stride).chars);
        } else if (stride != 0) {
            emit(out, " + unsigned(%s) / unsigned(%s)", index, number_text(out, below).chars);
            if (below * extent < all)
                emit(out, " %% unsigned(%s)", number_text(out, extent).chars);
            emit(out, " * %s", number_text(out, stride).chars);
        }
        below *= extent;
    }
}

// An operand without a buffer gives its offset instead.
static void write_address(RowWriter *out, const char *name, int number, const View *view,
                          Label base) {
    emit(out, "    const auto %s%d = [&](int i, int j, int k0, int k1, int k2) { return ", name,
         number);
    if (view->buffer == NO_BUFFER)
        emit(out, "%s", base.chars);
    else
        writer_aligned_address(&out->writer, view, base);
    write_coordinates(out, view, 0, "i");
    write_coordinates(out, view, ROW_FIRST_COLUMN_AXIS, "j");
    for (int k = 0; k < ROW_KIND_RANK; k++)
        if (view->strides[ROW_FIRST_INNER_AXIS + k] != 0)
            emit(out, " + k%d * %s", k,
                 number_text(out, view->strides[ROW_FIRST_INNER_AXIS + k]).chars);
    emit(out, "; };\n");
}

// The addresses of all that the task touches. They take the first words, so none is built in.
typedef struct Bases {
    Label uses[ROW_MAX_OPERANDS + ROW_MAX_STAGES];
    Label workspace;
} Bases;

static void find_bases(RowWriter *out, Bases *bases) {
    const Task *task = out->task;
    for (int i = 0; i < task_use_count(task); i++) {
        const View *view = &task_use(task, i)->view;
        bases->uses[i] = view->buffer == NO_BUFFER ? writer_word(&out->writer, view->offset)
                                                   : writer_address(&out->writer, view);
    }
    if (task->workspace != NO_BUFFER)
        bases->workspace = writer_in_memory(
            &out->writer, "char", out->writer.bound.plan->buffers.items[task->workspace].offset);
}

static void write_result_address(RowWriter *out, const Bases *bases, const RowStage *stage) {
    View view = stage_result_view(stage, &out->task->results[stage->result].view);
    write_address(out, "result", stage->result, &view,
                  bases->uses[out->task->operand_count + stage->result]);
}

static bool is_short_sum_of_squares(const Program *program) {
    const Instruction *last = &program->code[program->length - 1];
    return program->reduction == REDUCTION_SUM && !(program->reduced & ~INNER_AXES) &&
           row_points(&program->space, program->reduced) <= ROW_MAX_UNROLLED &&
           last->kind == INSTRUCTION_APPLY && last->op == SCALAR_MULTIPLY &&
           last->arguments[0] == last->arguments[1];
}

static Label accumulator_type(const RowStage *stage) {
    Reduction reduction = stage->program.reduction;
    const char *type = dtype_names[stage_term_dtype(stage)];
    bool is_real = dtype_kind(stage_term_dtype(stage)) == KIND_REAL;
    if (stage->is_product)
        return label_format("Dot<%s_>", type);
    if (is_real && is_short_sum_of_squares(&stage->program))
        return label_format("ShortSum<%s_>", type);
    int64_t terms = row_points(&stage->program.space, stage->program.reduced);
    if (reduction == REDUCTION_NORM && !stage_reduces(stage, ~INNER_AXES) &&
        __builtin_popcount(stage->program.reduced) == 1 && terms <= MAX_SHORT_NORM)
        return label_format("ShortNorm<%s_, %" PRId64 ">", type, terms);
    return writer_accumulator(reduction, stage_term_dtype(stage), true);
}

static Label extents(const RowWriter *out, const RowStage *stage) {
    return label_format(
        "[%d][%d][%" PRId64 "]", stage_reduces(stage, ROW_AXES) ? 1 : out->tiling->rows,
        stage_gives_columns(stage) ? out->tiling->columns : 1, stage_kept(stage, INNER_AXES));
}

static Label element(const RowStage *stage, int offset, const int *strides) {
    Label text = label_format("[%s][%s][%d", stage_reduces(stage, ROW_AXES) ? "0" : "r",
                              stage_gives_columns(stage) ? "c" : "0", offset);
    for (int k = 0; k < ROW_KIND_RANK; k++)
        if (strides[k] != 0)
            label_append(&text, " + k%d * %d", k, strides[k]);
    label_append(&text, "]");
    return text;
}

// The stage's own value, or accumulator, at the point.
static Label own_element(const RowStage *stage) {
    StageInput own = stage_as_input(stage, 0);
    return element(stage, 0, own.strides);
}

// The number of terms.
static Label length_text(const RowWriter *out, const RowStage *stage) {
    const Program *program = &stage->program;
    return label_format("%" PRId64 "LL * %s * %s",
                        row_points(&program->space, program->reduced & INNER_AXES),
                        stage_reduces(stage, ROW_AXES) ? out->rows.chars : "1",
                        stage_reduces(stage, COLUMN_AXES) ? out->columns.chars : "1");
}

// Opens the loops over a space's points. The thread's rows and columns are innermost, so that they
// share the loads of a long inner axis.
static void open_loops(RowWriter *out, const Shape *space) {
    for (int k = 0; k < ROW_KIND_RANK; k++) {
        int64_t size = space->sizes[ROW_FIRST_INNER_AXIS + k];
        if (size > ROW_MAX_UNROLLED)
            emit(out, "#pragma unroll %d\n        for (int k%d = 0; k%d < %" PRId64 "; k%d++)\n",
                 ROW_LOOP_UNROLL, k, k, size, k);
        else if (size > 1)
            emit(out, "        EACH(k%d, %" PRId64 ")\n", k, size);
    }
    bool has_columns = row_points(space, COLUMN_AXES) > 1;
    emit(out, "        EACH(r, %d) EACH(c, %d) {\n            const int i = rows[r], j = %s;\n",
         out->tiling->rows, has_columns ? out->tiling->columns : 1,
         has_columns ? "columns[c]" : "0");
}

static void write_access(RowWriter *out, const RowStage *stage, const Instruction *instruction) {
    const StageInput *input = &stage->inputs[instruction->operand];
    if (input->operand == ROW_NONE) {
        emit(out, "stage%d%s", input->stage,
             element(&out->program->stages[input->stage], input->offset, input->strides).chars);
        return;
    }
    const View *view = &out->task->operands[input->operand].view;
    if (row_view_is_preloaded(view)) {
        emit(out, "loaded%d[r][%s]", input->operand, row_view_axes(view) & COLUMN_AXES ? "c" : "0");
        return;
    }
    emit(out, "operand%d" AT, input->operand);
    if (instruction->kind == INSTRUCTION_LOAD) {
        emit(out, "[0]");
    } else if (instruction->kind == INSTRUCTION_GATHER) {
        GatheredAxis axis = nest_gathered_axis(out->task, input->operand);
        emit(out, "[clamp_index(v%d, (%s)%s)", instruction->arguments[0],
             axis.size <= INT32_MAX ? "int" : "long long", number_text(out, axis.size).chars);
        emit(out, " * %s]", number_text(out, axis.stride).chars);
    }
}

static void write_instructions(RowWriter *out, const RowStage *stage) {
    const Program *program = &stage->program;
    for (int i = 0; i < program->length - stage->is_product; i++) {
        const Instruction *instruction = &program->code[i];
        emit(out, "            const %s_ v%d = ", dtype_names[instruction->dtype], i);
        if (instruction->kind == INSTRUCTION_CONSTANT)
            emit(out, "%s",
                 writer_constant(&out->writer, instruction->dtype, instruction->constant).chars);
        else if (instruction->kind == INSTRUCTION_APPLY)
            writer_application(&out->writer, instruction);
        else
            write_access(out, stage, instruction);
        emit(out, ";\n");
    }
}

// A thread's positions must grow, and those of different threads differ.
static Label position_text(const RowStage *stage) {
    if (stage_reduces(stage, ROW_AXES | COLUMN_AXES))
        return label_format(stage_reduces(stage, ROW_AXES) ? "i" : "j");
    return label_format("k%d", __builtin_ctz(stage->program.reduced) - ROW_FIRST_INNER_AXIS);
}

static void write_term(RowWriter *out, const RowStage *stage) {
    const Program *program = &stage->program;
    const Instruction *last = &program->code[program->length - 1];
    emit(out, "            if (%s && %s)\n                sum%d%s.add(",
         stage_reduces(stage, ROW_AXES) ? "rows.has(r)" : "true",
         stage_reduces(stage, COLUMN_AXES) ? "columns.has(c)" : "true", number_of(out, stage),
         own_element(stage).chars);
    if (stage->is_product)
        emit(out, "v%d, v%d);\n", last->arguments[0], last->arguments[1]);
    else
        emit(out, "v%d, %s);\n", program->length - 1, position_text(stage).chars);
}

static void declare_accumulators(RowWriter *out, const RowStage *stage) {
    int number = number_of(out, stage);
    emit(out, "        %s sum%d%s;\n        start_all(sum%d);\n", accumulator_type(stage).chars,
         number, extents(out, stage).chars, number);
}

static void declare_values(RowWriter *out, const RowStage *stage) {
    emit(out, "        %s_ stage%d%s;\n", dtype_names[stage_dtype(stage)], number_of(out, stage),
         extents(out, stage).chars);
}

static void finish_reduction(RowWriter *out, const RowStage *stage, const char *sharers) {
    int number = number_of(out, stage);
    declare_values(out, stage);
    emit(out, "        finish_all<Block::%s>(stage%d, sum%d, %s);\n", sharers, number, number,
         length_text(out, stage).chars);
}

static void write_stage(RowWriter *out, const RowStage *stage) {
    const Program *program = &stage->program;
    bool is_local = program->reduced && !stage_reduces(stage, ROW_AXES | COLUMN_AXES);
    if (is_local)
        declare_accumulators(out, stage);
    else if (!program->reduced)
        declare_values(out, stage);
    open_loops(out, &program->space);
    write_instructions(out, stage);
    if (program->reduced)
        write_term(out, stage);
    else
        emit(out, "            stage%d%s = v%d;\n", number_of(out, stage), own_element(stage).chars,
             program->length - 1);
    emit(out, "        }\n");
    if (is_local)
        finish_reduction(out, stage, "Alone");
}

static bool is_stored_by_row(const RowStage *stage) {
    return stage->result != ROW_NONE && !stage_reduces(stage, ROW_AXES);
}

static void write_store(RowWriter *out, const RowStage *stage) {
    View view = stage_result_view(stage, &out->task->results[stage->result].view);
    open_loops(out, &view.shape);
    emit(out,
         "            if (rows.has(r) && %s)\n                *result%d" AT " = stage%d%s;\n"
         "        }\n",
         stage_gives_columns(stage) ? "columns.has(c)" : "Block::Lanes::number() == 0",
         stage->result, number_of(out, stage), own_element(stage).chars);
}

static void write_preload(RowWriter *out, int operand) {
    const View *view = &out->task->operands[operand].view;
    bool has_columns = row_view_axes(view) & COLUMN_AXES;
    emit(out, "        %s_ loaded%d[%d][%d];\n", dtype_names[dtype_widened(view->dtype)], operand,
         out->tiling->rows, has_columns ? out->tiling->columns : 1);
    open_loops(out, &view->shape);
    const BlockTiling *tiling = out->tiling;
    int kept = caching_share(&out->writer.bound, view,
                             view_distinct_count(view) * dtype_size(view->dtype));
    if (kept < CACHING_WHOLE && has_columns && tiling->holds_row)
        emit(out,
             "            loaded%d[r][c] = load_with(cache_policy(%d), operand%d" AT
             ");\n        }\n",
             operand, kept, operand);
    else
        emit(out, "            loaded%d[r][c] = *operand%d" AT ";\n        }\n", operand, operand);
    if (!has_columns || tiling->prefetched_tile == 0)
        return;
    open_loops(out, &view->shape);
    emit(out,
         "            prefetch(operand%d(min(i + %d, rows.end - 1), j, 0, 0, 0));\n        }\n",
         operand, tiling->prefetched_tile * (tiling->threads / tiling->lanes) * tiling->rows);
}

// Stores come last in a phase, since a result may take the place of an operand.
static void write_column_loop(RowWriter *out, int phase) {
    const RowProgram *program = out->program;
    if (!out->tiling->holds_row)
        emit(out, "        EACH_TURN(columns, Block::Lanes, %d, %s) {\n", out->tiling->columns,
             out->columns.chars);
    for (int i = 0; i < out->task->operand_count; i++) {
        const View *view = &out->task->operands[i].view;
        unsigned phases = row_operand_phases(program, i);
        if (row_view_is_preloaded(view) && (row_view_axes(view) & COLUMN_AXES) &&
            (out->tiling->holds_row ? __builtin_ctz(phases) == phase : axes_have(phases, phase)))
            write_preload(out, i);
    }
    STAGES_EACH(stage, program)
    if (stage_has_columns(stage) && axes_have(stage->phases, phase))
        write_stage(out, stage);
    STAGES_EACH(stage, program)
    if (is_stored_by_row(stage) && stage_gives_columns(stage) && stage_phase(stage) == phase)
        write_store(out, stage);
    if (!out->tiling->holds_row)
        emit(out, "        }\n");
}

static bool is_joined_by_lanes(const RowStage *stage, int phase) {
    return stage_reduces(stage, COLUMN_AXES) && !stage_reduces(stage, ROW_AXES) &&
           stage_phase(stage) == phase;
}

static void write_phase(RowWriter *out, int phase) {
    bool has_loop = false;
    STAGES_EACH(stage, out->program) {
        if (!stage_has_columns(stage) && stage_phase(stage) == phase)
            write_stage(out, stage);
        if (is_joined_by_lanes(stage, phase))
            declare_accumulators(out, stage);
        has_loop |= stage_has_columns(stage) && axes_have(stage->phases, phase);
    }
    if (has_loop)
        write_column_loop(out, phase);
    STAGES_EACH(stage, out->program)
    if (is_joined_by_lanes(stage, phase))
        finish_reduction(out, stage, "Lanes");
}

static void write_tile(RowWriter *out) {
    for (int i = 0; i < out->task->operand_count; i++) {
        const View *view = &out->task->operands[i].view;
        if (row_view_is_preloaded(view) && !(row_view_axes(view) & COLUMN_AXES))
            write_preload(out, i);
    }
    for (int phase = 0; phase < out->program->stage_count; phase++)
        write_phase(out, phase);
    STAGES_EACH(stage, out->program)
    if (is_stored_by_row(stage) && !stage_gives_columns(stage))
        write_store(out, stage);
}

static Label partials_text(RowWriter *out, const Bases *bases, const RowStage *stage) {
    Label offset =
        writer_word(&out->writer, row_partials_offset(out->program, number_of(out, stage)));
    return label_format("reinterpret_cast<%s *>(%s + %s)", accumulator_type(stage).chars,
                        bases->workspace.chars, offset.chars);
}

static void write_partials(RowWriter *out, const Bases *bases, const RowStage *stage) {
    bool by_all = stage_reduces(stage, COLUMN_AXES);
    emit(out, "    store_partials<Block::%s>(%s, %s, sum%d);\n", by_all ? "All" : "Teams",
         partials_text(out, bases, stage).chars,
         stage_gives_columns(stage) ? "columns" : "RowIndices<1>{Block::Lanes::number(), 1}",
         number_of(out, stage));
}

static void open_kernel(RowWriter *out, const char *name, int threads, int resident_blocks) {
    emit(out,
         "\nextern \"C\" __global__ void __launch_bounds__(%d, %d)\n"
         "%s(const __grid_constant__ Words<%d> w) {\n    await_earlier_kernels();\n",
         threads, resident_blocks, name, ROW_MAX_WORDS);
}

static void write_kernel(RowWriter *out, const Bases *bases) {
    const BlockTiling *tiling = out->tiling;
    open_kernel(out, CODEGEN_KERNEL, tiling->threads, tiling->resident_blocks);
    emit(out,
         "    using Block = RowBlock<%d, %d, %s>;\n    constexpr int k0 = 0, k1 = 0, k2 = 0;\n",
         tiling->threads, tiling->lanes, tiling->along_memory ? "true" : "false");
    for (int i = 0; i < out->task->operand_count; i++)
        write_address(out, "operand", i, &out->task->operands[i].view, bases->uses[i]);
    STAGES_EACH(stage, out->program) {
        if (is_stored_by_row(stage))
            write_result_address(out, bases, stage);
        if (stage_reduces(stage, ROW_AXES))
            declare_accumulators(out, stage);
    }
    if (tiling->holds_row)
        emit(out, "    const RowIndices<%d> columns = {Block::Lanes::number(), %s, %s / %d};\n",
             tiling->lanes, out->columns.chars, out->columns.chars, tiling->lanes);
    int tile = tiling->threads / tiling->lanes * tiling->rows;
    if (out->task->workspace == NO_BUFFER)
        emit(out, "    {\n        const int first = blockIdx.x * %d;\n", tile);
    else
        emit(out,
             "#pragma unroll 1\n"
             "    for (unsigned first = blockIdx.x * %d; first < %s; first += unsigned(%s)) {\n",
             tile, out->rows.chars, writer_word(&out->writer, tiling->blocks * tile).chars);
    emit(out,
         "        const RowIndices<Block::teams> rows = {int(first) + Block::Teams::number(), "
         "%s};\n",
         out->rows.chars);
    write_tile(out);
    emit(out, "    }\n");
    STAGES_EACH(stage, out->program)
    if (stage_reduces(stage, ROW_AXES))
        write_partials(out, bases, stage);
    emit(out, "}\n");
}

// Gives the number of blocks that it needs.
static int64_t write_join(RowWriter *out, const Bases *bases, const RowStage *stage,
                          int64_t first_block) {
    int64_t count = stage_kept(stage, ~ROW_AXES);
    int side = power_of_two(count, MAX_FINISHED_SIDE);
    write_result_address(out, bases, stage);
    emit(out, "    join_partials<%d, %d, %" PRId64 ">(%s, ", ROW_FINISHING_THREADS, side,
         first_block, partials_text(out, bases, stage).chars);
    emit(out, "int(%s), %" PRId64 ", %s, [&](int position, %s_ value) {\n",
         writer_word(&out->writer, out->tiling->blocks).chars, count, length_text(out, stage).chars,
         dtype_names[stage_dtype(stage)]);
    emit(out, "        *result%d(0, position / %" PRId64, stage->result,
         stage_kept(stage, INNER_AXES));
    for (int axis = ROW_FIRST_INNER_AXIS; axis < ROW_SPACE_RANK; axis++)
        emit(out, ", position / %" PRId64 " %% %" PRId64,
             stage_kept(stage, INNER_AXES & ~axes_all(axis + 1)), stage_kept(stage, 1U << axis));
    emit(out, ") = value;\n    });\n");
    return divide_up(count, side);
}

void codegen_rows(const Bound *bound, Text *source, RowCall *call) {
    const RowProgram *program = bound->task->settings.rows;
    *call = (RowCall){.blocks = program->tiling.blocks, .threads = program->tiling.threads};
    RowWriter out = {
        {.bound = *bound, .source = source, .words = call->words, .word_capacity = ROW_MAX_WORDS},
        bound->task,
        program,
        &program->tiling};
    Bases bases;
    find_bases(&out, &bases);
    int64_t columns = row_points(&program->space, COLUMN_AXES);
    out.rows = label_format("int(%s)",
                            writer_word(&out.writer, row_points(&program->space, ROW_AXES)).chars);
    out.columns = program->tiling.holds_row
                      ? label_format("%" PRId64, columns)
                      : label_format("int(%s)", writer_word(&out.writer, columns).chars);
    emit(&out, "#include \"rows.cuh\"\n");
    STAGES_EACH(stage, program)
    writer_include_functions(source, &stage->program);
    write_kernel(&out, &bases);
    if (bound->task->workspace == NO_BUFFER)
        return;
    open_kernel(&out, CODEGEN_FINISHING_KERNEL, ROW_FINISHING_THREADS, 1);
    STAGES_EACH(stage, program)
    if (stage_reduces(stage, ROW_AXES))
        call->finishing_blocks += write_join(&out, &bases, stage, call->finishing_blocks);
    emit(&out, "}\n");
}
