// Adds the tasks again, each after the reads and transfers that bring its operands to its device.
#include "planner/passes/place/mover.h"

#include <string.h>

typedef struct MovePass {
    Planning *planning;
    Mover mover;
    int *new_id;   // by task
    int *position; // by task
    LIST(Repetition *) open;
    Copies used; // by the task that is being added, once each
} MovePass;

static Datum *datum_of(const Mover *mover, const Operand *operand) {
    return operand->view.buffer == NO_BUFFER ? NULL : &mover->data[operand->view.buffer];
}

static bool reads(const Mover *mover, const Task *task, const Datum *datum, int before) {
    for (int i = 0; i < before; i++)
        if (datum_of(mover, &task->operands[i]) == datum)
            return true;
    return false;
}

int64_t mover_footprint(const Mover *mover, const Task *task) {
    int64_t bytes = task->workspace == NO_BUFFER ? 0 : mover->data[task->workspace].aligned_bytes;
    for (int i = 0; i < task_use_count(task); i++) {
        bool is_operand = i < task->operand_count;
        const Datum *datum = datum_of(mover, task_use(task, i));
        if (datum && !reads(mover, task, datum, is_operand ? i : task->operand_count))
            bytes += datum->aligned_bytes;
    }
    return bytes;
}

static Status refuse(const MovePass *pass, const Task *task, int64_t bytes) {
    return planning_does_not_fit(pass->planning,
                                 (Shortfall){SHORTFALL_TASK, task->step, task->op, bytes});
}

// Refuses the plan if one task alone exceeds the memory. If that task only copies an operand for a
// library call of the same step, the message names the call.
static Status refuse_largest(const MovePass *pass) {
    const Mover *mover = &pass->mover;
    const Task *largest[2] = {NULL, NULL}; // of any task, and of the calls
    int64_t most[2] = {mover->plan->machine.memory_bytes, mover->plan->machine.memory_bytes};
    LIST_EACH(id, mover->order) {
        const Task *task = &mover->tasks[*id];
        int64_t bytes = task_is_boundary(task) ? 0 : mover_footprint(mover, task);
        for (int calls = 0; calls <= !primitive_is_scalar(task->primitive); calls++) {
            if (bytes > most[calls]) {
                largest[calls] = task;
                most[calls] = bytes;
            }
        }
    }
    if (!largest[0])
        return STATUS_OK;
    bool is_for_call = largest[1] && strcmp(largest[1]->step, largest[0]->step) == 0;
    return refuse(pass, largest[is_for_call], most[0]);
}

static void lock(MovePass *pass, Datum *datum, int device) {
    Copy *copy = datum ? copy_on(&pass->mover, datum, device) : NULL;
    if (copy && !copy->is_locked) {
        copy->is_locked = true;
        LIST_PUSH(pass->mover.arena, pass->used, copy);
    }
}

static int compare_sizes(const void *left, const void *right) {
    const Datum *a = (*(Copy *const *)left)->datum;
    const Datum *b = (*(Copy *const *)right)->datum;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes) : COMPARE(a, b);
}

static bool provide_each(MovePass *pass, const Task *task, bool packed) {
    Mover *mover = &pass->mover;
    LIST_EACH(entry, pass->used) {
        Copy *copy = *entry;
        bool is_workspace =
            task->workspace != NO_BUFFER && copy->datum == &mover->data[task->workspace];
        bool is_read = reads(mover, task, copy->datum, task->operand_count);
        Filling filling = packed || is_workspace ? FILLING_PACKED
                          : is_read              ? FILLING_FETCHED
                                                 : FILLING_COMPUTED;
        if (!copy_allocate(mover, copy, filling) || (is_read && !copy_fetch(mover, copy)))
            return false;
    }
    return true;
}

// If the memory is too fragmented for the task's buffers, evicts everything and packs them.
static bool provide(MovePass *pass, const Task *task) {
    Mover *mover = &pass->mover;
    LIST_SORT(pass->used, compare_sizes);
    if (provide_each(pass, task, false))
        return true;
    Copies *residents = &mover->devices[task->device].residents;
    for (int i = residents->count - 1; i >= 0; i--)
        copy_evict(mover, residents->items[i]);
    return provide_each(pass, task, true);
}

