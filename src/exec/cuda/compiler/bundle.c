// Writes the kernel of a bundle: a struct for each program, then a statement for each stage.
#include "exec/cuda/compiler/codegen.h"
#include "exec/cuda/compiler/stages.h"

#include <inttypes.h>

_Static_assert(BUNDLE_THREADS == 512 && BUNDLE_THREADS == BUNDLE_WARPS * WARP,
               "as in kernels/bundle.cuh");
_Static_assert(sizeof(BundleCall) <= 4096, "every GPU takes arguments of this size");

enum { UNROLLED_INSTRUCTIONS = 48, MAX_UNROLL = 4 };
enum { MAX_RESULTS = 3 }; // those of getrf

// A task whose views are as they lie in shared memory, if they do.
typedef struct ResidentTask {
    Task task;
    Operand operands[PROGRAM_MAX_OPERANDS], results[MAX_RESULTS];
} ResidentTask;

// The verifier has found that every view can be given so.
static Operand *resident_operands(const Bundle *bundle, const Operand *given, int count,
                                  Operand *local) {
    for (int i = 0; i < count; i++) {
        const Resident *resident = bundle_resident(bundle, given[i].view.buffer);
        local[i] = given[i];
        if (resident)
            resident_view(resident, &given[i].view, &local[i].view);
    }
    return local;
}

// Makes it the task that is being written.
static const Task *select_task(Writer *writer, int id, ResidentTask *local) {
    const Task *task = &writer->bound.plan->tasks.items[id];
    local->task = *task;
    if (!task_is_boundary(task)) {
        local->task.operands =
            resident_operands(writer->bundle, task->operands, task->operand_count, local->operands);
        local->task.results =
            resident_operands(writer->bundle, task->results, task->result_count, local->results);
    }
    return writer->bound.task = &local->task;
}

// Gives the coordinates on some axes from a row-major position among them.
static void write_coordinates(Text *source, const Nest *nest, int first, int end,
                              const char *position) {
    int64_t faster = 1;
    for (int axis = end - 1; axis >= first; faster *= nest->axes[axis--].size) {
        text_append(source, "        at[%d] = %s / %" PRId64 "U", axis, position, faster);
        if (axis > first)
            text_append(source, " %% %" PRId64 "U", nest->axes[axis].size);
        text_append(source, ";\n");
    }
}

// Programs are numbered from the bundle's first task, so that like bundles have the same source.
Label bundle_program_name(const Writer *writer, int id) {
    return label_format("P%d", id - writer->bundle->first);
}

static void write_struct(Writer *writer, int id) {
    const Task *task = writer->bound.task;
    Nest nest;
    nest_of_task(task, &nest);
    // A register has no other elements.
    for (int i = 0; writer->bundle->points > 0 && i < task_use_count(task); i++)
        if (bundle_resident(writer->bundle, task_use(task, i)->view.buffer))
            for (int axis = 0; axis < nest.kept; axis++)
                nest.axes[axis].strides[i] = 0;
    int unroll = (int)clamp(UNROLLED_INSTRUCTIONS / task->settings.program->length, 1, MAX_UNROLL);
    writer_program(writer, &nest, bundle_program_name(writer, id).chars, unroll, 0);
    text_append(
        writer->source,
        "    static constexpr unsigned results = %" PRId64 ", length = %" PRId64 ";\n"
        "    static __device__ void locate(unsigned result, unsigned position, Index *at) {\n",
        nest.results, nest.length);
    write_coordinates(writer->source, &nest, 0, nest.kept, "result");
    write_coordinates(writer->source, &nest, nest.kept, nest.kept + nest.reduced, "position");
    text_append(writer->source, "    }\n};\n");
}

static Sums sums_of(const Writer *writer, const Task *task) {
    const Program *program = task->settings.program;
    Nest nest;
    nest_of_task(task, &nest);
    DType dtype = program->code[program->length - 1].dtype;
    int element = (int)larger(dtype_size(dtype), 8);
    bool is_total = program->reduction == REDUCTION_SUM || program->reduction == REDUCTION_PRODUCT;
    bool is_plain =
        is_total || (!reduction_gives_position(program->reduction) && !dtype_is_inexact(dtype));
    Sums sums = {.results = nest.results,
                 .length = nest.length,
                 .along_memory = nest.reduces_along_memory,
                 .resident = true,
                 .instructions = program->length + (is_plain ? 1 : 16),
                 .accumulator_bytes = is_plain ? element : 2 * element};
    for (int i = 0; i < task->operand_count; i++) {
        const View *view = &task->operands[i].view;
        if (view->buffer == NO_BUFFER || view_distinct_count(view) == 1)
            continue;
        sums.loads++;
        sums.resident &= bundle_resident(writer->bundle, view->buffer) != NULL;
    }
    return sums;
}

