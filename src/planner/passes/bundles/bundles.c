// Cuts the tasks of loops into bundles, each as long as it can be. Edges point backwards, so no
// path leaves a run of consecutive tasks and comes back.
#include "ir/pointwise.h"
#include "planner/algorithms/algorithm.h"
#include "planner/passes/bundles/bundling.h"
#include "planner/passes/passes.h"

#include <limits.h>

// Limits on bundle_code_weight, which bound the time to compile one kernel and all of them. Tasks
// beyond the limits run as ordinary kernels, which similar tasks share.
enum { MAX_BUNDLE_WEIGHT = 2000, MAX_PLAN_WEIGHT = 32 * MAX_BUNDLE_WEIGHT };

enum { MAX_POINTS = 1 << 30 }; // a bundle counts them in 32 bits

typedef struct Bundling {
    Arena *arena;
    Plan *plan;
    const Lifetime *lifetimes;
    int weight; // of all bundles so far
} Bundling;

static void note_use(Lifetime *lifetimes, int buffer, int id) {
    if (buffer == NO_BUFFER)
        return;
    lifetimes[buffer].first = (int)smaller(lifetimes[buffer].first, id);
    lifetimes[buffer].last = id;
}

static const Lifetime *find_lifetimes(Arena *arena, const Plan *plan) {
    Lifetime *lifetimes = ARENA_NEW(arena, Lifetime, plan->buffers.count);
    for (int i = 0; i < plan->buffers.count; i++)
        lifetimes[i] = (Lifetime){INT_MAX, NO_TASK, NO_TASK};
    for (int id = 0; id < plan->tasks.count; id++) {
        const Task *task = &plan->tasks.items[id];
        for (int i = 0; i < task->operand_count; i++) {
            note_use(lifetimes, task->operands[i].view.buffer, id);
            if (task->primitive == PRIMITIVE_END)
                lifetimes[task->operands[i].view.buffer].carried_by = id;
        }
        for (int i = 0; i < task->result_count; i++)
            note_use(lifetimes, task->results[i].view.buffer, id);
    }
    // A loop that is relaunched after a checkpoint needs its carries in the device's memory.
    LIST_EACH(body, plan->bodies) {
        const Task *end = &plan->tasks.items[body->end];
        for (int i = 0; plan_can_interrupt(plan, body) && i < end->operand_count; i++)
            note_use(lifetimes, end->operands[i].view.buffer, INT_MAX);
    }
    LIST_EACH(check, plan->checks)
        for (int i = 0; i < check->check.value_count; i++)
            note_use(lifetimes, check->values[i].buffer, INT_MAX);
    return lifetimes;
}

static bool is_in_loop(const Task *task) {
    const PlanBody *body = task->body;
    while (body && !body->repeats)
        body = body->parent;
    return body != NULL;
}

static bool bundle_can_take(const Task *task) {
    if (task_is_boundary(task))
        return !body_is_on_host(task->body);
    Operation operation = operation_of_task(task);
    return algorithm_in_bundle(&operation) || bundle_suits_bands(task);
}

// The code weight of the tasks, or more than MAX_BUNDLE_WEIGHT if one cannot be bundled. All blocks
// must branch alike at a boundary, so its condition must be small enough always to be a resident.
static int weigh(const Plan *plan, int first, int end) {
    int weight = 0;
    for (int id = first; id < end && weight <= MAX_BUNDLE_WEIGHT; id++) {
        const Task *task = &plan->tasks.items[id];
        if (!is_in_loop(task) || task_is_timed(task) || !bundle_can_take(task) ||
            (task_is_boundary(task) &&
             plan->buffers.items[task->operands[0].view.buffer].bytes > 1))
            return MAX_BUNDLE_WEIGHT + 1;
        weight += bundle_code_weight(task);
    }
    return weight;
}

static int code_weight(const Plan *plan, int first, int end) {
    int weight = 0;
    for (int id = first; id < end; id++)
        weight += bundle_code_weight(&plan->tasks.items[id]);
    return weight;
}

// The points of the loop that the task begins, if they are to run in registers; else 0.
static int64_t register_points(const Plan *plan, const Task *task) {
    if (task->primitive != PRIMITIVE_BEGIN || body_is_on_host(task->body))
        return 0;
    int64_t points = pointwise_loop_points(plan, task->body);
    return points > WARP && points <= MAX_POINTS &&
                   code_weight(plan, task->body->begin, task->body->end) <= MAX_BUNDLE_WEIGHT
               ? points
               : 0;
}

static void add_bundle(Bundling *bundling, int first, int end, int64_t points) {
    Plan *plan = bundling->plan;
    if (end - first < 2 || bundling->weight >= MAX_PLAN_WEIGHT)
        return;
    bundling->weight += code_weight(plan, first, end);
    const Task *last = &plan->tasks.items[end - 1];
    Bundle *bundle = ARENA_MAKE(
        bundling->arena, Bundle, .index = plan->bundles.count, .first = first, .count = end - first,
        .closes = last->primitive == PRIMITIVE_END && last->body->begin < first, .points = points);
    if (points > 0) {
        bundle_map_to_registers(bundling->arena, plan, bundling->lifetimes, bundle);
    } else {
        bundle_map_to_blocks(bundling->arena, plan, bundling->lifetimes, bundle);
        bundle_schedule(bundling->arena, plan, bundle);
    }
    LIST_EACH(stage, bundle->stages)
        stage->tile_warps = bundle_tile_warps(plan, bundle, stage);
    if (plan->machine.multiprocessors > 0)
        bundle_predict(plan, bundle);
    for (int id = first; id < end; id++) {
        Task *task = &plan->tasks.items[id];
        task->bundle = bundle;
        task->leaf = LEAF_BUNDLED;
        task->algorithm =
            task_is_boundary(task) ? NULL : algorithm_of_leaf(task->primitive, LEAF_BUNDLED)->name;
    }
    LIST_PUSH(bundling->arena, plan->bundles, bundle);
}

// A body goes into a bundle whole, or else has bundles of its own.
static void cut(Bundling *bundling, int first, int end) {
    int open = first;
    int weight = 0;
    for (int id = first; id < end;) {
        const Task *task = &bundling->plan->tasks.items[id];
        bool begins = task->primitive == PRIMITIVE_BEGIN && !body_is_on_host(task->body);
        int next = begins ? task->body->end + 1 : id + 1;
        int added = weigh(bundling->plan, id, next);
        int64_t points = register_points(bundling->plan, task);
        if (weight + added > MAX_BUNDLE_WEIGHT || points > 0) {
            add_bundle(bundling, open, id, 0);
            open = id;
            weight = 0;
        }
        if (points > 0) {
            add_bundle(bundling, id, next, points);
            open = next;
        } else if (added <= MAX_BUNDLE_WEIGHT) {
            weight += added;
        } else {
            cut(bundling, id + 1, next);
            open = next;
        }
        id = next;
    }
    add_bundle(bundling, open, end, 0);
}

Status pass_make_bundles(Planning *planning) {
    Plan *plan = planning->plan;
    if (plan->bodies.count == 0)
        return STATUS_OK;
    Bundling bundling = {planning->arena, plan, find_lifetimes(planning->scratch, plan)};
    LIST_EACH(segment, plan->segments)
        cut(&bundling, segment->first, segment->first + segment->count);
    return STATUS_OK;
}
