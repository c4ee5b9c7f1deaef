// The loops that run a scalar program: its space with the axes sorted for memory, and merged
// wherever every operand allows. Both backends run programs from this.
#pragma once

#include "ir/plan.h"

// The result is one more operand, after the program's own.
enum { NEST_MAX_OPERANDS = PROGRAM_MAX_OPERANDS + 1 };

typedef struct NestAxis {
    int64_t size;
    int64_t strides[NEST_MAX_OPERANDS];
} NestAxis;

typedef struct Nest {
    // The kept axes, then the reduced ones, each group with its fastest last. There is one kept
    // axis at least.
    NestAxis axes[SHAPE_MAX_RANK + 1];
    int kept, reduced;
    int result;              // its place among the strides
    int64_t results, length; // the points of the kept axes, and of the reduced ones
    bool reduces_along_memory;
    // In a map, an operand runs along the second fastest axis and across the fastest.
    bool crosses;
} Nest;

void nest_of_task(const Task *task, Nest *nest);

// The axis of a gathered operand that the index picks from, or of the base of a placed program.
typedef struct GatheredAxis {
    int64_t size, stride;
} GatheredAxis;

static inline GatheredAxis nest_gathered_axis(const Task *task, int operand) {
    const View *view = &task->operands[operand].view;
    int axis = view->shape.rank - 1;
    return (GatheredAxis){view->shape.sizes[axis], view->strides[axis]};
}

// Whether a gathered operand has several such axes.
static inline bool task_gathers_points(const Task *task, int operand) {
    return task->operands[operand].view.shape.rank > task->settings.program->space.rank + 1;
}
