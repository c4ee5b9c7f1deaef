// Divides a bundle's work and memory among its blocks. The smallest buffers become residents first,
// as they gain as much from it and cost the least.
#include "planner/passes/bundles/bundling.h"

typedef struct BufferUse {
    int buffer;
    int64_t bytes;
    bool written, is_condition;
    bool excluded; // from shared memory
} BufferUse;

typedef struct BlockMapping {
    Arena *arena;
    const Plan *plan;
    Bundle *bundle;
    const Task *tasks; // the bundle's
    bool loops;        // within the kernel, so that loading an operand once pays
    bool spreads_maps; // however short they are
    LIST(BufferUse) uses;
} BlockMapping;

static BufferUse *use_of(BlockMapping *mapping, int buffer) {
    LIST_EACH(use, mapping->uses)
        if (use->buffer == buffer)
            return use;
    LIST_PUSH(mapping->arena, mapping->uses,
              ((BufferUse){buffer, mapping->plan->buffers.items[buffer].bytes}));
    return &mapping->uses.items[mapping->uses.count - 1];
}

static int64_t points_of(const Task *task) {
    if (task->primitive == PRIMITIVE_PROGRAM)
        return shape_count(&task->settings.program->space);
    return task_is_boundary(task) ? 1 : INT64_MAX;
}

// A kernel that runs its tasks once waits for the device's memory at each turn of a thread. If all
// its long tasks are maps, it does better with a thread for each point.
static bool has_only_long_maps(const BlockMapping *mapping) {
    for (const Task *task = mapping->tasks; task < mapping->tasks + mapping->bundle->count;
         task++) {
        bool is_map = task->primitive == PRIMITIVE_PROGRAM && !task->settings.program->reduction;
        if (task->primitive == PRIMITIVE_BEGIN || (!is_map && points_of(task) > BUNDLE_THREADS))
            return false;
    }
    return true;
}

static int64_t blocks_wanted(const BlockMapping *mapping, const Task *task) {
    int64_t turns = mapping->spreads_maps ? divide_up(points_of(task), BUNDLE_THREADS) : 1;
    return larger(bundle_blocks_wanted(task), turns > 2 ? turns : 1);
}

static int parts_of(const BlockMapping *mapping, const Task *task) {
    return bundle_blocks_wanted(task) > 1
               ? bundle_parts_wanted(mapping->plan, task, mapping->bundle->blocks)
               : 1;
}

// Whether several blocks each work out some elements of its result.
static bool is_wide(const BlockMapping *mapping, const Task *task) {
    return mapping->bundle->blocks > 1 && blocks_wanted(mapping, task) > 1 &&
           parts_of(mapping, task) == 1 && shape_count(&task->results[0].view.shape) > 1;
}

static void note_uses(BlockMapping *mapping, const Task *task) {
    if (task_is_boundary(task)) {
        use_of(mapping, task->operands[0].view.buffer)->is_condition = true;
        mapping->loops |= task->primitive == PRIMITIVE_BEGIN && task->body->repeats;
        return;
    }
    for (int i = 0; i < task->operand_count; i++)
        if (task->operands[i].view.buffer != NO_BUFFER)
            use_of(mapping, task->operands[i].view.buffer);
    for (int i = 0; i < task->result_count; i++) {
        BufferUse *use = use_of(mapping, task->results[i].view.buffer);
        use->written = true;
        use->excluded |= is_wide(mapping, task) && !bundle_can_gather(mapping->plan, task);
    }
}

static int compare_uses(const void *left, const void *right) {
    const BufferUse *a = left;
    const BufferUse *b = right;
    return a->bytes != b->bytes ? COMPARE(a->bytes, b->bytes) : COMPARE(a->buffer, b->buffer);
}

static bool is_spread(BlockMapping *mapping, const Task *task) {
    bool spread = false;
    for (int i = 0; i < task->result_count; i++)
        spread |= use_of(mapping, task->results[i].view.buffer)->excluded;
    return spread;
}

// A task is either repeated by every block or spread over them, so its results are all residents
// or none is.
static void keep_results_together(BlockMapping *mapping) {
    for (bool changed = true; changed;) {
        changed = false;
        for (const Task *task = mapping->tasks; task < mapping->tasks + mapping->bundle->count;
             task++) {
            for (int i = 0; i < task->result_count && is_spread(mapping, task); i++) {
                BufferUse *use = use_of(mapping, task->results[i].view.buffer);
                changed |= !use->excluded;
                use->excluded = true;
            }
        }
    }
}

// With room for a copy of any matrix that is factored and cannot be a resident.
static int64_t scratch_bytes(BlockMapping *mapping, int64_t most) {
    int64_t bytes = BUNDLE_LEAST_SCRATCH_BYTES;
    for (const Task *task = mapping->tasks; task < mapping->tasks + mapping->bundle->count;
         task++) {
        if (task->primitive != PRIMITIVE_POTRF && task->primitive != PRIMITIVE_GETRF)
            continue;
        const BufferUse *use = use_of(mapping, task->results[0].view.buffer);
        int64_t member = round_up(use->bytes / task_members(task), BUNDLE_ALIGNMENT);
        if (use->excluded && member <= most)
            bytes = larger(bytes, member);
    }
    return bytes;
}

