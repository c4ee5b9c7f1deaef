// Describes a bundle that has `points` to kernels/bundle_pointwise.cuh.
#include "exec/cuda/compiler/stages.h"

#include <inttypes.h>

enum {
    MOST_WIDTH = 4,
    MOST_INSTRUCTIONS = 96, // for all the points that a thread takes at a time
    LEAST_TURNS = 6,        // for each thread, so that they all end at about the same time
};

// The view with which the loop writes a resident, or else that of its condition.
static View view_of(const Writer *writer, int buffer) {
    const Task *first = &writer->bound.plan->tasks.items[writer->bundle->first];
    for (const Task *task = first + 1; !task_is_boundary(task); task++)
        if (task->results[0].view.buffer == buffer)
            return task->results[0].view;
    return first->operands[0].view;
}

static void open_function(Writer *writer, const char *signature) {
    text_append(writer->source,
                "    template <class W>\n    static __device__ __forceinline__ %s {\n", signature);
}

static void write_copies(Writer *writer, const char *signature, StageKind kind, bool of_scalars) {
    open_function(writer, signature);
    LIST_EACH(stage, writer->bundle->stages) {
        if (stage->kind != kind)
            continue;
        View view = view_of(writer, stage->buffer);
        if ((shape_count(&view.shape) == 1) != of_scalars)
            continue;
        Label type = label_format("%s_", dtype_names[view.dtype]);
        Label places[2] = {
            writer_in_memory(writer, type.chars, operand_offset(writer->bound.plan, &view)),
            label_format("*%s", writer_address(writer, &view).chars)};
        label_append(&places[0], of_scalars ? "[0]" : "[point]");
        text_append(writer->source, "        %s = %s;\n", places[kind == STAGE_LOAD].chars,
                    places[kind != STAGE_LOAD].chars);
    }
    text_append(writer->source, "    }\n");
}

// Gives the number of instructions.
static int write_iteration(Writer *writer) {
    const Bundle *bundle = writer->bundle;
    int instructions = 0;
    open_function(writer, "void iterate(W &w, unsigned point)");
    for (int id = bundle->first + 1; id < bundle->first + bundle->count - 1; id++) {
        const Task *task = &writer->bound.plan->tasks.items[id];
        const View *result = &task->results[0].view;
        bool is_scalar = shape_count(&result->shape) == 1;
        text_append(writer->source, "        *%s = value_at<%s>(w, %s);\n",
                    writer_address(writer, result).chars, bundle_program_name(writer, id).chars,
                    is_scalar ? "0" : "point");
        instructions += is_scalar ? 0 : task->settings.program->length;
    }
    text_append(writer->source, "    }\n");
    return instructions;
}

void pointwise_write_loop(Writer *writer) {
    const Bundle *bundle = writer->bundle;
    const Task *begin = &writer->bound.plan->tasks.items[bundle->first];
    text_append(writer->source, "\nstruct Loop {\n    struct Held {\n");
    for (int i = 0; i < bundle->residents.count; i++)
        text_append(writer->source, "        %s_ b%d;\n",
                    dtype_names[view_of(writer, bundle->residents.items[i].buffer).dtype], i);
    text_append(writer->source, "    };\n");
    write_copies(writer, "void load_scalars(W &w)", STAGE_LOAD, true);
    write_copies(writer, "void store_scalars(W &w)", STAGE_STORE, true);
    write_copies(writer, "void load(W &w, unsigned point)", STAGE_LOAD, false);
    write_copies(writer, "void store(W &w, unsigned point)", STAGE_STORE, false);
    open_function(writer, "bool goes_on(const W &w)");
    text_append(writer->source, "        return *%s;\n    }\n",
                writer_address(writer, &begin->operands[0].view).chars);
    int instructions = write_iteration(writer);
    int64_t turns = bundle->points / bundle->blocks / BUNDLE_THREADS;
    text_append(
        writer->source,
        "    static constexpr unsigned points = %" PRId64 ", blocks = %d, width = %" PRId64
        ";\n};\n",
        bundle->points, bundle->blocks,
        clamp(smaller(turns / LEAST_TURNS, MOST_INSTRUCTIONS / instructions), 1, MOST_WIDTH));
}