static void write_program(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    Reduction reduction = task->settings.program->reduction;
    Label name = bundle_program_name(writer, stage->task);
    if (reduction == REDUCTION_NONE) {
        text_append(writer->source, "map_in_bundle<%s>(%s, w);\n", name.chars,
                    stage_group(writer, stage).chars);
        return;
    }
    sums_begin_call(writer, stage, sums_of(writer, task));
    text_append(writer->source, "ProgramWork<%s, reduce_%s<%s::Value>, W>{w}", name.chars,
                reduction_name(reduction), name.chars);
    sums_end_call(writer, stage);
}

static void write_scatter(Writer *writer, const Stage *stage) {
    const Task *task = writer->bound.task;
    const View *base = &task->results[0].view;
    const View *targets = &task->operands[SCATTER_TARGETS].view;
    int64_t bins = base->shape.sizes[0];
    int64_t columns = shape_count(&base->shape) / bins;
    // A team has as many warps as let all the teams work at once.
    int64_t teams = divide_up(bins * divide_up(columns, WARP), stage_blocks(writer, stage));
    Label addresses[SCATTER_VALUES + 1];
    for (int i = 0; i <= SCATTER_VALUES; i++)
        addresses[i] = writer_address(writer, i == SCATTER_BASE ? base : &task->operands[i].view);
    text_append(writer->source,
                "scatter_in_bundle<%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                ", %d>(%s, %s, %s, %s);\n",
                bins, columns, shape_count(&targets->shape),
                task_scatters_one_row(task) ? 0 : columns,
                BUNDLE_WARPS / power_of_two(teams, BUNDLE_WARPS), stage_group(writer, stage).chars,
                addresses[0].chars, addresses[1].chars, addresses[2].chars);
}

static void write_copy(Writer *writer, const Stage *stage) {
    const Buffer *buffer = &writer->bound.plan->buffers.items[stage->buffer];
    const Resident *resident = bundle_resident(writer->bundle, stage->buffer);
    int64_t lengths = buffer->bytes | resident->row_bytes | resident->gap_bytes;
    int size = lengths % 8 == 0 ? 8 : lengths % 4 == 0 ? 4 : 1;
    const char *type = size == 8 ? "Bytes<8>" : size == 4 ? "Bytes<4>" : "Bytes<1>";
    Label places[2] = {writer_in_memory(writer, type, buffer->offset)};
    label_append(&places[1], "Padded<%s, %" PRId64 ", %" PRId64 ">{shared_at<%s>(%" PRId64 ")}",
                 type, larger(resident->row_bytes / size, 1), resident->gap_bytes / size, type,
                 resident->offset);
    bool loads = stage->kind == STAGE_LOAD;
    text_append(writer->source, "copy_words<%" PRId64 ">(%s, %s, %s);\n", buffer->bytes / size,
                stage_group(writer, stage).chars, places[loads].chars, places[!loads].chars);
}

static void write_boundary(Writer *writer) {
    const Task *task = writer->bound.task;
    Label condition = writer_address(writer, &task->operands[0].view);
    if (task->body->begin < writer->bundle->first)
        text_append(writer->source, "close_body(w.launch.boundary, %s);\n",
                    task->body->repeats ? condition.chars : "nullptr");
    else if (task->primitive == PRIMITIVE_BEGIN && task->body->repeats)
        text_append(writer->source, "if (control.enters(%s)) do {\n", condition.chars);
    // The code of a fallback then lies out of the way of the loop's.
    else if (task->primitive == PRIMITIVE_BEGIN)
        text_append(writer->source, "if (__builtin_expect(control.takes(%s), %d)) do {\n",
                    condition.chars, task->body->iterations > 0);
    else if (task->body->repeats)
        text_append(writer->source,
                    "control.count_iteration(%d);\n    } while (control.enters(%s));\n",
                    task->body->index, condition.chars);
    else
        text_append(writer->source, "control.count_iteration(%d);\n    } while (false);\n",
                    task->body->index);
}

static void write_barrier(Text *source, const Stage *stage, bool *has_arrived) {
    bool is_grid = stage->barrier == BARRIER_GRID;
    if (stage->arrives || (is_grid && !*has_arrived))
        text_append(source, "    control.arrive();\n");
    else if (stage->barrier == BARRIER_BLOCK)
        text_append(source, "    __syncthreads();\n");
    if (is_grid)
        text_append(source, "    control.await_grid();\n");
    *has_arrived = stage->arrives || (*has_arrived && !is_grid);
}

