#include "exec/nest.h"

#include <stdlib.h>

// Below this, a tile would be mostly empty.
enum { MIN_TILED_SIZE = 16 };

// The guide is the operand with the most elements in memory, whose order matters most; else the
// result. With `along`, it is one that moves along that axis.
static int heaviest_operand(const Task *task, const NestAxis *along) {
    int heaviest = task->operand_count;
    int64_t most = 1;
    for (int i = 0; i < task->operand_count; i++) {
        const View *view = &task->operands[i].view;
        int64_t count = view->buffer == NO_BUFFER ? 0 : view_distinct_count(view);
        if (count > most && (!along || along->strides[i] != 0)) {
            most = count;
            heaviest = i;
        }
    }
    return heaviest;
}

// An axis that the guide does not move along counts as the slowest.
static int64_t pace(const NestAxis *axis, int guide) {
    return axis->strides[guide] == 0 ? INT64_MAX : llabs(axis->strides[guide]);
}

static void sort_axes(NestAxis *axes, int count, int guide) {
    for (int i = 1; i < count; i++) {
        if (pace(&axes[i - 1], guide) >= pace(&axes[i], guide))
            continue;
        NestAxis moving = axes[i];
        int at = i;
        for (; at > 0 && pace(&axes[at - 1], guide) < pace(&moving, guide); at--)
            axes[at] = axes[at - 1];
        axes[at] = moving;
    }
}

static int merge_axes(NestAxis *axes, int count) {
    int merged = count > 0;
    for (int i = 1; i < count; i++) {
        NestAxis *outer = &axes[merged - 1];
        bool joins = true;
        for (int operand = 0; joins && operand < NEST_MAX_OPERANDS; operand++)
            joins &= outer->strides[operand] == axes[i].strides[operand] * axes[i].size;
        axes[i].size *= joins ? outer->size : 1;
        axes[joins ? merged - 1 : merged++] = axes[i];
    }
    return merged;
}

// Collects the kept or the reduced axes that are longer than 1.
static int collect_axes(const Task *task, bool reduced, NestAxis *axes) {
    const Program *program = task->settings.program;
    int count = 0;
    for (int axis = 0, result_axis = 0; axis < program->space.rank; axis++) {
        bool is_reduced = axes_have(program->reduced, axis);
        int64_t size = program->space.sizes[axis];
        int64_t result_stride = is_reduced ? 0 : task->results[0].view.strides[result_axis++];
        if (is_reduced != reduced || size <= 1)
            continue;
        NestAxis *entry = &axes[count++];
        entry->size = size;
        for (int i = 0; i < task->operand_count; i++)
            entry->strides[i] = task->operands[i].view.strides[axis];
        entry->strides[task->operand_count] = result_stride;
    }
    return count;
}

// Makes the axis along which the guide runs the second fastest, if that is not the fastest.
static bool arrange_crossing(Nest *nest, int guide) {
    int fastest = nest->kept - 1;
    const NestAxis *last = &nest->axes[fastest];
    if (llabs(last->strides[guide]) <= 1 || last->size < MIN_TILED_SIZE)
        return false;
    for (int axis = 0; axis < fastest; axis++) {
        NestAxis along = nest->axes[axis];
        if (llabs(along.strides[guide]) == 1 && along.size >= MIN_TILED_SIZE) {
            nest->axes[axis] = nest->axes[fastest - 1];
            nest->axes[fastest - 1] = along;
            return true;
        }
    }
    return false;
}

static int64_t points(const NestAxis *axes, int count) {
    int64_t product = 1;
    for (int axis = 0; axis < count; axis++)
        product *= axes[axis].size;
    return product;
}

void nest_of_task(const Task *task, Nest *nest) {
    Reduction reduction = task->settings.program->reduction;
    int guide = heaviest_operand(task, NULL);
    *nest = (Nest){.axes = {{.size = 1}}, .result = task->operand_count};
    int count = collect_axes(task, false, nest->axes);
    // A reduction over all pairs of two sets of points writes more than it reads.
    bool is_of_pairs = reduction != REDUCTION_NONE && guide < nest->result &&
                       points(nest->axes, count) > view_distinct_count(&task->operands[guide].view);
    sort_axes(nest->axes, count, reduction == REDUCTION_NONE || is_of_pairs ? nest->result : guide);
    nest->kept = (int)larger(merge_axes(nest->axes, count), 1);
    guide = is_of_pairs ? heaviest_operand(task, &nest->axes[nest->kept - 1]) : guide;

    NestAxis *reduced = nest->axes + nest->kept;
    count = collect_axes(task, true, reduced);
    if (!reduction_gives_position(reduction))
        sort_axes(reduced, count, guide);
    nest->reduced = merge_axes(reduced, count);

    nest->results = points(nest->axes, nest->kept);
    nest->length = points(reduced, nest->reduced);
    nest->reduces_along_memory =
        nest->reduced > 0 && pace(&reduced[nest->reduced - 1], guide) <= pace(&reduced[-1], guide);
    for (int i = 0; reduction == REDUCTION_NONE && !nest->crosses && i < task->operand_count; i++)
        nest->crosses = task->operands[i].view.buffer != NO_BUFFER && arrange_crossing(nest, i);
}
