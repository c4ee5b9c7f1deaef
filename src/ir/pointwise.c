#include "ir/pointwise.h"

#include <stdlib.h>

static bool is_map(const Task *task) {
    return task->kind == TASK_COMPUTE && task->primitive == PRIMITIVE_PROGRAM &&
           !task->settings.program->reduction && !task->settings.program->is_placed;
}

// Points are numbered along the result's memory, unless a transposed operand has a say among three
// axes or more.
static bool follows_result(const Task *task) {
    const View *result = &task->results[0].view;
    int long_axes = 0;
    bool crosses = false;
    for (int axis = 0; axis < result->shape.rank; axis++) {
        if (result->shape.sizes[axis] == 1)
            continue;
        long_axes++;
        for (int i = 0; result->strides[axis] == 1 && i < task->operand_count; i++)
            crosses |= llabs(task->operands[i].view.strides[axis]) > 1;
    }
    return (long_axes < 3 || !crosses) &&
           (view_is_dense(result, ORDER_ROW) || view_is_dense(result, ORDER_COLUMN));
}

bool pointwise_view(const Task *task, const View *view) {
    if (!is_map(task) || !follows_result(task))
        return false;
    const View *result = &task->results[0].view;
    bool is_alike = shape_equal(&view->shape, &result->shape);
    for (int axis = 0; is_alike && axis < view->shape.rank; axis++)
        is_alike = view->shape.sizes[axis] == 1 || view->strides[axis] == result->strides[axis];
    return is_alike;
}

// Whether each use in the loop of the buffer that `writer` writes is of a point's own element, or
// of its only one.
static bool stays_with_its_point(const Plan *plan, const PlanBody *body, const Task *writer) {
    const View *result = &writer->results[0].view;
    int64_t count = shape_count(&result->shape);
    if (plan->buffers.items[result->buffer].bytes != count * dtype_size(result->dtype))
        return false;
    for (int id = body->begin + 1; id < body->end; id++) {
        const Task *task = &plan->tasks.items[id];
        for (int i = 0; i < task_use_count(task); i++) {
            const View *view = &task_use(task, i)->view;
            bool is_own = count == 1
                              ? view->shape.rank == task->settings.program->space.rank
                              : shape_count(&view->shape) == count && pointwise_view(task, view);
            if (view->buffer == result->buffer && (!is_own || view->dtype != result->dtype))
                return false;
        }
    }
    return true;
}

int64_t pointwise_loop_points(const Plan *plan, const PlanBody *body) {
    const Task *tasks = plan->tasks.items;
    int64_t points = 1;
    for (int id = body->begin + 1; id < body->end; id++) {
        if (!is_map(&tasks[id]))
            return 0;
        int64_t count = shape_count(&tasks[id].results[0].view.shape);
        if (count != 1 && points != 1 && count != points)
            return 0;
        points = count == 1 ? points : count;
    }
    for (int id = body->begin + 1; id < body->end; id++)
        if (!stays_with_its_point(plan, body, &tasks[id]))
            return 0;
    int condition = tasks[body->begin].operands[0].view.buffer;
    return body->repeats && plan->buffers.items[condition].bytes == 1 ? points : 0;
}
