#include "exec/checkpoint/save_policy.h"

#include <math.h>

typedef struct BufferVersion {
    UnitOutput output;
    bool is_live;   // something that is yet to run reads it, so it is still in memory
    bool is_needed; // by that, or by a unit that is done again
} BufferVersion;

typedef struct UnitFlow {
    Indices made, used;  // versions
    double redo_seconds; // with those of its inputs that are no longer in memory
} UnitFlow;

typedef struct DataFlow {
    Arena *arena;
    const Plan *plan;
    const CheckpointUnits *units;
    const UnitState *states;
    LIST(BufferVersion) versions;
    int *latest; // by buffer: its version, plus one
    UnitFlow *by_unit;
} DataFlow;

CheckpointUnits checkpoint_units(Arena *arena, const Plan *plan) {
    CheckpointUnits units = {0};
    const Segment *segment = plan->segments.items;
    for (int id = 0; id < plan->tasks.count; id += units.items[units.count - 1].count) {
        const Task *task = &plan->tasks.items[id];
        while (task->kind == TASK_COMPUTE && segment->first < id)
            segment++;
        // The members of a distributed call can only be done again together.
        int count = task->body                       ? task->body->end + 1 - id
                    : task->leaf == LEAF_DISTRIBUTED ? plan->machine.device_count
                    : task->kind == TASK_COMPUTE     ? segment->count
                                                     : 1;
        LIST_PUSH(arena, units, ((CheckpointUnit){id, count}));
    }
    return units;
}

Carries loop_written_carries(Arena *arena, const Plan *plan, const PlanBody *loop) {
    bool *is_written = ARENA_NEW(arena, bool, plan->buffers.count);
    for (int id = loop->begin; id < loop->end; id++)
        for (int i = 0; i < plan->tasks.items[id].result_count; i++)
            is_written[plan->tasks.items[id].results[i].view.buffer] = true;
    Carries carries = {0};
    const Task *end = &plan->tasks.items[loop->end];
    for (const Operand *carry = end->operands; carry < end->operands + end->operand_count; carry++)
        if (carry->view.buffer != NO_BUFFER && is_written[carry->view.buffer])
            LIST_PUSH(arena, carries, carry);
    return carries;
}

int64_t unit_output_bytes(const Plan *plan, const CheckpointUnits *units, UnitOutput output) {
    return output.buffer == NO_BUFFER
               ? (int64_t)plan->tasks.items[units->items[output.unit].first].bytes
               : plan->buffers.items[output.buffer].bytes;
}

static int level_of(const DataFlow *flow, int unit) {
    return flow->plan->tasks.items[flow->units->items[unit].first].level;
}

static BufferVersion *latest_version(const DataFlow *flow, int buffer) {
    int number = buffer == NO_BUFFER ? 0 : flow->latest[buffer];
    return number > 0 ? &flow->versions.items[number - 1] : NULL;
}

// A higher level of a sweep reads its operands again at the next point.
static void use(DataFlow *flow, int unit, int buffer) {
    BufferVersion *version = latest_version(flow, buffer);
    if (!version || version->output.unit == unit)
        return;
    LIST_PUSH(flow->arena, flow->by_unit[unit].used, flow->latest[buffer] - 1);
    version->is_live |= flow->states[unit] != UNIT_DONE ||
                        level_of(flow, unit) > level_of(flow, version->output.unit);
}

static void make(DataFlow *flow, int unit, int buffer) {
    const BufferVersion *latest = latest_version(flow, buffer);
    if (latest && latest->output.unit == unit)
        return;
    LIST_PUSH(flow->arena, flow->by_unit[unit].made, flow->versions.count);
    LIST_PUSH(flow->arena, flow->versions,
              ((BufferVersion){{unit, buffer}, .is_live = buffer == NO_BUFFER}));
    if (buffer != NO_BUFFER)
        flow->latest[buffer] = flow->versions.count;
}

static void follow_task(DataFlow *flow, int unit, const Task *task) {
    for (int i = 0; i < task->operand_count; i++)
        use(flow, unit, task->operands[i].view.buffer);
    for (int i = 0; i < task->result_count; i++) {
        // Arithmetic may write just a part, and a body may not run at all.
        if (task->kind == TASK_COMPUTE || task->body)
            use(flow, unit, task->results[i].view.buffer);
        make(flow, unit, task->results[i].view.buffer);
    }
    if (task->kind == TASK_WRITE)
        make(flow, unit, NO_BUFFER);
    flow->by_unit[unit].redo_seconds += task->seconds * task_most_runs(task);
}

