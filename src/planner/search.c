// Plans a job again and again: until it fits, and then wherever another plan might be faster.
#include "planner/attempt.h"
#include "planner/passes/split/choose.h"

#include <math.h>
#include <string.h>

static void describe_shortfall(const Graph *graph, const PlanAttempt *attempt, Error *error) {
    const Machine *machine = &attempt->plan->machine;
    const Shortfall *lack = &attempt->shortfall;
    Label needed = bytes_text((double)lack->needed_bytes);
    Label allowed = bytes_text((double)machine->memory_bytes);
    label_append(&needed, " (%lld bytes)", (long long)lack->needed_bytes);
    if (lack->kind == SHORTFALL_BLOCK_COUNT)
        error_format(error, "not enough memory: step '%s' needs too many blocks to run in %s",
                     lack->step, allowed.chars);
    else
        error_format(error,
                     "not enough memory: step '%s' (%s) cannot be split further; it needs %s on "
                     "the device, and may use %s",
                     lack->step, lack->op, needed.chars, allowed.chars);
    rewrites_add_sparse_recipe(&graph->rewrites, lack->step, error);
    if (lack->ranks == 0)
        return;
    Error refusal = *error;
    bool on_gpus = machine->multiprocessors > 0;
    error_format(error,
                 "%s. If lapipe is built with %s, %d ranks with one such device each can share it: "
                 "mpirun -np %d --bind-to none lapipe run %s --mpi",
                 refusal.message, on_gpus ? "cuSOLVERMp" : "ScaLAPACK", lack->ranks, lack->ranks,
                 graph->diagnostics->source->path);
}

// Bands must save this share of the job's time, and may add as much to its arithmetic.
#define NOTICEABLE 0.02
#define MOST_PEAK_RATIO 1.25

static bool may_gain_by_pipelining(const Graph *graph, const Plan *plan) {
    double writing = 0;
    LIST_EACH(task, plan->tasks)
        writing += task->kind == TASK_WRITE ? task->seconds : 0;
    return plan->machine.device_count == 1 && writing > NOTICEABLE * plan->predicted_seconds &&
           pipelines_are_possible(graph);
}

// Replaces a plan that fits by one with bands, if that is better. Bands can cost copies, and keep
// operands alive for longer.
static PlanAttempt try_pipelining(const Graph *graph, PlanOptions options, Strategy strategy,
                                  PlanAttempt fitting, Error *error) {
    const Plan *whole = fitting.plan;
    Arena *arena = arena_nested(graph->arena);
    strategy.is_pipelined = true;
    PlanAttempt attempt = attempt_plan(frontend_rebuild_graph(arena, graph), &whole->machine,
                                       options, strategy, error);
    if (attempt.status != STATUS_OK && !attempt.shortfall.kind)
        return attempt;
    const Plan *banded = attempt.plan;
    if (attempt.status == STATUS_OK &&
        banded->predicted_seconds < (1 - NOTICEABLE) * whole->predicted_seconds &&
        banded->predicted_compute_seconds < (1 + NOTICEABLE) * whole->predicted_compute_seconds &&
        (double)banded->peak_bytes[0] < MOST_PEAK_RATIO * (double)whole->peak_bytes[0])
        return attempt;
    arena_release(arena);
    return fitting;
}

// Another plan is made only if it might save this long for each task, which is many times as long
// as the planning takes.
#define WORTHWHILE_TASK_SECONDS 50e-6

// Whether the devices wait for long enough to make another plan worth trying.
static bool is_often_idle(const Plan *plan) {
    double busy = 0;
    LIST_EACH(task, plan->tasks)
        busy += task->kind == TASK_COMPUTE ? task->seconds * task_most_runs(task) : 0;
    return (1 - NOTICEABLE) * plan->predicted_seconds - busy / plan->machine.device_count >=
           WORTHWHILE_TASK_SECONDS * plan->tasks.count;
}