// A warp that has done its stage then skips the tests of the others' at once.
static bool follows_other_warp(const Bundle *bundle, const Stage *stage) {
    return stage > bundle->stages.items && stage->barrier == BARRIER_NONE && !stage->arrives &&
           stage[-1].warp != ALL_WARPS && stage[-1].warp > stage->warp;
}

static void write_stage(Writer *writer, const Stage *stage, ResidentTask *local) {
    text_append(writer->source, "    ");
    if (stage->warp != ALL_WARPS)
        text_append(writer->source, "%sif (warp == %d) ",
                    follows_other_warp(writer->bundle, stage) ? "else " : "", stage->warp);
    if (stage_copies(stage)) {
        write_copy(writer, stage);
        return;
    }
    const Task *task = select_task(writer, stage->task, local);
    if (task_is_boundary(task))
        write_boundary(writer);
    else if (task->primitive == PRIMITIVE_PROGRAM)
        write_program(writer, stage);
    else if (task->primitive == PRIMITIVE_SCATTER)
        write_scatter(writer, stage);
    else if (primitive_is_sparse(task->primitive))
        sparse_write_stage(writer, stage);
    else
        matrices_write_stage(writer, stage);
}

bool codegen_bundle_has_bodies(const Plan *plan, const Bundle *bundle) {
    for (int id = bundle->first; id < bundle->first + bundle->count; id++)
        if (plan->tasks.items[id].primitive == PRIMITIVE_BEGIN)
            return true;
    return false;
}

#define DO_STAGES "\ntemplate <class W>\n__device__ __forceinline__ void do_stages(const W &w) {\n"

static void write_stages(Writer *writer, ResidentTask *local) {
    const Bundle *bundle = writer->bundle;
    text_append(writer->source,
                DO_STAGES "    const unsigned warp = warp_number();\n"
                          "    Control<%d, %s> control(w.launch);\n",
                bundle_is_cooperative(bundle) ? bundle->blocks : 1,
                codegen_bundle_has_bodies(writer->bound.plan, bundle) ? "true" : "false");
    LIST_EACH(stage, bundle->stages) {
        if (stage->cached_rows > 0) {
            select_task(writer, stage->task, local);
            matrices_write_caching(writer, stage);
        }
    }
    bool has_arrived = false;
    LIST_EACH(stage, bundle->stages) {
        write_barrier(writer->source, stage, &has_arrived);
        writer->busy_warps = stage->barrier == BARRIER_NONE ? writer->busy_warps : 0;
        write_stage(writer, stage, local);
    }
}

void codegen_bundle(const Plan *plan, const Bundle *bundle, Text *source, BundleCall *call) {
    Writer writer = {{plan}, bundle, source, call->words, 0, BUNDLE_MAX_WORDS};
    ResidentTask local;
    if (bundle->points > 0)
        text_append(source, "#include \"bundle_pointwise.cuh\"\n");
    else
        text_append(source,
                    "#include \"bundle_factors.cuh\"\n#include \"bundle_matvec.cuh\"\n"
                    "#include \"bundle_scatter.cuh\"\n#include \"bundle_tiles.cuh\"\n%s",
                    bundle->closes ? "#include \"boundary.cuh\"\n" : "");
    if (bundle_is_cooperative(bundle))
        text_append(source, "// Bundle %d, which has a grid barrier of its own.\n", bundle->index);
    for (int id = bundle->first; id < bundle->first + bundle->count; id++) {
        const Task *task = select_task(&writer, id, &local);
        if (task->primitive == PRIMITIVE_PROGRAM)
            write_struct(&writer, id);
        else if (primitive_is_sparse(task->primitive))
            sparse_write_struct(source, task, bundle_program_name(&writer, id).chars);
    }
    if (bundle->points > 0) {
        pointwise_write_loop(&writer);
        text_append(source, DO_STAGES "    run_pointwise_loop<Loop>(w, %d);\n",
                    plan->tasks.items[bundle->first].body->index);
    } else {
        write_stages(&writer, &local);
    }
    text_append(source,
                "}\n\nextern \"C\" __global__ void __launch_bounds__(BLOCK, 1)\n" CODEGEN_KERNEL
                "(const __grid_constant__ BundleArguments<%d> w) {\n    do_stages(w);\n}\n",
                (int)larger(writer.word_count, 1));
}
