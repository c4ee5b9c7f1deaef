// Finds the stages of a bundle that use the same memory. The plan's edges would be too strict: they
// also protect the device addresses of residents and unused workspaces, which the kernel never
// touches.
#include "ir/gpu.h"
#include "ir/pointwise.h"

typedef struct MemoryAccess {
    bool shared, writes;
    int64_t begin, end;
    // If the n-th point of a map touches only the n-th element: where the first is, and its size.
    // Every map gives that point to the same thread.
    int64_t first_element, element_bytes;
} MemoryAccess;

typedef LIST(MemoryAccess) MemoryAccesses;

// In the device's memory if `bundle` is NULL.
static MemoryAccess access_of(const Plan *plan, const Bundle *bundle, int index, bool writes) {
    const Buffer *buffer = &plan->buffers.items[index];
    const Resident *resident = bundle ? bundle_resident(bundle, index) : NULL;
    int64_t begin = resident ? resident->offset : buffer->offset;
    return (MemoryAccess){resident != NULL, writes, begin, begin + buffer->bytes};
}

static MemoryAccess access_by_task(const Plan *plan, const Bundle *bundle, const Task *task,
                                   const View *view, bool writes) {
    MemoryAccess access = access_of(plan, bundle, view->buffer, writes);
    bool is_shared_out = task->result_count > 0 && shape_count(&view->shape) > WARP &&
                         !bundle_resident(bundle, task->results[0].view.buffer);
    if (is_shared_out && pointwise_view(task, view)) {
        access.element_bytes = dtype_size(view->dtype);
        access.first_element = access.begin + view->offset * access.element_bytes;
    }
    return access;
}

static MemoryAccesses accesses_of(Arena *arena, const Plan *plan, const Bundle *bundle,
                                  const Stage *stage) {
    MemoryAccesses accesses = {0};
    if (stage_copies(stage)) {
        LIST_PUSH(arena, accesses,
                  access_of(plan, bundle, stage->buffer, stage->kind == STAGE_LOAD));
        LIST_PUSH(arena, accesses,
                  access_of(plan, NULL, stage->buffer, stage->kind == STAGE_STORE));
        return accesses;
    }
    const Task *task = &plan->tasks.items[stage->task];
    int end = task_is_boundary(task) ? 1 : task->operand_count;
    int scalars = task->settings.scaling == SCALING_COMPUTED ? 2 : 0;
    for (int i = stage->kind == STAGE_JOIN ? end - scalars : 0; i < end; i++)
        if (task->operands[i].view.buffer != NO_BUFFER)
            LIST_PUSH(arena, accesses,
                      access_by_task(plan, bundle, task, &task->operands[i].view, false));
    for (int i = 0; i < task->result_count && stage->kind != STAGE_PARTS; i++)
        LIST_PUSH(arena, accesses,
                  access_by_task(plan, bundle, task, &task->results[i].view, true));
    if (stage->kind != STAGE_TASK)
        LIST_PUSH(arena, accesses,
                  access_of(plan, NULL, task->workspace, stage->kind == STAGE_PARTS));
    return accesses;
}

static Barrier conflict(const Bundle *bundle, const MemoryAccesses *left,
                        const MemoryAccesses *right) {
    Barrier needed = BARRIER_NONE;
    LIST_EACH(a, *left) {
        LIST_EACH(b, *right) {
            if (a->shared != b->shared || !(a->writes || b->writes) || a->end <= b->begin ||
                b->end <= a->begin)
                continue;
            bool is_one_thread = a->element_bytes > 0 && a->element_bytes == b->element_bytes &&
                                 a->first_element == b->first_element;
            if (!a->shared && bundle->blocks > 1 && !is_one_thread)
                return BARRIER_GRID;
            needed = BARRIER_BLOCK;
        }
    }
    return needed;
}

const Barrier *bundle_conflicts(Arena *arena, const Plan *plan, const Bundle *bundle) {
    size_t count = (size_t)bundle->stages.count;
    MemoryAccesses *accesses = ARENA_NEW(arena, MemoryAccesses, count);
    Barrier *conflicts = ARENA_NEW(arena, Barrier, count * count);
    for (size_t a = 0; a < count; a++) {
        accesses[a] = accesses_of(arena, plan, bundle, &bundle->stages.items[a]);
        for (size_t b = 0; b <= a; b++)
            conflicts[a * count + b] = conflicts[b * count + a] =
                conflict(bundle, &accesses[a], &accesses[b]);
    }
    return conflicts;
}

bool bundle_is_private(Arena *arena, const Plan *plan, const Bundle *bundle, const Stage *stage) {
    MemoryAccesses accesses = accesses_of(arena, plan, bundle, stage);
    return LIST_ALL(access, accesses, access->shared) &&
           !task_is_boundary(&plan->tasks.items[stage->task]);
}