// Tells whether the strategy has given a faster plan than `*best`, which it then replaces.
static bool try_strategy(const Graph *graph, const Machine *machine, PlanOptions options,
                         Strategy strategy, PlanAttempt *best) {
    if (!is_often_idle(best->plan))
        return false;
    Arena *arena = arena_nested(graph->arena);
    Error refusal;
    PlanAttempt attempt =
        attempt_plan(frontend_rebuild_graph(arena, graph), machine, options, strategy, &refusal);
    bool is_faster = attempt.status == STATUS_OK &&
                     attempt.plan->predicted_seconds < best->plan->predicted_seconds;
    if (is_faster)
        *best = attempt;
    else
        arena_release(arena);
    return is_faster;
}

static bool spills_maps(Arena *arena, const Plan *plan, int64_t least_bytes) {
    bool *is_map = ARENA_NEW(arena, bool, plan->buffers.count);
    double bytes = 0;
    LIST_EACH(task, plan->tasks) {
        if (task->result_count == 0)
            continue;
        int buffer = task->results[0].view.buffer;
        is_map[buffer] = task->kind == TASK_COMPUTE && primitive_is_scalar(task->primitive) &&
                         strcmp(task->op, primitives[task->primitive].name) == 0;
        if (plan->buffers.items[buffer].device < 0 && is_map[task->operands[0].view.buffer])
            bytes += task->bytes;
    }
    return bytes > (double)least_bytes;
}

static PlanAttempt improve_streaming(const Graph *graph, const Machine *machine,
                                     PlanOptions options, PlanAttempt best) {
    Strategy strategy = {best.block_bytes, .recomputes = true};
    strategy.recomputes = spills_maps(graph->arena, best.plan, best.block_bytes) &&
                          try_strategy(graph, machine, options, strategy, &best);
    // The blocks of a group are finished together, and the device may then wait while they are
    // written.
    strategy.has_no_groups = true;
    if (best.has_groups)
        try_strategy(graph, machine, options, strategy, &best);
    return best;
}

// Tried in turn for a job that does not fit. A block of an eighth of a device's memory leaves room
// for the three blocks of a product, twice. A rewrite may need more memory than the formula did,
// and must not make the job fail.
static const struct {
    int blocks_per_device; // 0 for whole arrays
    bool as_written;
} retries[] = {{0, true}, {8, false}, {32, false}, {128, false},
               {8, true}, {32, true}, {128, true}};

static PlanAttempt try_less_memory(const Graph *graph, const Machine *machine, PlanOptions options,
                                   Strategy whole, PlanAttempt attempt, Arena *arena,
                                   Error *error) {
    bool was_rewritten = !options.as_written && graph->rewrites.count > 0;
    bool is_described = false;
    bool is_stuck = false; // smaller blocks have not made the task that does not fit any smaller
    for (size_t i = 0; i < COUNT_OF(retries) && attempt.shortfall.kind; i++) {
        int blocks = retries[i].blocks_per_device;
        is_stuck &= i > 0 && retries[i].as_written == retries[i - 1].as_written;
        if (is_stuck || (retries[i].as_written && !was_rewritten))
            continue;
        Shortfall before = attempt.shortfall;
        PlanOptions tried = options;
        tried.as_written |= retries[i].as_written;
        Machine limited = *machine;
        limited.memory_bytes /= blocks && machine->memory_is_hosts ? 2 : 1;
        Strategy strategy =
            blocks ? (Strategy){.block_bytes = larger(limited.memory_bytes / blocks, 1)} : whole;
        arena_release(arena);
        Graph *rebuilt = frontend_rebuild_graph(arena, graph);
        attempt = attempt_plan(rebuilt, &limited, tried, strategy, error);
        if (attempt.status == STATUS_OK && blocks)
            return improve_streaming(graph, &limited, tried, attempt);
        is_stuck = i > 0 && attempt.shortfall.kind == SHORTFALL_TASK &&
                   before.kind == SHORTFALL_TASK &&
                   attempt.shortfall.needed_bytes == before.needed_bytes &&
                   before.needed_bytes > limited.memory_bytes + 1 &&
                   retries[i].as_written == retries[i - 1].as_written;
        // Smaller blocks may fail merely by being too many, which tells the user less.
        if (attempt.shortfall.kind && !retries[i].as_written &&
            (!is_described || attempt.shortfall.kind != SHORTFALL_BLOCK_COUNT)) {
            describe_shortfall(rebuilt, &attempt, error);
            is_described = true;
        }
    }
    return attempt;
}

