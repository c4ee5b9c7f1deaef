// Faults in the host's pages before the spills reach them.
#include "exec/action_graph.h"

#include "base/huge_pages.h"
#include "exec/queues.h"

#define POPULATED_PIECE_BYTES (16 * MIB)

static Status populate(void *host_memory, const ActionPiece *piece, Error *error) {
    (void)error;
    huge_pages_populate((char *)host_memory + piece->index * POPULATED_PIECE_BYTES,
                        POPULATED_PIECE_BYTES);
    return STATUS_OK;
}

Action populate_action(const RunState *run) {
    int64_t end = 0;
    LIST_EACH(task, run->plan->tasks) {
        if (task->kind != TASK_TRANSFER || task->body)
            continue;
        Place to = place_of_buffer(run->plan, task->results[0].view.buffer);
        if (to.device == DEVICE_HOST)
            end = larger(end, to.offset + task_moved_bytes(run->plan, task));
    }
    return (Action){QUEUE_SPILL, .pieces = end / POPULATED_PIECE_BYTES, populate,
                    .context = run->resources->host_memory};
}