// The new task takes over the old one's operands, which then no longer name data.
static void rebind_to_copies(Mover *mover, Operand *operands, int count, int device) {
    for (int i = 0; i < count; i++)
        if (operands[i].view.buffer != NO_BUFFER)
            operands[i].view.buffer = copy_on(mover, datum_of(mover, &operands[i]), device)->buffer;
}

// The old edges stay, since not all follow from the data. An edge to a read comes from `after:`.
static void add_task(MovePass *pass, int id, Task task) {
    Mover *mover = &pass->mover;
    task.after = (Indices){0};
    LIST_EACH(edge, mover->tasks[id].after) {
        const Task *earlier = &mover->tasks[*edge];
        int moved = earlier->kind == TASK_READ ? datum_of(mover, earlier->results)->first_read
                                               : pass->new_id[*edge];
        if (moved != NO_TASK)
            LIST_PUSH(mover->appender.arena, task.after, moved);
    }
    pass->new_id[id] = mover_add_task(mover, task);
}

static void read_awaited_inputs(Mover *mover, const Task *task) {
    LIST_EACH(edge, task->after) {
        const Task *earlier = &mover->tasks[*edge];
        Datum *datum = earlier->kind == TASK_READ ? datum_of(mover, earlier->results) : NULL;
        if (datum && datum->first_read == NO_TASK &&
            !reads(mover, task, datum, task->operand_count)) {
            copy_fetch(mover, copy_on(mover, datum, task->device));
            datum_drop_unneeded(mover, datum);
        }
    }
}

static void note_written(Mover *mover, const Task *task, Datum *datum) {
    LIST_EACH(copy, datum->copies)
        (*copy)->is_valid = (*copy)->device == task->device;
    datum->read = NULL;
    datum->step = task->step;
    datum->kept = datum->is_checked ? copy_on(mover, datum, task->device) : NULL;
}

static void count_uses(Mover *mover, const Task *task, int position, bool done) {
    for (int i = 0; i < task->operand_count; i++) {
        Datum *datum = datum_of(mover, &task->operands[i]);
        if (!datum)
            continue;
        datum->uses_left += done ? -1 : 1;
        // The end of a body finds each carry wherever it is.
        if (task->primitive == PRIMITIVE_END)
            continue;
        Copy *copy = copy_on(mover, datum, task->device);
        if (done)
            copy->uses_done++;
        else
            LIST_PUSH(mover->arena, copy->uses, position);
    }
}

// Gives the task all its buffers, with its operands in theirs, and locks them.
static Status make_ready(MovePass *pass, const Task *old) {
    Mover *mover = &pass->mover;
    read_awaited_inputs(mover, old);
    pass->used.count = 0;
    for (int i = 0; i < old->operand_count; i++)
        lock(pass, datum_of(mover, &old->operands[i]), old->device);
    for (int i = 0; i < old->result_count; i++)
        lock(pass, datum_of(mover, &old->results[i]), old->device);
    lock(pass, old->workspace == NO_BUFFER ? NULL : &mover->data[old->workspace], old->device);
    if (!provide(pass, old)) {
        int64_t fixed = 0;
        LIST_EACH(copy, mover->devices[old->device].residents)
            fixed += (*copy)->is_locked ? 0 : (*copy)->datum->aligned_bytes;
        return refuse(
            pass, old,
            larger(fixed + mover_footprint(mover, old), mover->plan->machine.memory_bytes + 1));
    }
    return STATUS_OK;
}

// No transfer may come between the members of a distributed call, which begin at this position.
static Status make_members_ready(MovePass *pass) {
    Mover *mover = &pass->mover;
    for (int device = 0; device < mover->plan->machine.device_count; device++) {
        TRY(make_ready(pass, &mover->tasks[mover->order.items[mover->position + device]]));
        LIST_EACH(copy, pass->used)
            (*copy)->is_locked = false;
    }
    return STATUS_OK;
}