static PlanAttempt plan_to_fit(Graph *graph, const Machine *machine, PlanOptions options,
                               Error *error) {
    Arena *arena = arena_nested(graph->arena); // of the latest retry
    Strategy whole = {0};
    PlanAttempt attempt = attempt_plan(graph, machine, options, whole, error);
    // An input that is wide from the start needs no copy, and can be overwritten.
    if (attempt.shortfall.kind && graph->has_narrow_inputs) {
        whole.readers_widen = true;
        attempt =
            attempt_plan(frontend_rebuild_graph(arena, graph), machine, options, whole, error);
    }
    if (attempt.shortfall.kind)
        attempt = try_less_memory(graph, machine, options, whole, attempt, arena, error);
    else if (attempt.status == STATUS_OK && may_gain_by_pipelining(graph, attempt.plan))
        attempt = try_pipelining(graph, options, whole, attempt, error);
    return attempt;
}

// More devices must save noticeable time, and fewer need only be no slower.
static double seconds_to_beat(const Plan *plan, int devices) {
    return plan->predicted_seconds * (devices > plan->machine.device_count ? 1 - NOTICEABLE : 1);
}

enum {
    NODE_DEVICES = 8, // beyond so many, only multiples of it are tried
    // A plan with more is slow to make, and fewer devices are then taken to save only their start.
    MANY_TASKS = 10000,
};

// pass_split chose the number of devices from an estimate that knows little of transfers and
// spills. This plans for each other number that might be faster, and keeps the fastest plan.
static PlanAttempt try_device_counts(const Graph *graph, const Machine *machine,
                                     PlanOptions options, PlanAttempt first, Error *error) {
    PlanAttempt best = first;
    Arena *best_arena = NULL;
    options.dump = NULL;
    double least_working = 0;
    // If the plan beats its own estimate, the other numbers may beat theirs as much.
    double estimate = first.least_seconds[first.plan->machine.device_count];
    double share =
        first.plan->predicted_seconds < estimate ? first.plan->predicted_seconds / estimate : 1;
    for (int devices = machine->device_count; devices > 0; devices--) {
        double starting = machine_start_seconds(machine, devices);
        double least = share * first.least_seconds[devices];
        double bar = seconds_to_beat(best.plan, devices);
        if (least == 0 || devices == first.plan->machine.device_count ||
            (devices > NODE_DEVICES && devices % NODE_DEVICES != 0) ||
            bar - fmax(least, starting + least_working) <
                WORTHWHILE_TASK_SECONDS * best.plan->tasks.count)
            continue;
        Machine chosen = *machine;
        chosen.device_count = devices;
        chosen.devices_are_named = true;
        Arena *arena = arena_nested(graph->arena);
        PlanAttempt attempt =
            plan_to_fit(frontend_rebuild_graph(arena, graph), &chosen, options, error);
        if (attempt.status != STATUS_OK && !attempt.shortfall.kind)
            return attempt;
        if (attempt.status == STATUS_OK && attempt.plan->tasks.count > MANY_TASKS)
            least_working = attempt.plan->predicted_seconds - starting;
        Arena *unused = arena;
        if (attempt.status == STATUS_OK && attempt.plan->predicted_seconds <= bar) {
            attempt.plan->machine.devices_are_named = false;
            best = attempt;
            unused = best_arena;
            best_arena = arena;
        }
        if (unused)
            arena_release(unused);
    }
    return best;
}