static void follow_checks(DataFlow *flow, int unit, const Segment *segment) {
    LIST_EACH(index, segment->checks) {
        const PlanCheck *check = &flow->plan->checks.items[*index];
        for (int i = 0; i < check->check.value_count; i++)
            use(flow, unit, check->values[i].buffer);
    }
}

static void follow_data(DataFlow *flow) {
    const Plan *plan = flow->plan;
    for (int unit = 0, segment = 0; unit < flow->units->count; unit++) {
        int first = flow->units->items[unit].first;
        int end = first + flow->units->items[unit].count;
        if (flow->states[unit] == UNIT_INTERRUPTED) {
            Carries carries =
                loop_written_carries(flow->arena, plan, plan->tasks.items[first].body);
            LIST_EACH(carry, carries)
                make(flow, unit, (*carry)->view.buffer);
        }
        for (int id = first; id < end; id++)
            follow_task(flow, unit, &plan->tasks.items[id]);
        for (; segment < plan->segments.count && plan->segments.items[segment].first < end;
             segment++)
            follow_checks(flow, unit, &plan->segments.items[segment]);
    }
}

// What several units need is counted for each, so the result is capped at the time of all units so
// far.
static void add_costs_of_dead_inputs(DataFlow *flow) {
    double total = 0;
    for (int unit = 0; unit < flow->units->count; unit++) {
        UnitFlow *own = &flow->by_unit[unit];
        total += own->redo_seconds;
        indices_sort_distinct(&own->used);
        LIST_EACH(used, own->used) {
            const BufferVersion *version = &flow->versions.items[*used];
            if (!version->is_live)
                own->redo_seconds += flow->by_unit[version->output.unit].redo_seconds;
        }
        own->redo_seconds = fmin(own->redo_seconds, total);
    }
}

static ResumeAction decide(const DataFlow *flow, int unit) {
    const UnitFlow *own = &flow->by_unit[unit];
    const Machine *machine = &flow->plan->machine;
    double bytes = 0;
    LIST_EACH(made, own->made) {
        const BufferVersion *version = &flow->versions.items[*made];
        if (version->is_live)
            bytes += (double)unit_output_bytes(flow->plan, flow->units, version->output);
        else if (version->is_needed)
            return RESUME_RECOMPUTE;
    }
    double store_seconds =
        bytes / machine->write_bytes_per_second + bytes / machine->read_bytes_per_second;
    bool is_read = flow->plan->tasks.items[flow->units->items[unit].first].kind == TASK_READ;
    return bytes > 0 && (is_read || own->redo_seconds < store_seconds) ? RESUME_RECOMPUTE
                                                                       : RESUME_SKIP;
}

int unit_output_compare(const void *left, const void *right) {
    const UnitOutput *a = left;
    const UnitOutput *b = right;
    return a->unit != b->unit ? COMPARE(a->unit, b->unit) : COMPARE(a->buffer, b->buffer);
}

SaveChoice save_policy_choose(Arena *arena, const Plan *plan, const CheckpointUnits *units,
                              const UnitState *states) {
    DataFlow flow = {arena,
                     plan,
                     units,
                     states,
                     .latest = ARENA_NEW(arena, int, plan->buffers.count),
                     .by_unit = ARENA_NEW(arena, UnitFlow, units->count)};
    follow_data(&flow);
    add_costs_of_dead_inputs(&flow);
    SaveChoice choice = {ARENA_NEW(arena, ResumeAction, units->count)};
    for (int unit = units->count - 1; unit >= 0; unit--) {
        ResumeAction action = choice.actions[unit] =
            states[unit] == UNIT_DONE ? decide(&flow, unit) : RESUME_RUN;
        LIST_EACH(used, flow.by_unit[unit].used)
            flow.versions.items[*used].is_needed |= action != RESUME_SKIP;
        LIST_EACH(made, flow.by_unit[unit].made)
            if (action == RESUME_SKIP && flow.versions.items[*made].is_live)
                LIST_PUSH(arena, choice.stored, flow.versions.items[*made].output);
    }
    LIST_SORT(choice.stored, unit_output_compare);
    return choice;
}