static void choose_residents(BlockMapping *mapping, int64_t shared_bytes) {
    Bundle *bundle = mapping->bundle;
    LIST_SORT(mapping->uses, compare_uses);
    int64_t most = shared_bytes / 3 * 2;
    bundle->scratch_bytes = scratch_bytes(mapping, most);
    int64_t free_bytes = shared_bytes - bundle->scratch_bytes;
    LIST_EACH(use, mapping->uses) {
        int64_t bytes = round_up(use->bytes, BUNDLE_ALIGNMENT);
        bool gains = use->written || use->is_condition || mapping->loops;
        use->excluded |= !gains || bytes > smaller(free_bytes, most);
        free_bytes -= use->excluded ? 0 : bytes;
    }
    keep_results_together(mapping);
    LIST_EACH(use, mapping->uses)
        if (!use->excluded)
            LIST_PUSH(mapping->arena, bundle->residents, ((Resident){use->buffer}));
    bundle_pad(mapping->plan, bundle, free_bytes);
    bundle->shared_bytes = bundle->scratch_bytes;
    LIST_EACH(resident, bundle->residents) {
        resident->offset = bundle->shared_bytes;
        bundle->shared_bytes += resident_bytes(mapping->plan, resident);
    }
}

static void add_stage(BlockMapping *mapping, Stage stage) {
    LIST_PUSH(mapping->arena, mapping->bundle->stages, stage);
}

static void list_stages(BlockMapping *mapping, const Lifetime *lifetimes) {
    const Bundle *bundle = mapping->bundle;
    int end = bundle->first + bundle->count - bundle->closes;
    LIST_EACH(use, mapping->uses) {
        const Lifetime *life = &lifetimes[use->buffer];
        if (!use->excluded && (life->first < bundle->first || life->carried_by >= end))
            add_stage(mapping, (Stage){STAGE_LOAD, NO_TASK, use->buffer, 1, false});
    }
    for (int id = bundle->first; id < bundle->first + bundle->count; id++) {
        const Task *task = &mapping->plan->tasks.items[id];
        int parts = parts_of(mapping, task);
        bool joins = parts > 1 || (is_wide(mapping, task) && !is_spread(mapping, task));
        if (joins)
            add_stage(mapping, (Stage){STAGE_PARTS, id, NO_BUFFER, parts, true});
        add_stage(mapping, (Stage){joins ? STAGE_JOIN : STAGE_TASK, id, NO_BUFFER, parts,
                                   is_spread(mapping, task)});
    }
    LIST_EACH(use, mapping->uses)
        if (!use->excluded && use->written && lifetimes[use->buffer].last >= end)
            add_stage(mapping, (Stage){STAGE_STORE, NO_TASK, use->buffer, 1, true});
}

// A machine that runs no bundles still shows them in its plans, as an H100 would have them.
static Machine gpu_of(const Plan *plan) {
    return plan->machine.multiprocessors > 0 ? plan->machine : machine_of_h100s(1);
}

void bundle_map_to_blocks(Arena *arena, const Plan *plan, const Lifetime *lifetimes,
                          Bundle *bundle) {
    Machine gpu = gpu_of(plan);
    BlockMapping mapping = {arena, plan, bundle, &plan->tasks.items[bundle->first]};
    mapping.spreads_maps = has_only_long_maps(&mapping);
    int64_t wanted = 1;
    for (int i = 0; i < bundle->count; i++)
        wanted = larger(wanted, blocks_wanted(&mapping, &mapping.tasks[i]));
    bundle->blocks = (int)smaller(wanted, gpu.multiprocessors);
    for (int i = 0; i < bundle->count; i++)
        note_uses(&mapping, &mapping.tasks[i]);
    choose_residents(&mapping, gpu.shared_bytes);
    list_stages(&mapping, lifetimes);
    bundle_choose_bands(plan, bundle, gpu.shared_bytes);
}

void bundle_map_to_registers(Arena *arena, const Plan *plan, const Lifetime *lifetimes,
                             Bundle *bundle) {
    enum { LEAST_BLOCK_POINTS = 4 * WARP }; // a warp for each scheduler
    BlockMapping mapping = {arena, plan, bundle, &plan->tasks.items[bundle->first]};
    // Every task is listed as one block would do it.
    bundle->blocks = 1;
    for (int i = 0; i < bundle->count; i++)
        note_uses(&mapping, &mapping.tasks[i]);
    LIST_EACH(use, mapping.uses) {
        use->excluded = !use->written && !use->is_condition;
        if (!use->excluded)
            LIST_PUSH(arena, bundle->residents, ((Resident){use->buffer}));
    }
    list_stages(&mapping, lifetimes);
    bundle->blocks =
        (int)smaller(divide_up(bundle->points, LEAST_BLOCK_POINTS), gpu_of(plan).multiprocessors);
}