static Status move_task(MovePass *pass, int id) {
    Mover *mover = &pass->mover;
    const Task *old = &mover->tasks[id];
    if (old->leaf == LEAF_DISTRIBUTED && old->device == 0)
        TRY(make_members_ready(pass));
    TRY(make_ready(pass, old));
    for (int i = 0; i < old->result_count; i++)
        note_written(mover, old, datum_of(mover, &old->results[i]));
    count_uses(mover, old, 0, true);
    Task task = *old;
    rebind_to_copies(mover, task.operands, task.operand_count, task.device);
    rebind_to_copies(mover, task.results, task.result_count, task.device);
    if (old->workspace != NO_BUFFER)
        task.workspace = copy_on(mover, &mover->data[old->workspace], old->device)->buffer;
    add_task(pass, id, task);
    LIST_EACH(copy, pass->used) {
        (*copy)->is_locked = false;
        datum_drop_unneeded(mover, (*copy)->datum);
    }
    return STATUS_OK;
}

static Status begin_body(MovePass *pass, int id) {
    Mover *mover = &pass->mover;
    const Task *task = &mover->tasks[id];
    Copy *condition = copy_on(mover, datum_of(mover, task->operands), task->device);
    read_awaited_inputs(mover, task);
    Repetition *repetition =
        repetition_begin(mover, pass->position[id], pass->position[task->body->end], condition);
    LIST_PUSH(mover->arena, pass->open, repetition);
    if (!condition->is_valid)
        return refuse(pass, task, mover->plan->machine.memory_bytes + 1);
    TRY(move_task(pass, id));
    mover->body = task->body;
    return STATUS_OK;
}

// The new task lists the condition and the anchors: the carries that the body writes.
static void end_body(MovePass *pass, int id) {
    Mover *mover = &pass->mover;
    const Task *old = &mover->tasks[id];
    const Repetition *repetition = pass->open.items[--pass->open.count];
    repetition_restore(mover, repetition);
    count_uses(mover, old, 0, true);
    Task task = *old;
    task.operand_count = 1;
    rebind_to_copies(mover, task.operands, 1, task.device);
    for (int i = 1; i < old->operand_count; i++) {
        const Copy *anchor = datum_of(mover, &old->operands[i])->anchor;
        if (!anchor || !anchor->is_valid)
            continue;
        task.operands[task.operand_count] = old->operands[i];
        task.operands[task.operand_count++].view.buffer = anchor->buffer;
    }
    add_task(pass, id, task);
    mover->body = old->body->parent;
    repetition_end(mover, repetition);
}

// By position. The rest of a device's memory is for blocks that are on their way in or out, so it
// follows the size of the tasks, and is cleared little by little before a large one.
static int64_t *choose_budgets(const Mover *mover) {
    enum { TASKS_IN_FLIGHT = 8, LEAST_SHARE = 32, MOST_SHARE = 4 };
    const Machine *machine = &mover->plan->machine;
    int64_t memory = machine->memory_bytes;
    int64_t *budgets = ARENA_NEW(mover->arena, int64_t, mover->order.count);
    int64_t reserve = 0;
    for (int position = mover->order.count - 1; position >= 0; position--) {
        const Task *task = &mover->tasks[mover->order.items[position]];
        int64_t bytes = task_is_boundary(task) ? 0 : smaller(mover_footprint(mover, task), memory);
        reserve -= bytes / TASKS_IN_FLIGHT / machine->device_count;
        reserve = clamp(larger(reserve, TASKS_IN_FLIGHT * bytes), memory / LEAST_SHARE,
                        memory / MOST_SHARE);
        budgets[position] = memory - reserve;
    }
    return budgets;
}

