#include "planner/passes/appender.h"

// Who has touched a buffer since it was last written.
typedef struct BufferUsers {
    int writer;
    Indices readers;
} BufferUsers;

Appender appender_begin(const Planning *planning, int tasks, int buffers) {
    Appender appender = {planning->arena, planning->scratch, planning->plan};
    LIST_START(appender.arena, appender.plan->tasks, tasks);
    LIST_START(appender.arena, appender.plan->buffers, buffers);
    LIST_START(appender.scratch, appender.accesses, buffers);
    return appender;
}

int appender_add_buffer(Appender *appender, int device, int64_t bytes) {
    LIST_PUSH(appender->arena, appender->plan->buffers, ((Buffer){device, bytes}));
    LIST_PUSH(appender->scratch, appender->accesses, ((BufferUsers){.writer = NO_TASK}));
    return appender->plan->buffers.count - 1;
}

// Readers follow the writer, so what follows them does too.
static void add_last_users(Appender *appender, Indices *edges, int buffer, int except) {
    const BufferUsers *access = &appender->accesses.items[buffer];
    if (access->readers.count == 0 && access->writer != NO_TASK && access->writer != except)
        LIST_PUSH(appender->arena, *edges, access->writer);
    LIST_EACH(reader, access->readers)
        if (*reader != except)
            LIST_PUSH(appender->arena, *edges, *reader);
}

void appender_reuse(Appender *appender, int buffer, int previous) {
    add_last_users(appender, &appender->accesses.items[buffer].readers, previous, NO_TASK);
}

static void note_write(Appender *appender, Task *task, int id, int buffer) {
    add_last_users(appender, &task->after, buffer, id);
    appender->accesses.items[buffer] = (BufferUsers){.writer = id};
}

int appender_add_task(Appender *appender, Task task) {
    int id = appender->plan->tasks.count;
    for (int i = 0; i < task.operand_count; i++) {
        if (task.operands[i].view.buffer == NO_BUFFER)
            continue;
        BufferUsers *access = &appender->accesses.items[task.operands[i].view.buffer];
        if (access->writer != NO_TASK)
            LIST_PUSH(appender->arena, task.after, access->writer);
        LIST_PUSH(appender->scratch, access->readers, id);
    }
    for (int i = 0; i < task.result_count; i++)
        note_write(appender, &task, id, task.results[i].view.buffer);
    if (task.workspace != NO_BUFFER)
        note_write(appender, &task, id, task.workspace);
    indices_sort_distinct(&task.after);
    LIST_PUSH(appender->arena, appender->plan->tasks, task);
    return id;
}

Operand *appender_single(Appender *appender, View view) {
    return ARENA_MAKE(appender->arena, Operand, .view = view);
}