static PlanAttempt plan_on_best_count(Graph *graph, const Machine *machine, PlanOptions options,
                                      Error *error) {
    PlanAttempt attempt = plan_to_fit(graph, machine, options, error);
    return attempt.status == STATUS_OK ? try_device_counts(graph, machine, options, attempt, error)
                                       : attempt;
}

// As WORTHWHILE_TASK_SECONDS, for the nodes of a graph, most of which are fused or folded.
#define WORTHWHILE_NODE_SECONDS 10e-6

// The most that spreading the iterations of its loops over the devices could save.
static double spreading_gain(const Plan *plan, const Machine *machine) {
    double looping = 0;
    LIST_EACH(task, plan->tasks)
        looping += task->body ? task->seconds * task_most_runs(task) : 0;
    return fmin(looping, plan->predicted_seconds) * (1 - 1.0 / machine->device_count) -
           (machine->devices_are_named ? 0 : machine->device_start_seconds);
}

// Lists once what was done in each iteration.
static void merge_rewrites(Rewrites *rewrites) {
    Rewrite *end = rewrites->items;
    LIST_EACH(rewrite, *rewrites) {
        Rewrite *same = rewrites->items;
        while (same < end && (strcmp(same->step, rewrite->step) != 0 ||
                              strcmp(same->description, rewrite->description) != 0))
            same++;
        if (same == end) {
            *end++ = *rewrite;
            continue;
        }
        same->flops_saved += rewrite->flops_saved;
        same->bytes_saved += rewrite->bytes_saved;
    }
    rewrites->count = (int)(end - rewrites->items);
}

// A body needs the whole of an axis that its iterations index, and runs them one after another.
// Unrolled, they read only their own parts of a streamed array, and can run on different devices.
static PlanAttempt try_unrolling(const Graph *graph, const Machine *machine, PlanOptions options,
                                 PlanAttempt rolled) {
    bool fits = rolled.status == STATUS_OK;
    double gain = fits ? spreading_gain(rolled.plan, machine) : 0;
    UnrollableLoops loops = {0};
    LIST_EACH(loop, graph->unrollable)
        if ((rolled.block_bytes > 0 && loop->indexed_bytes > (double)rolled.block_bytes) ||
            (loop->is_independent && gain > fmax(NOTICEABLE * rolled.plan->predicted_seconds,
                                                 WORTHWHILE_NODE_SECONDS * loop->nodes)))
            LIST_PUSH(graph->arena, loops, *loop);
    if (loops.count == 0)
        return rolled;
    Arena *arena = arena_nested(graph->arena);
    Graph *unrolled = frontend_unroll_graph(arena, graph, loops);
    // Whatever stops this plan, the first one stands, or its error does.
    Error refusal;
    PlanAttempt attempt = unrolled ? plan_on_best_count(unrolled, machine, options, &refusal)
                                   : (PlanAttempt){STATUS_INVALID};
    if (attempt.status == STATUS_OK &&
        (!fits || attempt.plan->predicted_seconds < rolled.plan->predicted_seconds)) {
        merge_rewrites(&attempt.plan->rewrites);
        return attempt;
    }
    arena_release(arena);
    return rolled;
}

Status planner_plan(Graph *graph, const Machine *machine, PlanOptions options, Plan **plan,
                    Error *error) {
    PlanAttempt attempt = plan_on_best_count(graph, machine, options, error);
    // A checkpoint holds the state of a loop.
    if (graph->unrollable.count > 0 && !options.is_checkpointed &&
        (attempt.status == STATUS_OK || attempt.shortfall.kind))
        attempt = try_unrolling(graph, machine, options, attempt);
    *plan = attempt.plan;
    return attempt.status;
}
