// Adds buffers and tasks to a plan. Edges follow from what each task reads and writes.
#pragma once

#include "planner/passes/passes.h"

typedef struct Appender {
    Arena *arena; // the plan's
    Arena *scratch;
    Plan *plan;
    LIST(struct BufferUsers) accesses; // by buffer
} Appender;

// Empties the plan's lists of tasks and buffers, and reserves those capacities.
Appender appender_begin(const Planning *planning, int tasks, int buffers);

int appender_add_buffer(Appender *appender, int device, int64_t bytes);

// Whoever first writes `buffer` waits for the last users of `previous`, whose memory it takes.
void appender_reuse(Appender *appender, int buffer, int previous);

// Adds the edges that its buffers imply to `task.after`, and gives the task's index.
int appender_add_task(Appender *appender, Task task);

// An array of one operand or result, for a read, a write or a transfer.
Operand *appender_single(Appender *appender, View view);
