#include "exec/room.h"

void room_include(Room *room, const Plan *plan) {
    room->tasks = (int)larger(room->tasks, plan->tasks.count);
    room->segments = (int)larger(room->segments, plan->segments.count);
    room->bodies = (int)larger(room->bodies, plan->bodies.count);
    for (int device = 0; device < plan->machine.device_count; device++)
        room->bytes[device] = larger(room->bytes[device], plan->peak_bytes[device]);
    LIST_EACH(task, plan->tasks)
        if (task->kind != TASK_COMPUTE)
            room->largest_move = larger(room->largest_move, (int64_t)task->bytes);
}
