// What the first and the last task of a body mean, for whatever steps through tasks on the host.
#pragma once

#include "exec/backend.h"

// Whether a pass follows, given the task's first operand. Counts the pass that an end ends.
static inline bool border_enters(const Task *border, bool condition, Watch watch) {
    bool ends = border->primitive == PRIMITIVE_END;
    watch.passes[border->body->index] += ends;
    return condition && !*watch.stop && (!ends || border->body->repeats);
}

// The task that runs after it.
static inline int border_next_task(const Task *border, bool condition, Watch watch) {
    return 1 + (border_enters(border, condition, watch) ? border->body->begin : border->body->end);
}
