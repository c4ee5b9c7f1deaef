#include "exec/prefetch.h"

static int slot_count(const Prefetcher *prefetcher) {
    return prefetcher->loader->run->resources->reservation->prefetch_buffers;
}

static bool same_request(PrefetchRequest a, PrefetchRequest b) {
    return a.prefetch_buffer == b.prefetch_buffer && a.dataset == b.dataset;
}

static bool same_part(const Box *a, const Box *b) {
    bool same = a && b ? shape_equal(&a->shape, &b->shape) : a == b;
    for (int axis = 0; same && a && axis < a->shape.rank; axis++)
        same = a->corner[axis] == b->corner[axis] && a->step[axis] == b->step[axis];
    return same;
}

// The read that a slot was filled for, or NO_TASK if it is empty or the plan has no such task.
static int task_of(const Plan *plan, const PrefetchSlot *slot) {
    return slot->held.dataset && slot->held.prefetch_buffer->task < plan->tasks.count
               ? slot->held.prefetch_buffer->task
               : NO_TASK;
}

void prefetch_begin_run(Prefetcher *prefetcher, const PrefetchRequest *requests, int count) {
    prefetcher->requests = requests;
    prefetcher->request_count = count;
    const Loader *loader = prefetcher->loader;
    const Plan *plan = loader->run->plan;
    prefetcher->slot_of = ARENA_NEW(loader->run->arena, PrefetchSlot *, plan->tasks.count);
    for (int i = 0; i < slot_count(prefetcher); i++) {
        PrefetchSlot *slot = &prefetcher->slots[i];
        slot->load = NULL;
        if (task_of(plan, slot) == NO_TASK)
            continue;
        const PrefetchBuffer *buffer = slot->held.prefetch_buffer;
        const Task *task = &plan->tasks.items[buffer->task];
        if (task->kind == TASK_READ && !task->body && !task->array &&
            task->device == buffer->device &&
            loader->inputs[task->dataset].dataset == slot->held.dataset &&
            task->results[0].view.dtype == buffer->dtype && same_part(task->box, buffer->box))
            prefetcher->slot_of[buffer->task] = slot;
    }
}

static Status copy_from_buffer(void *context, const ActionPiece *piece, Error *error) {
    const Prefetcher *prefetcher = context;
    const RunState *run = prefetcher->loader->run;
    const Task *task = &run->plan->tasks.items[piece->subject];
    const PrefetchBuffer *buffer = prefetcher->slot_of[piece->subject]->held.prefetch_buffer;
    return run->resources->backend->copy_directly(
        run->resources->session, place_of_view(run->plan, &task->results[0].view),
        (Place){buffer->device, buffer->offset}, buffer->bytes, error);
}

Action prefetch_copy_action(Prefetcher *prefetcher, int task) {
    return (Action){QUEUE_READ, task, 1, copy_from_buffer, .context = prefetcher};
}

static bool overlap(const PrefetchBuffer *a, const PrefetchBuffer *b) {
    return a->device == b->device && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

const Load *prefetch_add_load(Prefetcher *prefetcher, Schedule *schedule, int request,
                              const int *action_of) {
    const RunState *run = prefetcher->loader->run;
    PrefetchRequest wanted = prefetcher->requests[request];
    const PrefetchBuffer *buffer = wanted.prefetch_buffer;
    if (!wanted.dataset || !resources_own_device(run->resources, buffer->device) ||
        same_request(wanted, prefetcher->slots[request].held))
        return NULL;
    Place place = {buffer->device, buffer->offset};
    const Load *load = prefetcher->slots[request].load = loader_add(
        prefetcher->loader, schedule,
        (Load){{wanted.dataset}, buffer->box, buffer->dtype, place, buffer->bytes, NO_TASK},
        (double)buffer->bytes / run->plan->machine.read_bytes_per_second, 1);
    for (int i = 0; i < slot_count(prefetcher); i++) {
        const PrefetchSlot *slot = &prefetcher->slots[i];
        int task = task_of(run->plan, slot);
        if (task != NO_TASK && prefetcher->slot_of[task] &&
            overlap(slot->held.prefetch_buffer, buffer))
            schedule_order(schedule, action_of[task], load->action);
    }
    return load;
}

void prefetch_add_times(Prefetcher *prefetcher) {
    const RunState *run = prefetcher->loader->run;
    for (int id = 0; id < run->plan->tasks.count; id++) {
        PrefetchSlot *slot = prefetcher->slot_of[id];
        if (!slot || slot->time.start == 0 || !outcome_has(run->outcome, id))
            continue;
        Interval *read = &run->outcome->tasks[id];
        *read = (Interval){slot->time.start, read->seconds + slot->time.seconds};
        slot->time = (Interval){0};
    }
}

void prefetch_end_run(Prefetcher *prefetcher, const Schedule *schedule, bool succeeded) {
    for (int i = 0; i < slot_count(prefetcher); i++) {
        PrefetchSlot *slot = &prefetcher->slots[i];
        if (slot->load && succeeded && !slot->load->failed)
            *slot = (PrefetchSlot){prefetcher->requests[i],
                                   schedule_interval(schedule, slot->load->action)};
        else if (i >= prefetcher->request_count ||
                 !same_request(prefetcher->requests[i], slot->held))
            *slot = (PrefetchSlot){0};
    }
}
