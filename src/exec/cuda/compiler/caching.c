#include "exec/cuda/compiler/caching.h"

// The cache grows with the multiprocessors. Of an H100's 50 MB, which hold some lines twice, 34
// take a whole matrix, and less stays while more streams past.
enum { WHOLE_BYTES = 252 * 1024, MOST_KEPT_BYTES = 212 * 1024, KEPT_BYTES = 164 * 1024 };

static bool is_read_again(const Plan *plan, const Task *task, int buffer) {
    const PlanBody *loop = task->body;
    while (loop && !loop->repeats)
        loop = loop->parent;
    if (!loop || body_is_on_host(loop))
        return false;
    for (const Task *at = &plan->tasks.items[loop->begin]; at < &plan->tasks.items[loop->end]; at++)
        for (int i = 0; i < at->result_count; i++)
            if (at->results[i].view.buffer == buffer)
                return false;
    return true;
}

int caching_share(const Bound *bound, const View *operand, int64_t bytes) {
    int64_t each = bytes / larger(bound->plan->machine.multiprocessors, 1);
    if (each <= WHOLE_BYTES || !is_read_again(bound->plan, bound->task, operand->buffer))
        return CACHING_WHOLE;
    int64_t kept = each / 2 < MOST_KEPT_BYTES ? MOST_KEPT_BYTES : KEPT_BYTES;
    return (int)larger(CACHING_WHOLE * kept / each, 1);
}

// Other tasks run forwards, and large maps that follow each other take turns.
bool caching_runs_backwards(const Bound *bound) {
    enum { LEAST_BYTES = 16 << 20, MOST_TASKS_SEEN = 32 };
    const Task *first = bound->plan->tasks.items;
    if (bound->task->bytes < LEAST_BYTES)
        return false;
    bool backwards = true;
    for (int back = 1; back <= smaller(bound->task - first, MOST_TASKS_SEEN); back++) {
        const Task *earlier = bound->task - back;
        if (earlier->bytes < LEAST_BYTES)
            continue;
        if (earlier->kind != TASK_COMPUTE || earlier->primitive != PRIMITIVE_PROGRAM ||
            earlier->settings.program->reduction != REDUCTION_NONE)
            break;
        backwards = !backwards;
    }
    return backwards;
}