static Status move_tasks(MovePass *pass) {
    Mover *mover = &pass->mover;
    const int64_t *budgets = mover->is_short ? choose_budgets(mover) : NULL;
    for (int position = 0; position < mover->order.count; position++) {
        int id = mover->order.items[position];
        const Task *task = &mover->tasks[id];
        mover->position = position;
        mover->budget = budgets ? budgets[position] : mover->plan->machine.memory_bytes;
        for (; mover->level < task->level; mover->level++)
            repetition_begin(mover, position, mover->order.count - 1, NULL);
        if (task->primitive == PRIMITIVE_END)
            end_body(pass, id);
        else
            TRY((task->primitive == PRIMITIVE_BEGIN ? begin_body : move_task)(pass, id));
    }
    return STATUS_OK;
}

static void describe_data(MovePass *pass, const Plan *old) {
    Mover *mover = &pass->mover;
    mover->data = ARENA_NEW(mover->arena, Datum, old->buffers.count);
    for (int buffer = 0; buffer < old->buffers.count; buffer++) {
        int64_t bytes = old->buffers.items[buffer].bytes;
        mover->data[buffer] =
            (Datum){bytes, round_up(bytes, PRIMITIVE_ALIGNMENT), .first_read = NO_TASK};
    }
    LIST_EACH(task, old->tasks) {
        if (task->kind == TASK_READ) {
            datum_of(mover, task->results)->read = task;
            datum_of(mover, task->results)->step = task->step;
        }
    }
    for (int position = 0; position < mover->order.count; position++) {
        pass->position[mover->order.items[position]] = position;
        count_uses(mover, &mover->tasks[mover->order.items[position]], position, false);
    }
    LIST_EACH(check, old->checks)
        for (int i = 0; i < check->check.value_count; i++)
            mover->data[check->values[i].buffer].is_checked = true;
}

static void open_memories(Mover *mover) {
    const Machine *machine = &mover->plan->machine;
    mover->devices = ARENA_NEW(mover->arena, MemoryPool, machine->device_count);
    for (int device = 0; device < machine->device_count; device++)
        mover->devices[device].space = address_space_new(mover->arena, machine->memory_bytes);
    mover->host.space = address_space_new(mover->arena, INT64_MAX / 2);
    mover->scratch.space = address_space_new(mover->arena, INT64_MAX / 2);
}

static void finish(const MovePass *pass) {
    const Mover *mover = &pass->mover;
    Plan *plan = mover->plan;
    LIST_EACH(body, plan->bodies) {
        body->begin = pass->new_id[body->begin];
        body->end = pass->new_id[body->end];
    }
    LIST_EACH(check, plan->checks) {
        check->task = pass->new_id[check->task];
        for (int i = 0; i < check->check.value_count; i++)
            check->values[i].buffer = mover->data[check->values[i].buffer].kept->buffer;
    }
    if (!mover->is_short)
        return;
    plan->peak_bytes = ARENA_NEW(mover->appender.arena, int64_t, plan->machine.device_count);
    for (int device = 0; device < plan->machine.device_count; device++)
        plan->peak_bytes[device] = mover->devices[device].space.peak;
    plan->host_bytes = mover->host.space.peak;
    plan->scratch_bytes = mover->scratch.space.peak;
}

Status pass_move(Planning *planning) {
    Plan *plan = planning->plan;
    if (plan->machine.device_count == 1 && planning->strategy.block_bytes == 0)
        return STATUS_OK;
    Plan old = *plan;
    MovePass pass = {.planning = planning,
                     .mover = {.arena = planning->scratch,
                               .plan = plan,
                               .tasks = old.tasks.items,
                               .order = sequence_tasks(planning),
                               .is_short = planning->strategy.block_bytes > 0,
                               .small_bytes = planning->strategy.block_bytes / 8},
                     .new_id = ARENA_NEW(planning->scratch, int, old.tasks.count),
                     .position = ARENA_NEW(planning->scratch, int, old.tasks.count)};
    describe_data(&pass, &old);
    if (pass.mover.is_short)
        TRY(refuse_largest(&pass));
    pass.mover.appender = appender_begin(planning, 2 * old.tasks.count, 2 * old.buffers.count);
    open_memories(&pass.mover);
    TRY(move_tasks(&pass));
    finish(&pass);
    return STATUS_OK;
}
